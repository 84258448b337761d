"""Fan-out of statuses and alarms. Each stream client has a queue, so none blocks another."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from service.alarms.records import Alarm
from service.live.status import Status

MAX_CLIENT_COUNT = 100
MAX_QUEUED_ALARM_COUNT = 1000


def encode_message(data: Status | Alarm) -> str:
    message_type = data.message_type if isinstance(data, Status) else "alarm"
    return f'{{"type":"{message_type}","data":{data.model_dump_json()}}}'


class Outbox:
    """One client's unsent messages: every alarm, and each source's newest status."""

    def __init__(self) -> None:
        self.overflowed = asyncio.Event()
        """The client would miss an alarm, and must be disconnected instead."""
        self._alarms: deque[str] = deque()
        self._statuses: dict[str, str] = {}
        self._not_empty = asyncio.Event()

    def put_status(self, source: str, message: str) -> None:
        self._statuses[source] = message
        self._not_empty.set()

    def put_alarm(self, message: str) -> None:
        if len(self._alarms) >= MAX_QUEUED_ALARM_COUNT:
            self.overflowed.set()
        elif not self.overflowed.is_set():
            self._alarms.append(message)
            self._not_empty.set()

    async def get_message(self) -> str:
        while not (self._alarms or self._statuses):
            self._not_empty.clear()
            await self._not_empty.wait()
        if self._alarms:
            return self._alarms.popleft()
        return self._statuses.pop(next(iter(self._statuses)))


class Broadcast:
    def __init__(self) -> None:
        self.outboxes: set[Outbox] = set()
        self.listeners: list[Callable[[Status | Alarm], None]] = []
        """Called in the event loop, so they must not block."""

    @contextmanager
    def open_outbox(self) -> Iterator[Outbox]:
        self.outboxes.add(outbox := Outbox())
        try:
            yield outbox
        finally:
            self.outboxes.discard(outbox)

    def publish_status(self, status: Status) -> None:
        if self.outboxes:
            message = encode_message(status)
            for outbox in self.outboxes:
                outbox.put_status(status.id, message)
        self._notify_listeners(status)

    def publish_alarm(self, alarm: Alarm) -> None:
        message = encode_message(alarm)
        for outbox in self.outboxes:
            outbox.put_alarm(message)
        self._notify_listeners(alarm)

    def _notify_listeners(self, update: Status | Alarm) -> None:
        for listener in self.listeners:
            listener(update)
