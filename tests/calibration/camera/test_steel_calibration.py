"""Calibration from hot steel and a pyrometer, and the search for a mislabelled point."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from calibration.camera.fit import fit_camera
from calibration.camera.steel import SteelOptions
from core.errors import UserError
from inference.billet.camera import NIR, RED
from inference.billet.monitor import BilletMonitor
from inference.billet.settings import BilletSettings, Rectangle
from inference.loop import InferenceLoop
from simulators.billet.camera import Camera, generate_calibration_frames
from simulators.billet.scene import Scene, render_frames
from simulators.billet.steel import Steel

CAMERA = Camera(96, 128)
BENCH_FRAMES = list(generate_calibration_frames(CAMERA))
SENSOR_FRAMES = [frame for frame in BENCH_FRAMES if frame.kind != "blackbody"]
BLACKBODY_FRAMES = [frame for frame in BENCH_FRAMES if frame.kind == "blackbody"]
OPTIONS = SteelOptions(region=Rectangle(left=0.3, top=0.75, right=0.7, bottom=0.95))


def render_steel(temperature_k, count, seed=0):
    scene = Scene(Steel(temperature_k=temperature_k, emissivity=0.82), camera=CAMERA, seed=seed)
    return list(islice(render_frames(scene), count))


@pytest.fixture(scope="module")
def steel_frames():
    """Each labelled by a pyrometer with 2 K of noise."""
    rng, frames = np.random.default_rng(3), []
    for seed, temperature_k in enumerate(np.linspace(1280, 1360, 8)):
        (rendered,) = render_steel(temperature_k, 1, seed)
        spot = np.s_[72:92, 38:90]
        truth_k = rendered.temperature_k[spot][rendered.bare[spot]].mean()
        label_k = round(float(truth_k + rng.normal(0, 2)), 1)
        frames.append(replace(rendered.frame, name=f"s{seed}", kind="steel", temperature_k=label_k))
    return frames


@pytest.mark.parametrize("temperature_k", [1260, 1320, 1390])
def test_steel_and_a_pyrometer_calibrate_within_a_wider_interval(steel_frames, temperature_k):
    calibration = fit_camera(SENSOR_FRAMES + steel_frames, steel_options=OPTIONS)
    monitor = BilletMonitor(BilletSettings(), calibration, InferenceLoop())
    for rendered in render_steel(temperature_k, 25, seed=50):
        reading = monitor.process(rendered.frame)
    assert reading.quality == "good"
    assert abs(reading.surface_k - rendered.surface_k) < min(reading.uncertainty_k, 5)
    assert reading.uncertainty_k > calibration.header.steel_reference.level_uncertainty_k > 4


def test_the_pyrometers_noise_does_not_enter_the_ratio_of_the_bands(steel_frames):
    ratios = [
        calibration.get_curve(NIR).wavelength_nm / calibration.get_curve(RED).wavelength_nm
        for calibration in (
            fit_camera(SENSOR_FRAMES + steel_frames, steel_options=OPTIONS),
            fit_camera(BENCH_FRAMES),
        )
    ]
    assert ratios[0] == pytest.approx(ratios[1], rel=0.005)


def shift_labels(frames, offsets_k):
    return [
        replace(frame, temperature_k=frame.temperature_k + offsets_k.get(index, 0))
        for index, frame in enumerate(frames)
    ]


@pytest.mark.parametrize(
    ("modify", "pattern"),
    [
        (lambda frames: frames[:2], "Too few steel points"),
        (lambda frames: shift_labels(frames, dict.fromkeys(range(8), -273.15)), "in kelvin"),
        (lambda frames: shift_labels(frames, {7: -40}), r"Steel frame s7 .* at 13[56]\d K"),
        (lambda frames: shift_labels(frames, {1: 30, 4: -30, 6: 25}), "scatter"),
        (lambda frames: frames + BLACKBODY_FRAMES, "both blackbody and steel"),
        (lambda frames: [], "no blackbody frames"),
    ],
)
def test_an_unusable_steel_recording_is_refused(steel_frames, modify, pattern):
    with pytest.raises(UserError, match=pattern):
        fit_camera(SENSOR_FRAMES + modify(steel_frames), steel_options=OPTIONS)


@pytest.mark.parametrize("offset_k", [-273.15, -12, 20])
@pytest.mark.parametrize("point_count", [4, 6])
def test_a_mislabelled_blackbody_point_is_named(point_count, offset_k):
    frames = BLACKBODY_FRAMES[:point_count]
    for index, frame in enumerate(frames):
        with pytest.raises(UserError, match=f"mislabelled: frame {frame.name} ") as error:
            fit_camera(SENSOR_FRAMES + shift_labels(frames, {index: offset_k}))
        assert str(error.value).count("frame ") == 1
        assert any(f"at {frame.temperature_k + k:.0f} K" in str(error.value) for k in (-1, 0, 1))


def test_no_point_is_blamed_if_none_can_be_identified():
    for frames in (
        shift_labels(BLACKBODY_FRAMES[:3], {1: 20}),
        shift_labels(BLACKBODY_FRAMES, {1: 20, 4: -20}),
    ):
        with pytest.raises(UserError, match="no single point explains it"):
            fit_camera(SENSOR_FRAMES + frames)
