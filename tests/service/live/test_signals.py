from datetime import UTC, datetime, timedelta

import pytest

from core.errors import UserError
from core.quality import Quality, Sample, SampleFault
from service.live.signals import MAX_UNUSED_SIGNAL_COUNT, SignalTable, SignalUpdate
from service.plant.signals import Signal


class FakeClock:
    now_s = 0.0

    def __call__(self):
        return self.now_s


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def signals(clock):
    return SignalTable(
        [Signal(name="slow", max_age_s=100), Signal(name="steady", node="i=1")], clock
    )


def get_past_time(seconds):
    return datetime.now(UTC) - timedelta(seconds=seconds)


def test_each_signal_has_own_max_age(signals, clock):
    signals.post({"slow": SignalUpdate(1.0), "fast": SignalUpdate(2.0)})
    clock.now_s = 50
    assert signals.get_sample("slow") == Sample(1.0)
    assert signals.get_sample("fast") == Sample(None, Quality.BAD, SampleFault.STALE)
    assert signals.get_sample("other") == Sample(None, Quality.BAD, SampleFault.MISSING)


def test_age_counts_from_source_time(signals):
    signals.post(
        {
            "old": SignalUpdate(1.0, source_time=get_past_time(60)),
            "future": SignalUpdate(1.0, source_time=get_past_time(-60)),
        }
    )
    assert signals.get_sample("old").reason == SampleFault.STALE
    assert signals.get_sample("future").quality == Quality.UNCERTAIN


def test_out_of_order_value_is_ignored(signals):
    signals.post({"slow": SignalUpdate(2.0, source_time=get_past_time(10))})
    signals.post({"slow": SignalUpdate(1.0, source_time=get_past_time(50))})
    assert signals.get_sample("slow").value == 2.0


def test_quality_change_at_same_source_time_is_applied(signals):
    source_time = get_past_time(1)
    signals.post({"a": SignalUpdate(1.0, source_time=source_time)})
    signals.post({"a": SignalUpdate(1.0, Quality.BAD, source_time)})
    assert signals.get_sample("a").quality == Quality.BAD


def test_subscribed_signal_cannot_be_posted(signals):
    with pytest.raises(UserError, match="opcua_source"):
        signals.post({"steady": SignalUpdate(1.0)})


def test_constant_subscribed_value_is_fresh_while_connected(signals, clock):
    signals.on_change("steady", 1.0, Quality.GOOD)
    signals.post({"posted": SignalUpdate(1.0)})
    clock.now_s = 500
    signals.on_connection(True)
    assert signals.get_sample("steady") == Sample(1.0)
    assert signals.get_sample("posted").reason == SampleFault.STALE
    clock.now_s = 520
    signals.on_connection(False)
    assert signals.get_sample("steady").reason == SampleFault.STALE


def test_excess_names_are_rejected_atomically_until_pruned(signals, clock):
    signals.post({f"s{n}": SignalUpdate(1.0) for n in range(MAX_UNUSED_SIGNAL_COUNT)})
    with pytest.raises(UserError, match="At most"):
        signals.post({"s0": SignalUpdate(2.0), "one more": SignalUpdate(1.0)})
    assert signals.get_sample("s0").value == 1.0
    signals.get_required_sample("coal off")
    signals.post({"coal off": SignalUpdate(1.0)})
    clock.now_s = 4000
    signals.prune_unused()
    assert signals.names == ["coal off"]


@pytest.mark.parametrize(
    ("value", "valid_range", "expected"),
    [
        (-9999.0, None, SampleFault.MISSING_VALUE_CODE),
        (-9999.0, (-1e5, 1e5), SampleFault.MISSING_VALUE_CODE),
        (9999.0, None, SampleFault.MISSING_VALUE_CODE),
        (9999.0, (0, 1e5), None),
        (41.0, (0, 40), SampleFault.OUT_OF_RANGE),
        (40.0, (0, 40), None),
        ("Bad Input", (0, 40), SampleFault.BAD),
        (float("nan"), None, SampleFault.BAD),
    ],
)
def test_invalid_value_is_bad_from_every_input(value, valid_range, expected):
    table = SignalTable([Signal(name=name, valid_range=valid_range) for name in "ab"])
    table.post({"a": SignalUpdate(value)})
    table.on_change("b", value, Quality.GOOD)
    for sample in map(table.get_sample, "ab"):
        assert (sample.reason, sample.value is None) == (expected, expected is not None)


def test_reload_applies_valid_range_to_current_value(signals):
    signals.post({"slow": SignalUpdate(50.0)})
    signals.configure([Signal(name="slow", valid_range=(0, 40))])
    assert signals.get_sample("slow").reason is SampleFault.OUT_OF_RANGE


def test_response_names_unused_signals(harness):
    harness.add_tuyere(coal_off="coal_off")
    response = harness.post("/v1/signals", {"coal_off": True, "coal_of": True}).json()
    assert response == {"accepted": 2, "unused": ["coal_of"]}
