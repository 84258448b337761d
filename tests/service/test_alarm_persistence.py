"""A real service keeps its alarms, baselines and billet records through restarts."""

import io
import zipfile

from tests.service.harness import wait_until

TABLES = """
[[tuyere]]
id = "{tuyere_id}"
source = "sim://tuyere?blocks_at_s=0"

[[strand]]
id = "S1"
source = "sim://billet"
calibration = '{calibration}'
speed_signal = "speed"
cut_signal = "cut"
cut_distance_m = 0
heat_signal = "heat"
"""


def test_relearn_rename_and_billets_across_a_kill(serve, caster_files):
    def format_tables(tuyere_id):
        return TABLES.format(tuyere_id=tuyere_id, calibration=caster_files / "camera.npz")

    def cut_billet(count):
        service.post("/v1/signals", {"speed": 2.0, "heat": 4711, "cut": count})
        return service.get("/v1/billets")

    service = serve(format_tables("T1"))
    cut_billet(10)
    alarm = service.wait_for_alarm(source="T1", kind="pci-blockage")
    assert service.http.post("/v1/tuyeres/T1/relearn").status_code == 409
    wait_until(lambda: cut_billet(10) == [] and service.get("/v1/strands/S1")["width_mm"])
    (billet,) = wait_until(lambda: cut_billet(11))
    assert (billet["heat"], billet["simulated"]) == ("4711", True)
    wait_until(lambda: service.alarms(id=alarm["id"], clip=True))
    service.post(f"/v1/alarms/{alarm['id']}/verdict", {"verdict": "true"})
    archive = zipfile.ZipFile(io.BytesIO(service.http.get("/v1/labelled-clips.zip").content))
    assert f"{archive.namelist()[0]},pci-blockage" in archive.read("labels.csv").decode()

    service.kill()
    service.write_plant_file(format_tables("T2"))
    service.start()
    assert service.get("/v1/billets", heat="4711") == [billet]
    ended = service.get(f"/v1/alarms/{alarm['id']}")
    assert (ended["cleared"], ended["end_reason"]) == (None, "source-renamed")
    (renamed,) = service.alarms(source="T2", kind="pci-blockage", active=True)
    service.post("/v1/tuyeres/T2/relearn", {"override": True, "comment": "verified"})
    assert service.get(f"/v1/alarms/{renamed['id']}")["end_reason"] == "override"
    actions = {entry["action"] for entry in service.get("/v1/history/audit")}
    assert actions >= {"rename", "relearn-override", "end-alarm"}
    service.wait_for_reading("/v1/tuyeres/T2", reason_codes=lambda codes: "relearning" not in codes)
