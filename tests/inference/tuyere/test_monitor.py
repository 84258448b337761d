import itertools
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from core.frames import Frame
from drivers.video import read_video, write_video
from inference.alarms import AlarmKind
from inference.tuyere.settings import TuyereSettings
from simulators.tuyere.events import Events
from simulators.tuyere.frames import render_frames
from simulators.tuyere.render import Renderer
from tests.inference.tuyere.helpers import (
    analyze_frames,
    create_monitor,
    create_scene,
    generate_frames,
    get_only_alarm,
)

BLOCKS = Events(blocks_at_s=6.3)


@pytest.fixture(scope="module")
def saved_state():
    tuyere_monitor = create_monitor()
    analyze_frames(generate_frames(seconds=12), tuyere_monitor)
    return json.loads(json.dumps(tuyere_monitor.get_state()))


@pytest.mark.parametrize("fps", [2.5, 12.5, 15, 25])
def test_a_reading_comes_on_the_last_frame_of_each_second(fps):
    times = [
        reading.time_s for reading in analyze_frames(generate_frames(seconds=4, fps=fps)).readings
    ]
    assert len(times) == 4
    for second, time_s in enumerate(times, 1):
        assert second - 1.4 / fps <= time_s < second


def test_masks_follow_the_truth_through_shake():
    renderer, tuyere_monitor = Renderer(create_scene(shake_px=2.5)), create_monitor()
    overlaps = []
    for frame in render_frames(renderer, 5):
        tuyere_monitor.process(frame)
        masks = tuyere_monitor.get_masks()
        pairs = (masks.lance, renderer.get_lance_mask()), (masks.coal, renderer.get_coal_mask())
        overlaps.append([((m > 0) & true).sum() / ((m > 0) | true).sum() for m, true in pairs])
    lance, coal = np.transpose(overlaps[30:])
    assert lance.min() > 0.8
    assert coal.mean() > 0.75
    assert tuyere_monitor.draw_overlay().shape == (192, 240, 3)


@pytest.mark.parametrize(
    ("view", "fps"),
    [
        (create_scene(), 15),
        (
            create_scene(4, noise_level=15, stripe_level=15, veil_level=60, halo=0.35, clock=True),
            15,
        ),
        (create_scene(5, plume={"kind": "heavy", "cover": 0.6}), 15),
        (create_scene(6, size=(360, 640)), 25),
        (create_scene(7, deposit_cover=0.25), 15),
        (create_scene(8, deposit_cover=0.25, deposit_shakes=True, shake_px=2), 15),
        (create_scene(), 3),
    ],
    ids=["plain", "poor image", "heavy", "large", "fouled", "fouled, shaking", "overloaded"],
)
def test_a_sudden_blockage_alarms_in_time(view, fps):
    analysis = analyze_frames(generate_frames(BLOCKS, view=view, fps=fps))
    assert 4 < get_only_alarm(analysis, "pci-blockage").raised_s - 6.3 <= 6.5
    assert analysis.readings[-1].blocked
    degraded = view.optics.veil_level > 0 or view.optics.deposit_cover > 0
    assert analysis.readings[-1].picture_degraded == degraded


def test_a_bare_saturated_raceway_behind_a_quiet_camera_is_blocked_not_frozen(tmp_path):
    view = create_scene(noise_level=0.3, shake_px=0, halo=0.02)
    write_video(
        tmp_path / "a.mp4", generate_frames(BLOCKS, view=replace(view, raceway_level=400)), fps=15
    )
    get_only_alarm(analyze_frames(read_video(tmp_path / "a.mp4")), "pci-blockage")


def test_a_lance_blocked_from_the_start_alarms_and_clears_when_it_flows():
    analysis = analyze_frames(generate_frames(Events(blocks_at_s=-1, blocked_for_s=9), seconds=15))
    alarm = get_only_alarm(analysis, "pci-blockage")
    assert alarm.raised_s < 6
    assert 12 < alarm.cleared_s < 14
    assert analysis.readings[0].quality == "uncertain"


def test_a_gradual_blockage_does_not_lower_the_baseline():
    analysis = analyze_frames(
        generate_frames(Events(blocks_at_s=10, blocking_s=40), seconds=50, fps=5)
    )
    assert get_only_alarm(analysis, "pci-blockage").raised_s < 48


@pytest.mark.parametrize(
    "events",
    [
        Events(dropouts_s=((3.4, 3), (8, 2))),
        Events(turns_down_at_s=5),
        Events(dims_at_s=5),
        Events(lance_moves_at_s=5),
        Events(knocked_at_s=5),
    ],
    ids=["dropouts", "turned down", "dimmed", "moved lance", "knocked"],
)
def test_harmless_events_raise_nothing(events):
    analysis = analyze_frames(generate_frames(events))
    assert not analysis.alarms
    assert analysis.readings[-1].quality == "good"


def test_a_dark_raceway_has_its_own_alarm():
    analysis = analyze_frames(generate_frames(Events(darkens_at_s=4.2, dark_for_s=8), seconds=17))
    alarm = get_only_alarm(analysis, "raceway-dark")
    assert alarm.raised_s - 4.2 <= 3
    assert 12.2 < alarm.cleared_s < 15
    dark = analysis.readings[9]
    assert (dark.quality, dark.state, dark.blocked) == ("bad", "dark", None)


@pytest.mark.parametrize("at_s", [0, 4.5])
@pytest.mark.parametrize("noise_level", [2, 10])
def test_a_frozen_image_under_a_running_clock_is_a_camera_fault(tmp_path, at_s, noise_level):
    view = create_scene(clock=True, noise_level=noise_level)
    write_video(tmp_path / "a.mp4", generate_frames(Events(freezes_at_s=at_s), view=view), fps=15)
    assert (
        get_only_alarm(analyze_frames(read_video(tmp_path / "a.mp4")), "camera-fault").raised_s
        - at_s
        <= 7
    )


@pytest.mark.parametrize("at_s", [0, 3])
@pytest.mark.parametrize(("level", "noise"), [(0, 0), (0, 3), (70, 5), (128, 30), (255, 0)])
def test_a_image_without_an_aperture_is_a_camera_fault(at_s, level, noise):
    rng = np.random.default_rng(0)

    def blank_frame(frame):
        return replace(frame, grey=rng.normal(level, noise, (192, 240)).clip(0, 255).astype("u1"))

    analysis = analyze_frames(
        f if f.time_s < at_s else blank_frame(f) for f in generate_frames(seconds=11, fps=5)
    )
    assert get_only_alarm(analysis, "camera-fault").raised_s - at_s <= 7
    assert analysis.readings[-1].coal_area_px is None


@pytest.mark.parametrize("fouls_at_s", [-1, 4])
def test_fouling_past_the_limit_is_bad_and_no_blockage(fouls_at_s):
    events, scene = Events(fouls_at_s=fouls_at_s), create_scene(deposit_cover=0.6)
    analysis = analyze_frames(generate_frames(events, view=scene))
    assert "deposit" in get_only_alarm(analysis, "tuyere-obstructed").message
    assert all(reading.quality == "bad" for reading in analysis.readings[7:])


def test_a_gap_is_a_camera_fault_that_soon_clears():
    analysis = analyze_frames(
        frame for frame in generate_frames(seconds=16) if not 3.5 < frame.time_s < 12
    )
    alarm = get_only_alarm(analysis, "camera-fault")
    assert alarm.raised_s < 3.5 + 7
    assert 12 < alarm.cleared_s < 15
    assert len(analysis.readings) >= 15


def test_the_state_survives_a_restart_and_a_new_resolution(saved_state):
    low_flow = Events(turns_down_at_s=0, turned_down_to=0.12)
    larger = (
        replace(f, grey=cv2.resize(f.grey, (480, 384)))
        for f in generate_frames(low_flow, seconds=7)
    )
    analysis = analyze_frames(larger, create_monitor(state=saved_state))
    assert analysis.readings[0].quality == "good"
    get_only_alarm(analysis, "pci-blockage")


def test_the_frame_size_may_change_while_running():
    def upscale_frame(frame):
        return replace(frame, grey=cv2.resize(frame.grey, (480, 384)))

    readings = analyze_frames(
        f if f.time_s < 8.5 else upscale_frame(f) for f in generate_frames(seconds=11)
    ).readings
    assert readings[-1].threshold_px == pytest.approx(4 * readings[7].threshold_px, rel=0.2)


def widen_frame(frame):
    return replace(frame, grey=cv2.copyMakeBorder(frame.grey, 0, 0, 50, 50, cv2.BORDER_REPLICATE))


def zoom_frame(frame):
    transform = cv2.getRotationMatrix2D((120, 96), 0, 0.75)
    grey = cv2.warpAffine(frame.grey, transform, (240, 192), borderMode=cv2.BORDER_REPLICATE)
    return replace(frame, grey=grey)


WEAK_FLOW = Events(turns_down_at_s=0, turned_down_to=0.15)
BLOCKAGE = frozenset({AlarmKind.PCI_BLOCKAGE})


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("change_frame", [widen_frame, zoom_frame])
def test_a_blockage_stays_through_a_new_view_until_the_flow_recovers(
    saved_state, change_frame, restart
):
    weak = generate_frames(WEAK_FLOW, seconds=16, fps=5)
    recovered = (replace(f, time_s=f.time_s + 16) for f in generate_frames(seconds=7, fps=5))
    frames = itertools.chain(weak, recovered)
    frames = (change_frame(f) if restart or f.time_s >= 3 else f for f in frames)
    analysis = analyze_frames(frames, create_monitor(state=saved_state, conditions=BLOCKAGE))
    assert 20 < get_only_alarm(analysis, "pci-blockage").cleared_s < 23


@pytest.mark.parametrize("state", [None, {}, {"format_version": 2}, {"x": "no"}])
def test_a_blockage_whose_baseline_is_lost_never_clears(state):
    for _ in range(2):
        tuyere_monitor = create_monitor(state=state, conditions=BLOCKAGE)
        analysis = analyze_frames(generate_frames(WEAK_FLOW, seconds=8, fps=5), tuyere_monitor)
        reading, state = analysis.readings[-1], tuyere_monitor.get_state()
        assert (reading.blocked, reading.reason_codes) == (True, ("tuyere-baseline-lost",))


def test_the_state_of_the_first_release_keeps_its_baseline(saved_state):
    keys = "format_version aspect x y major minor angle_rad plume_area plume_values"
    state = {key: saved_state[key] for key in (*keys.split(), "raceway_level", "wall_level")}
    tuyere_monitor = create_monitor(state=state | {"plume_flicker": 2.0})
    analysis = analyze_frames(generate_frames(WEAK_FLOW, seconds=7, fps=5), tuyere_monitor)
    get_only_alarm(analysis, "pci-blockage")


def test_baselines_are_frozen_during_an_alarm(saved_state):
    tuyere_monitor = create_monitor(state=saved_state, conditions=BLOCKAGE)
    analyze_frames(generate_frames(WEAK_FLOW, seconds=6, fps=5), tuyere_monitor)
    for name in ("plume_values", "brightness", "deposit", "anomaly"):
        assert tuyere_monitor.get_state()[name] == saved_state[name]


@pytest.mark.parametrize("fade_s", [600, 1500])
def test_a_slow_fade_raises_one_alarm(fade_s):
    """One second in ten is rendered once commissioning is over."""
    renderer = Renderer(
        create_scene(), Events(darkens_at_s=60, darkening_s=fade_s, darkened_to=0.25)
    )
    seconds = [*range(60), *range(60, fade_s + 100, 10)]
    frames = (
        Frame(index + part / 3, renderer.render(second + part / 3))
        for index, second in enumerate(seconds)
        for part in range(3)
    )
    assert get_only_alarm(analyze_frames(frames), "raceway-dark").cleared_s is None


def test_two_frames_a_second_repeated_to_25_are_live(tmp_path):
    distinct = [frame.grey for frame in generate_frames(Events(blocks_at_s=8), seconds=16, fps=2)]
    frames = (Frame(index / 25, distinct[index * 2 // 25]) for index in range(400))
    write_video(tmp_path / "a.mp4", frames, fps=25)
    analysis = analyze_frames(read_video(tmp_path / "a.mp4"))
    assert 12 < get_only_alarm(analysis, "pci-blockage").raised_s < 15
    assert {reading.quality for reading in analysis.readings[3:]} == {"good"}


def test_a_mosaic_is_bad_and_its_crop_is_measured():
    pairs = zip(generate_frames(seconds=5), generate_frames(view=create_scene(4)), strict=False)
    frames = [replace(left, grey=np.hstack([left.grey, right.grey])) for left, right in pairs]
    analysis = analyze_frames(frames)
    assert {reading.reason_codes for reading in analysis.readings} == {
        ("tuyere-multiple-apertures",)
    }
    assert "crop" in get_only_alarm(analysis, "camera-fault").message
    for crop in ({"left": 0.5}, [240, 0, 480, 192]):
        tuyere_monitor = create_monitor(TuyereSettings(crop=crop))
        reading = analyze_frames(frames, tuyere_monitor).readings[-1]
        assert reading.quality == "good"
        assert reading.lances[0].tip_x_px > 240
        assert tuyere_monitor.get_masks().coal[:, 240:].any()


def test_a_dark_raceway_is_known_after_a_restart(saved_state):
    analysis = analyze_frames(
        generate_frames(Events(darkens_at_s=-9), seconds=6), create_monitor(state=saved_state)
    )
    get_only_alarm(analysis, "raceway-dark")


def test_an_active_blockage_survives_a_rebuild_and_bad_images(saved_state):
    tuyere_monitor = create_monitor(
        state=saved_state, conditions=frozenset({AlarmKind.PCI_BLOCKAGE})
    )
    black = [Frame(index / 5 - 6, np.zeros((192, 240), np.uint8)) for index in range(30)]
    alarms = analyze_frames(
        itertools.chain(black, generate_frames(seconds=8)), tuyere_monitor
    ).alarms
    assert alarms[0].kind == "pci-blockage"
    assert 4.5 < alarms[0].cleared_s < 7


def test_baselines_are_frozen_during_a_planned_stop(saved_state):
    tuyere_monitor = create_monitor(state=saved_state)
    tuyere_monitor.learning = False
    analyze_frames(
        generate_frames(Events(turns_down_at_s=0, turned_down_to=2, dims_at_s=0), seconds=4),
        tuyere_monitor,
    )
    for name in ("plume_area", "plume_values", "raceway_level"):
        assert tuyere_monitor.get_state()[name] == pytest.approx(saved_state[name])


def test_a_fixed_threshold_is_used_as_given():
    analysis = analyze_frames(
        generate_frames(seconds=6), create_monitor(TuyereSettings(threshold_px=20_000))
    )
    assert {reading.threshold_px for reading in analysis.readings} == {20_000}
    get_only_alarm(analysis, "pci-blockage")


@pytest.mark.parametrize(
    "shape", [(1, 1), (2, 900), (900, 2), (17, 17), (40, 50), (60, 2000), (16, 16000)]
)
def test_odd_frames_give_bad_readings(shape):
    rng = np.random.default_rng(0)
    video = (Frame(index / 3, rng.integers(0, 256, shape, np.uint8)) for index in range(9))
    assert {reading.quality for reading in analyze_frames(video).readings} == {"bad"}


def test_the_overlay_can_be_drawn_while_the_aperture_changes():
    tuyere_monitor = create_monitor()
    for frame in generate_frames(seconds=7, fps=5):
        tuyere_monitor.process(zoom_frame(frame) if frame.time_s > 4.1 else frame)
        assert tuyere_monitor.draw_overlay().shape == (192, 240, 3)
    assert tuyere_monitor.aperture.major == pytest.approx(0.75 * create_scene().radius_px, rel=0.05)
