"""What release 0.1.0 stored must open whole.

Everything in `0.1.0.tar.xz` was written by that release, from simulated sources. `expected.json`
holds its REST replies, and the CSV files its command output. The two networks are narrow and
untrained, and the alarm clip is cut to two frames, to keep the archive small.
"""

import json
import re
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from inference.archive import get_versioned_name
from tests.service.harness import Service, wait_until

pytestmark = pytest.mark.xdist_group("release")


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(Path(__file__).with_name("0.1.0.tar.xz")) as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def expected(release_directory):
    return json.loads((release_directory / "expected.json").read_text("utf-8"))


@pytest.fixture(scope="module")
def service(release_directory, expected):
    """The release's plant, except that the lance is blocked from the first frame."""
    plant = (release_directory / "plant.toml").read_text().replace("at_s=25", "at_s=0")
    server, tables = re.fullmatch(r"\[server\]\nport = \d+\n(.*?)\n\n(.*)", plant, re.S).groups()
    service = Service(release_directory, tables, server=f"{server}\nrequire_tokens = true")
    service.http.headers["Authorization"] = f"Bearer {expected['token']}"
    with service:
        yield service


def select_fields(rows, expected_rows):
    """Later releases may add fields, and rows in the same time range."""
    return [
        {name: row.get(name) for name in expected_row}
        for row, expected_row in zip(rows, expected_rows, strict=False)
    ]


@pytest.mark.parametrize(
    "path",
    [
        "tuyeres/T01",
        "tuyeres/T02",
        "strands/S1",
        "soft-sensors/S1-exit",
        "signals/speed",
        "signals/grade",
        "alarms",
        "audit",
    ],
)
def test_history_is_complete(service, expected, path):
    expected_rows = expected["history"][path]

    def read_rows():
        rows = service.get(f"/v1/history/{path}", **expected["span"])
        return len(rows) >= len(expected_rows) and rows

    rows = wait_until(read_rows, f"the migration of {path}")
    assert len(rows) == len(expected_rows) > 0
    assert select_fields(rows, expected_rows) == expected_rows


def test_active_alarms_keep_their_identity_and_clip(service, expected, release_directory):
    service.wait_for_reading("/v1/tuyeres/T01", blocked=True)
    alarms = [service.get(f"/v1/alarms/{alarm['id']}") for alarm in expected["alarms"]]
    assert select_fields(alarms, expected["alarms"]) == expected["alarms"]
    (clip,) = (a["id"] for a in expected["alarms"] if a["clip"])
    stored_clip = (release_directory / "data" / "clips" / f"{clip}.mp4").read_bytes()
    assert service.http.get(f"/v1/alarms/{clip}/clip.mp4").content == stored_clip


def test_baselines_and_service_state_are_restored(service, expected):
    # Without the stored baseline, a lance that never flowed has only the minimum threshold.
    threshold_px = expected["history"]["tuyeres/T01"][-1]["threshold_px"]
    tuyere = service.wait_for_reading("/v1/tuyeres/T01", blocked=True)
    assert tuyere["threshold_px"] == pytest.approx(threshold_px, rel=0.2)
    assert service.get("/v1/tuyeres/T02")["in_service"] is False
    strand = service.wait_for_reading("/v1/strands/S1", surface_k=bool)
    assert strand["emissivity_ratio"] == pytest.approx(0.98, abs=0.01)


def test_token_keeps_its_role(service):
    assert service.http.post("/v1/signals", json={"speed": 2}).is_success
    assert service.http.post("/v1/tuyeres/T02/in-service").status_code == 403
    assert service.http.get("/v1/tuyeres", headers={"Authorization": "Bearer x"}).status_code == 401


def test_soft_sensor_model_keeps_its_predictions(steelsight, release_directory, tmp_path):
    model, table = release_directory / "soft-sensor.npz", release_directory / "table.csv"
    steelsight("soft-sensor", "predict", model, table, "--out", tmp_path / "out.csv")
    columns = ["prediction", "low", "high", "quality"]
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "out.csv")[columns],
        pd.read_csv(release_directory / "predictions.csv")[columns],
        rtol=1e-9,
    )


def test_recording_calibration_and_dehazing_model_open(steelsight, release_directory, tmp_path):
    steelsight(
        *("analyze", "billet", release_directory / "recording", "--out", tmp_path),
        *("--calibration", release_directory / "camera.npz"),
        *("--model", release_directory / "dehaze.onnx"),
    )
    values = pd.read_csv(tmp_path / "values.csv")
    expected_values = pd.read_csv(release_directory / "billet-values.csv")
    columns = ["name", "time_s", "calibration", "model"]
    pd.testing.assert_frame_equal(values[columns], expected_values[columns])
    assert list(values.surface_k) == pytest.approx(list(expected_values.surface_k), abs=2)


def test_lance_model_opens(steelsight, release_directory, tmp_path):
    (clip,) = (release_directory / "data" / "clips").iterdir()
    model = release_directory / "lance.onnx"
    steelsight("analyze", "tuyere", clip, "--model", model, "--out", tmp_path)
    assert get_versioned_name(model) in (tmp_path / "report.html").read_text("utf-8")
