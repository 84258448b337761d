"""Faults that must not read as healthy, read through REST, Modbus and OPC UA."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from asyncua import Client, ua

from inference.alarms import AlarmKind
from inference.billet.reading import LowerBound, StrandReading
from inference.billet.reasons import StrandReason
from inference.tuyere.reading import TuyereReading
from service.protocols.publisher import run_publishers
from service.protocols.registers import RegisterMap
from tests.service.live.plant_harness import (
    BLOCKED,
    DARK,
    FLOWING,
    NO_VIEW,
    OPAQUE,
    PlantHarness,
    build_strand_reading,
    build_strand_table,
    build_tuyere_table,
)
from tests.service.protocols.clients import Mbpoll

HOT, NORMAL = build_strand_reading(1458), build_strand_reading(1300)
LIMITED = build_strand_table(limits={"low_k": 1200, "high_k": 1400})
EDGE = build_strand_table(regions={"edge": {"left": 0.8}}, region_limits={"edge": {"high_k": 1400}})
NO_EDGE = build_strand_reading(1300, regions_k={"edge": None})
FLOW_BELOW_5 = build_tuyere_table(coal_off={"signal": "flow", "below": 5})
DRIFTING = build_strand_reading(1380, quality="uncertain", conditions={AlarmKind.MEASUREMENT_DRIFT})


def run_black_frames(harness):
    harness.start(strand=[LIMITED])
    for reading in (HOT, HOT, OPAQUE) * 2:
        harness.advance(reading)
    return {"temperature-high": "active", "temperature-low": "unknown"}


def run_two_samples_600_s_apart(harness):
    harness.start(strand=[LIMITED]).advance(HOT, count=2, step_s=600)
    return {"temperature-high": "clear"}


def run_no_limit(harness):
    harness.start(strand=[build_strand_table()]).advance(build_strand_reading(1800), count=100)
    return {"temperature-high": "unknown", "temperature-low": "unknown", "camera-fault": "clear"}


def run_region_without_value(harness):
    harness.start(strand=[EDGE]).advance(NO_EDGE, count=5)
    return {"temperature-high": "unknown", "camera-fault": "clear"}


def run_region_without_value_for_a_minute_and_restart(harness):
    harness.start(strand=[EDGE]).advance(NO_EDGE, count=61)
    assert "region edge has no value" in next(iter(harness.alarms.values())).message
    harness.start().advance(NO_EDGE, count=10)
    assert len(harness.records) == 1
    return {"temperature-high": "unknown", "camera-fault": "active"}


def run_saturated_region(harness):
    reading = StrandReading(quality="bad", lower_bounds_k={"edge": LowerBound(1470, 1470)})
    harness.start(strand=[EDGE]).advance(reading, count=4)
    return {"temperature-high": "active"}


def run_window_film_during_high_temperature(harness):
    harness.start(strand=[LIMITED]).advance(HOT, count=4)
    harness.advance(DRIFTING, count=5)
    return {
        "temperature-high": "active",
        "temperature-low": "unknown",
        "measurement-drift": "active",
    }


def run_lost_window_baseline_during_high_temperature(harness):
    harness.start(strand=[LIMITED]).advance(HOT, count=4)
    reasons = (StrandReason.BASELINE_UNVERIFIED.bind(),)
    harness.advance(build_strand_reading(1380, quality="uncertain", reasons=reasons), count=61)
    return {"temperature-high": "active", "temperature-low": "unknown", "camera-fault": "active"}


def run_mostly_unusable_tuyere_camera(harness):
    harness.start(tuyere=[build_tuyere_table()])
    for _ in range(30):
        harness.advance(NO_VIEW, count=4)
        harness.advance(FLOWING)
    assert len(harness.records) == 1
    return {"camera-fault": "active"}


def run_coal_flow_unknown_for_a_minute(harness):
    harness.start(tuyere=[build_tuyere_table()])
    harness.advance(TuyereReading(quality="uncertain"), count=61)
    return {"pci-blockage": "unknown", "camera-fault": "active"}


def run_long_dark_raceway(harness):
    harness.start(tuyere=[build_tuyere_table()]).advance(DARK, count=100)
    return {"raceway-dark": "active", "pci-blockage": "unknown", "camera-fault": "unknown"}


def run_missing_value_code_as_flow(harness):
    harness.start(tuyere=[FLOW_BELOW_5]).advance(BLOCKED, count=11, flow=-9999.0)
    return {"pci-blockage": "active", "signal-fault": "active"}


def run_flow_outside_valid_range(harness):
    signals = [{"name": "flow", "valid_range": [0, 40]}]
    harness.start(tuyere=[FLOW_BELOW_5], signal=signals).advance(BLOCKED, count=11, flow=-1.0)
    return {"pci-blockage": "active", "signal-fault": "active"}


def run_real_stop(harness):
    harness.start(tuyere=[build_tuyere_table(wind_off="off")]).advance(FLOWING, count=10, off=1.0)
    harness.advance(DARK, count=200, off=1.0)
    assert harness.records == {}
    return {"raceway-dark": "unknown", "pci-blockage": "unknown"}


def run_stuck_wind_off_and_restart(harness):
    harness.start(tuyere=[build_tuyere_table(wind_off="off")]).advance(FLOWING, count=31, off=1.0)
    harness.start().advance(DARK, count=30, off=1.0)
    return {"raceway-dark": "active", "signal-fault": "active"}


def run_stuck_wind_off_that_is_reset(harness):
    run_stuck_wind_off_and_restart(harness)
    harness.advance(FLOWING, off=0.0)
    return {"raceway-dark": "clear", "signal-fault": "clear"}


def run_stuck_coal_off(harness):
    harness.start(tuyere=[FLOW_BELOW_5]).advance(FLOWING, count=121, flow=0.0)
    harness.advance(BLOCKED, flow=0.0)
    return {"pci-blockage": "active", "signal-fault": "active"}


def run_refused_relearn_and_rename(harness):
    harness.start(tuyere=[build_tuyere_table(id="old")]).advance(BLOCKED)
    assert harness.post("/v1/tuyeres/old/relearn").status_code == 409
    harness.start(tuyere=[build_tuyere_table()]).advance(NO_VIEW)
    return {"pci-blockage": "active"}


CASES = [function for name, function in dict(vars()).items() if name.startswith("run_")]
CASES.remove(run_publishers)


@pytest.mark.parametrize("run_case", CASES)
def test_rest_reports_conditions(harness, run_case):
    expected = run_case(harness)
    status = harness.get(f"/v1/{harness.source.collection}/A").json()
    assert {kind: status["alarm_conditions"][kind] for kind in expected} == expected
    active_kinds = {alarm["kind"] for alarm in harness.get("/v1/alarms").json() if alarm["active"]}
    assert active_kinds == {kind for kind, value in expected.items() if value == "active"}


@asynccontextmanager
async def serve_protocols(harness):
    async with (
        run_publishers(harness),
        Client(f"opc.tcp://127.0.0.1:{harness.plant.opcua.port}") as client,
    ):
        yield client


def test_modbus_and_opcua_agree_with_rest(find_free_port, program):
    """The cases share one pair of servers, since an OPC UA server starts slowly."""
    plant, expected = PlantHarness(), {}
    ids = [f"C{index}" for index in range(len(CASES))]
    tables = {"tuyere": [], "strand": [], "opcua": {"port": find_free_port()}}
    cases = {source_id: PlantHarness() for source_id in ids}
    for (source_id, case), run_case in zip(cases.items(), CASES, strict=True):
        for kind, condition in run_case(case).items():
            expected[f"{case.source.collection}.{source_id}.alarms.{kind}"] = condition
        table_name = case.source.collection.removesuffix("s")
        tables[table_name].append(case.tables[table_name][0] | {"id": source_id})
    plant.start(**tables, modbus={"port": find_free_port()})
    plant.sources = {source_id: case.source for source_id, case in cases.items()}
    plant.records = {
        alarm.id: alarm.model_copy(update={"source": source_id})
        for source_id, case in cases.items()
        for alarm in case.alarms.values()
    }
    entries = RegisterMap(plant.plant, plant.plant.modbus).list_entries()
    addresses = {entry.name: entry.address for entry in entries}
    modbus = Mbpoll(program("mbpoll"), plant.plant.modbus.port)

    async def read_conditions():
        async with serve_protocols(plant) as opcua:
            namespace = await opcua.get_namespace_index("urn:steelsight")
            for name, condition in expected.items():
                (word,) = await asyncio.to_thread(modbus.read_words, addresses[name])
                assert ("unknown", "clear", "active")[word] == condition, name
                node = opcua.get_node(ua.NodeId(name, namespace))
                data = await node.read_data_value(raise_on_bad_status=False)
                value = None if data.StatusCode.is_bad() else data.Value.Value
                assert {None: "unknown", False: "clear", True: "active"}[value] == condition, name

    asyncio.run(read_conditions())
