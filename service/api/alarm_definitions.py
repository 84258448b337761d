"""The table of alarm kinds."""

from fastapi import APIRouter

from inference.alarms import AlarmKind, Collection, Priority, StopKind
from service.alarms.records import Record
from service.api.common import describe_problems, get_member

router = APIRouter(prefix="/v1", tags=["alarms"])


class AlarmDefinition(Record):
    kind: AlarmKind
    priority: Priority
    label: str
    message: str
    """An alarm's message, unless its source supplies a more specific one."""
    advice: str
    suppressed_by: tuple[StopKind, ...]
    """The planned stops that suppress it."""
    blocks_relearn: bool
    """While it is active, `relearn` needs `override`."""
    collections: tuple[Collection, ...]
    """The collections whose sources raise it."""


_DEFINITIONS = {
    kind.value: AlarmDefinition.model_validate(
        {**vars(kind.definition), "kind": kind, "collections": (*kind.definition.modbus_offsets,)}
    )
    for kind in AlarmKind
}


@router.get("/alarm-definitions")
async def list_alarm_definitions() -> list[AlarmDefinition]:
    return list(_DEFINITIONS.values())


@router.get("/alarm-definitions/{kind}", responses=describe_problems(404))
async def get_alarm_definition(kind: str) -> AlarmDefinition:
    return get_member(_DEFINITIONS, kind)
