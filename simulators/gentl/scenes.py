"""The simulated cameras' scenes, as infinite sequences of 12-bit images."""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from simulators.billet.camera import Camera
from simulators.billet.scene import Scene, render_frames
from simulators.gentl.controls import CameraControls
from simulators.tuyere.frames import generate_live_frames

Image = NDArray[np.uint16]
ImagePairs = Iterator[tuple[Image, Image]]
"""The colour image and the mono image."""

BITS = 12
_PATCH_SIZE_PX = 4


def render_prism_images(controls: CameraControls, camera: Camera, step_s: float) -> ImagePairs:
    if controls.view == "pattern":
        yield from _generate_patterns(camera.shape)
    elif controls.view == "plant":
        for rendered in render_frames(Scene(camera=camera, step_s=step_s, seed=controls.seed)):
            yield rendered.frame.visible.astype(np.uint16), rendered.frame.nir.astype(np.uint16)
    else:
        light = _compute_calibration_radiance(controls, camera)
        # Unseeded, since two recordings of one scene must not share their noise.
        rng = np.random.default_rng()
        while True:
            frame = camera.expose(light, rng, "", 0.0)
            yield frame.visible.astype(np.uint16), frame.nir.astype(np.uint16)


def render_tuyere_images(controls: CameraControls, start_s: float) -> ImagePairs:
    if controls.view == "pattern":
        yield from _generate_patterns(get_tuyere_shape())
    for frame in generate_live_frames(
        controls.seed, start_s=start_s, blocks_at_s=controls.blocks_at_s
    ):
        counts = np.left_shift(frame.grey, BITS - 8, dtype=np.uint16)
        yield counts, counts


def get_tuyere_shape() -> tuple[int, int]:
    height, width = next(generate_live_frames(0)).grey.shape
    return height, width


def render_pattern(number: int, shape: tuple[int, int]) -> tuple[Image, Image]:
    """Ramps, which linear demosaicing restores exactly, and the number in two corner patches."""
    y, x = (axis.astype(np.uint16) for axis in np.ogrid[: shape[0], : shape[1]])
    colour = np.stack([6 * x + 2 * y, 2 * x + 10 * y + 500, 3000 - 4 * x - 6 * y], axis=-1)
    mono = 7 * x + 5 * y
    for image in (colour, mono):
        image[:_PATCH_SIZE_PX, :_PATCH_SIZE_PX] = (number % 64) << 6
        image[:_PATCH_SIZE_PX, _PATCH_SIZE_PX : 2 * _PATCH_SIZE_PX] = (number // 64 % 64) << 6
    return colour.astype(np.uint16), mono.astype(np.uint16)


def decode_pattern_number(image: NDArray[np.integer], bits: int) -> int:
    """The number in an image from `render_pattern`, modulo 4096."""
    low, high = (round(float(image[1, x].mean()) * 64 / 2**bits) for x in (1, _PATCH_SIZE_PX + 1))
    return int(low + 64 * high)


def _generate_patterns(shape: tuple[int, int]) -> ImagePairs:
    return (render_pattern(number, shape) for number in itertools.count())


def _compute_calibration_radiance(controls: CameraControls, camera: Camera) -> NDArray[np.float32]:
    if controls.view != "blackbody":
        return np.full((4, 1, 1), 0.7 if controls.view == "flat" else 0, np.float32)
    y, x = np.indices(camera.shape)
    aperture = np.hypot(y - y.mean(), x - x.mean()) < 0.35 * min(camera.shape)
    return np.asarray(
        camera.compute_radiance(np.full((1, 1), controls.temperature_k, np.float32)) * aperture
    )
