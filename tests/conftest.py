import os
import shutil
import subprocess

import pytest
from hypothesis import settings

from tests.service import harness

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def program():
    """Find a system program, or skip. CI installs them all, so there a missing one fails."""

    def find_program(name):
        if path := shutil.which(name):
            return path
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")

    return find_program


@pytest.fixture(scope="session")
def steelsight():
    """Run the installed command as a user would. It must never show a traceback."""

    def run_command(*arguments, fails=False):
        command = [harness.STEELSIGHT, *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stdout + result.stderr
        return result

    return run_command


@pytest.fixture(scope="session")
def find_free_port():
    return harness.find_free_port
