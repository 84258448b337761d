"""Each start-up failure of `serve` gives an error message."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.harness import find_free_port

TUYERE = '[[tuyere]]\nid = "T1"\nsource = "sim://tuyere"\n'


@pytest.mark.parametrize(
    ("tables", "expected_message"),
    [
        ("prot = 1", "did you mean port"),
        (f'{TUYERE}model = "plant.toml"', "not an ONNX model"),
        ('[[strand]]\nid = "S"\nsource = "sim://billet"\ncalibration = "gone.npz"', "gone.npz"),
        ('[[soft_sensor]]\nid = "A"\nmodel = "plant.toml"', "damaged"),
        pytest.param(
            f'device = "cuda"\n{TUYERE}',
            "CUDA is unavailable",
            marks=pytest.mark.xfail(Path("/dev/nvidiactl").exists(), reason="a GPU", run=False),
        ),
    ],
)
def test_a_plant_that_cannot_run_is_refused(steelsight, tmp_path, tables, expected_message):
    (tmp_path / "plant.toml").write_text(f"[server]\nport = {find_free_port()}\n{tables}")
    assert expected_message in steelsight("serve", tmp_path / "plant.toml", fails=True).stderr


def get_imported_modules(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(result.stdout.split())


def test_serving_needs_no_pytorch():
    assert "torch" not in get_imported_modules(
        "import service.run, service.demo, service.workers.worker"
    )


def test_help_imports_no_large_library():
    code = "from service.cli.main import main\ntry: main(['--help'])\nexcept SystemExit: pass"
    assert not {"numpy", "pydantic", "rich"} & get_imported_modules(code)
