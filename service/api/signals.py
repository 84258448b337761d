"""Process signals in, and what-if predictions."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import AwareDatetime, BaseModel, Field, Strict

from core.quality import Quality
from inference.soft_sensor.reading import SoftSensorReading
from service.api.access import SignalWriter
from service.api.common import Body, RuntimeDependency, describe_problems, get_member
from service.live.signals import MAX_UNUSED_SIGNAL_COUNT, SignalUpdate
from service.plant.names import SignalName

Number = Annotated[float, Strict(), Field(ge=-1e30, le=1e30)]
Text = Annotated[str, Field(max_length=200)]
Value = Number | Annotated[bool, Strict()] | Text | None

router = APIRouter(prefix="/v1", tags=["signals"])


class DetailedValue(Body):
    value: Value
    time: AwareDatetime | None = None
    """When the source measured it. Its age counts from then."""
    quality: Quality = Quality.GOOD


class SignalStatus(BaseModel):
    name: str
    value: float | str | None
    age_s: float | None
    quality: Quality
    reason: str
    used: bool


class PostSignalsResponse(BaseModel):
    accepted: int
    unused: list[str]


@router.post("/signals", responses=describe_problems(403))
async def post_signals(
    runtime: RuntimeDependency,
    writer: SignalWriter,
    values: Annotated[
        dict[SignalName, Value | DetailedValue], Field(max_length=MAX_UNUSED_SIGNAL_COUNT)
    ],
) -> PostSignalsResponse:
    """Accept `{"name": value}`. True is 1, false is 0, and null marks the signal as bad.

    `unused` lists the posted names that the plant file does not use, such as mistyped ones.
    """
    runtime.post_signals({name: _parse_update(posted) for name, posted in values.items()})
    unused_names = [name for name in values if not runtime.signals.is_used(name)]
    return PostSignalsResponse(accepted=len(values), unused=unused_names)


@router.get("/signals")
async def list_signals(runtime: RuntimeDependency) -> list[SignalStatus]:
    samples = {name: runtime.signals.get_sample(name) for name in runtime.signals.names}
    return [
        SignalStatus(
            name=name,
            value=sample.value,
            age_s=runtime.signals.get_age_s(name),
            quality=sample.quality,
            reason=sample.reason or "",
            used=runtime.signals.is_used(name),
        )
        for name, sample in samples.items()
    ]


@router.post("/soft-sensors/{id}/predict", responses=describe_problems(404))
async def predict_what_if(
    runtime: RuntimeDependency, id: str, values: dict[SignalName, Number | Text]
) -> SoftSensorReading:
    """Predict for other values of some or all inputs. No state changes."""
    return get_member(runtime.soft_sensors, id).monitor.predict_what_if(values)


def _parse_update(posted: Value | DetailedValue) -> SignalUpdate:
    if not isinstance(posted, DetailedValue):
        return SignalUpdate(float(posted) if isinstance(posted, int) else posted)
    return SignalUpdate(_parse_update(posted.value).value, posted.quality, posted.time)
