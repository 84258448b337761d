import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from core.errors import UserError
from service.store.journal import Journal
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant

STATE = {"learnt/tuyeres/T01": {"area_px": 1520.5}}
REMEDY = r"steelsight\.db is damaged.*steelsight restore"


def run_with_journal(directory, operation):
    async def run_operation():
        with closing(Journal(directory)) as journal:
            await journal.open()
            return await operation(journal)

    return asyncio.run(run_operation())


async def read_contents(journal):
    return await journal.read_listed_alarms(), await journal.read_state()


@pytest.fixture
def path(tmp_path):
    runtime = FakeRuntime(build_plant())
    alarms = [
        runtime.raise_alarm("T01", "pci-blockage"),
        runtime.raise_alarm("T02", "pci-low", "normal", active=False),
    ]
    run_with_journal(tmp_path, lambda journal: journal.save(alarms, [], STATE))
    return tmp_path / "steelsight.db"


@pytest.mark.parametrize("size", [0, 1, 100, 4096, -4096])
def test_a_truncated_file_is_reported_and_left_unchanged(path, size):
    path.write_bytes(content := path.read_bytes()[:size])
    with pytest.raises(UserError, match=REMEDY):
        run_with_journal(path.parent, read_contents)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"1520.5", b"1920.5"),
        (b'"source":"T01"', b'"source":"T07"'),
        (b'"active":true', b'"active":tr\xffe'),
        (b"TABLE state (key", b"TABLE state (kex"),
    ],
)
def test_a_changed_byte_is_reported(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(UserError, match=REMEDY):
        run_with_journal(path.parent, read_contents)


def test_no_changed_byte_alters_the_contents_silently(path):
    content, generator = path.read_bytes(), random.Random(0)
    expected = run_with_journal(path.parent, read_contents)
    for index in generator.sample([i for i, byte in enumerate(content) if byte], 150):
        changed = bytearray(content)
        changed[index] ^= 1 << generator.randrange(8)
        path.write_bytes(changed)
        try:
            result = run_with_journal(path.parent, read_contents)
        except UserError as error:
            result = str(error)
        assert result == expected or "steelsight.db" in result


def test_a_corrupt_ended_alarm_fails_only_its_query(path):
    path.write_bytes(path.read_bytes().replace(b'"source":"T02"', b'"source":"T03"'))
    assert len(run_with_journal(path.parent, read_contents)[0]) == 1
    with pytest.raises(UserError, match=REMEDY):
        run_with_journal(path.parent, lambda journal: journal.find_alarms(0, 1e10, 10))


def test_an_edit_by_sql_is_not_corruption(path):
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.execute("UPDATE state SET value = '{}'")
    assert run_with_journal(path.parent, read_contents)[1] == {"learnt/tuyeres/T01": {}}


def test_a_missing_file_is_logged_and_audited(path, caplog):
    path.rename(path.with_name("history.db"))
    entries = run_with_journal(path.parent, lambda j: j.find_audit(0, 1e10, 10, None, None))
    assert [entry.action for entry in entries] == ["reset"]
    assert "steelsight.db was missing" in caplog.text


def test_serve_names_the_file_and_the_remedy(path, steelsight, find_free_port):
    path.write_bytes(b"")
    plant_file = path.with_name("plant.toml")
    plant_file.write_text(f'[server]\nport = {find_free_port()}\ndata_dir = "."')
    message = " ".join(steelsight("serve", plant_file, fails=True).stderr.split())
    assert "steelsight.db is damaged (truncated to 0 bytes)" in message
