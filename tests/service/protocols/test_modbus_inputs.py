from contextlib import ExitStack

import pytest

from core.errors import UserError
from service.protocols.modbus_inputs import ModbusInput
from service.protocols.registers import encode_float
from tests.service.harness import wait_until
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant
from tests.service.protocols.test_modbus import open_connection, send_request

INPUTS = {
    "coal_off": 600,
    "flow": {"address": 601, "scale": 0.1, "max_age_s": 3},
    "speed": {"address": 604, "type": "float32"},
}


@pytest.fixture
def start_runtime(find_free_port):
    with ExitStack() as stack:

        def start_runtime(**settings):
            plant = build_plant(modbus={"port": find_free_port(), "inputs": INPUTS, **settings})
            return stack.enter_context(FakeRuntime(plant).run_publishers())

        yield start_runtime


def get_posted_values(runtime):
    return [{name: u.value for name, u in updates.items()} for updates in runtime.posted_signals]


def test_writes_become_signals_and_can_be_read_back(start_runtime, mbpoll):
    runtime = start_runtime()
    client = mbpoll(runtime.plant.modbus.port)
    client.run_command("-r", 600, values=[1])
    client.run_command("-r", 604, "-t", "4:float", "-B", values=[1.7])
    client.run_command("-r", 600, values=[0, 0x10000 - 3, 9, 9, 0x7FC0, 0])
    assert get_posted_values(runtime) == [
        {"coal_off": 1},
        {"speed": 1.7},
        {"coal_off": 0, "flow": -0.3, "speed": None},
    ]
    assert runtime.posted_signals[-1]["flow"].max_age_s == 3
    assert client.read_words(602, 3) == [9, 9, 0x7FC0]


@pytest.mark.parametrize(
    ("request_hex", "response_hex"),
    [
        ("06 0410 0001", "86 02"),
        ("06 025a 0001", "86 02"),
        ("06 025c 0001", "86 02"),
        ("10 025d 0002 04 0001 0001", "90 02"),
        ("10 0257 0002 04 0001 0001", "90 02"),
        ("10 0258 0002 02 0001", "90 03"),
        ("10 0258 0001 04 0001", "90 03"),
        ("10 0258 0000 00", "90 03"),
        ("10", "90 03"),
        ("06 0258", "86 03"),
        ("05 0258 ff00", "85 01"),
    ],
)
def test_an_invalid_write_changes_nothing(start_runtime, request_hex, response_hex):
    runtime = start_runtime()
    with open_connection(runtime.plant.modbus.port) as client:
        assert send_request(client, bytes.fromhex(request_hex)) == bytes.fromhex(response_hex)
    assert runtime.posted_signals == []


def test_only_allowed_clients_write(start_runtime, caplog):
    runtime = start_runtime(allow_writes=["127.0.0.2"])
    port, request = runtime.plant.modbus.port, bytes.fromhex("06 0258 0001")
    with open_connection(port, "127.0.0.2") as plc, open_connection(port) as reader:
        assert send_request(reader, request) == bytes.fromhex("86 01")
        assert send_request(plc, request) == request
    assert get_posted_values(runtime) == [{"coal_off": 1}]
    assert "not in [modbus] allow_writes" in caplog.text


@pytest.mark.parametrize(
    ("raw_value", "expected"), [(-9999, None), (-32768, None), (32767, None), (-200, -20)]
)
def test_scaling_does_not_disguise_a_missing_value_code(raw_value, expected):
    assert (
        ModbusInput(address=600, scale=0.1).decode_value([raw_value % 0x10000], "ABCD") == expected
    )


@pytest.mark.parametrize("order", ["ABCD", "CDAB", "BADC", "DCBA"])
def test_decoding_inverts_the_word_order(order):
    words = encode_float(123456.0, order)
    assert ModbusInput(address=600, type="float32").decode_value(words, order) == 123456


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": 100}, "600"),
        ({"a": 40601}, "1000"),
        ({"a": {"address": 999, "type": "int32"}}, "ends after register 999"),
        ({"a": {"address": 600, "type": "int32"}, "b": 601}, "both use register 601"),
        ({"a": {"address": 600, "scale": 0}}, "scale"),
    ],
)
def test_invalid_inputs_are_rejected(inputs, message):
    with pytest.raises(UserError, match=message):
        build_plant(modbus={"inputs": inputs})


def test_suppression_lasts_only_while_the_plc_writes(serve, mbpoll, find_free_port):
    port = find_free_port()
    service = serve(f"""
        [[tuyere]]
        id = "T01"
        source = "sim://tuyere?blocks_at_s=0"
        coal_off = "coal_off"
        [modbus]
        port = {port}
        [modbus.inputs]
        coal_off = {{ address = 600, max_age_s = 3 }}
    """)
    plc = mbpoll(port)
    service.wait_for_alarm(kind="pci-blockage", state="unacknowledged")

    def write_coal_off():
        plc.run_command("-r", 600, values=[1])
        return plc.read_words(1056) in ([0], [3])

    wait_until(write_coal_off, "suppression")
    assert not service.alarms(kind="pci-blockage", state="unacknowledged")
    service.wait_for_alarm(kind="pci-blockage", state="unacknowledged")
    assert plc.read_words(1056) == [2]
