"""The alarm updates that the broker has not confirmed, kept across restarts."""

import logging
import sqlite3
from collections import deque
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from service.alarms.records import Alarm
from service.store.database import CorruptionError, Database, StorageError

MAX_QUEUED_ALARMS = 100_000
_MIGRATIONS = ["CREATE TABLE queue (sequence INTEGER PRIMARY KEY, record TEXT NOT NULL)"]

log = logging.getLogger(__name__)


class QueuedAlarm(NamedTuple):
    sequence: int
    record: str


class AlarmQueue(Database):
    """The queue in memory is authoritative, so a full disk does not stop delivery."""

    def __init__(self, data_directory: Path) -> None:
        super().__init__(data_directory / "mqtt.db", _MIGRATIONS, "PRAGMA journal_mode=TRUNCATE")
        self.last_sequence = 0
        self._entries: deque[QueuedAlarm] = deque(maxlen=MAX_QUEUED_ALARMS)
        self._saved_sequences = range(1, 1)

    def __len__(self) -> int:
        return len(self._entries)

    def append(self, alarm: Alarm) -> None:
        if len(self._entries) == MAX_QUEUED_ALARMS and self.last_sequence % 1000 == 0:
            log.error("The MQTT alarm queue is full, so its oldest updates are being dropped")
        self.last_sequence += 1
        self._entries.append(QueuedAlarm(self.last_sequence, alarm.model_dump_json()))

    def peek_oldest(self, count: int) -> list[QueuedAlarm]:
        return list(islice(self._entries, count))

    def remove_through(self, sequence: int) -> None:
        while self._entries and self._entries[0].sequence <= sequence:
            self._entries.popleft()

    async def save_changes(self) -> None:
        first = self._entries[0].sequence if self._entries else self.last_sequence + 1
        sequences = range(first, self.last_sequence + 1)
        # Two empty ranges are equal, so a promptly delivered alarm costs no write.
        if sequences == self._saved_sequences:
            return
        saved_stop = self._saved_sequences.stop
        new = list(takewhile(lambda entry: entry.sequence >= saved_stop, reversed(self._entries)))

        def update_rows(connection: sqlite3.Connection) -> None:
            connection.execute("DELETE FROM queue WHERE sequence < ?", (first,))
            connection.executemany("INSERT OR REPLACE INTO queue VALUES (?, ?)", new)

        with suppress(StorageError):
            await self.write(update_rows)
            self._saved_sequences = sequences

    def _verify_contents(self, connection: sqlite3.Connection) -> None:
        """Also loads them."""
        for row in connection.execute("SELECT sequence, record FROM queue ORDER BY sequence"):
            self._entries.append(entry := QueuedAlarm(*row))
            try:
                Alarm.model_validate_json(entry.record)
            except ValueError:
                raise CorruptionError(self.path, "an alarm record cannot be parsed") from None
        if self._entries:
            self.last_sequence = self._entries[-1].sequence
            self._saved_sequences = range(self._entries[0].sequence, self.last_sequence + 1)
