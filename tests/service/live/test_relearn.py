"""Operator actions and configuration changes that end an alarm without a measurement."""

import pytest

from inference.alarms import AlarmKind
from inference.tuyere.reading import TuyereReading
from service.workers.messages import StateReport
from tests.service.live.plant_harness import (
    BLOCKED,
    FLOWING,
    NO_VIEW,
    build_strand_reading,
    build_tuyere_table,
)

RELEARN = "/v1/tuyeres/A/relearn"
BASELINE = {"plume": 900}


@pytest.fixture
def blocked(harness):
    harness.add_tuyere(coal_off="off")
    harness.source.on_report(StateReport("A", BASELINE))
    harness.advance(BLOCKED, off=0.0)
    return harness


def get_only_alarm(harness):
    (alarm,) = harness.records.values()
    return alarm


def get_audited_actions(harness):
    return [(user, action) for user, action, *_ in harness.recorder.audit_entries]


@pytest.mark.parametrize("hide", ["nothing", "shelve", "out-of-service", "coal-off", "restart"])
def test_relearn_during_blockage_is_refused_however_alarm_is_hidden(blocked, hide):
    match hide:
        case "shelve":
            blocked.post(f"/v1/alarms/{get_only_alarm(blocked).id}/shelve")
        case "out-of-service":
            blocked.post("/v1/tuyeres/A/out-of-service")
        case "coal-off":
            blocked.advance(BLOCKED, off=1.0)
        case "restart":
            blocked.start()
    response = blocked.post(RELEARN)
    assert response.status_code == 409
    assert "pci-blockage" in response.json()["detail"]
    assert blocked.source.get_assignment().monitor_state == BASELINE
    assert blocked.active_kinds == {"pci-blockage"}


def test_override_needs_comment_and_is_audited(blocked):
    assert blocked.post(RELEARN, {"override": True, "comment": " "}).status_code == 422
    status = blocked.post(RELEARN, {"override": True, "comment": "smaller lance"}).json()
    assert (status["quality"], status["reason_codes"]) == ("bad", ["relearning"])
    assert status["relearned"] is not None
    alarm = get_only_alarm(blocked)
    assert (alarm.active, alarm.end_reason, alarm.ended_by) == (False, "override", "local")
    assert get_audited_actions(blocked) == [("local", "relearn-override"), ("local", "end-alarm")]


def test_reports_in_flight_do_not_undo_relearn(blocked):
    blocked.post(RELEARN, {"override": True, "comment": "smaller lance"})
    blocked.source.on_report(StateReport("A", BASELINE))
    blocked.advance(BLOCKED, off=0.0)
    blocked.complete_relearns()
    assert blocked.advance(FLOWING, off=0.0).quality == "good"
    assert not get_only_alarm(blocked).active
    assert blocked.source.get_assignment().monitor_state is None


def test_relearn_accepts_low_flow_as_intended(harness):
    harness.add_tuyere()
    harness.advance(FLOWING.model_copy(update={"conditions": frozenset({AlarmKind.PCI_LOW})}))
    assert harness.post(RELEARN).status_code == 200
    assert get_only_alarm(harness).end_reason == "relearn"


def test_relearn_is_allowed_while_coal_is_off_without_alarm(harness):
    harness.add_tuyere(coal_off="off")
    harness.advance(BLOCKED, off=1.0)
    assert harness.post(RELEARN).status_code == 200


def test_override_does_not_end_temperature_alarm(harness):
    harness.add_strand(limits={"high_k": 1300, "delay_s": 0})
    harness.advance(build_strand_reading(1350), count=2)
    assert harness.source.get_assignment().controls.alarm_active
    assert harness.post("/v1/strands/A/relearn").status_code == 409
    assert harness.post("/v1/strands/A/relearn", {"override": True, "comment": "x"}).is_success
    assert harness.active_kinds == {"temperature-high"}


@pytest.mark.parametrize(
    "reading",
    [NO_VIEW, TuyereReading(quality="uncertain", unknown_conditions={AlarmKind.PCI_BLOCKAGE})],
)
def test_monitor_that_lost_its_conditions_does_not_clear_alarm(blocked, reading):
    blocked.start().advance(reading, count=3, off=0.0)
    assert blocked.active_kinds == {"pci-blockage"}


def test_removed_source_is_not_recorded_as_cleared(blocked):
    blocked.start(tuyere=[build_tuyere_table(id="B", source="sim://tuyere?seed=1")])
    alarm = get_only_alarm(blocked)
    assert (alarm.active, alarm.cleared, alarm.end_reason) == (False, None, "source-removed")
    assert alarm.ended >= alarm.raised
    assert blocked.recorder.audit_entries[0][:4] == ("service", "end-alarm", "A", alarm.id)


def test_renamed_source_keeps_baseline_and_alarm(blocked):
    blocked.start(tuyere=[build_tuyere_table(id="B")])
    old, new = blocked.records.values()
    assert (old.source, old.cleared, old.end_reason) == ("A", None, "source-renamed")
    assert (new.source, new.kind, new.active) == ("B", "pci-blockage", True)
    assignment = blocked.source.get_assignment()
    assert (assignment.monitor_state, assignment.conditions) == (BASELINE, {"pci-blockage"})
    assert ("service", "rename") in get_audited_actions(blocked)


def test_cameras_that_exchange_ids_exchange_baselines_and_alarms(harness):
    def start(*ids):
        tables = [
            build_tuyere_table(id=name, source=f"sim://tuyere?seed={seed}")
            for seed, name in enumerate(ids)
        ]
        harness.start(tuyere=tables)

    start("A", "B")
    harness.source.on_report(StateReport("A", BASELINE))
    harness.advance(BLOCKED)
    start("B", "A")
    assignments = [harness.sources[name].get_assignment() for name in "AB"]
    assert [(a.monitor_state, a.conditions) for a in assignments] == [
        (None, set()),
        (BASELINE, {"pci-blockage"}),
    ]


def test_removed_limit_ends_alarm_by_configuration(harness):
    harness.add_strand(limits={"high_k": 1300, "delay_s": 0})
    harness.advance(build_strand_reading(1350))
    harness.add_strand()
    alarm = get_only_alarm(harness)
    assert (alarm.cleared, alarm.end_reason) == (None, "configuration")
    assert get_audited_actions(harness) == [("service", "end-alarm")]


@pytest.mark.parametrize(("reading", "states"), [(BLOCKED, ["acknowledged"]), (FLOWING, [])])
def test_out_of_service_alarm_does_not_return_as_new(blocked, reading, states):
    blocked.post(f"/v1/alarms/{get_only_alarm(blocked).id}/ack")
    blocked.post("/v1/tuyeres/A/out-of-service")
    for unobserved in (FLOWING, BLOCKED, reading):
        blocked.advance(unobserved, off=0.0)
        assert get_only_alarm(blocked).state == "out-of-service"
    blocked.post("/v1/tuyeres/A/in-service")
    assert [alarm.state for alarm in blocked.alarms.values()] == states


def test_unacknowledged_alarm_that_clears_out_of_service_needs_no_acknowledgement(blocked):
    blocked.post("/v1/tuyeres/A/out-of-service")
    blocked.advance(FLOWING, off=0.0)
    blocked.post("/v1/tuyeres/A/in-service")
    assert blocked.alarms == {}


def test_repeated_acknowledgement_is_audited_once(blocked):
    for _ in range(2):
        assert blocked.post(f"/v1/alarms/{get_only_alarm(blocked).id}/ack").is_success
    assert get_audited_actions(blocked) == [("local", "acknowledge")]


def test_shelved_alarm_of_removed_source_can_be_acknowledged_away(blocked):
    path = f"/v1/alarms/{get_only_alarm(blocked).id}"
    blocked.post(f"{path}/shelve")
    blocked.start(tuyere=[build_tuyere_table(id="B", source="sim://tuyere?seed=1")])
    assert get_only_alarm(blocked).state == "returned-unacknowledged"
    blocked.post(f"{path}/ack")
    assert blocked.alarms == {}


def test_new_commissioned_label_is_audited_as_relearn(harness):
    harness.add_strand()
    drift = {AlarmKind.MEASUREMENT_DRIFT}
    harness.advance(build_strand_reading(1300, quality="uncertain", conditions=drift))
    harness.start()
    assert harness.active_kinds == drift
    harness.add_strand(commissioned="2027-01")
    assert get_only_alarm(harness).end_reason == "configuration"
    assert get_audited_actions(harness) == [("service", "relearn"), ("service", "end-alarm")]
