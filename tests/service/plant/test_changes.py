import os
import tomllib

import pytest

from service.plant.changes import PlantChanges, PlantSnapshot, compare_plants
from service.plant.load import parse_plant

T1 = '[[tuyere]]\nid = "T1"\nsource = "sim://tuyere"\nmodel = "lance.onnx"\n'
T2 = '[[tuyere]]\nid = "T2"\nsource = "sim://tuyere?seed=2"\n'


@pytest.fixture
def capture(tmp_path):
    def capture_snapshot(text):
        path = tmp_path / "plant.toml"
        return PlantSnapshot.capture(path, parse_plant(tomllib.loads(text), path))

    return capture_snapshot


@pytest.mark.parametrize(
    ("edited", "expected"),
    [
        (f"# a comment\n{T2}{T1}loop = false", {}),
        (T1, {"removed": ["T2"]}),
        (T1 + T2.replace("T2", "T3"), {"added": ["T3"], "removed": ["T2"]}),
        (f"{T1}{T2}threshold_px = 50", {"changed": ["T2"]}),
        (
            f'{T1}[[strand]]\nid = "T2"\nsource = "sim://billet"\ncalibration = "c.npz"',
            {"added": ["T2"], "removed": ["T2"]},
        ),
        (f'{T1}{T2}[[signal]]\nname = "flow"', {"settings": ["signal"]}),
        (f"{T1}{T2}[modbus]", {"restart_required": ["modbus"]}),
    ],
)
def test_only_the_difference_is_listed(capture, edited, expected):
    assert compare_plants(capture(T1 + T2), capture(edited))[1] == PlantChanges(**expected)


def test_keys_that_need_a_restart_keep_their_running_values(capture):
    edited = capture(f"[server]\nport = 9000\nhistory_days = 7\n{T1}")
    plant, changes = compare_plants(capture(T1), edited)
    assert (changes.settings, changes.restart_required) == (
        ("server.history_days",),
        ("server.port",),
    )
    assert (plant.server.port, plant.server.history_days) == (8080, 7)


def test_a_model_changes_by_its_content_and_not_by_its_timestamp(capture, tmp_path):
    model = tmp_path / "lance.onnx"
    model.write_bytes(b"one")
    running = capture(T1 + T2)
    os.utime(model, (0, 0))
    assert compare_plants(running, capture(T1 + T2))[1] == PlantChanges()
    model.write_bytes(b"other")
    assert compare_plants(running, capture(T1 + T2))[1] == PlantChanges(changed=["T1"])
