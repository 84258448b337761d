"""The main-process state that tuyeres, strands and soft sensors have in common."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import ClassVar

from core.debouncer import Condition
from core.quality import Quality, get_worst_quality
from core.reasons import Reason
from inference.alarms import AlarmKind, Collection, get_alarm_kinds
from inference.reading import Reading
from service.alarms.manager import AlarmManager
from service.alarms.records import Alarm, EndReason
from service.billets.store import BilletStore
from service.live.broadcast import Broadcast
from service.live.signals import SignalTable
from service.live.status import Status
from service.store.history import History
from service.store.recorder import Recorder

SERVICE_USER = "service"
"""The audit trail's user for what the service does by itself."""


@dataclass(frozen=True)
class ServiceContext:
    """The service components that every source's state uses."""

    alarm_manager: AlarmManager
    broadcast: Broadcast
    history: History
    recorder: Recorder
    signals: SignalTable
    data_dir: Path
    clock: Callable[[], float] = time.monotonic
    billets: BilletStore | None = None


class SourceState[StatusType: Status](ABC):
    collection: ClassVar[Collection]

    def __init__(self, source_id: str, context: ServiceContext) -> None:
        self.id = source_id
        self._context = context
        self._captured_at: float | None = None
        self._capture_time: datetime | None = None

    def get_status(self) -> StatusType:
        """The current status. Staleness is evaluated here, so it depends on no running task."""
        status = self._build_status()
        return status.model_copy(update={"alarm_conditions": self._get_alarm_conditions(status)})

    @abstractmethod
    def tick(self) -> None:
        """Called several times a second, for state that depends on time or on signals."""

    @abstractmethod
    def _build_status(self) -> StatusType:
        """The current status, except `alarm_conditions`."""

    def _get_alarm_conditions(self, status: Status) -> dict[AlarmKind, Condition]:
        """The absence of an alarm means "clear" only while the alarm could be raised."""
        active_kinds = self._context.alarm_manager.get_active_kinds(self.id)
        conditions = {}
        for kind in get_alarm_kinds(status.collection):
            if kind in active_kinds:
                conditions[kind] = Condition.ACTIVE
            elif status.quality == Quality.BAD or kind in status.unknown_conditions:
                conditions[kind] = Condition.UNKNOWN
            else:
                conditions[kind] = Condition.CLEAR
        return conditions

    def _set_capture_time(self, captured_at: float) -> None:
        self._captured_at = captured_at
        self._capture_time = datetime.fromtimestamp(self._to_wall_clock_s(captured_at), UTC)

    def _to_wall_clock_s(self, monotonic_s: float) -> float:
        return time.time() - (self._context.clock() - monotonic_s)

    def _get_age_s(self) -> float | None:
        if self._captured_at is None:
            return None
        return round(self._context.clock() - self._captured_at, 3)

    def _publish_status(self, status: Status, *, stored_at: float | None) -> None:
        """Send `status` to clients, and to history unless `stored_at` is None."""
        self._context.broadcast.publish_status(status)
        if stored_at is not None:
            self._context.history.add_status(
                status.collection, status, self._to_wall_clock_s(stored_at)
            )


def end_alarms(
    context: ServiceContext,
    source_id: str,
    kinds: Set[AlarmKind],
    reason: EndReason,
    user: str = SERVICE_USER,
    detail: str = "",
) -> list[Alarm]:
    """The only way to end an alarm without a measurement. It audits each one."""
    alarms = context.alarm_manager.end_alarms(source_id, kinds, reason, user)
    for alarm in alarms:
        text = f"{alarm.kind} ended by {reason}: {detail}".removesuffix(": ")
        context.recorder.record_audit(user, "end-alarm", source_id, alarm.id, text)
    return alarms


def lower_quality[ReadingType: Reading](
    reading: ReadingType, quality: Quality, reason: Reason
) -> ReadingType:
    """A copy of `reading` that is no better than `quality`, with the worst quality's reasons."""
    if get_worst_quality(reading.quality, quality) != quality:
        return reading
    reasons = (reason, *reading.reasons) if reading.quality == quality else (reason,)
    return reading.model_validate({**vars(reading), "quality": quality, "reasons": reasons})
