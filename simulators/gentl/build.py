"""Compiles the producer, on demand."""

import shutil
import subprocess
import sys
from pathlib import Path

from core.errors import UserError
from core.files import write_file_atomically


def build_producer(path: Path) -> Path:
    """Write the .cti file, and return its absolute path."""
    if path.suffix != ".cti":
        raise UserError(f"A producer's name ends in .cti. Use {path.name}.cti.")
    compiler = shutil.which("cc") or shutil.which("gcc")
    if compiler is None or sys.platform != "linux":
        raise UserError("The simulated camera needs Linux and a C compiler. Install gcc.")
    source = Path(__file__).with_name("shim.c")
    with write_file_atomically(path.absolute()) as temporary_path:
        command = [compiler, "-shared", "-fPIC", "-o", str(temporary_path), str(source), "-ldl"]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise UserError(f"The C compiler failed. Check its installation.\n{result.stderr}")
    return path.resolve()
