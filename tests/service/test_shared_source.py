"""Several tuyeres on one stream, and several strands on one camera."""

from itertools import islice

import numpy as np
import pytest

from calibration.camera.demo import calibrate_simulator
from core.errors import UserError
from core.frames import Frame
from drivers.video import write_video
from service.diagnostics.finding import Level
from service.diagnostics.plant import check_plant
from service.plant.load import load_plant
from simulators.tuyere.frames import generate_live_frames
from tests.service.harness import wait_until

HALVES = {"left": "crop = { right = 0.5 }", "right": "crop = { left = 0.5 }"}


def format_tables(kind, keys, crops=HALVES):
    return "".join(f'[[{kind}]]\nid = "{name}"\n{keys}\n{crop}\n' for name, crop in crops.items())


def count_open_files(process, name):
    return sum(file.path.endswith(name) for file in process.open_files())


def test_two_tuyeres_on_one_video_are_measured_apart_from_one_reader(serve, tmp_path):
    pairs = zip(
        generate_live_frames(1), generate_live_frames(1, blocks_at_s=0, start_s=10), strict=False
    )
    frames = (Frame(a.time_s, np.hstack([a.grey, b.grey])) for a, b in pairs)
    write_video(tmp_path / "both.mp4", islice(frames, 90), fps=15)
    keys = 'source = "both.mp4"\nloop = true'
    service = serve(format_tables("tuyere", keys), server="video_workers = 2")

    service.wait_for_alarm(source="right", kind="pci-blockage")
    service.wait_for_reading("/v1/tuyeres/left", quality="good", blocked=False)
    (worker,) = service.process.children()
    assert wait_until(lambda: count_open_files(worker, "both.mp4")) == 1

    service.write_plant_file(
        format_tables("tuyere", keys, {"left": HALVES["left"]}), "video_workers = 2"
    )
    processed = service.get("/v1/tuyeres/left")["frames_processed"]
    assert service.post("/v1/config/reload")["removed"] == ["right"]
    service.wait_for_reading("/v1/tuyeres/left", frames_processed=lambda n: n > processed + 30)
    assert service.alarms(source="left") == []


@pytest.mark.parametrize(
    "crops",
    [
        {"A": "", "B": ""},
        {"A": HALVES["left"], "B": ""},
        {"A": HALVES["left"], "B": HALVES["left"]},
    ],
)
def test_two_strands_on_one_camera_need_distinct_crops(tmp_path, crops):
    path = tmp_path / "plant.toml"
    path.write_text(format_tables("strand", 'source = "genicam://7"\ncalibration = "c.npz"', crops))
    with pytest.raises(UserError, match="B and A have the same source"):
        load_plant(path)

    path.write_text(format_tables("strand", 'source = "footage"\ncalibration = "c.npz"', crops))
    findings = check_plant(load_plant(path), calibrate_simulator)
    assert any(f.level == Level.FAILED and "its own crop" in f.text for f in findings)


def test_crops_of_a_genicam_camera_need_the_same_settings(tmp_path):
    tables = format_tables("strand", 'source = "genicam://7"\ncalibration = "c.npz"')
    (tmp_path / "plant.toml").write_text(f"{tables}genicam.exposure_nir_ms = 2")
    with pytest.raises(UserError, match="the same genicam settings"):
        load_plant(tmp_path / "plant.toml")


def test_two_strands_share_one_genicam_camera(serve, tmp_path, caster_files, program):
    pytest.importorskip("genicam")
    from simulators.gentl.build import build_producer

    program("cc")
    build_producer(tmp_path / "camera.cti")
    keys = (
        f'source = "genicam://SIM-PRISM"\ncalibration = "{caster_files}/camera.npz"\n'
        'genicam.producer = "camera.cti"'
    )
    service = serve(format_tables("strand", keys))
    for name in HALVES:
        reading = service.wait_for_reading(f"/v1/strands/{name}", surface_k=bool)
        assert reading["surface_k"] == pytest.approx(1320, abs=25)
    assert [worker["cameras"] for worker in service.get("/healthz")["workers"]] == [list(HALVES)]
