import pytest


@pytest.fixture
def write_table(tmp_path):
    def write_file(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
