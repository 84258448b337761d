import pytest

from core.errors import UserError
from core.files import write_directory_atomically, write_file_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "values.csv"
    path.write_text("old")

    def fail_halfway():
        with write_file_atomically(path) as temporary_path:
            temporary_path.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("values.csv", "old")]


def test_a_directory_replaces_its_own_entries_and_keeps_others(tmp_path):
    (tmp_path / "field").mkdir()
    (tmp_path / "field/old.tif").touch()
    (tmp_path / "notes.txt").touch()
    with write_directory_atomically(tmp_path) as temporary_path:
        (temporary_path / "field").mkdir()
        (temporary_path / "field/new.tif").touch()
    found = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert found == {"field", "field/new.tif", "notes.txt"}


def test_a_failed_directory_does_not_appear(tmp_path):
    with (
        pytest.raises(ZeroDivisionError),
        write_directory_atomically(tmp_path / "out") as temporary_path,
    ):
        (temporary_path / "values.csv").write_text(str(1 / 0))
    assert not list(tmp_path.iterdir())


def test_a_file_and_a_directory_are_not_mistaken_for_each_other(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="is a directory"), write_file_atomically(tmp_path):
        pass
    with pytest.raises(UserError, match="is a file"), write_directory_atomically(tmp_path / "file"):
        pass
