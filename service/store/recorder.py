"""Writes changes to the journal in order, and publishes each alarm once it is written."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from service.alarms.records import Alarm, AuditEntry
from service.store.database import StorageError
from service.store.journal import Journal

# After this time, an alarm is published although its write has not finished.
WRITE_TIMEOUT_S = 2.0
RETRY_INTERVAL_S = 2.0
STATE_SAVE_INTERVAL_S = 10.0
MAX_UNSAVED_RECORDS = 10_000


class Recorder:
    def __init__(
        self, journal: Journal, state: dict[str, Any], publish: Callable[[Alarm], None]
    ) -> None:
        self.state = state
        """The values passed to `save_state`, including those of previous runs."""
        self._journal = journal
        self._publish = publish
        self._unpublished_alarms: list[Alarm] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._unsaved_alarms: dict[str, Alarm] = {}
        self._unsaved_audit: deque[AuditEntry] = deque(maxlen=MAX_UNSAVED_RECORDS)
        self._unsaved_state_keys: set[str] = set()
        self._save_task: asyncio.Task[None] | None = None
        self._flush_requested = asyncio.Event()
        self._stalled = False

    @property
    def fault(self) -> str | None:
        return "A write to steelsight.db has timed out" if self._stalled else self._journal.fault

    def record_alarm(self, alarm: Alarm) -> None:
        self._unpublished_alarms.append(alarm)
        self._unsaved_alarms[alarm.id] = alarm
        if len(self._unsaved_alarms) > MAX_UNSAVED_RECORDS:
            del self._unsaved_alarms[next(iter(self._unsaved_alarms))]
        self._flush_requested.set()

    def get_unsaved_alarm(self, alarm_id: str) -> Alarm | None:
        return self._unsaved_alarms.get(alarm_id)

    def record_audit(
        self, user: str, action: str, source: str | None, alarm: str | None = None, detail: str = ""
    ) -> None:
        time = datetime.now(UTC)
        self._unsaved_audit.append(
            AuditEntry(
                time=time, user=user, action=action, source=source, alarm=alarm, detail=detail
            )
        )
        self._flush_requested.set()

    def save_state(self, key: str, value: Any) -> None:
        """Saved with the next alarm or audit entry, or within `STATE_SAVE_INTERVAL_S`."""
        if self.state.get(key) != value:
            self.state[key] = value
            self._unsaved_state_keys.add(key)

    async def wait_until_saved(self) -> None:
        """Wait until every pending change is written, or its write has failed, and is published."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        self._flush_requested.set()
        await waiter

    async def run(self) -> None:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(
                    self._flush_requested.wait(),
                    RETRY_INTERVAL_S if self.fault else STATE_SAVE_INTERVAL_S,
                )
            await self.flush()

    async def flush(self) -> None:
        self._flush_requested.clear()
        alarms, self._unpublished_alarms = self._unpublished_alarms, []
        waiters, self._waiters = self._waiters, []
        if self._save_task is None or self._save_task.done():
            self._save_task = asyncio.create_task(self._write_pending())
            await asyncio.wait([self._save_task], timeout=WRITE_TIMEOUT_S)
        self._stalled = not self._save_task.done()
        for alarm in alarms:
            self._publish(alarm)
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def _write_pending(self) -> None:
        alarms, audit = list(self._unsaved_alarms.values()), list(self._unsaved_audit)
        state = {key: self.state[key] for key in self._unsaved_state_keys}
        self._unsaved_audit.clear()
        self._unsaved_state_keys.clear()
        try:
            if alarms or audit or state:
                await self._journal.save(alarms, audit, state)
        except StorageError:
            self._unsaved_audit = deque([*audit, *self._unsaved_audit], maxlen=MAX_UNSAVED_RECORDS)
            self._unsaved_state_keys.update(state)
            return
        for alarm in alarms:
            if self._unsaved_alarms.get(alarm.id) is alarm:
                del self._unsaved_alarms[alarm.id]
