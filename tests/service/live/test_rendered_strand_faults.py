"""Rendered frames, through the real billet monitor, into a strand's alarm conditions."""

from dataclasses import replace

import numpy as np
import pytest

from inference.billet.camera import CameraCalibration
from inference.billet.monitor import BilletMonitor
from inference.loop import InferenceLoop
from simulators.billet.scene import Scene, render_frames
from simulators.billet.steel import Disturbance, Steel

REGION = {"regions": {"spot": {"top": 0.65, "bottom": 0.8, "left": 0.4, "right": 0.6}}}


@pytest.fixture
def run_scene(harness, caster_files):
    calibration = CameraCalibration.load(caster_files / "camera.npz")

    def run(scene, frame_count, modify_frame=lambda index, frame: frame, **settings):
        harness.add_strand(**settings)
        monitor = BilletMonitor(harness.plant.strands[0], calibration, InferenceLoop())
        for index, rendered in zip(range(frame_count), render_frames(scene), strict=False):
            monitor.alarm_active = harness.source.get_assignment().controls.alarm_active
            status = harness.advance(monitor.process(modify_frame(index, rendered.frame)))
        return status

    return run


def test_limit_alarms_although_every_third_frame_is_black(run_scene):
    def blacken(index, frame):
        black = {"nir": np.zeros_like(frame.nir), "visible": np.zeros_like(frame.visible)}
        return replace(frame, **black) if index % 3 == 2 else frame

    status = run_scene(Scene(Steel(temperature_k=1358)), 11, blacken, limits={"high_k": 1300})
    assert status.alarm_conditions["temperature-high"] == "active"


@pytest.mark.parametrize("rows", [(0.6, 0.85), (-1, 2)])
def test_saturated_region_or_surface_raises_temperature_high(run_scene, rows):
    steel = Steel(disturbance=Disturbance(300, start_s=14, rows=rows))
    status = run_scene(Scene(steel), 20, region_limits={"spot": {"high_k": 1400}}, **REGION)
    assert status.quality != "good"
    assert status.alarm_conditions["temperature-high"] == "active"


def test_region_behind_roller_is_unknown(run_scene):
    regions = {"spot": {"top": 0.69, "bottom": 0.75}}
    status = run_scene(
        Scene(roller=True), 20, regions=regions, region_limits={"spot": {"high_k": 1400}}
    )
    assert status.quality != "good"
    assert status.alarm_conditions["temperature-high"] == "unknown"


def test_window_film_raises_drift_and_blocks_relearn(harness, run_scene):
    scene = Scene(window=lambda time_s: (0.7, 0.6) if time_s > 45 else (1, 1))
    status = run_scene(scene, 70, limits={"high_k": 1400})
    conditions = status.alarm_conditions
    assert (conditions["measurement-drift"], conditions["temperature-high"]) == (
        "active",
        "unknown",
    )
    assert harness.post("/v1/strands/A/relearn").status_code == 409
