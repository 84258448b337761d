"""Changes to the plant file of one running service. A blocked tuyere must never notice them."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
from websockets.sync.client import connect

from inference.loop import SHIPPED_MODELS
from tests.service.faults import film_tuyere
from tests.service.harness import Service, find_free_port, wait_until

pytestmark = pytest.mark.xdist_group("reload")

BLOCKED = '[[tuyere]]\nid = "T1"\nsource = "blocked.mp4"\nloop = true\n'
FLOWING = '[[tuyere]]\nid = "T2"\nsource = "flowing.mp4"\nloop = true\n'


@pytest.fixture(scope="module")
def running_service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("reload")
    film_tuyere(directory / "blocked.mp4", 6, blocks_at_s=0, start_s=10)
    film_tuyere(directory / "flowing.mp4", 6)
    with Service(directory, BLOCKED, server="video_workers = 1") as service:
        yield service
    assert "Traceback" not in service.log, service.log
    assert "Shutting down on SIGTERM" in service.log


@pytest.fixture
def service(running_service):
    service = running_service
    alarm = service.wait_for_alarm(source="T1", kind="pci-blockage", active=True)
    worker = service.get_worker("T1")
    yield service
    reload_plant(service, BLOCKED)
    assert service.get(f"/v1/alarms/{alarm['id']}")["active"]
    assert service.get_worker("T1") == worker
    assert service.get("/v1/history/alarms", source="T1", kind="camera-fault") == []
    wait_until(lambda: service.process.children() == [worker], "unused workers to exit")


def reload_plant(service, tables, server="video_workers = 1"):
    service.write_plant_file(tables, server)
    changes = service.post("/v1/config/reload")
    return {key: value for key, value in changes.items() if value}


def test_a_camera_is_added_changed_and_removed(service):
    assert reload_plant(service, BLOCKED + FLOWING) == {"added": ["T2"]}
    service.wait_for_reading("/v1/tuyeres/T2", quality="good", blocked=False)

    assert reload_plant(service, f"{BLOCKED}{FLOWING}threshold_px = 77") == {"changed": ["T2"]}
    assert service.wait_for_reading("/v1/tuyeres/T2", quality="good")["threshold_px"] == 77

    with connect(service.stream_url, proxy=None) as stream:
        assert reload_plant(service, BLOCKED) == {"removed": ["T2"]}
        messages = (json.loads(stream.recv(30)) for _ in range(100))
        assert {"type": "source-removed", "data": {"id": "T2"}} in messages
    assert service.http.get("/v1/tuyeres/T2").status_code == 404
    entries = [e for e in service.get("/v1/history/audit") if e["action"] == "config-reload"]
    assert {"added: T2", "changed: T2", "removed: T2"} <= {entry["detail"] for entry in entries}


def test_sighup_loads_a_model_that_was_replaced_in_place(service):
    path = service.plant_file.with_name("site.onnx")
    shutil.copy(SHIPPED_MODELS / "lance.onnx", path)
    reload_plant(service, f'{BLOCKED}{FLOWING}model = "site.onnx"')
    old_name = service.wait_for_reading("/v1/tuyeres/T2", quality="good")["model"]
    model = onnx.load(path)
    model.doc_string = "retrained"
    onnx.save(model, path)
    health = service.wait_for_reading("/healthz", config_changed=True)
    assert any("changed: T2" in problem for problem in health["problems"])

    service.process.send_signal(signal.SIGHUP)
    service.wait_for_reading("/v1/tuyeres/T2", quality="good", model=lambda name: name != old_name)
    service.wait_for_reading("/healthz", config_changed=False)
    assert "Configuration reloaded by SIGHUP: changed: T2" in service.log


@pytest.mark.parametrize(
    ("tables", "expected_text"),
    [
        (f"{FLOWING}treshold_px = 5", "did you mean threshold_px"),
        ("[[tuyere", "not valid TOML"),
        (f'{FLOWING}model = "flowing.mp4"', "not an ONNX model"),
        (f'{FLOWING}[[soft_sensor]]\nid = "X"\nmodel = "absent.npz"', "absent.npz"),
        ('[[strand]]\nid = "S1"\nsource = "sim://billet"\ncalibration = "no.npz"', "no.npz"),
    ],
)
def test_an_invalid_file_changes_nothing(service, tables, expected_text):
    service.write_plant_file(tables, "video_workers = 1")
    response = service.http.post("/v1/config/reload")
    assert response.status_code == 422
    assert expected_text in response.json()["detail"]
    assert [reading["id"] for reading in service.get("/v1/tuyeres")] == ["T1"]
    assert service.get("/healthz")["config_changed"]


def test_keys_that_need_a_restart_are_named_and_the_rest_is_applied(service):
    changes = reload_plant(service, BLOCKED + FLOWING, "video_workers = 3\nhistory_days = 9")
    assert changes == {
        "added": ["T2"],
        "settings": ["server.history_days"],
        "restart_required": ["server.video_workers"],
    }
    health = service.get("/healthz")
    assert [worker["cameras"] for worker in health["workers"]] == [["T1", "T2"]]
    assert any("restart required: server.video_workers" in text for text in health["problems"])


def test_a_soft_sensor_is_linked_without_restarting_its_strand(service, caster_files):
    strand = (
        f'{BLOCKED}[[strand]]\nid = "S1"\nsource = "sim://billet"\n'
        f'calibration = "{caster_files}/camera.npz"\n'
    )
    assert reload_plant(service, strand) == {"added": ["S1"]}
    before = service.wait_for_reading("/v1/strands/S1", frames_processed=lambda count: count > 1)
    sensor = f'[[soft_sensor]]\nid = "X1"\nmodel = "{caster_files}/soft.npz"\nstrand = "S1"'
    assert reload_plant(service, strand + sensor) == {"added": ["X1"]}
    assert service.get("/v1/soft-sensors/X1")["strand"] == "S1"
    assert service.get("/v1/strands/S1")["frames_processed"] >= before["frames_processed"]


def test_health_lists_an_out_of_service_camera_and_a_lost_one(service):
    reload_plant(service, f'{BLOCKED}[[tuyere]]\nid = "T3"\nsource = "absent.mp4"')
    service.wait_for_reading("/v1/tuyeres/T3", reason_codes=["source-failed"])
    health = service.get("/healthz")
    assert health["status"] == "degraded"
    assert ("T3", "source-failed") in {(p["source"], p["code"]) for p in health["problem_details"]}

    service.post("/v1/tuyeres/T3/out-of-service")
    details = service.get("/healthz")["problem_details"]
    assert [(p["code"], p["severity"]) for p in details if p["source"] == "T3"] == [
        ("out-of-service", "notice")
    ]


def test_a_subscription_follows_a_changed_node(service):
    port = find_free_port()
    command = [sys.executable, Path(__file__).parents[1] / "drivers/opcua_plant.py", str(port)]

    def subscribe_to(node):
        signal_table = f'[[signal]]\nname = "value"\nnode = "ns=2;s={node}"\n'
        server_table = f'[opcua_source]\nurl = "opc.tcp://127.0.0.1:{port}"'
        return reload_plant(service, BLOCKED + signal_table + server_table)

    def list_samples():
        return [(row["value"], row["quality"]) for row in service.get("/v1/signals")]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            assert subscribe_to("Speed") == {"settings": ["signal", "opcua_source"]}
            wait_until(lambda: list_samples() == [(1.5, "good")], "the subscribed value")
            assert subscribe_to("Absent") == {"settings": ["signal"]}
            wait_until(lambda: list_samples() == [(None, "bad")], "the old value to be dropped")
        finally:
            server.kill()


def test_new_genicam_settings_reopen_the_camera_in_a_new_worker(service, program):
    pytest.importorskip("genicam")
    from simulators.gentl.build import build_producer

    program("cc")
    build_producer(service.plant_file.with_name("camera.cti"))
    tables = (
        f'{BLOCKED}[[tuyere]]\nid = "G1"\nsource = "genicam://SIM-TUYERE-1"\n'
        'genicam.producer = "camera.cti"\n'
    )
    reload_plant(service, tables)
    service.wait_for_reading("/v1/tuyeres/G1", quality="good")
    worker = service.get_worker("G1")
    reload_plant(service, f"{tables}threshold_px = 50")
    assert service.get_worker("G1") == worker
    assert reload_plant(service, f"{tables}genicam.frame_rate_hz = 10") == {"changed": ["G1"]}
    service.wait_for_reading("/v1/tuyeres/G1", quality="good")
    assert service.get_worker("G1") != worker
    assert service.alarms(source="G1") == []
