"""The routes of one running plant, as a client sees them."""

import csv
import io
import json
import shutil
import subprocess

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

from simulators.caster import Caster
from tests.service.harness import STEELSIGHT, Service, wait_until

pytestmark = pytest.mark.xdist_group("routes")

TABLES = """
[[tuyere]]
id = "flowing"
source = "sim://tuyere"

[[tuyere]]
id = "blocks"
source = "sim://tuyere?seed=1&blocks_at_s=8"

[[tuyere]]
id = "missing"
source = "missing.mp4"

[[strand]]
id = "online"
source = "sim://billet"
calibration = "camera.npz"
regions.top = { bottom = 0.5 }
region_limits.top = { high_k = 1000, delay_s = 0 }

[[strand]]
id = "offline"
source = "missing"
calibration = "camera.npz"

[[soft_sensor]]
id = "exit"
model = "soft.npz"
strand = "offline"
"""
SIGNALS = Caster(0).get_state(0).signals


@pytest.fixture(scope="module")
def service(tmp_path_factory, caster_files):
    directory = shutil.copytree(caster_files, tmp_path_factory.mktemp("plant"), dirs_exist_ok=True)
    with Service(directory, TABLES) as service:
        yield service
    assert "Traceback" not in service.log, service.log
    assert service.process.returncode == 0


def parse_csv_rows(response):
    return list(csv.DictReader(io.StringIO(response.raise_for_status().text)))


def test_a_missing_source_is_bad_with_a_reason(service):
    reading = service.wait_for_reading(
        "/v1/tuyeres/missing", reason=lambda text: "missing.mp4" in text
    )
    assert (reading["quality"], reading["blocked"], reading["coal_area_px"]) == ("bad", None, None)
    assert service.http.get("/v1/tuyeres/missing/picture.jpg").status_code == 409
    assert service.http.get("/v1/strands/offline/field.npy").status_code == 409
    assert service.http.get("/v1/tuyeres/other").status_code == 404
    health = service.get("/healthz")
    assert (health["status"], health["device"] in ("cpu", "cuda")) == ("degraded", True)


def test_the_field_is_served_in_every_format(service):
    def fetch_field(suffix):
        path = f"/v1/strands/online/field.{suffix}"
        return wait_until(
            lambda: (response := service.http.get(path)).is_success and response.content
        )

    field_k = np.load(io.BytesIO(fetch_field("npy")))
    assert field_k.dtype == np.float32
    tiff_k, colours = (
        cv2.imdecode(np.frombuffer(fetch_field(suffix), np.uint8), cv2.IMREAD_UNCHANGED)
        for suffix in ("tif", "png")
    )
    assert colours.shape == (*field_k.shape, 3)
    for other_k in (tiff_k, np.array(json.loads(fetch_field("json")), float)):
        assert np.nanmedian(other_k) == pytest.approx(np.nanmedian(field_k), abs=15)
    raw_k = np.load(io.BytesIO(fetch_field("npy?raw=true")))
    assert np.nanmean(raw_k[:100]) < np.nanmean(field_k[:100]) - 5


def test_the_layout_has_the_configured_shapes_and_no_other_setting(service):
    assert service.get("/v1/strands/online/layout") == {
        "regions": {"top": {"left": 0, "top": 0, "right": 1, "bottom": 0.5}},
        "travel": "down",
    }
    assert service.get("/v1/tuyeres/flowing/layout") == {}
    assert service.http.get("/v1/tuyeres/online/layout").status_code == 404


def test_a_region_over_its_limit_alarms(service):
    assert (
        "Region top" in service.wait_for_alarm(source="online", kind="temperature-high")["message"]
    )


def test_signals_drive_the_soft_sensor_which_substitutes_for_a_failed_camera(service):
    service.post("/v1/signals", SIGNALS)
    sensor, strand = service.get("/v1/soft-sensors/exit"), service.get("/v1/strands/offline")
    assert sensor["low"] < sensor["prediction"] < sensor["high"]
    assert (strand["surface_k"], strand["best_estimate_source"]) == (None, "soft-sensor")
    assert strand["best_estimate_k"] == pytest.approx(sensor["prediction"], abs=1)

    faster = {"speed_m_min": SIGNALS["speed_m_min"] + 0.2}
    what_if = service.post("/v1/soft-sensors/exit/predict", faster)
    assert what_if["prediction"] > sensor["prediction"] + 1
    assert service.get("/v1/soft-sensors/exit")["prediction"] < sensor["prediction"] + 1

    service.post("/v1/signals", {"speed_m_min": {"value": 2, "quality": "bad"}})
    sensor = service.get("/v1/soft-sensors/exit")
    assert (sensor["quality"], sensor["prediction"]) == ("bad", None)
    assert "speed_m_min" in sensor["reason"]
    assert service.get("/v1/strands/offline")["best_estimate_k"] is None


@pytest.mark.parametrize(
    ("body", "status"),
    [(b'{"a": NaN}', 422), (b'{"a": [1]}', 422), (b"[1]", 422), (b"{", 422), (b" " * 10**6, 413)],
    ids=["nan", "list", "no names", "truncated", "oversized"],
)
def test_invalid_signals_are_rejected(service, body, status):
    headers = {"content-type": "application/json"}
    assert service.http.post("/v1/signals", content=body, headers=headers).status_code == status


def test_the_stream_starts_with_the_current_state(service):
    service.wait_for_alarm(source="missing")
    with connect(service.stream_url, proxy=None) as stream:
        initial_messages = [json.loads(stream.recv()) for _ in range(7)]
        update = next(m for m in map(json.loads, stream) if m["data"]["id"] == "flowing")
    kinds = ["tuyere"] * 3 + ["strand"] * 2 + ["soft-sensor", "alarm"]
    assert [message["type"] for message in initial_messages] == kinds
    assert update["data"].keys() == service.get("/v1/tuyeres/flowing").keys()


def test_a_blockage_from_alarm_to_replayed_clip(service, steelsight, tmp_path):
    path = f"/v1/alarms/{service.wait_for_alarm(source='blocks', kind='pci-blockage')['id']}"
    assert service.post(f"{path}/shelve")["state"] == "shelved"
    assert service.post(f"{path}/unshelve")["state"] == "unacknowledged"
    assert service.post(f"{path}/ack")["state"] == "acknowledged"
    service.post(f"{path}/verdict", {"verdict": "true", "comment": "=1+1 <b>cleaned</b>"})

    (row,) = parse_csv_rows(service.http.get("/v1/history/alarms?text=CLEANED&format=csv"))
    assert (row["verdict"], row["comment"]) == ("true", "'=1+1 <b>cleaned</b>")
    actions = [entry["action"] for entry in service.get("/v1/history/audit", alarm=row["id"])]
    assert actions == ["verdict", "acknowledge", "unshelve", "shelve"]

    service.wait_for_reading(path, clip=True)
    (tmp_path / "clip.mp4").write_bytes(service.http.get(f"{path}/clip.mp4").content)
    steelsight("analyze", "tuyere", tmp_path / "clip.mp4", "--out", tmp_path)
    assert "pci-blockage" in (tmp_path / "alarms.csv").read_text()


def test_history_as_readings_means_and_a_table(service):
    def fetch_complete_rows():
        service.post("/v1/signals", {"=odd/name": 1.5})
        rows = parse_csv_rows(service.http.get("/v1/history/table.csv"))
        return [row for row in rows if row.get("'=odd/name") and row["online.surface_k"]]

    assert 1200 < float(wait_until(fetch_complete_rows)[0]["online.surface_k"]) < 1450
    assert service.get("/v1/history/signals/=odd/name")[0]["value"] == 1.5
    readings = service.get("/v1/history/tuyeres/flowing")
    means = service.get("/v1/history/tuyeres/flowing", step_s=3600)
    areas_px = [row["coal_area_px"] for row in readings if row["quality"] != "bad"]
    assert min(areas_px) <= means[0]["coal_area_px"] <= max(areas_px)
    missing = parse_csv_rows(service.http.get("/v1/history/tuyeres/missing?format=csv"))
    assert {(row["quality"], row["blocked"]) for row in missing} == {("bad", "")}
    assert service.http.get("/v1/history/tuyeres/flowing?start=2001-01-01").status_code == 422


def test_metrics_show_unknown_as_nan(service):
    families = {
        f.name: f for f in text_string_to_metric_families(service.http.get("/metrics").text)
    }
    blocked = {s.labels["id"]: s.value for s in families["steelsight_tuyere_blocked"].samples}
    assert np.isnan(blocked["missing"])
    assert families["steelsight_frames_processed"].type == "counter"


def test_the_data_directory_is_locked_and_can_be_backed_up_live(service, steelsight, tmp_path):
    second = Service(tmp_path, "", server=f"data_dir = '{service.data_dir}'")
    second.http.close()
    assert "Another Steelsight" in steelsight("serve", second.plant_file, fails=True).stderr
    assert "Cannot listen" in steelsight("serve", service.plant_file, fails=True).stderr

    alarm = service.wait_for_alarm(source="missing")
    steelsight("backup", service.plant_file, "--out", tmp_path / "data")
    with Service(tmp_path, "") as restored:
        assert restored.get(f"/v1/alarms/{alarm['id']}")["raised"] == alarm["raised"]
        assert restored.get("/v1/history/tuyeres/missing")


def test_schemathesis_finds_no_server_error(service, tmp_path):
    command = [STEELSIGHT.with_name("schemathesis"), "run", f"{service.url}/openapi.json"]
    checks = "not_a_server_error,response_schema_conformance"
    options = ["--checks", checks, "--max-examples", "10", "--seed", "1"]
    phases = ["--phases", "coverage,fuzzing", "--suppress-health-check", "all"]
    result = subprocess.run(
        [*command, *options, *phases], capture_output=True, text=True, cwd=tmp_path
    )
    assert result.returncode == 0, result.stdout
