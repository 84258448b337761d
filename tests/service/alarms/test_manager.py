from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from inference.alarms import AlarmKind
from service.alarms.manager import MAX_RETURNED_COUNT, AlarmManager

BLOCKED = {AlarmKind.PCI_BLOCKAGE: "blocked"}
CAMERA_FAULT = {AlarmKind.CAMERA_FAULT: "lost"}
COAL_OFF = {AlarmKind.PCI_BLOCKAGE: "suppressed"}


class ManagerHarness:
    """An `AlarmManager` with a fake clock, and the alarms that it has published."""

    def __init__(self, listed=()):
        self.now_s = 1000.0
        self.published = {alarm.id: alarm for alarm in listed}
        self.alarm_manager = AlarmManager(
            listed, lambda a: self.published.update({a.id: a}), lambda: self.now_s
        )

    def update(self, messages, hidden=None, source="T1"):
        return self.alarm_manager.update(source, messages, hidden or {})

    @property
    def listed(self):
        return [alarm for alarm in self.published.values() if alarm.listed]

    @property
    def states(self):
        return [alarm.state for alarm in self.listed]


@pytest.fixture
def harness():
    return ManagerHarness()


def test_acknowledged_then_cleared(harness):
    (alarm,) = harness.update(BLOCKED)
    assert harness.update(BLOCKED) == []
    assert harness.states == ["unacknowledged"]
    harness.alarm_manager.acknowledge(alarm, "ann")
    assert harness.states == ["acknowledged"]
    harness.update({})
    assert harness.listed == []
    assert harness.published[alarm.id].acknowledged_by == "ann"
    assert harness.published[alarm.id].cleared >= alarm.raised


def test_cleared_alarm_is_listed_until_acknowledged(harness):
    harness.update(BLOCKED)
    harness.update({})
    assert harness.states == ["returned-unacknowledged"]
    assert harness.alarm_manager.acknowledge(harness.listed[0], "ann").state == "acknowledged"
    assert harness.listed == []


def test_clip_is_recorded_on_unlisted_alarm(harness):
    alarm = harness.alarm_manager.acknowledge(harness.update(BLOCKED)[0], "ann")
    harness.update({})
    harness.alarm_manager.mark_clip_saved(alarm.id)
    assert (harness.published[alarm.id].clip, harness.listed) == (True, [])


def test_first_acknowledgement_is_kept(harness):
    first = harness.alarm_manager.acknowledge(harness.update(BLOCKED)[0], "ann")
    assert harness.alarm_manager.acknowledge(first, "bob").acknowledged_by == "ann"


def test_shelving_covers_recurrence_and_expires(harness):
    harness.alarm_manager.shelve(harness.update(BLOCKED)[0], 60)
    harness.update({})
    harness.update(BLOCKED)
    assert harness.states == ["shelved", "shelved"]
    harness.now_s += 61
    harness.update(BLOCKED)
    assert harness.states == ["returned-unacknowledged", "unacknowledged"]


def test_suppressed_condition_alarms_only_after_stop(harness):
    harness.update(BLOCKED, COAL_OFF)
    assert harness.published == {}
    assert len(harness.update(BLOCKED)) == 1
    harness.update(BLOCKED, COAL_OFF)
    assert [(a.state, a.active) for a in harness.listed] == [("suppressed", True)]


def test_restart_keeps_alarm_and_shelving(harness):
    harness.alarm_manager.shelve(harness.update(BLOCKED)[0], 60)
    restarted = ManagerHarness(harness.listed)
    assert restarted.update(BLOCKED) == []
    assert restarted.states == ["shelved"]


def test_simultaneous_camera_faults_share_group(harness):
    simultaneous = [harness.update(CAMERA_FAULT, source=source)[0] for source in ("T1", "T2", "T3")]
    harness.now_s += 30
    (later,) = harness.update(CAMERA_FAULT, source="T4")
    assert len({alarm.group for alarm in simultaneous}) == 1
    assert later.group != simultaneous[0].group


def test_chattering_condition_has_bounded_list(harness):
    for _ in range(50):
        harness.update(BLOCKED)
        harness.update({})
    assert len(harness.published) == 50
    assert len(harness.listed) == MAX_RETURNED_COUNT + 1


@given(st.lists(st.sampled_from(["on", "off", "stop", "run", "ack", "shelve", "unshelve", "wait"])))
def test_unhidden_active_condition_has_exactly_one_active_alarm(steps):
    harness, messages, hidden = ManagerHarness(), {}, {}
    for step in steps:
        messages = {"on": BLOCKED, "off": {}}.get(step, messages)
        hidden = {"stop": COAL_OFF, "run": {}}.get(step, hidden)
        harness.now_s += 45 if step == "wait" else 1
        if step == "ack" and harness.listed:
            harness.alarm_manager.acknowledge(harness.listed[-1], "ann")
        if step.endswith("shelve") and harness.listed:
            harness.alarm_manager.shelve(harness.listed[0], 60 if step == "shelve" else 0)
        harness.update(messages, hidden)
        active = Counter(alarm.active for alarm in harness.listed)[True]
        assert active <= len(messages) if hidden else active == len(messages)
        assert all((alarm.cleared is None) == alarm.active for alarm in harness.published.values())
        assert all(harness.alarm_manager.get_alarm(alarm.id) == alarm for alarm in harness.listed)
