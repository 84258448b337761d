import csv
import math
import struct
import zlib
from functools import partial
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import UserError
from inference.alarms import get_alarm_kinds
from service.protocols.plant_view import PlantView
from service.protocols.registers import STATUS_TYPES, RegisterMap, build_block, encode_float
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant

NAN = [0x7FC0, 0]
T01, S1, S1_EXIT = 1040, 21050, 58980


def get_addresses(plant):
    return {e.name: e.address for e in RegisterMap(plant, plant.modbus).list_entries()}


def create_reader(runtime):
    registers = RegisterMap(runtime.plant, runtime.plant.modbus)
    return partial(registers.read_registers, take_snapshot=PlantView(runtime).take_snapshot)


@pytest.fixture
def runtime():
    return FakeRuntime(build_plant(modbus={}))


def test_the_published_addresses_never_change(runtime):
    def expand_block(prefix, start, offsets):
        pairs = (item.split("=") for item in f"quality=0 heartbeat=1 age_s=2 {offsets}".split())
        return {f"{prefix}.{name}": start + int(offset) for name, offset in pairs}

    published = {
        "heartbeat": 0,
        "map_version": 1,
        "test_float": 2,
        **expand_block(
            "tuyeres.T01",
            T01,
            "state=4 blocked=5 coal_area_px=6 threshold_px=8 plume_share=10 brightness=12 "
            "picture_degraded=14 in_service=15 alarms.pci-blockage=16 alarms.pci-low=17 "
            "alarms.raceway-dark=18 alarms.camera-fault=19",
        ),
        **expand_block(
            "strands.S1",
            S1,
            "surface_k=4 uncertainty_k=6 transmittance=8 scale_fraction=10 best_estimate_k=12 "
            "best_estimate_quality=14 best_estimate_source=15 in_service=16 "
            "alarms.temperature-high=17 alarms.temperature-low=18 alarms.camera-fault=19",
        ),
        **expand_block(
            "soft-sensors.S1-exit",
            S1_EXIT,
            "prediction=4 low=6 high=8 bias=10 alarms.sensor-disagreement=12",
        ),
    }
    assert get_addresses(runtime.plant).items() >= published.items()


@pytest.mark.parametrize("area", STATUS_TYPES, ids=lambda area: area.collection)
def test_each_block_has_every_alarm_and_no_overlap(area):
    names = {field.name for field in build_block(area).values()}
    assert {f"alarms.{kind}" for kind in get_alarm_kinds(area.collection)} <= names


@given(st.lists(st.from_regex(r"[A-Z]{1,3}[0-9]{0,4}", fullmatch=True), unique=True, max_size=6))
def test_other_cameras_move_no_register(others):
    existing = ["t07", "north"]
    try:
        extended = build_plant([*others[:2], *reversed(existing), *others[2:]], (), (), modbus={})
    except UserError as error:
        error_message = str(error)
    else:
        assert (
            get_addresses(extended).items()
            >= get_addresses(build_plant(existing, (), (), modbus={})).items()
        )
        return
    assert "both take Modbus slot" in error_message


def test_a_slot_collision_is_rejected_and_the_suggested_slot_works():
    with pytest.raises(UserError, match=r'A1 and B1 both take Modbus slot 1.*{ "B1" = 2 }'):
        build_plant(["A1", "B1"], modbus={})
    actual = get_addresses(build_plant(["A1", "B1"], modbus={"slots": {"B1": 2}}))
    assert (actual["tuyeres.A1.quality"], actual["tuyeres.B1.quality"]) == (1040, 1080)


@pytest.mark.parametrize(
    ("slots", "message"),
    [({"T01": 500}, "under 500"), ({"T1": 3}, "'T1', which is not a source id")],
)
def test_wrong_slots_are_refused(slots, message):
    with pytest.raises(UserError, match=message):
        build_plant(modbus={"slots": slots})


@pytest.mark.parametrize(
    ("order", "words"),
    [
        ("ABCD", (0x47F1, 0x2000)),
        ("CDAB", (0x2000, 0x47F1)),
        ("BADC", (0xF147, 0x0020)),
        ("DCBA", (0x0020, 0xF147)),
    ],
)
def test_word_orders(order, words):
    assert encode_float(123456.0, order) == words


@given(st.floats())
def test_a_float_is_itself_or_nan(value):
    (sent,) = struct.unpack(">f", struct.pack(">HH", *encode_float(value, "ABCD")))
    assert sent == pytest.approx(value, 1e-6) if abs(value) < 3.4028e38 else not math.isinf(sent)


@given(st.integers(1030, 1130), st.integers(1, 125))
def test_any_range_is_a_slice_of_the_whole(address, count):
    read = create_reader(FakeRuntime(build_plant(modbus={})))
    assert read(address, count) == read(1000, 300)[address - 1000 :][:count]


def test_an_unused_slot_and_a_stalled_service_read_as_unknown(runtime):
    read = create_reader(runtime)
    unknown = read(T01 + 80, 40)
    assert unknown[:20] == [0, 0, *NAN, 0, 0, *NAN * 4, *[0] * 6]
    assert set(unknown) == set(NAN)
    assert read(T01, 40) != unknown
    assert read(10, 4) == [0, 1, 1, 0]
    runtime.running = False
    assert read(T01, 40) == unknown
    assert read(0, 1) + read(10, 4) == [0] * 5


@pytest.mark.parametrize(("ticks", "heartbeat"), [(0, 1), (65534, 65535), (65535, 1)])
def test_the_heartbeat_skips_zero(runtime, ticks, heartbeat):
    runtime.ticks = ticks
    assert create_reader(runtime)(0, 1) == create_reader(runtime)(T01 + 1, 1) == [heartbeat]


def test_alarm_flags_follow_the_conditions_and_the_published_alarms(runtime):
    read_flags = partial(create_reader(runtime), T01 + 16, 4)
    assert read_flags() == [1, 1, 1, 1]
    conditions = {"pci-blockage": "unknown", "pci-low": "active", "raceway-dark": "clear"}
    runtime.sources["T01"].set_fields(alarm_conditions=conditions)
    assert read_flags() == [0, 0, 1, 0]
    runtime.sources["T01"].set_fields(quality="bad", state="unknown")
    runtime.raise_alarm("T01", "pci-blockage", "shelved")
    runtime.raise_alarm("T01", "pci-low", "returned-unacknowledged", active=False)
    runtime.raise_alarm("T01", "camera-fault", "acknowledged")
    runtime.raise_alarm("T02", "raceway-dark")
    assert read_flags() == [3, 0, 0, 2]


def test_the_command_prints_the_map(steelsight, tmp_path):
    plant_file = tmp_path / "plant.toml"
    plant_file.write_text('[[tuyere]]\nid = "T12"\nsource = "sim://tuyere"\n')
    assert "Add a [modbus] table" in steelsight("modbus-map", plant_file, fails=True).stderr
    plant_file.write_text(plant_file.read_text() + '[modbus]\nword_order = "CDAB"')
    text = steelsight("modbus-map", plant_file).stdout
    assert "CDAB" in text
    assert "1486  float32  tuyeres.T12.coal_area_px" in text
    rows = csv.DictReader(steelsight("modbus-map", plant_file, "--csv").stdout.splitlines())
    assert [row["address"] for row in rows if row["name"] == "tuyeres.T12.state"] == ["22", "1484"]


def test_a_region_has_a_register_that_other_regions_do_not_move(runtime):
    addresses = get_addresses(runtime.plant)
    address = addresses["strands.S1.regions_k.edge.left"]
    assert address == 63_000 + 2 * (100 + zlib.crc32(b"S1.edge.left") % 1150)
    read_registers = create_reader(runtime)
    assert read_registers(address, 2) == list(encode_float(1280.0, "ABCD"))
    assert read_registers(addresses["strands.S1.regions_k.edge"], 2) == NAN
    assert read_registers(63_000, 2) == NAN
    extended = build_plant(strands=("S0", "S1"), modbus={"slots": {"S0.edge": 3}})
    assert get_addresses(extended).items() >= addresses.items()
    assert get_addresses(extended)["strands.S0.regions_k.edge"] == 63_006


def test_regions_that_share_a_slot_read_as_unknown(runtime):
    address = get_addresses(runtime.plant)["strands.S1.regions_k.edge.left"]
    plant = build_plant(modbus={"slots": {"S1.edge": (address - 63_000) // 2}})
    assert create_reader(FakeRuntime(plant))(address, 2) == NAN
    assert "S1.edge.left and S1.edge share" in RegisterMap(plant, plant.modbus).warnings[0]
    with pytest.raises(UserError, match="the same slot"):
        build_plant(modbus={"slots": {"S1.edge": 1, "S1.edge.left": 1}})


def test_the_documented_offsets_are_those_served():
    text = (Path(__file__).parents[3] / "docs" / "plc.md").read_text()
    table = text.partition("| Offset | Tuyere | Strand | Soft sensor |")[2].split("\n\n")[0]
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]
    for column, area in enumerate(STATUS_TYPES, start=1):
        documented = {int(r[0]): r[column].split()[0].strip("`").lower() for r in rows if r[column]}
        block = build_block(area).items()
        served = {o: f.name.removeprefix("alarms.") for o, f in block if o < area.block_size}
        assert documented == served


def test_each_lance_has_registers(runtime):
    runtime.sources["T02"].set_fields(lances=[{"blocked": True, "coal_area_px": 123456.0}])
    assert create_reader(runtime)(61_040, 20) == [0x47F1, 0x2000, *NAN * 3, 2, 0, *NAN * 4, 0, 0]
    assert get_addresses(runtime.plant)["tuyeres.T02.lances.1.blocked"] == 61_058
