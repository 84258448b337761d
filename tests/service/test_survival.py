"""Fault injection. benchmarks/survival.py measures the detection and recovery times."""

import os
import random
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
import pytest

from tests.service.faults import FAULTS, PASSWORD, FaultRig, film_tuyere
from tests.service.harness import wait_until
from tests.service.kills import kill_repeatedly

pytestmark = pytest.mark.xdist_group("survival")


@pytest.fixture(scope="module")
def rig(tmp_path_factory, program):
    program("mediamtx")
    program("cc")
    with FaultRig(tmp_path_factory.mktemp("rig")) as rig:
        yield rig
    assert "Traceback" not in rig.service.log
    assert PASSWORD not in rig.service.log


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_reads_bad_alarms_and_recovers_while_the_blockage_stays_active(rig, fault):
    service = rig.service
    blockages = {
        camera: service.wait_for_alarm(source=camera, kind="pci-blockage", active=True)
        for camera in ("rtsp", "genicam")
    }
    other_worker = service.get_worker("unaffected")
    with fault(rig) as camera:
        path = f"/v1/tuyeres/{camera}"
        reading = service.wait_for_reading(path, quality="bad")
        assert (reading["blocked"], reading["coal_area_px"]) == (None, None)
        lost = service.wait_for_alarm(source=camera, kind="camera-fault", active=True)
        assert PASSWORD not in service.http.get("/healthz").text + str(lost)
    service.wait_for_reading(path, quality="good", blocked=True)
    service.wait_for_reading(f"/v1/alarms/{lost['id']}", active=False)
    assert service.get(f"/v1/alarms/{blockages[camera]['id']}")["active"]
    assert service.get_worker("unaffected") == other_worker
    assert service.alarms(source="unaffected") == []


def test_no_worker_outlives_the_service_even_when_frozen(serve):
    service = serve('[[tuyere]]\nid = "T1"\nsource = "sim://tuyere"')
    worker = service.get_worker("T1")
    worker.suspend()
    service.kill()

    def has_exited():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert wait_until(has_exited, "the worker to end")


def test_kills_lose_and_repeat_no_alarm(tmp_path):
    outcome = kill_repeatedly(tmp_path, kills=3, rng=random.Random(0))
    assert outcome.published > 0
    assert outcome.acknowledged > 0
    assert (outcome.lost, outcome.acknowledgements_lost, outcome.duplicated) == (0, 0, 0)


def test_with_a_full_disk_alarms_continue_and_health_reports_it(serve, tmp_path):
    film_tuyere(tmp_path / "blocks.mp4", 40, blocks_at_s=4)
    service = serve('[[tuyere]]\nid = "T1"\nsource = "blocks.mp4"')
    # The kernel refuses every write past a file's first byte, as it would on a full disk.
    before = service.process.rlimit(psutil.RLIMIT_FSIZE)
    service.process.rlimit(psutil.RLIMIT_FSIZE, (1, before[1]))
    alarm = service.wait_for_alarm(kind="pci-blockage")
    assert service.post(f"/v1/alarms/{alarm['id']}/ack")["state"] == "acknowledged"
    health = service.get("/healthz")
    assert health["status"] == "degraded"
    assert any("Cannot write steelsight.db" in problem for problem in health["problems"])

    service.process.rlimit(psutil.RLIMIT_FSIZE, before)
    (stored,) = wait_until(lambda: service.get("/v1/history/alarms", kind="pci-blockage"))
    assert stored["state"] == "acknowledged"


def test_steps_of_the_wall_clock_disturb_nothing(serve, program, tmp_path):
    library, offset = tmp_path / "clock.so", tmp_path / "offset"
    source = Path(__file__).with_name("stepped_clock.c")
    subprocess.run([program("cc"), "-shared", "-fPIC", "-o", library, source], check=True)
    fake_clock_environment = {"LD_PRELOAD": str(library), "CLOCK_OFFSET": str(offset)}
    service = serve(
        '[[tuyere]]\nid = "T1"\nsource = "sim://tuyere"',
        environment=os.environ | fake_clock_environment,
    )
    for hours in (0, 5, -5):

        def has_stepped(text, hours=hours):
            ahead = datetime.fromisoformat(text or "2000-01-01T00:00Z") - datetime.now(UTC)
            return round(ahead.total_seconds() / 3600) == hours

        offset.write_text(str(hours * 3600))
        reading = service.wait_for_reading("/v1/tuyeres/T1", time=has_stepped, quality="good")
        assert 0 <= reading["age_s"] < 3
    assert service.get("/v1/history/alarms") == []
    assert service.get("/healthz")["workers"][0]["restarts"] == 0


def test_learned_state_survives_a_restart(serve, tmp_path):
    film_tuyere(tmp_path / "view.mp4", 8)
    service = serve('[[tuyere]]\nid = "T1"\nsource = "view.mp4"\nloop = true')
    service.wait_for_reading("/v1/tuyeres/T1", plume_share=lambda share: share is not None)
    time.sleep(6)
    threshold_px = service.wait_for_reading("/v1/tuyeres/T1", quality="good")["threshold_px"]
    service.stop()
    film_tuyere(tmp_path / "view.mp4", 8, blocks_at_s=0, start_s=10)
    service.start()
    after = service.wait_for_reading("/v1/tuyeres/T1", blocked=True)
    assert after["threshold_px"] == pytest.approx(threshold_px, rel=0.2)
