"""The alarm state machine: conditions and operator actions in, alarm records out."""

import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Set
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from inference.alarms import AlarmKind
from service.alarms.records import Alarm, AlarmState, EndReason

type HiddenState = Literal["suppressed", "out-of-service"]

GROUP_WINDOW_S = 5.0
# Bounds the ended, unacknowledged alarms that one chattering condition leaves in the list.
MAX_RETURNED_COUNT = 10
MAX_SHELVE_DURATION_S = 86_400.0
_MAX_RECENTLY_ENDED_COUNT = 1000
# One switch or gateway can raise these on many sources at once.
_GROUPED_KINDS = (AlarmKind.CAMERA_FAULT, AlarmKind.SIGNAL_FAULT)


class _Shelving(NamedTuple):
    expires_at: float
    """On the monotonic clock, so that a step of the wall clock does not change the duration."""
    until: datetime


class AlarmManager:
    """A hidden condition raises no new alarm. An out-of-service alarm does not end either."""

    def __init__(
        self,
        listed: Iterable[Alarm],
        on_change: Callable[[Alarm], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._on_change = on_change
        self._clock = clock
        self._listed: dict[str, dict[str, Alarm]] = {}
        self._hidden: dict[str, Mapping[AlarmKind, HiddenState]] = {}
        self._shelvings: dict[tuple[str, AlarmKind], _Shelving] = {}
        self._recently_ended: dict[str, Alarm] = {}
        self._groups: dict[AlarmKind, tuple[float, str]] = {}
        for alarm in listed:
            self._listed.setdefault(alarm.source, {})[alarm.id] = alarm
            if until := alarm.shelved_until:
                remaining_s = min(MAX_SHELVE_DURATION_S, (until - _get_utc_now()).total_seconds())
                self._shelvings[alarm.source, alarm.kind] = _Shelving(clock() + remaining_s, until)

    @property
    def sources(self) -> set[str]:
        return set(self._listed)

    def get_active_kinds(self, source: str) -> frozenset[AlarmKind]:
        return frozenset(alarm.kind for alarm in self._get_listed(source) if alarm.active)

    def get_alarm(self, alarm_id: str) -> Alarm | None:
        """The listed alarm with `alarm_id`."""
        return next((by_id[alarm_id] for by_id in self._listed.values() if alarm_id in by_id), None)

    def update(
        self,
        source: str,
        messages: Mapping[AlarmKind, str],
        hidden: Mapping[AlarmKind, HiddenState],
    ) -> list[Alarm]:
        """Apply a source's active conditions, the keys of `messages`. Returns the new alarms."""
        self._hidden[source] = hidden
        for alarm in self._get_listed(source):
            frozen = hidden.get(alarm.kind) == "out-of-service"
            if alarm.active and alarm.kind not in messages and not frozen:
                self._end_alarm(alarm, "measurement", None)
            else:
                self.modify_alarm(alarm)
        new_kinds = messages.keys() - hidden.keys() - self.get_active_kinds(source)
        return [self.raise_alarm(source, kind, messages[kind]) for kind in sorted(new_kinds)]

    def end_alarms(
        self, source: str, kinds: Set[AlarmKind], reason: EndReason, user: str
    ) -> list[Alarm]:
        """End active alarms without a measurement. The caller audits the returned alarms."""
        return [
            self._end_alarm(alarm, reason, user)
            for alarm in self._get_listed(source)
            if alarm.active and alarm.kind in kinds
        ]

    def release_source(self, source: str) -> None:
        """Unhide the alarms of a source that gets no more updates, since no shelving would end."""
        self._hidden.pop(source, None)
        for alarm in self._get_listed(source):
            self._shelvings.pop((source, alarm.kind), None)
            self.modify_alarm(alarm)

    def acknowledge(self, alarm: Alarm, user: str) -> Alarm:
        if alarm.acknowledged:
            return alarm
        return self.modify_alarm(alarm, acknowledged=_get_utc_now(), acknowledged_by=user)

    def shelve(self, alarm: Alarm, duration_s: float) -> Alarm:
        """Shelve the alarm's source and kind, recurrences included. `duration_s=0` unshelves."""
        until = _get_utc_now() + timedelta(seconds=duration_s)
        self._shelvings[alarm.source, alarm.kind] = _Shelving(self._clock() + duration_s, until)
        for other in self._get_listed(alarm.source):
            if other.id != alarm.id:
                self.modify_alarm(other)
        return self.modify_alarm(alarm)

    def mark_clip_saved(self, alarm_id: str) -> None:
        """A clip is saved seconds after the raise, when a short alarm may be unlisted already."""
        if alarm := self.get_alarm(alarm_id) or self._recently_ended.get(alarm_id):
            self.modify_alarm(alarm, clip=True)

    def modify_alarm(self, alarm: Alarm, **fields: object) -> Alarm:
        """Set `fields`, recompute the state, and call `on_change` if anything differs."""
        updated = alarm.model_copy(update=fields) if fields else alarm
        by_id = self._listed.setdefault(alarm.source, {})
        state, shelved_until = self._compute_state(updated)
        if not alarm.listed:
            # An unlisted alarm is never listed again.
            state, shelved_until = ("acknowledged" if updated.acknowledged else "normal"), None
        if (state, shelved_until) != (updated.state, updated.shelved_until):
            updated = updated.model_copy(update={"state": state, "shelved_until": shelved_until})
        if updated is not alarm or (updated.listed and updated.id not in by_id):
            by_id[updated.id] = updated
            if not updated.listed:
                self._recently_ended[updated.id] = by_id.pop(updated.id)
                if len(self._recently_ended) > _MAX_RECENTLY_ENDED_COUNT:
                    del self._recently_ended[next(iter(self._recently_ended))]
            self._on_change(updated)
        return updated

    def _get_listed(self, source: str) -> list[Alarm]:
        return list(self._listed.get(source, {}).values())

    def _end_alarm(self, alarm: Alarm, reason: EndReason, user: str | None) -> Alarm:
        now = _get_utc_now()
        return self.modify_alarm(
            alarm,
            active=False,
            ended=now,
            cleared=now if reason in ("measurement", "relearn", "override") else None,
            end_reason=reason,
            ended_by=user,
            # As in ISA-18.2, an out-of-service alarm returns to normal with no acknowledgement.
            state="normal" if alarm.state == "out-of-service" else alarm.state,
        )

    def _compute_state(self, alarm: Alarm) -> tuple[AlarmState, datetime | None]:
        shelving = self._shelvings.get((alarm.source, alarm.kind))
        until = shelving.until if shelving and self._clock() < shelving.expires_at else None
        hidden_state = self._hidden.get(alarm.source, {}).get(alarm.kind)
        if hidden_state and alarm.active:
            return hidden_state, until
        if until and alarm.state != "normal":
            return "shelved", until
        if alarm.acknowledged:
            return "acknowledged", None
        if alarm.active:
            return "unacknowledged", None
        return ("normal" if alarm.state == "normal" else "returned-unacknowledged"), None

    def raise_alarm(self, source: str, kind: AlarmKind, message: str) -> Alarm:
        returned = [alarm for alarm in self._get_listed(source) if alarm.kind == kind]
        for oldest in returned[:-MAX_RETURNED_COUNT]:
            self.modify_alarm(oldest, state="normal")
        alarm_id = secrets.token_hex(6)
        group = None
        if kind in _GROUPED_KINDS:
            if kind not in self._groups or self._clock() - self._groups[kind][0] > GROUP_WINDOW_S:
                self._groups[kind] = (self._clock(), alarm_id)
            group = self._groups[kind][1]
        return self.modify_alarm(
            Alarm(
                id=alarm_id,
                source=source,
                kind=kind,
                priority=kind.definition.priority,
                message=message,
                active=True,
                state="unacknowledged",
                raised=_get_utc_now(),
                group=group,
            )
        )


def _get_utc_now() -> datetime:
    return datetime.now(UTC)
