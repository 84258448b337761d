"""The effect of control-system signals on a running plant."""

import subprocess
import sys
import time
from pathlib import Path

from simulators.caster import Caster
from tests.service.faults import film_tuyere
from tests.service.harness import wait_until


def test_stop_of_thirty_tuyeres_alarms_only_without_signal(serve, tmp_path):
    film_tuyere(tmp_path / "stops.mp4", 90, blocks_at_s=6)
    service = serve(
        "".join(
            f'[[tuyere]]\nid = "{bank}{n}"\nsource = "stops.mp4"\ncoal_off = "{bank}"\n'
            for bank in ("signalled", "unsignalled")
            for n in range(30)
        )
    )

    def post_stop_and_check_alarms():
        service.post("/v1/signals", {"signalled": True})
        return len(service.alarms(kind="pci-blockage")) >= 30

    wait_until(post_stop_and_check_alarms, every_s=0.5)
    for _ in range(3):
        time.sleep(1)
        post_stop_and_check_alarms()
    alarms = service.get("/v1/history/alarms", kind="pci-blockage")
    assert sorted(a["source"] for a in alarms) == sorted(f"unsignalled{n}" for n in range(30))
    assert service.wait_for_reading("/v1/tuyeres/signalled0", state="off")["blocked"] is None


def test_disagreement_alarms_and_history_table_can_be_fitted(
    serve, caster_files, steelsight, tmp_path
):
    service = serve(f"""
        [[strand]]
        id = "S1"
        source = "sim://billet"
        calibration = '{caster_files / "camera.npz"}'
        trim_k = 80

        [[soft_sensor]]
        id = "exit"
        model = '{caster_files / "soft.npz"}'
        strand = "S1"
        disagreement_s = 3
    """)
    caster, started_at = Caster(0), time.monotonic()

    def has_enough_good_rows():
        service.post("/v1/signals", caster.get_state(time.monotonic() - started_at).signals)
        (tmp_path / "table.csv").write_text(text := service.http.get("/v1/history/table.csv").text)
        return sum(not line.endswith(",") for line in text.splitlines()) > 45

    wait_until(has_enough_good_rows, timeout_s=200, every_s=0.9)
    assert service.alarms(source="exit", kind="sensor-disagreement", active=True)
    assert service.get("/v1/strands/S1")["best_estimate_quality"] != "good"
    fit = ["soft-sensor", "fit", tmp_path / "table.csv", "--target", "S1.surface_k"]
    steelsight(*fit, "--out", tmp_path / "site.npz")


def test_subscribed_signal_is_fresh_until_server_exits(serve, find_free_port):
    port = find_free_port()
    command = [sys.executable, Path(__file__).parents[1] / "drivers/opcua_plant.py", str(port)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as plc:
        service = serve(f"""
            [opcua_source]
            url = "opc.tcp://127.0.0.1:{port}"

            [[signal]]
            name = "speed"
            node = "ns=2;s=Speed"
            max_age_s = 2
        """)

        def has_speed(value):
            return [s["value"] for s in service.get("/v1/signals")] == [value]

        wait_until(lambda: has_speed(1.5))
        time.sleep(3)
        wait_until(lambda: has_speed(1.5))
        plc.kill()
        wait_until(lambda: has_speed(None))
        assert service.get("/v1/signals")[0]["quality"] == "bad"
