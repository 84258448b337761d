"""Configures a camera's sensors for measurement, and reads their state back."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from core.errors import SourceError
from drivers.genicam.discovery import get_optional
from drivers.genicam.features import FeatureMap, Value
from drivers.genicam.pixels import PixelFormat, get_pixel_format
from drivers.genicam.sensor_state import select_master_entries
from drivers.genicam.settings import GenICamSettings

_AUTO_FEATURES = ("ExposureAuto", "GainAuto", "BlackLevelAuto", "BalanceWhiteAuto")
_DEFAULTS: dict[str, Value] = {
    "AcquisitionMode": "Continuous",
    "TriggerSelector": "FrameStart",
    "TriggerMode": "Off",
    "ExposureMode": "Timed",
    "ChunkModeActive": False,
    **dict.fromkeys(_AUTO_FEATURES, "Off"),
    "Gamma": 1.0,
    "GammaEnable": False,
    "LUTEnable": False,
    "LUTMode": "Off",
}
_STREAM_CHANNEL_FEATURES = {"GevSCPSPacketSize", "GevSCPD", "DeviceStreamChannelPacketSize"}
# Sensors are at most 12 bits deep; wider formats only shift the counts.
_PREFERRED_BIT_DEPTHS = (12, 10, 14, 16, 8)
# Cameras default to their maximum rate, which would saturate the link.
_MONO_RATE_HZ, _PRISM_RATE_HZ = 15.0, 1.0


@dataclass(frozen=True, slots=True)
class Sensor:
    """A whole device, or one source of a device that has two."""

    device: Any
    features: FeatureMap
    source: str | None = None
    stream_index: int = 0

    def select_source(self) -> FeatureMap:
        """Point `SourceSelector` at this sensor, and return the device's features."""
        if self.source is not None:
            self.features.set("SourceSelector", self.source)
        return self.features

    def list_formats(self) -> list[PixelFormat]:
        """The supported formats, best first: raw before processed, plain before packed."""
        supported = filter(
            None, map(get_pixel_format, self.select_source().get_choices("PixelFormat"))
        )
        return sorted(
            supported,
            key=lambda candidate: (candidate.channels, candidate.is_colour, candidate.packing),
        )

    def get_pixel_format(self) -> PixelFormat:
        name = self.select_source().get("PixelFormat")
        if (candidate := get_pixel_format(str(name))) is None:
            raise SourceError(
                f"Camera {self.features.serial} is set to {name}, which is not supported. "
                "Choose a Mono, Bayer or RGB pixel format."
            )
        return candidate

    def get_size(self) -> tuple[int, int]:
        features = self.select_source()
        return features.get("Width") or 0, features.get("Height") or 0

    def get_payload_bytes(self) -> int:
        return self.select_source().get("PayloadSize") or 0

    def get_tick_s(self) -> float:
        ticks_per_s = get_optional(self.device, "timestamp_frequency")
        return 1 / float(ticks_per_s or self.features.get("GevTimestampTickFrequency") or 1e9)

    def get_exposure_ms(self) -> float:
        exposure_us = self.select_source().get("ExposureTime")
        if not exposure_us:
            raise SourceError(
                f"Camera {self.features.serial} does not report its ExposureTime, "
                "which temperatures need. Use a camera that does."
            )
        return float(exposure_us) / 1000


def configure_mono(sensor: Sensor, settings: GenICamSettings) -> None:
    name = settings.pixel_format or next(
        (f.name for f in sensor.list_formats() if f.bits == 8), None
    )
    _configure_sensor(sensor, name, settings.features)
    _set_timing([(sensor, settings.exposure_ms)], settings.frame_rate_hz, _MONO_RATE_HZ)


def configure_prism(visible: Sensor, nir: Sensor, settings: GenICamSettings) -> None:
    if visible.device is nir.device:
        if visible.features.has_feature("AcquisitionSyncMode"):
            visible.features.set("AcquisitionSyncMode", "SyncMode")
    else:
        for sensor in (visible, nir):
            sensor.features.try_set("AcquisitionSyncMode", "SyncMode")
    visible_format, nir_format = _choose_prism_formats(visible, nir, settings)
    _configure_sensor(visible, visible_format, settings.features | settings.features_visible)
    _configure_sensor(nir, nir_format, settings.features | settings.features_nir)
    exposures = [(visible, settings.exposure_visible_ms), (nir, settings.exposure_nir_ms)]
    _set_timing(exposures, settings.frame_rate_hz, _PRISM_RATE_HZ)
    for sensor in (visible, nir):
        _require_linear(sensor.select_source())
    colour, mono = visible.get_pixel_format(), nir.get_pixel_format()
    if not colour.is_colour or mono.is_colour or colour.bits != mono.bits:
        raise SourceError(
            f"Camera {visible.features.serial} gives {colour.name} and {mono.name}. The visible "
            "sensor needs a colour format, and the NIR one a Mono format of the same depth."
        )
    if visible.get_size() != nir.get_size():
        raise SourceError(
            f"The sensors of camera {visible.features.serial} give {visible.get_size()} and "
            f"{nir.get_size()} pixels. Set the same Width, Height and binning on both."
        )


def _choose_prism_formats(
    visible: Sensor, nir: Sensor, settings: GenICamSettings
) -> tuple[str | None, str | None]:
    configured = (settings.pixel_format_visible, settings.pixel_format_nir)
    colour = [candidate for candidate in visible.list_formats() if candidate.is_colour]
    mono = [candidate for candidate in nir.list_formats() if not candidate.is_colour]
    requested_depths = [
        candidate.bits for name in configured if name and (candidate := get_pixel_format(name))
    ]
    for bits in requested_depths or _PREFERRED_BIT_DEPTHS:
        names = [
            next((f.name for f in candidates if f.bits == bits), None)
            for candidates in (colour, mono)
        ]
        if all(names):
            return configured[0] or names[0], configured[1] or names[1]
    return configured


def _configure_sensor(
    sensor: Sensor, format_name: str | None, extra_features: Mapping[str, Value]
) -> None:
    features = sensor.select_source()
    # A process that was killed leaves the camera streaming, and its format locked.
    with suppress(SourceError):
        features.execute("AcquisitionStop")
    features.try_set("TLParamsLocked", 0)
    if format_name is not None:
        features.set("PixelFormat", format_name)
    for name, value in _DEFAULTS.items():
        features.try_set(name, value)
    select_master_entries(features)
    # The packet size and delay follow the stream channel, and not `SourceSelector`.
    for selector in ("GevStreamChannelSelector", "DeviceStreamChannelSelector"):
        if features.has_feature(selector) and extra_features.keys() & _STREAM_CHANNEL_FEATURES:
            features.set(selector, sensor.stream_index)
    for key, value in extra_features.items():
        name, _, entry = key.removesuffix("]").partition("[")
        if entry:
            features.set(f"{name.removesuffix('Raw').removesuffix('Abs')}Selector", entry)
        features.set(name, value)
        if entry:
            select_master_entries(features)


def _set_timing(
    exposures: list[tuple[Sensor, float | None]], rate_hz: float | None, default_rate_hz: float
) -> None:
    """Rate and exposure bound each other, so the rate is tried first and enforced last."""
    for sensor, _ in exposures:
        sensor.select_source().try_set("AcquisitionFrameRateAuto", "Off")  # Point Grey only.
        sensor.features.try_set("AcquisitionFrameRateEnable", True)
        sensor.features.try_set("AcquisitionFrameRate", rate_hz or default_rate_hz)
    for sensor, exposure_ms in exposures:
        if exposure_ms is not None:
            sensor.select_source().set("ExposureTime", exposure_ms * 1000)
    if rate_hz is not None:
        for sensor, _ in exposures:
            # A synchronised second sensor may have no rate of its own.
            if (
                sensor.select_source().has_feature("AcquisitionFrameRate")
                or sensor is exposures[0][0]
            ):
                sensor.features.set("AcquisitionFrameRate", rate_hz)


def _require_linear(features: FeatureMap) -> None:
    nonlinear_features = [
        name for name in _AUTO_FEATURES if features.get(name) not in (None, "Off")
    ]
    lut_mode = features.get("LUTMode")
    bypassed = features.get("GammaEnable") is False or lut_mode == "Off"
    if not bypassed and not math.isclose(features.get("Gamma") or 1, 1, abs_tol=0.005):
        nonlinear_features.append("Gamma")
    if features.get("LUTEnable") or lut_mode not in (None, "Off", "Gamma"):
        nonlinear_features.append("The look-up table")
    if nonlinear_features:
        raise SourceError(
            f"{nonlinear_features[0]} is on in camera {features.serial}, so its counts cannot give "
            "temperatures. Switch it off, in the plant file or the vendor's tool."
        )
