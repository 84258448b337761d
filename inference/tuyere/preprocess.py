"""The paper's adaptive preprocessing (section 3.1), as pure functions of a grey image."""

import functools
import math

import cv2
import numpy as np

from inference.tuyere.arrays import Floats, Image

WALL_LEVEL = 32
RACEWAY_LEVEL = 224
"""Where `stretch` puts the two peaks. The headroom keeps a lance darker than the wall."""

_STRIPE_CONTRAST = 3.0
_MIN_STRIPE_LEVEL = 1.5
_MAX_STRIPE_PERIOD_PX = 24
_NEIGHBOURS = np.array([(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)])


def estimate_noise_level(image: Image) -> float:
    """The standard deviation of the noise, from differences along rows (free of stripes)."""
    steps = cv2.absdiff(image[:, 2:], image[:, :-2])
    # Black and white clip the noise, so flat unclipped regions are preferred.
    blurred = cv2.blur(image, (5, 5))
    flat = cv2.inRange(cv2.absdiff(blurred[:, 2:], blurred[:, :-2]), (0,), (10,))
    unclipped = cv2.bitwise_and(flat, cv2.inRange(blurred[:, 1:-1], (25,), (230,)))
    sample_mask = unclipped if cv2.countNonZero(unclipped) > 150 else None
    counts = cv2.calcHist([steps], [0], sample_mask, [256], [0, 256]).cumsum()
    median = np.interp(counts[-1] / 2, counts, np.arange(256) + 0.5)
    return float(median) / (0.6745 * math.sqrt(2))


def denoise(image: Image, noise: float) -> Image:
    """Wiener filtering, helped on Canny's edges by the trimmed median of Eq. 1.

    The Wiener filter works on two bands of detail, so flat parts are averaged widely.
    """
    fine = cv2.GaussianBlur(image.astype(np.float32), (3, 3), 0)
    middle = cv2.GaussianBlur(fine, (7, 7), 1.2)
    coarse = cv2.blur(cv2.blur(middle, (7, 7)), (7, 7))
    # The factors are the fraction of the noise that reaches each band, with a margin.
    shapes, detail = middle - coarse, fine - middle
    smooth = coarse + shapes * _compute_wiener_gain(shapes, 0.2 * noise)
    gain = _compute_wiener_gain(detail, 0.3 * noise)
    lost_at_edges = fine - cv2.GaussianBlur(fine, (3, 3), 0)
    result = cv2.convertScaleAbs(smooth + gain * (detail + 1.5 * gain * lost_at_edges))
    rows, columns = np.nonzero(cv2.Canny(result, 16 * noise, 24 * noise)[1:-1, 1:-1] > 0)
    around = image[rows + 1 + _NEIGHBOURS[:, :1], columns + 1 + _NEIGHBOURS[:, 1:]]
    result[rows + 1, columns + 1] = (
        _compute_trimmed_median(around) + result[rows + 1, columns + 1]
    ) / 2
    return cv2.LUT(result, _get_unclipping_table(round(noise)))


def _compute_wiener_gain(band: Floats, noise: float) -> Floats:
    power = max(noise, 0.01) ** 2
    return np.asarray(1 - power / np.maximum(cv2.sqrBoxFilter(band, -1, (5, 5)), power))


@functools.cache
def _get_unclipping_table(noise: int) -> Image:
    """Noise that is clipped at black or white no longer averages to zero. This undoes that."""
    levels = np.arange(256.0)
    averages = (levels[:, None] + noise * np.linspace(-2, 2, 15)).clip(0, 255).mean(axis=1)
    return np.asarray(np.interp(levels, averages, levels).round(), np.uint8)


def _compute_trimmed_median(groups: Floats) -> Floats:
    """Of each column, without the values over √2 standard deviations from its mean."""
    ordered = np.sort(groups, axis=0).astype(np.float32)
    offset = ordered - ordered.mean(axis=0)
    limit = np.sqrt(2 * (offset * offset).mean(axis=0))
    twice_middle = (offset < -limit).sum(axis=0) + len(groups) - 1 - (offset > limit).sum(axis=0)
    columns = np.arange(groups.shape[1])
    middle = ordered[twice_middle // 2, columns] + ordered[(twice_middle + 1) // 2, columns]
    return np.asarray(np.rint(middle / 2))


def find_stripe_frequency(image: Image) -> float | None:
    """The strongest horizontal stripes, in cycles per row; None if there are none.

    Stripes lie on the spectrum's vertical axis. Comparing that axis with its neighbours makes
    the paper's threshold independent of the image's size and brightness.
    """
    height = len(image)
    if min(image.shape) < 2 * _MAX_STRIPE_PERIOD_PX:
        return None
    bands = cv2.resize(image.astype(np.float32), (8, height), interpolation=cv2.INTER_AREA)
    taper = np.hanning(height)[:, None]
    spectra = np.fft.rfft((bands - bands.mean(axis=0)) * taper, axis=0) * 4 / height
    first = height // _MAX_STRIPE_PERIOD_PX
    on_axis = np.abs(spectra[first:].mean(axis=1))
    off_axis = spectra[first:].std(axis=1)
    stripes = np.where(on_axis > _STRIPE_CONTRAST * off_axis, on_axis, 0)
    if np.linalg.norm(stripes) < _MIN_STRIPE_LEVEL:
        return None
    return (first + int(stripes.argmax())) / height


def remove_stripes(image: Image, frequency: float) -> Image:
    """Subtract each row's offset, so that edges stay sharp.

    The offsets are what an open-close filter takes from most of a row. A second-order Butterworth
    filter, cut off below the stripes' frequency, keeps the scene's own shading out of them.
    """
    height, width = image.shape
    columns = cv2.resize(image, (min(width, 48), height), interpolation=cv2.INTER_AREA)
    element = np.ones((max(2 * math.ceil(0.6 / frequency) + 1, 9), 1), np.uint8)
    opened = cv2.morphologyEx(columns, cv2.MORPH_OPEN, element)
    closed = cv2.morphologyEx(columns, cv2.MORPH_CLOSE, element)
    residuals = np.sort(2 * columns.astype(np.int16) - opened - closed, axis=1)
    third = residuals.shape[1] // 3
    offsets = residuals[:, third : residuals.shape[1] - third].mean(axis=1) / 2
    ratio = (np.fft.rfftfreq(height) * 4 * _MAX_STRIPE_PERIOD_PX) ** 4
    offsets = np.fft.irfft(np.fft.rfft(offsets) * ratio / (1 + ratio), height)
    stripes = cv2.repeat(np.rint(offsets).astype(np.int16)[:, None], 1, width)
    return cv2.subtract(image, stripes, dtype=cv2.CV_8U)


def stretch(image: Image, wall: float, raceway: float) -> Image:
    """Eq. 2, between the histogram's two peaks: it removes veiling glare and global flicker."""
    gain = (RACEWAY_LEVEL - WALL_LEVEL) / max(raceway - wall, 8.0)
    return cv2.addWeighted(image, gain, image, 0, WALL_LEVEL - gain * wall)


def build_power_table(halo: float, brightness: float) -> Image | None:
    """A look-up table that attenuates a halo; None if there is too little to matter.

    `halo` is the glow just outside the rim as a fraction of the contrast; `brightness` is 0 to 1.
    """
    if halo < 0.08:
        return None
    levels = np.arange(256) / RACEWAY_LEVEL
    return np.clip(RACEWAY_LEVEL * levels ** (1 + brightness / 2), 0, 255).round().astype(np.uint8)
