from itertools import islice

import numpy as np
import pytest

from simulators.tuyere.events import Events
from simulators.tuyere.frames import generate_live_frames, render_frames
from simulators.tuyere.render import Renderer
from simulators.tuyere.scene import HELD_OUT_PLUMES, TRAINING_PLUMES, create_random_scene


def test_a_seed_fixes_the_feed():
    first, again, other = (
        list(islice(generate_live_frames(seed, start_s=7), 2)) for seed in (1, 1, 2)
    )
    assert [frame.time_s for frame in first] == pytest.approx([7, 7 + 1 / 15])
    assert first[1].grey.shape == (192, 240)
    assert np.array_equal(first[1].grey, again[1].grey)
    assert not np.array_equal(first[1].grey, other[1].grey)


def test_a_blockage_repeats():
    events = Events(blocks_at_s=10, blocked_for_s=5, repeat_s=20)
    assert [events.get_flow(time_s) for time_s in (9, 12, 16, 32, 36)] == [1, 0, 1, 0, 1]


@pytest.mark.parametrize("kind", sorted({*TRAINING_PLUMES, *HELD_OUT_PLUMES}))
def test_the_true_coal_area_follows_the_flow(kind):
    def measure_area_px(flow):
        events = Events(turns_down_at_s=0, turned_down_to=flow)
        renderer = Renderer(create_random_scene(1, plumes=(kind,)), events)
        return np.mean([renderer.get_coal_mask().sum() for _ in render_frames(renderer, 4, fps=5)])

    assert measure_area_px(0.6) / measure_area_px(1) == pytest.approx(0.6, abs=0.1)
    assert measure_area_px(0) == 0
