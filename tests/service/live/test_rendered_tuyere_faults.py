"""Rendered frames, through the real tuyere monitor, into a tuyere's alarm conditions."""

import copy

import cv2
import numpy as np
import pytest

from core.frames import Frame
from inference.loop import InferenceLoop
from inference.tuyere.monitor import TuyereMonitor
from service.workers.messages import StateReport
from simulators.tuyere.events import Events
from simulators.tuyere.frames import render_frames
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import create_ordinary_scene
from tests.service.live.plant_harness import PlantHarness


def render_video(seconds, **events):
    return list(render_frames(Renderer(create_ordinary_scene(1), Events(**events)), seconds))


def run_worker(harness, frames, **signals):
    """A new worker's monitor processes `frames`. Returns each status."""
    assignment = harness.source.get_assignment()
    monitor = TuyereMonitor(
        assignment.camera,
        InferenceLoop(),
        state=assignment.monitor_state,
        conditions=assignment.conditions,
    )
    statuses = []
    for frame in frames:
        if reading := monitor.process(frame):
            statuses.append(harness.advance(reading, **signals))
            harness.source.on_report(StateReport("A", monitor.get_state()))
            monitor.learning = harness.source.get_assignment().controls.learning
    return statuses


def widen_frame(grey):
    return cv2.copyMakeBorder(grey, 0, 0, 50, 50, cv2.BORDER_REPLICATE)


def zoom_out(grey):
    height, width = grey.shape
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), 0, 0.75)
    return cv2.warpAffine(grey, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)


@pytest.fixture(scope="module")
def low_flow_video():
    return render_video(50, turns_down_at_s=20, turned_down_to=0.15)


@pytest.fixture(scope="module")
def _alarmed_harness(low_flow_video):
    harness = PlantHarness()
    harness.add_tuyere()
    run_worker(harness, low_flow_video[: 30 * 15])
    assert harness.active_kinds == {"pci-blockage"}
    return harness


@pytest.fixture
def alarmed(harness, _alarmed_harness):
    """A restarted service whose lance alarmed at 15% flow."""
    harness.recorder = copy.deepcopy(_alarmed_harness.recorder)
    harness.records = dict(_alarmed_harness.records)
    harness.add_tuyere()
    return harness


@pytest.mark.parametrize("transform", [np.asarray, widen_frame, zoom_out])
def test_blockage_stays_active_until_flow_recovers(alarmed, low_flow_video, transform):
    frames = [Frame(frame.time_s, transform(frame.grey)) for frame in low_flow_video]
    statuses = run_worker(alarmed, frames[30 * 15 :])
    assert {status.alarm_conditions["pci-blockage"] for status in statuses} == {"active"}
    assert run_worker(alarmed, frames[: 20 * 15])[-1].alarm_conditions["pci-blockage"] == "clear"


def test_blockage_without_readable_baseline_ends_only_by_override(alarmed, low_flow_video):
    alarmed.recorder.state["learnt/tuyeres/A"] = {"version": "unreadable"}
    statuses = run_worker(alarmed, low_flow_video[30 * 15 :])
    assert {status.alarm_conditions["pci-blockage"] for status in statuses} == {"active"}
    alarmed.post("/v1/tuyeres/A/relearn", {"override": True, "comment": "flow is restored"})
    alarmed.complete_relearns()
    assert run_worker(alarmed, low_flow_video[: 15 * 15])[-1].state == "flowing"
    assert alarmed.active_kinds == set()


def test_stuck_wind_off_does_not_hide_dark_raceway(harness):
    harness.add_tuyere(wind_off="off")
    run_worker(harness, render_video(52, darkens_at_s=42), off=1.0)
    assert harness.active_kinds == {"signal-fault", "raceway-dark"}
