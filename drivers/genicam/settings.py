"""A GenICam camera's part of the plant file."""

from pathlib import Path

from pydantic import Field, field_validator

from core.settings import Settings

FeatureValues = dict[str, bool | int | float | str]


class GenICamSettings(Settings):
    """An exposure or a feature that is omitted keeps the camera's value."""

    producer: Path | None = None
    """The vendor's GenTL producer (.cti). Default: each one on GENICAM_GENTL64_PATH."""
    frame_rate_hz: float | None = Field(default=None, gt=0)
    """Frames per second. Default: 1 for a strand and 15 for a tuyere, if the camera allows."""
    features: FeatureValues = Field(default_factory=dict)
    """Other features, by their GenICam names, set in this order on every sensor and stream
    channel. `Gain[DigitalRed]` names one entry of `GainSelector`."""

    exposure_ms: float | None = Field(default=None, gt=0)
    """A tuyere camera's exposure."""
    pixel_format: str | None = None
    """A tuyere camera's format, such as Mono8."""

    exposure_visible_ms: float | None = Field(default=None, gt=0)
    """A prism camera's colour exposure."""
    exposure_nir_ms: float | None = Field(default=None, gt=0)
    """A prism camera's near-infrared exposure."""
    pixel_format_visible: str | None = None
    """Such as BayerRG12. Default: the deepest that both sensors offer."""
    pixel_format_nir: str | None = None
    """Such as Mono12Packed. It must be as deep as the visible one."""
    features_visible: FeatureValues = Field(default_factory=dict)
    """Features of the colour sensor alone, such as Gain."""
    features_nir: FeatureValues = Field(default_factory=dict)
    """Features of the near-infrared sensor alone."""
    nir_serial: str | None = None
    """For a prism camera that appears as two devices: the near-infrared one's serial."""

    @field_validator("features", "features_visible", "features_nir")
    @classmethod
    def _reject_frame_rate_features(cls, features: FeatureValues) -> FeatureValues:
        if features.keys() & {"AcquisitionFrameRate", "AcquisitionFrameRateAbs"}:
            raise ValueError("set the frame rate with frame_rate_hz")
        return features
