"""Backups and tokens, through the commands."""

from datetime import UTC, datetime, timedelta

import pytest
from starlette.requests import HTTPConnection
from typer.testing import CliRunner

import service.cli.commands.serve  # noqa: F401
from core.errors import UserError
from service.api.access import AccessPolicy
from service.cli.app import app
from service.plant.schema import Server
from service.store.data_directory import lock_data_directory
from service.tokens import Tokens
from tests.service.store.test_corruption import run_with_journal

PLANT = '[[tuyere]]\nid = "T1"\nsource = "rtsp://user:${UNSET_CAMERA_PASSWORD}@127.0.0.1/1"'


@pytest.fixture(autouse=True)
def _enter_plant_directory(tmp_path, monkeypatch):
    (tmp_path / "plant.toml").write_text(PLANT)
    monkeypatch.chdir(tmp_path)


def run_command(command):
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout.strip()


def find_user_name(data_directory, token):
    policy = AccessPolicy(Server(data_dir=data_directory, require_tokens=True))
    headers = [(b"authorization", f"Bearer {token}".encode())]
    user = policy.find_user(HTTPConnection({"type": "http", "headers": headers, "path": "/v1"}))
    return user and user.name


def read_audit(directory):
    entries = run_with_journal(directory, lambda j: j.find_audit(0, 1e10, 10, None, None))
    return [(entry.action, entry.detail.split(":")[0]) for entry in reversed(entries)]


def test_no_way_of_restoring_revives_a_revoked_token(tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    revoked = run_command("token create plant.toml anna")
    (data / "clips").mkdir()
    (data / "clips" / "a.mp4").write_bytes(b"clip")
    run_command("backup plant.toml --out backup")
    run_command("token revoke plant.toml anna")
    newer = run_command("token create plant.toml ben")
    (data / "clips" / "b.mp4").touch()

    assert find_user_name(backup, revoked) is None
    # As release 0.1.0 wrote it.
    (backup / "tokens.inactive.json").rename(backup / "tokens.json")
    run_command("restore plant.toml backup")
    assert (find_user_name(data, revoked), find_user_name(data, newer)) == (None, "ben")
    assert [path.name for path in (data / "clips").iterdir()] == ["a.mp4"]
    assert read_audit(data) == [("token-create", "anna"), ("restore", f"from {backup}")]
    (replaced,) = data.glob("replaced-*")
    assert read_audit(replaced)[1:] == [("token-revoke", "anna"), ("token-create", "ben")]
    with pytest.raises(UserError, match="Omit --tokens"):
        run_command("restore plant.toml backup --tokens")


def test_a_new_machine_gets_the_tokens_only_on_request(tmp_path):
    token = run_command("token create plant.toml anna")
    run_command("backup plant.toml --out backup")
    (tmp_path / "data").rename(tmp_path / "lost")
    run_command("restore plant.toml backup")
    assert find_user_name(tmp_path / "data", token) is None
    assert "anna\tviewer" in run_command("restore plant.toml backup --tokens")
    assert find_user_name(tmp_path / "data", token) == "anna"


def test_a_refused_restore_changes_nothing(tmp_path):
    run_command("token create plant.toml anna")
    run_command("backup plant.toml --out backup")
    with lock_data_directory(tmp_path / "data"), pytest.raises(UserError, match="Another"):
        run_command("restore plant.toml backup")
    before = {path: path.read_bytes() for path in (tmp_path / "data").iterdir()}
    with pytest.raises(UserError, match="not a backup"):
        run_command("restore plant.toml .")
    (tmp_path / "backup" / "steelsight.db").write_bytes(b"")
    with pytest.raises(UserError, match=r"backup/steelsight\.db is damaged"):
        run_command("restore plant.toml backup")
    assert {path: path.read_bytes() for path in (tmp_path / "data").iterdir()} == before


def test_a_revocation_succeeds_although_the_journal_is_corrupt(tmp_path):
    token = run_command("token create plant.toml anna")
    (tmp_path / "data" / "steelsight.db").write_bytes(b"")
    with pytest.raises(UserError, match="revoked, but that was not audited"):
        run_command("token revoke plant.toml anna")
    assert find_user_name(tmp_path / "data", token) is None


def test_a_token_expires(tmp_path, caplog):
    data = tmp_path / "data"
    valid = run_command("token create plant.toml anna --expires 90d")
    expired = Tokens(data).create("ben", [], datetime.now(UTC) - timedelta(seconds=1))
    assert (find_user_name(data, valid), find_user_name(data, expired)) == ("anna", None)
    assert "that of 'ben' has expired" in caplog.text
    run_command("token create plant.toml cleo --expires 2999-06-30T08:00+08:00")
    assert "cleo\tviewer\texpires 2999-06-30T00:00:00Z" in run_command("token list plant.toml")


@pytest.mark.parametrize("text", ["90", "3m", "2020-01-01", "0d", "99999999999d", "''"])
def test_an_invalid_expiry_is_rejected(text):
    with pytest.raises(UserError, match="--expires"):
        run_command(f"token create plant.toml anna --expires {text}")
