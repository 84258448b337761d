"""Historian exports of every layout, through `soft-sensor fit` and `predict`."""

import re
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from service.cli.app import app
from service.cli.commands import soft_sensor  # noqa: F401  It registers the commands.

CASES = Path(__file__).parents[1] / "drivers/tables/cases"
CLEAN_RMSE = 0.6
MAX_RMSES = {
    "code-minus-200.csv": 1.1,
    "quality-columns.csv": 1.1,
    "per-tag-times-compressed.csv": 3.5,
    "mixed-scan-rates.csv": 4,
    "lab-held.csv": 5,
}
"""These files hold less information than the clean one. The target's deviation is 18."""
TARGETS = {"per-tag-times-compressed.csv": "surface ValueY"}


def run_command(*arguments):
    result = CliRunner().invoke(app, ["soft-sensor", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("path", sorted(CASES.iterdir()), ids=lambda path: path.name)
def test_each_export_fits_and_predicts(path, tmp_path):
    model, output_path = tmp_path / "model.npz", tmp_path / "out.csv"
    text = run_command("fit", path, "--target", TARGETS.get(path.name, "surface"), "--out", model)
    assert float(re.search(r"Validation RMSE is ([\d.]+)", text)[1]) < MAX_RMSES.get(
        path.name, CLEAN_RMSE
    )
    assert ("is held between samples" in text) == (path.name == "lab-held.csv")
    assert ("grade has 3 categories" in text) == (path.name == "grade-mixed.csv")

    run_command("predict", model, path, "--out", output_path)
    rows = pd.read_csv(output_path)
    assert (rows.quality == "good").mean() > 0.7
    if path.name == "code-minus-200.csv":
        assert rows.quality[rows.line == 97].tolist() == ["bad"]
