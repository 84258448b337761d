"""A prism camera: four broad bands, vignetting, and a noisy sensor."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from core.frames import PrismFrame

Image = NDArray[np.float32]

BANDS_NM = np.array([856.0, 631.0, 538.0, 463.0])
"""Band centres, in the order that every stack of bands uses: NIR, red, green, blue."""
_WIDTHS_NM = np.array([30.0, 22.0, 24.0, 22.0])
_C2_NM_K = 1.438777e7
_REFERENCE_K = 1453.0
_NOMINAL_MS = np.array([4.6, 11.3, 11.3, 11.3])
_DARK_DOUBLING_C = 8.0


@dataclass(frozen=True)
class Camera:
    """The same `seed` gives the same fixed-pattern noise and defects."""

    height_px: int = 128
    width_px: int = 360
    bits: int = 12
    exposure_visible_ms: float = 11.3
    exposure_nir_ms: float = 4.6
    fill: tuple[float, float, float, float] = (0.9, 0.85, 0.06, 0.003)
    """The fraction of full scale that a 1453 K blackbody gives at the nominal exposures."""
    full_well_e: float = 60_000.0
    read_noise_e: float = 25.0
    camera_c: float = 30.0
    vignetting: float = 0.18
    bayer: bool = False
    """Colour comes from an RGGB mosaic, interpolated bilinearly."""
    seed: int = 7

    @property
    def shape(self) -> tuple[int, int]:
        return self.height_px, self.width_px

    def compute_radiance(self, temperature_k: Image) -> Image:
        """(4, height, width): blackbody radiance over full scale, at the nominal exposure."""
        inverse_temperature = np.float32(_REFERENCE_K) / temperature_k - 1
        terms = self._planck_terms[:, :, None, None]
        return np.asarray(
            np.exp((terms[0] * inverse_temperature + terms[1]) * inverse_temperature + terms[2])
        )

    def expose(
        self, light: Image, rng: np.random.Generator, name: str, time_s: float
    ) -> PrismFrame:
        """Turn `light`, in the unit of `compute_radiance`, into noisy counts."""
        response, dark_rate, black = self._fixed_pattern
        exposure_ms = np.array([self.exposure_nir_ms, *[self.exposure_visible_ms] * 3])
        dark_factor = 2 ** ((self.camera_c - 30) / _DARK_DOUBLING_C)
        charge = light * response + dark_rate * dark_factor
        charge *= (exposure_ms / _NOMINAL_MS).astype(np.float32)[:, None, None]
        noise = np.sqrt(charge / self.full_well_e + (self.read_noise_e / self.full_well_e) ** 2)
        charge += noise * rng.standard_normal(charge.shape, dtype=np.float32) + black
        full_scale = 2**self.bits - 1
        counts = np.clip(charge * full_scale + 0.5, 0, full_scale).astype(np.uint16)
        visible = np.stack(list(counts[1:]), axis=-1)
        if self.bayer:
            mosaic = counts[2].copy()
            mosaic[::2, ::2], mosaic[1::2, 1::2] = counts[1, ::2, ::2], counts[3, 1::2, 1::2]
            visible = np.asarray(cv2.cvtColor(mosaic, cv2.COLOR_BayerRGGB2RGB), np.uint16)
        return PrismFrame(
            name=name,
            time_s=time_s,
            visible=visible,
            nir=counts[0],
            bits=self.bits,
            exposure_visible_ms=self.exposure_visible_ms,
            exposure_nir_ms=self.exposure_nir_ms,
            camera_c=self.camera_c,
        )

    @cached_property
    def _planck_terms(self) -> Image:
        """Planck's law summed over each band, as a quadratic in 1/T for its logarithm."""
        offsets = np.linspace(-3, 3, 41)
        nm = (BANDS_NM[:, None] + _WIDTHS_NM[:, None] * offsets)[..., None]
        kelvin = np.append(np.linspace(1000, 1550, 23), _REFERENCE_K)
        planck = nm**-5 / np.expm1(_C2_NM_K / (nm * kelvin))
        light = (planck * np.exp(-(offsets**2) / 2)[:, None]).sum(axis=1).T
        light *= np.array(self.fill) / light[-1]
        return np.polyfit(_REFERENCE_K / kelvin - 1, np.log(light), 2).astype(np.float32)

    @cached_property
    def _fixed_pattern(self) -> tuple[Image, Image, Image]:
        rng = np.random.default_rng(self.seed)
        shape = (4, *self.shape)
        y, x = np.ogrid[-1 : 1 : self.height_px * 1j, -1 : 1 : self.width_px * 1j]
        falloff = self.vignetting * np.array([1.0, 1.1, 1.1, 1.15])[:, None, None]
        response = (1 - falloff * (x**2 + y**2) / 2) * rng.normal(1, 0.008, shape)
        response[rng.random(shape) < 1e-4] = 0.05
        dark_rate = 6e-4 * rng.lognormal(0, 0.2, shape)
        dark_rate[rng.random(shape) < 3e-4] *= 80
        black = rng.normal(0.012, 1.5e-4, shape)
        return response.astype(np.float32), dark_rate.astype(np.float32), black.astype(np.float32)


def generate_calibration_frames(camera: Camera, seed: int = 0) -> Iterator[PrismFrame]:
    """A bench session: darks at several exposures and temperatures, flats, then a blackbody."""
    rng = np.random.default_rng([seed, 1])
    exposures: list[tuple[Camera, Image, dict[str, object]]] = []
    darkness = np.zeros((4, 1, 1), np.float32)
    bench = replace(camera, exposure_visible_ms=11.3, exposure_nir_ms=4.6, camera_c=30.0)
    for camera_c, exposure_factor in [(20.0, 1), (30.0, 1), (30.0, 3), (45.0, 2)]:
        dark = replace(
            bench,
            camera_c=camera_c,
            exposure_visible_ms=11.3 * exposure_factor,
            exposure_nir_ms=4.6 * exposure_factor,
        )
        exposures += [(dark, darkness, {"kind": "dark"})] * 2
    exposures += [(bench, darkness + 0.7, {"kind": "flat"})] * 4
    y, x = np.indices(camera.shape)
    aperture = np.hypot(y - 0.48 * y.max(), x - 0.53 * x.max()) < 0.3 * min(camera.shape)
    for kelvin in np.linspace(1193, 1453, 6).tolist():
        light = bench.compute_radiance(np.full((1, 1), kelvin, np.float32)) * aperture
        exposures.append((bench, light, {"kind": "blackbody", "temperature_k": kelvin}))
    for index, (source, light, labels) in enumerate(exposures):
        yield replace(source.expose(light, rng, f"{index:06}", float(index)), **labels)  # type: ignore[arg-type]
