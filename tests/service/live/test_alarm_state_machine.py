"""Random readings, gaps, restarts, configuration changes, signals and operator actions."""

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from inference.alarms import AlarmKind
from inference.billet.reading import LowerBound, StrandReading
from inference.tuyere.reading import TuyereReading
from service.live.signals import SignalUpdate
from service.reasons import ServiceReason
from service.workers.messages import FailureReport
from tests.service.live.plant_harness import (
    BLOCKED,
    FLOWING,
    NO_VIEW,
    OPAQUE,
    PlantHarness,
    build_strand_reading,
    build_strand_table,
    build_tuyere_table,
)

HIGH, BLOCKAGE = AlarmKind.TEMPERATURE_HIGH, AlarmKind.PCI_BLOCKAGE
DELAY_S = 3
UNKNOWN_FLOW = TuyereReading(quality="uncertain", unknown_conditions={BLOCKAGE})
# Each reading, and whether it shows the condition; None if it cannot tell. The unknown tuyere
# readings omit the condition, as from a monitor that has lost its state.
READINGS = {
    "tuyere": [(BLOCKED, True), (FLOWING, False), (NO_VIEW, None), (UNKNOWN_FLOW, None)],
    "strand": [
        (build_strand_reading(1300, regions_k={"edge": 1458}), True),
        (StrandReading(quality="bad", lower_bounds_k={"edge": LowerBound(1460, 1460)}), True),
        (build_strand_reading(1300, regions_k={"edge": 1300}), False),
        (build_strand_reading(1300, regions_k={"edge": None}), None),
        (OPAQUE, None),
    ],
}
KINDS = {"tuyere": BLOCKAGE, "strand": HIGH}
cameras = st.sampled_from(list(KINDS))


class AlarmPath(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.harness = PlantHarness()
        self.ids = {"tuyere": "T", "strand": "S"}
        self.has_limit = True
        self.latest_valid = dict.fromkeys(KINDS)
        """Whether the latest valid reading showed the condition."""
        self.latest = dict.fromkeys(KINDS)
        self.exceeded_count = 0
        self.checked_ids = set()
        self.start_service()

    def start_service(self, omitted=None):
        limits = {"edge": {"high_k": 1400, "delay_s": DELAY_S}} if self.has_limit else {}
        strand_keys = {"regions": {"edge": {"left": 0.8}}, "region_limits": limits}
        flow = {"signal": "flow", "below": 5}
        tables = {
            "tuyere": [build_tuyere_table(id=self.ids["tuyere"], coal_off=flow)],
            "strand": [build_strand_table(id=self.ids["strand"], no_cast=flow, **strand_keys)],
        }
        self.harness.start(**{name: table for name, table in tables.items() if name != omitted})
        self.latest = dict.fromkeys(KINDS)

    def get_source(self, camera):
        return self.harness.sources[self.ids[camera]]

    def advance_clock(self, duration_s):
        self.harness.now_s += duration_s
        for source in self.harness.sources.values():
            source.tick()

    @rule(camera=cameras, indices=st.lists(st.integers(0, 4), min_size=1, max_size=8))
    def send_readings(self, camera, indices):
        for index in indices:
            reading, shows_condition = READINGS[camera][index % len(READINGS[camera])]
            self.advance_clock(1)
            self.harness.send_reading(self.ids[camera], reading)
            self.latest[camera] = shows_condition
            if shows_condition is not None:
                self.latest_valid[camera] = shows_condition
                if camera == "strand":
                    self.exceeded_count = (self.exceeded_count + 1) * shows_condition
            if shows_condition:
                self.check_condition_alarms(camera)
            self.check_ended_alarms()

    @rule(gaps_s=st.lists(st.sampled_from([0, 3, 600]), min_size=4, max_size=4))
    def exceed_limit_between_gaps(self, gaps_s):
        for gap_s in gaps_s:
            self.wait(gap_s)
            self.send_readings("strand", [4, 0])

    @rule(duration_s=st.sampled_from([1, 3, 10, 600]))
    def wait(self, duration_s):
        self.advance_clock(duration_s)

    @rule(camera=cameras)
    def fail_source(self, camera):
        reason = ServiceReason.SOURCE_FAILED.bind(detail="unplugged")
        self.get_source(camera).on_report(FailureReport(self.ids[camera], reason))
        self.latest[camera] = None

    @rule()
    def restart(self):
        self.start_service()

    @rule(camera=cameras)
    def rename(self, camera):
        active_kinds = self.harness.alarm_manager.get_active_kinds(self.ids[camera])
        self.ids[camera] += "x"
        self.start_service()
        assert self.harness.alarm_manager.get_active_kinds(self.ids[camera]) == active_kinds

    @rule(camera=cameras)
    def remove_and_restore(self, camera):
        self.start_service(omitted=camera)
        self.start_service()

    @rule()
    def toggle_limit(self):
        self.has_limit, self.exceeded_count = not self.has_limit, 0
        self.start_service()

    @rule(value=st.sampled_from([0.0, 20.0, -9999.0, -40.0, None, "Bad"]))
    def post_flow(self, value):
        self.harness.post_signals({"flow": SignalUpdate(value)})
        self.advance_clock(0.25)
        if value not in (0, 20):
            assert not any(s.get_status().suppressed for s in self.harness.sources.values())

    @precondition(lambda self: self.harness.alarms)
    @rule(index=st.integers(0, 9), action=st.sampled_from(["ack", "shelve", "unshelve"]))
    def handle_alarm(self, index, action):
        alarm_ids = list(self.harness.alarms)
        path = f"/v1/alarms/{alarm_ids[index % len(alarm_ids)]}/{action}"
        assert self.harness.post(path).is_success

    @rule(camera=cameras, action=st.sampled_from(["out-of-service", "in-service"]))
    def set_service_state(self, camera, action):
        assert self.harness.post(f"/v1/{camera}s/{self.ids[camera]}/{action}").is_success

    @rule(camera=cameras, override=st.booleans())
    def relearn(self, camera, override):
        is_active = self.get_source(camera).get_status().alarm_conditions[KINDS[camera]] == "active"
        body = {"override": override, "comment": "test"}
        response = self.harness.post(f"/v1/{camera}s/{self.ids[camera]}/relearn", body)
        if is_active and self.latest_valid[camera] and not override:
            assert response.status_code == 409
        self.harness.complete_relearns()

    def check_condition_alarms(self, camera):
        status = self.get_source(camera).get_status()
        is_due = camera == "tuyere" or (self.has_limit and self.exceeded_count > DELAY_S)
        if is_due and status.in_service and KINDS[camera] not in status.suppressed:
            assert status.alarm_conditions[KINDS[camera]] == "active"

    @invariant()
    def check_ended_alarms(self):
        audited_ids = {
            entry[3] for entry in self.harness.recorder.audit_entries if "end" in entry[1]
        }
        for alarm in self.harness.records.values():
            if alarm.active or alarm.id in self.checked_ids:
                continue
            self.checked_ids.add(alarm.id)
            camera = "tuyere" if alarm.source.startswith("T") else "strand"
            if alarm.end_reason != "measurement":
                assert alarm.id in audited_ids
            elif alarm.kind == KINDS[camera]:
                assert self.latest_valid[camera] is False
            elif alarm.kind == AlarmKind.SIGNAL_FAULT:
                assert self.harness.signals.get_sample("flow").value in (0, 20)

    @invariant()
    def check_clear_conditions(self):
        for camera, kind in KINDS.items():
            status = self.get_source(camera).get_status()
            if status.alarm_conditions[kind] == "clear":
                assert self.latest[camera] is not None
                assert status.age_s <= 2.5
                assert camera == "tuyere" or self.has_limit


TestAlarmPath = AlarmPath.TestCase
TestAlarmPath.settings = settings(max_examples=100, stateful_step_count=40)
