"""The sources' statuses and active alarms at one instant."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

from core.debouncer import Condition
from inference.alarms import AlarmKind
from service.alarms.records import Alarm
from service.live.status import Status


class AlarmFlag(IntEnum):
    """An alarm's condition. The values are the Modbus codes."""

    UNKNOWN = 0
    CLEAR = 1
    ACTIVE = 2
    HIDDEN = 3
    """Active, but shelved, suppressed or out of service."""


@dataclass(frozen=True)
class SourceSnapshot:
    status: Status
    active_alarms: Mapping[AlarmKind, Alarm]

    def get_alarm_flag(self, kind: AlarmKind) -> AlarmFlag:
        if alarm := self.active_alarms.get(kind):
            is_annunciated = alarm.state in ("unacknowledged", "acknowledged")
            return AlarmFlag.ACTIVE if is_annunciated else AlarmFlag.HIDDEN
        # An active condition whose alarm is not yet on disk reads as unknown.
        is_clear = self.status.alarm_conditions.get(kind) == Condition.CLEAR
        return AlarmFlag.CLEAR if is_clear else AlarmFlag.UNKNOWN


@dataclass(frozen=True)
class Snapshot:
    tick_count: int | None
    """None, with no sources, when processing has stalled."""
    sources: Mapping[str, SourceSnapshot]

    def get_heartbeat(self, maximum: int) -> int | None:
        """A counter that wraps from `maximum` to 1."""
        return None if self.tick_count is None else self.tick_count % maximum + 1


STALLED = Snapshot(None, {})
