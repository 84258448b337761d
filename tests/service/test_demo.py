import pytest

from simulators.caster import Caster
from tests.service.harness import STEELSIGHT, Service


def test_the_demo_measures_all_three_source_types_and_raises_a_blockage(tmp_path):
    demo = Service(tmp_path, "")
    demo.command = [
        STEELSIGHT,
        "demo",
        "--port",
        str(demo.port),
        "--tuyeres",
        "1",
        "--strands",
        "1",
    ]
    with demo:
        demo.wait_for_reading("/v1/tuyeres/T01", quality="good", blocked=False)
        camera = demo.wait_for_reading("/v1/strands/S1", quality="good")
        soft = demo.wait_for_reading("/v1/soft-sensors/S1-exit", quality="good")
        truth_k = Caster(1).get_state(camera["frames_processed"]).surface_k
        assert camera["surface_k"] == pytest.approx(truth_k, abs=5)
        assert soft["prediction"] == pytest.approx(truth_k, abs=8)
        assert demo.wait_for_alarm(kind="pci-blockage")["source"] == "T01"
    assert demo.process.returncode == 0
    assert "Traceback" not in demo.log
