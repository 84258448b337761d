"""A reading as it is published. Every protocol and the dashboard derive from these types."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from core.debouncer import Condition
from core.quality import Quality
from inference.alarms import AlarmKind, Collection
from inference.billet.reading import StrandReading
from inference.fields import METADATA, FieldSpec
from inference.reading import Reading
from inference.soft_sensor.reading import SoftSensorReading
from inference.tuyere.reading import TuyereReading

BestEstimateSource = Literal["camera", "soft-sensor"]


class Status(Reading):
    collection: ClassVar[Collection]
    message_type: ClassVar[str]
    """The `type` of its stream messages."""

    id: Annotated[str, METADATA]
    time: Annotated[datetime | None, METADATA]
    """Of capture; null until there has been one."""
    age_s: Annotated[
        float | None, FieldSpec(unit="s", modbus_offset=2, stored=False, kept_when_bad=True)
    ]
    alarm_conditions: Annotated[dict[AlarmKind, Condition], METADATA] = Field(default_factory=dict)
    """For each alarm kind of this source: `active`, `clear`, or `unknown` if not evaluated."""
    simulated: Annotated[bool, METADATA] = False
    """It comes from a simulator, not from the plant."""


class CameraStatus(Status):
    frames_processed: Annotated[int, METADATA]
    frames_dropped: Annotated[int, METADATA]
    """Both count from the service's start."""
    period_s: Annotated[float, FieldSpec(unit="s", stored=False, kept_when_bad=True)]
    """The time between its readings."""
    in_service: Annotated[bool, METADATA]
    suppressed: Annotated[tuple[AlarmKind, ...], METADATA]
    """The alarm kinds that a planned stop suppresses."""
    relearned: Annotated[datetime | None, METADATA] = None
    """When an operator last discarded its baseline."""


class TuyereStatus(TuyereReading, CameraStatus):
    collection: ClassVar[Collection] = "tuyeres"
    message_type = "tuyere"

    simulated: Annotated[bool, FieldSpec(modbus_offset=39, kept_when_bad=True)] = False
    in_service: Annotated[bool, FieldSpec(modbus_offset=15, stored=False, kept_when_bad=True)]


class BestEstimate(Reading):
    best_estimate_k: Annotated[
        float | None, FieldSpec(unit="K", modbus_offset=12, kept_when_bad=True)
    ] = None
    """`surface_k`, or the linked soft sensor's prediction while the camera has no value."""
    best_estimate_source: Annotated[
        BestEstimateSource | None,
        FieldSpec(modbus_offset=15, stored=False, kept_when_bad=True),
    ] = None
    best_estimate_quality: Annotated[
        Quality, FieldSpec(modbus_offset=14, stored=False, kept_when_bad=True)
    ] = Quality.BAD


class StrandStatus(BestEstimate, StrandReading, CameraStatus):
    collection: ClassVar[Collection] = "strands"
    message_type = "strand"

    simulated: Annotated[bool, FieldSpec(modbus_offset=49, kept_when_bad=True)] = False
    in_service: Annotated[bool, FieldSpec(modbus_offset=16, stored=False, kept_when_bad=True)]
    grade: Annotated[str | None, METADATA] = None
    """The steel grade whose limits and emissivity are in use."""
    low_limit_k: Annotated[float | None, FieldSpec(unit="K", kept_when_bad=True)] = None
    high_limit_k: Annotated[float | None, FieldSpec(unit="K", kept_when_bad=True)] = None
    spot_low_limit_k: Annotated[float | None, FieldSpec(unit="K", kept_when_bad=True)] = None
    spot_high_limit_k: Annotated[float | None, FieldSpec(unit="K", kept_when_bad=True)] = None
    """All four limits apply to the whole surface."""


class SoftSensorStatus(SoftSensorReading, Status):
    collection: ClassVar[Collection] = "soft-sensors"
    message_type = "soft-sensor"

    simulated: Annotated[bool, FieldSpec(modbus_offset=19, kept_when_bad=True)] = False
    strand: Annotated[str | None, METADATA] = None
    """The strand that it is linked to."""
