"""Finds the tuyere's aperture in a frame (the paper's section 3.2).

The paper's Hough transform needs both sides of the rim, and a heavy plume hides one. So circles
through three edge points are candidates too. Each is refined, and the highest score is kept.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from inference.tuyere.arrays import Floats, Image
from inference.tuyere.ellipse import Ellipse
from inference.tuyere.preprocess import find_stripe_frequency, remove_stripes

_WORKING_PX = 96
"""The bright region is resized to this, so every tolerance below is in its pixels."""
_MIN_CONTRAST = 5
_MIN_RIM_FRACTION = 0.22
_MIN_ANAMORPHIC_SUPPORT = 0.45
_FULL_SUPPORT = 0.7
_MIN_AXIS_RATIO = 0.55
_TRIPLES = np.random.default_rng(0).random((3, 160))


@dataclass(frozen=True)
class _EdgePoints:
    points: Floats
    """Edge points, (n, 2)."""
    inward: Floats
    """Their unit normals, toward the bright side."""
    bright_points: Floats
    """Every fourth of the clearly bright pixels, (m, 2)."""


def find_aperture(grey: Image, known: Ellipse | None = None) -> Ellipse | None:
    """None if the frame shows no aperture. `known` is returned unless another is clearly better.

    Recorders store video at half width or half height, often without stating it. So an elongated
    bright region is also searched with its short side doubled.
    """
    box = _find_bright_box(grey)
    if box is None:
        return None
    left, top, right, bottom = box
    patch = grey[top:bottom, left:right]
    if frequency := find_stripe_frequency(patch):
        patch = remove_stripes(patch, frequency)
    prior = known.translate(-left, -top) if known else None
    found, support = _search_patch(patch, prior, (1, 1))
    height, width = patch.shape
    if support < _FULL_SUPPORT and min(patch.shape) < 0.8 * max(patch.shape):
        other, other_support = _search_patch(patch, prior, (2, 1) if width < height else (1, 2))
        if other_support > max(1.4 * support, _MIN_ANAMORPHIC_SUPPORT):
            found = other
    if found is None or found is prior:
        return found and known
    return found.translate(left, top) if 8 <= found.radius <= 0.75 * max(grey.shape) else None


def count_apertures(grey: Image) -> int:
    """The number of separate apertures, up to 2: a recorder may tile several cameras."""
    regions = _find_bright_regions(grey, 200, 5)
    regions = regions[regions[:, 4] >= 0.15 * regions[:, 4].max(initial=0)]
    if len(regions) < 2:
        return len(regions)
    found: list[Ellipse] = []
    for x, y, width, height, _ in regions[np.argsort(-regions[:, 4])[:4]].tolist():
        margin = max(width, height) // 8 + 2
        left, top = max(x - margin, 0), max(y - margin, 0)
        patch = grey[top : y + height + margin, left : x + width + margin]
        ellipse, support = _search_patch(patch, None, (1, 1))
        if ellipse is None or support < _MIN_ANAMORPHIC_SUPPORT:
            continue
        ellipse = ellipse.translate(left, top)
        if any(_are_separate(ellipse, other) for other in found):
            return 2
        found.append(ellipse)
    return 1


def _are_separate(first: Ellipse, second: Ellipse) -> bool:
    distance = math.hypot(first.x - second.x, first.y - second.y)
    return distance > 1.05 * (first.minor + second.minor)


def _search_patch(
    patch: Image, known: Ellipse | None, stretch: tuple[int, int]
) -> tuple[Ellipse | None, float]:
    """The best ellipse, and the fraction of its rim that edges support."""
    height, width = patch.shape
    factor = _WORKING_PX / max(width * stretch[0], height * stretch[1])
    size = max(round(width * stretch[0] * factor), 4), max(round(height * stretch[1] * factor), 4)
    x_factor, y_factor = size[0] / width, size[1] / height
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR
    edges = _extract_edges(cv2.resize(patch, size, interpolation=method))
    if len(edges.points) < 30:
        return None, 0.0
    prior = known.scale(x_factor, y_factor) if known else None
    candidates = [prior, fit_hough_ellipse(edges.points, edges.inward), _find_best_circle(edges)]
    fits = [fit for ellipse in candidates if ellipse and (fit := _refine_ellipse(ellipse, edges))]
    score, best = max(
        ((_score_ellipse(fit, edges), fit) for fit in fits),
        key=lambda pair: pair[0],
        default=(0, None),
    )
    if prior:
        prior_score = _score_ellipse(prior, edges)
        support = prior_score / (math.tau * prior.radius)
        if prior_score > 0.85 * score and support > _MIN_RIM_FRACTION / 2:
            return known, support
    if best is None or (support := score / (math.tau * best.radius)) < _MIN_RIM_FRACTION:
        return None, 0.0
    return best.scale(1 / x_factor, 1 / y_factor), support


def fit_hough_ellipse(points: Floats, inward: Floats) -> Ellipse | None:
    """The paper's transform: midpoints vote for the centre, then points for the minor axis."""
    step = len(points) // 200 + 1
    points, inward = points[::step], inward[::step]
    first, second = np.nonzero(inward @ inward.T < -0.99)
    chords = points[second] - points[first]
    spans_aperture = (chords * inward[first]).sum(axis=1) > _WORKING_PX / 4
    if spans_aperture.sum() < 10:
        return None
    chords = chords[spans_aperture]
    midpoints = points[first[spans_aperture]] + chords / 2
    cells = (midpoints // 3).astype(int) @ (1, _WORKING_PX)
    peak = midpoints[cells == np.bincount(cells).argmax()].mean(axis=0)
    diameters = np.hypot(*(midpoints - peak).T) < 3
    x, y = midpoints[diameters].mean(axis=0).tolist()
    longest = chords[diameters][np.hypot(*chords[diameters].T).argmax()]
    major, angle_rad = math.hypot(*longest) / 2, math.atan2(longest[1], longest[0])
    local = ((points - (x, y)) @ (1, 1j)) * np.exp(-1j * angle_rad)
    local = local[np.abs(local.real) < 0.8 * major]
    minors = np.abs(local.imag) / np.sqrt(1 - (local.real / major) ** 2)
    votes = np.bincount(minors.round().astype(int), minlength=_WORKING_PX)
    min_minor = math.ceil(_MIN_AXIS_RATIO * major)
    return Ellipse(x, y, major, min_minor + float(votes[min_minor:].argmax()), angle_rad)


def _find_bright_regions(grey: Image, side_px: int, min_width_px: int) -> Floats:
    """Rows of left, top, width, height and area, found at a resolution of about `side_px`."""
    step = max(1, max(grey.shape) // side_px)
    if min(grey.shape) < 16 * step:
        return np.zeros((0, 5), int)
    small = cv2.resize(grey, None, fx=1 / step, fy=1 / step, interpolation=cv2.INTER_AREA)
    # The opening removes a burnt-in clock.
    kernel = np.ones((min_width_px, min_width_px), np.uint8)
    small = cv2.morphologyEx(cv2.blur(small, (3, 3)), cv2.MORPH_OPEN, kernel)
    if np.ptp(small) < _MIN_CONTRAST:
        return np.zeros((0, 5), int)
    _, bright = cv2.threshold(small, 0, 255, cv2.THRESH_OTSU)
    return np.asarray(cv2.connectedComponentsWithStats(bright)[2][1:] * step)


def _find_bright_box(grey: Image) -> tuple[int, int, int, int] | None:
    """(left, top, right, bottom) around the raceway's light."""
    regions = _find_bright_regions(grey, 100, 7)
    if not len(regions):
        return None
    regions = regions[regions[:, 4] >= 0.1 * regions[:, 4].max()]
    start, end = regions[:, :2].min(axis=0), (regions[:, :2] + regions[:, 2:4]).max(axis=0)
    margin = 4 + (end - start).max() // 8
    left, top = np.maximum(start - margin, 0)
    right, bottom = end + margin
    return int(left), int(top), int(right), int(bottom)


def _extract_edges(patch: Image) -> _EdgePoints:
    smooth = cv2.GaussianBlur(patch.astype(np.float32), (0, 0), 1.0)
    low, high = np.quantile(smooth[::2, ::2], (0.03, 0.97))
    # Scaled so that a slope of the whole contrast in one pixel is 1000.
    scale = 125 / max(float(high - low), _MIN_CONTRAST)
    dx = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, scale=scale).astype(np.int16)
    dy = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=scale).astype(np.int16)
    rows, columns = np.nonzero(cv2.Canny(dx, dy, 35, 70, L2gradient=True) > 0)
    slopes = np.stack([dx[rows, columns], dy[rows, columns]], axis=1).astype(float)
    bright_points = np.argwhere(smooth[::2, ::2] > low + 0.7 * (high - low))[:, ::-1] * 2.0
    points = np.stack([columns, rows], axis=1).astype(float)
    return _EdgePoints(points, slopes / np.hypot(*slopes.T)[:, None], bright_points)


def _find_best_circle(edges: _EdgePoints) -> Ellipse | None:
    step = len(edges.points) // 120 + 1
    points = (edges.points[::step] @ (1, 1j)).astype(np.complex64)
    inward = (edges.inward[::step] @ (1, -1j)).astype(np.complex64)
    a, b, c = points[(_TRIPLES * len(points)).astype(int)]
    with np.errstate(all="ignore"):
        ratio = (c - a) / (b - a)
        centres = a + (b - a) * (ratio - np.abs(ratio) ** 2) / (2j * ratio.imag)
        radii = np.abs(a - centres)
        plausible = (radii > _WORKING_PX / 4) & (radii < _WORKING_PX)
    if not plausible.any():
        return None
    centres, radii = centres[plausible], radii[plausible]
    radial_vectors = centres[:, None] - points
    lengths = np.abs(radial_vectors)
    on_rim = (np.abs(lengths - radii[:, None]) < 2) & (
        (radial_vectors * inward).real > 0.93 * lengths
    )
    bright_points = (edges.bright_points[::8] @ (1, 1j)).astype(np.complex64)
    outside = np.abs(centres[:, None] - bright_points) > 1.15 * radii[:, None]
    best = (step * on_rim.sum(axis=1) - 8 * outside.sum(axis=1)).argmax()
    x, y, radius = float(centres[best].real), float(centres[best].imag), float(radii[best])
    return Ellipse(x, y, radius, radius)


def _compute_residuals(ellipse: Ellipse, edges: _EdgePoints) -> Floats:
    """How far each edge point is from the rim; infinite if it faces the wrong way."""
    to_circle = np.linalg.inv(ellipse.get_shape_matrix())
    unit = (edges.points - (ellipse.x, ellipse.y)) @ to_circle
    outward = unit @ to_circle
    faces_centre = np.einsum("ij,ij->i", outward, edges.inward) < -0.94 * np.hypot(*outward.T)
    residuals = np.abs(np.hypot(*unit.T) - 1) * ellipse.radius
    return np.asarray(np.where(faces_centre, residuals, np.inf))


def _refine_ellipse(ellipse: Ellipse, edges: _EdgePoints) -> Ellipse | None:
    """Least squares on the nearby points, regularised toward a circle."""
    origin, size = (ellipse.x, ellipse.y), ellipse.radius
    x, y = ((edges.points - origin) / size).T
    terms = np.stack([x * x - y * y, 2 * x * y, 2 * x, 2 * y, np.ones_like(x), -x * x - y * y], 1)
    for tolerance in (5.0, 4.0, 3.0, 2.0, 1.5):
        weights = np.maximum(1 - (_compute_residuals(ellipse, edges) / tolerance) ** 2, 0)
        if weights.sum() < 15:
            return None
        normal = (terms.T * weights) @ terms
        ridge = np.diag([0.4, 0.4, 1e-6, 1e-6, 1e-6])
        p, q, d, e, f = np.linalg.solve(normal[:5, :5] + ridge, normal[:5, 5])
        eccentricity = math.hypot(p, q)
        if 1 - eccentricity < _MIN_AXIS_RATIO**2 * (1 + eccentricity):
            return None
        cx, cy = (
            (q * e - (1 - p) * d) / (1 - eccentricity**2),
            (q * d - (1 + p) * e) / (1 - eccentricity**2),
        )
        level = -f - d * cx - e * cy
        if level <= 0:
            return None
        major, minor = (size * math.sqrt(level / (1 + sign * eccentricity)) for sign in (-1, 1))
        angle_rad = math.atan2(-q, -p) / 2
        ellipse = Ellipse(*origin, major, minor, angle_rad).translate(
            float(cx * size), float(cy * size)
        )
    return ellipse


def _score_ellipse(ellipse: Ellipse, edges: _EdgePoints) -> float:
    """The length of rim that edges confirm, minus a penalty for bright pixels outside it."""
    confirmed = np.maximum(1 - (_compute_residuals(ellipse, edges) / 1.5) ** 2, 0).sum()
    unit = (edges.bright_points - (ellipse.x, ellipse.y)) @ np.linalg.inv(
        ellipse.get_shape_matrix()
    )
    return float(confirmed - 0.5 * np.count_nonzero(np.hypot(*unit.T) > 1.06))
