"""A real service with a GenICam tuyere camera and a strand, read three ways."""

import math
from datetime import datetime

import pytest

from service.live.status import StrandStatus, TuyereStatus
from service.plant.load import load_plant
from service.protocols.registers import FLOAT, RegisterMap
from service.protocols.tags import TagLayout, build_tags
from simulators.gentl.build import build_producer
from simulators.gentl.controls import update_camera_controls
from tests.service.harness import Service, find_free_port, wait_until
from tests.service.protocols.clients import ClientError

TABLES = """
[[tuyere]]
id = "T01"
source = "genicam://SIM-TUYERE-1"
genicam.producer = "camera.cti"

[[strand]]
id = "S1"
source = "sim://billet"
calibration = "camera.npz"

[opcua]
port = {}

[modbus]
port = {}
"""
QUALITIES = ["bad", "good", "uncertain"]


@pytest.fixture(scope="module")
def service(tmp_path_factory, steelsight, program):
    pytest.importorskip("genicam")
    program("cc")
    directory = tmp_path_factory.mktemp("plant")
    build_producer(directory / "camera.cti")
    steelsight("simulate", "blackbody", "--out", directory / "blackbody")
    steelsight("calibrate", directory / "blackbody", "--out", directory / "camera.npz")
    with Service(directory, TABLES.format(find_free_port(), find_free_port())) as service:
        service.plant = load_plant(service.plant_file)
        yield service
    assert service.process.returncode == 0
    assert "Traceback" not in service.log


@pytest.fixture
def modbus(service, mbpoll):
    return mbpoll(service.plant.modbus.port)


@pytest.fixture
def opcua(service, node_opcua):
    node_opcua.connect(url=f"opc.tcp://127.0.0.1:{service.plant.opcua.port}")
    return node_opcua


def read_with_rest(service, source, read):
    """REST's good reading, and the result of `read` while that reading was current."""

    def try_read():
        path = f"/v1/{source.replace('.', '/')}"
        before, actual, after = service.get(path), read(), service.get(path)
        is_unchanged = {**before, "age_s": None} == {**after, "age_s": None}
        return is_unchanged and before["quality"] == "good" and (before, actual)

    return wait_until(try_read, f"a good reading of {source}")


@pytest.mark.parametrize("source", ["tuyeres.T01", "strands.S1"])
def test_opcua_matches_rest(service, opcua, source):
    tags = build_tags(TagLayout(TuyereStatus if "tuyeres" in source else StrandStatus))
    fields = {tag.name for tag in tags if len(tag.path) == 1} - {"age_s", "time"}
    names = [f"{source}.{field}" for field in fields]
    rest, actual = read_with_rest(service, source, lambda: opcua.read(names=names))
    for field in fields:
        node = actual[f"{source}.{field}"]
        assert node["value"] == rest[field], field
        assert node["status"] == ("Bad" if rest[field] is None else "Good")
        difference = datetime.fromisoformat(node["time"]) - datetime.fromisoformat(rest["time"])
        assert abs(difference.total_seconds()) < 0.001


@pytest.mark.parametrize("source", ["tuyeres.T01", "strands.S1"])
def test_modbus_matches_rest(service, modbus, source):
    entries = RegisterMap(service.plant, service.plant.modbus).list_entries()
    block = {e.field.name: e for e in entries if e.name.startswith(source)}
    start = block["quality"].address
    rest, (words, floats) = read_with_rest(
        service, source, lambda: (modbus.read_words(start, 50), modbus.read_floats(start, 25))
    )
    assert QUALITIES[words[0]] == rest["quality"]
    for field in block.keys() & rest.keys() - {"age_s"}:
        encoding, offset = block[field].field.encoding, block[field].address - start
        if encoding is FLOAT:
            expected = math.nan if rest[field] is None else rest[field]
            assert floats[offset // 2] == pytest.approx(expected, rel=1e-5, nan_ok=True), field
        else:
            assert words[offset] == encoding.codes[rest[field]], field


def test_the_heartbeat_advances_and_writes_are_refused(modbus, opcua):
    first_word, first_node = modbus.read_words(0), opcua.read_node("heartbeat")["value"]
    wait_until(lambda: modbus.read_words(0) > first_word)
    wait_until(lambda: opcua.read_node("heartbeat")["value"] > first_node)
    with pytest.raises(ClientError, match="Illegal function"):
        modbus.run_command("-r", 1045, values=[1])
    assert opcua.write(name="tuyeres.T01.blocked", type="Boolean", value=True) == "BadNotWritable"


def test_quality_turns_bad_when_the_camera_fails_and_good_when_it_recovers(service, modbus, opcua):
    blocked, fault = "tuyeres.T01.blocked", "tuyeres.T01.alarms.camera-fault"
    producer = service.plant.tuyeres[0].genicam.producer
    opcua.subscribe(names=[blocked, fault])

    def get_notification(name):
        return [opcua.get_notifications().get(name, {}).get(key) for key in ("value", "status")]

    wait_until(lambda: get_notification(blocked) == [False, "Good"])
    update_camera_controls(producer, "SIM-TUYERE-1", fault="unplug")
    service.wait_for_alarm(source="T01", kind="camera-fault")
    wait_until(
        lambda: (
            (get_notification(blocked), get_notification(fault)) == ([None, "Bad"], [True, "Good"])
        )
    )
    words = modbus.read_words(1040, 20)
    assert (words[0], words[4], words[5], words[16:]) == (0, 0, 0, [0, 0, 0, 2])
    assert math.isnan(modbus.read_float(1046))
    wait_until(lambda: modbus.read_float(1042) > 2, "the age to grow")

    update_camera_controls(producer, "SIM-TUYERE-1", fault="none")
    wait_until(lambda: get_notification(blocked) == [False, "Good"])
    wait_until(lambda: modbus.read_words(1040) == [1])
