from hypothesis import given
from hypothesis import strategies as st

from core.debouncer import Condition, Debouncer

ACTIVE, CLEAR, UNKNOWN = Condition.ACTIVE, Condition.CLEAR, Condition.UNKNOWN


def run_debouncer(observations, **options):
    debouncer = Debouncer(**{"on_delay_s": 3, "off_delay_s": 2, **options})
    return [debouncer.update(observation) for observation in observations]


def test_state_changes_after_its_delay():
    assert run_debouncer([ACTIVE] * 3 + [CLEAR] * 2) == [False, False, True, True, False]


def test_agreeing_observation_restarts_the_delay_unless_leaky():
    observations = [ACTIVE, ACTIVE, CLEAR] * 2
    assert not any(run_debouncer(observations))
    assert run_debouncer(observations, leaky=True)[4]


@given(st.lists(st.sampled_from(Condition), max_size=40), st.booleans(), st.booleans())
def test_unknown_observations_change_no_state(observations, active, leaky):
    states = run_debouncer(observations, active=active, leaky=leaky)
    known_states = [s for s, o in zip(states, observations, strict=True) if o is not UNKNOWN]
    known = [observation for observation in observations if observation is not UNKNOWN]
    assert known_states == run_debouncer(known, active=active, leaky=leaky)


def test_condition_is_clear_only_after_a_known_observation():
    debouncer = Debouncer(on_delay_s=1, off_delay_s=1)
    conditions = [debouncer.condition]
    for observation in (CLEAR, UNKNOWN, ACTIVE, UNKNOWN, UNKNOWN):
        debouncer.update(observation)
        conditions.append(debouncer.condition)
    assert conditions == [UNKNOWN, CLEAR, UNKNOWN, ACTIVE, ACTIVE, ACTIVE]
    assert debouncer.unknown_s == 2


def test_dead_band_delays_clearing_but_not_raising():
    debouncer = Debouncer(on_delay_s=0, off_delay_s=0)
    states = [debouncer.update_excess(excess, dead_band=3) for excess in (-1, 1, -2, None, -3, -1)]
    assert states == [False, True, True, True, False, False]
