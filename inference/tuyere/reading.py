"""What a tuyere camera measures, once a second."""

from enum import StrEnum
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from inference.fields import FieldSpec
from inference.reading import Reading
from inference.tuyere.settings import MAX_LANCE_COUNT


class TuyereState(StrEnum):
    """In the order of the Modbus codes, 0 to 4."""

    UNKNOWN = "unknown"
    FLOWING = "flowing"
    BLOCKED = "blocked"
    DARK = "dark"
    OFF = "off"


class LanceReading(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    blocked: Annotated[bool | None, FieldSpec(modbus_offset=8)] = None
    """Null if its plume is hidden; false for a lance that is not meant to carry coal."""
    coal_area_px: Annotated[float | None, FieldSpec(unit="px", modbus_offset=0)] = None
    threshold_px: Annotated[float | None, FieldSpec(unit="px", modbus_offset=2)] = None
    """Null for a lance that is not meant to carry coal."""
    tip_x_px: Annotated[float | None, FieldSpec(unit="px", modbus_offset=4)] = None
    """In the uncropped frame. Null until the tip has been located."""
    tip_y_px: Annotated[float | None, FieldSpec(unit="px", modbus_offset=6)] = None


class TuyereReading(Reading):
    state: Annotated[TuyereState, FieldSpec(modbus_offset=4, stored=False, kept_when_bad=True)] = (
        TuyereState.UNKNOWN
    )
    """A bad reading is `unknown`, `dark` or `off`."""
    coal_area_px: Annotated[float | None, FieldSpec(unit="px", modbus_offset=6)] = None
    """The plume's mean area over one second."""
    threshold_px: Annotated[float | None, FieldSpec(unit="px", modbus_offset=8)] = None
    """Five values in a row below this raise `pci-blockage`."""
    blocked: Annotated[bool | None, FieldSpec(modbus_offset=5)] = None
    """True if any lance is."""
    plume_share: Annotated[float | None, FieldSpec(modbus_offset=10)] = None
    """The plume's area over this tuyere's baseline."""
    brightness: Annotated[float | None, FieldSpec(modbus_offset=12)] = None
    """Of the raceway, from 0 to 1."""
    picture_degraded: Annotated[bool | None, FieldSpec(modbus_offset=14, kept_when_bad=True)] = None
    """The image is veiled or fouled: change the filter."""
    lances: Annotated[
        tuple[LanceReading, ...] | None,
        FieldSpec(modbus_offset=40),
        Field(max_length=MAX_LANCE_COUNT),
    ] = None
    """Lance 1 comes first."""
    obstructed_fraction: Annotated[
        float | None, FieldSpec(modbus_offset=26, kept_when_bad=True)
    ] = None
    """Of the aperture, under slag, a lump or deposit that was not there at commissioning."""
    anomaly_score: Annotated[float | None, FieldSpec(modbus_offset=28)] = None
    """How far the image is from this tuyere's history. Over 1 raises `unusual-view`."""
    brightness_share: Annotated[float | None, FieldSpec(modbus_offset=30)] = None
    """The raceway's contrast over its value at commissioning."""
    aperture_area_px: Annotated[float | None, FieldSpec(unit="px", modbus_offset=32)] = None
    """Of the part of the aperture that the frame shows."""
    model: Annotated[str | None, FieldSpec(kept_when_bad=True)] = None
    """The lance network's name."""
