import asyncio
import sqlite3
from contextlib import closing

import pytest

from core.errors import UserError
from inference.alarms import AlarmKind
from service.alarms.manager import AlarmManager
from service.store.database import Database
from service.store.journal import Journal
from service.store.recorder import Recorder


def count_stored_alarms(journal):
    with closing(sqlite3.connect(journal.path)) as connection:
        return connection.execute("SELECT count(*) FROM alarms").fetchone()[0]


def test_an_alarm_is_on_disk_before_it_is_published(tmp_path):
    async def run_scenario():
        with closing(Journal(tmp_path)) as journal:
            await journal.open()
            stored_counts = []
            recorder = Recorder(
                journal, {}, lambda alarm: stored_counts.append(count_stored_alarms(journal))
            )
            AlarmManager([], recorder.record_alarm).update(
                "T1", {AlarmKind.PCI_BLOCKAGE: "blocked"}, {}
            )
            assert stored_counts == []
            await recorder.flush()
            assert stored_counts == [1]

    asyncio.run(run_scenario())


def test_a_full_database_still_publishes_and_is_written_later(tmp_path):
    async def run_scenario():
        with closing(Journal(tmp_path)) as journal:
            await journal.write(lambda c: c.execute("PRAGMA max_page_count = 1").fetchall())
            published = []
            recorder = Recorder(journal, {}, published.append)
            alarm_manager = AlarmManager([], recorder.record_alarm)
            for index in range(100):
                alarm_manager.update(f"T{index}", {AlarmKind.PCI_BLOCKAGE: "blocked"}, {})
            recorder.record_audit("ann", "relearn", "T1")
            recorder.save_state("learnt", {"normal": 1})
            await recorder.flush()
            assert (len(published), count_stored_alarms(journal)) == (100, 0)
            assert "full" in recorder.fault

            await journal.write(lambda c: c.execute("PRAGMA max_page_count = 99999").fetchall())
            await recorder.flush()
            assert (len(published), count_stored_alarms(journal), recorder.fault) == (
                100,
                100,
                None,
            )
            assert len(await journal.find_audit(0, 1e10, 10, None, None)) == 1
            assert await journal.read_state() == {"learnt": {"normal": 1}}

    asyncio.run(run_scenario())


def test_an_older_file_is_migrated_and_a_newer_or_damaged_one_is_refused(tmp_path):
    path = tmp_path / "test.db"
    scripts = ["CREATE TABLE t (a); INSERT INTO t VALUES (1)", "ALTER TABLE t ADD b DEFAULT 2"]

    async def read_rows(migrations):
        with closing(Database(path, migrations, "")) as database:
            await database.open()
            return await database.read(lambda c: c.execute("SELECT * FROM t").fetchall())

    assert asyncio.run(read_rows(scripts[:1])) == [(1,)]
    assert asyncio.run(read_rows(scripts)) == [(1, 2)]
    with pytest.raises(UserError, match="later release"):
        asyncio.run(read_rows(scripts[:1]))
    path.write_text("not a database, " * 100)
    with pytest.raises(UserError, match="damaged"):
        asyncio.run(read_rows(scripts))
