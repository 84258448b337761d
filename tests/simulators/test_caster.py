import numpy as np
import pytest

from simulators.caster import SIGNALS, Caster


def test_the_state_depends_on_seed_and_time_alone():
    visited = Caster(3)
    for time_s in (1e7, -500.0, 12.5):
        visited.get_state(time_s)
    assert (
        visited.get_state(4000.25) == Caster(3).get_state(4000.25) != Caster(4).get_state(4000.25)
    )


def test_the_surface_temperature_is_continuous_and_in_range():
    caster = Caster(0)
    states = [caster.get_state(time_s) for time_s in range(-2000, 4000)]
    surface_k = np.array([state.surface_k for state in states])
    assert 1250 < surface_k.min() < surface_k.max() < 1400
    assert np.abs(np.diff(surface_k)).max() < 1.5
    assert all(1.5 < state.speed_m_min < 2.5 for state in states)
    assert len(states[0].signals) == 12


def test_generated_history_matches_the_live_state():
    history = Caster(1).generate_history(500, 10)
    state = Caster(1).get_state(4000)
    assert {name: history[name][400] for name in SIGNALS} == state.signals
    assert history["surface_k"][400] == pytest.approx(state.surface_k, abs=4)


def test_water_cools_the_surface_after_a_delay():
    history = Caster(2).generate_history(3000, 5)
    valve, surface = np.diff(history["zone2_valve_pct"]), np.diff(history["surface_k"])
    effects = [np.corrcoef(valve[: len(valve) - lag], surface[lag:])[0, 1] for lag in range(30)]
    assert min(effects) < -0.15
    assert np.argmin(effects) * 5 >= 15
