import itertools

import numpy as np
import pytest

from simulators.billet.catalogue import build_training_scene
from simulators.billet.frames import generate_live_frames
from simulators.billet.mist import Mist
from simulators.billet.scene import Scene, render_frames
from simulators.billet.steel import Disturbance, Steel
from tests.inference.billet.held_out import build_held_out_scene


def test_frames_are_reproducible_and_follow_the_process():
    first, again, other = (next(generate_live_frames(seed, start_s=5)) for seed in (1, 1, 2))
    assert (first.nir.shape, first.time_s) == ((128, 360), 5)
    np.testing.assert_array_equal(first.visible, again.visible)
    assert not np.array_equal(first.nir, other.nir)
    hot = next(generate_live_frames(1, process=lambda time_s: (1400, 1.5)))
    assert hot.speed_m_min == 1.5
    assert hot.nir.mean() > 1.7 * first.nir.mean()


def test_steel_moves_down_at_its_speed_and_mean():
    one, two = itertools.islice(render_frames(Scene(Steel(speed_m_min=2.4))), 2)
    np.testing.assert_array_equal(one.bare[:-10], two.bare[10:])
    assert one.surface_k == pytest.approx(1320, abs=3)


def test_a_disturbance_is_local():
    disturbance = Disturbance(-20, start_s=1, duration_s=2, rows=(-1, 0.5))
    pairs = zip(
        render_frames(Scene(Steel(disturbance=disturbance))), render_frames(Scene()), strict=False
    )
    changes = [a.temperature_k - b.temperature_k for a, b in itertools.islice(pairs, 4)]
    assert [change[20, 180] for change in changes] == pytest.approx([0, 0, -10, -20], abs=0.01)
    assert changes[-1][100, 180] == 0


@pytest.mark.parametrize("kind", ["cloud", "puffs", "veil", "billows", "jets"])
def test_mist_has_its_depth_and_leaves_a_clear_zone(kind):
    samples = list(
        itertools.islice(render_frames(Scene(mist=Mist(0.9, kind, forward_scatter=0))), 30)
    )
    depths = [-np.log(sample.transmittance[:60][sample.bare[:60]]).mean() for sample in samples]
    assert np.mean(depths) == pytest.approx(0.9, rel=0.12)
    np.testing.assert_allclose(samples[0].transmittance[80:], 1, atol=1e-5)


def test_held_out_kinds_never_reach_training():
    def traits(scenes):
        return {trait for scene in scenes for trait in (scene.mist.kind, scene.camera.shape)}

    training = [build_training_scene(seed) for seed in range(300)]
    assert not traits(training) & traits(build_held_out_scene("dense", seed) for seed in range(12))
    assert "side" not in {scene.mist.zone for scene in training}
