import math
import socket
import struct
from contextlib import ExitStack, suppress

import pytest

from core.errors import UserError
from service.protocols.modbus import MAX_CLIENTS
from tests.service.harness import wait_until
from tests.service.protocols.clients import ClientError
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant

READ_HEARTBEAT = bytes.fromhex("03 0000 0001")


@pytest.fixture
def start_server(find_free_port):
    with ExitStack() as stack:

        def start_server(**settings):
            runtime = FakeRuntime(build_plant(modbus={"port": find_free_port(), **settings}))
            return stack.enter_context(runtime.run_publishers()).plant.modbus.port

        yield start_server


def open_connection(port, source="127.0.0.1"):
    return socket.create_connection(("127.0.0.1", port), 30, (source, 0))


def build_frame(request, transaction=1, unit=1):
    return struct.pack(">HHHB", transaction, 0, len(request) + 1, unit) + request


def send_request(client, request, **header):
    """The response without its header; empty if the server closed the connection."""
    with suppress(ConnectionError):
        client.sendall(build_frame(request, **header))
        return client.recv(300)[7:]
    return b""


def test_both_functions_give_the_values(start_server, mbpoll):
    client = mbpoll(start_server())
    assert (
        client.read_words(1040, 6)
        == client.read_words(1040, 6, table="3")
        == [1, 8, 0x3F00, 0, 1, 1]
    )
    assert (client.read_float(2), client.read_float(21054)) == (123456, 1301.25)
    assert math.isnan(client.read_float(21104))


def test_word_order_follows_the_plant_file(start_server, mbpoll):
    assert mbpoll(start_server(word_order="CDAB")).read_float(1046, high_word_first=False) == 1520.5


@pytest.mark.parametrize(("table", "values"), [(4, [5]), (4, [5, 6]), (0, [1]), (0, [1, 0])])
def test_writes_are_refused(start_server, mbpoll, table, values):
    client = mbpoll(start_server())
    with pytest.raises(ClientError, match="Illegal function"):
        client.run_command("-r", 1040, "-t", table, values=values)
    assert client.read_words(1040) == [1]


@pytest.mark.parametrize(
    ("request_hex", "unit", "response_hex"),
    [
        ("03 0000 0001", 255, "03 02 0008"),
        ("03 0000 0001", 2, "83 0b"),
        ("03 0000 0000", 1, "83 03"),
        ("04 0000 007e", 1, "84 03"),
        ("03 00", 1, "83 03"),
        ("03 ffff 0002", 1, "83 02"),
        ("08 0004 0000", 1, "88 01"),
        ("17 0000 0001 0000 0001 02 0005", 1, "97 01"),
    ],
)
def test_invalid_requests_get_their_exception_and_the_next_is_served(
    start_server, request_hex, unit, response_hex
):
    with open_connection(start_server()) as client:
        assert send_request(client, bytes.fromhex(request_hex), unit=unit) == bytes.fromhex(
            response_hex
        )
        assert send_request(client, READ_HEARTBEAT) == bytes.fromhex("03 02 0008")


def test_requests_that_are_pipelined_or_fragmented_are_answered_in_order(start_server):
    sent = b"".join(build_frame(READ_HEARTBEAT, number) for number in range(200))
    with open_connection(start_server()) as client, client.makefile("rb") as responses:
        client.sendall(sent[:17])
        first = responses.read(11)
        client.sendall(sent[17:])
        received = first + responses.read(11 * 199)
    assert received == b"".join(build_frame(bytes.fromhex("03 02 0008"), n) for n in range(200))


def test_the_highest_transaction_id_is_served(start_server):
    with open_connection(start_server()) as client:
        assert send_request(client, READ_HEARTBEAT, transaction=65535) == bytes.fromhex("03020008")


def test_another_protocol_closes_the_connection(start_server):
    with open_connection(start_server()) as client, suppress(ConnectionResetError):
        client.sendall(b"GET / HTTP/1.1\r\n\r\n")
        assert client.recv(100) == b""


def test_only_allowed_addresses_are_served(start_server, caplog):
    port = start_server(allow=["127.0.0.2", "::1"])
    with open_connection(port, "127.0.0.2") as allowed, open_connection(port) as other:
        assert send_request(allowed, READ_HEARTBEAT)
        assert not send_request(other, READ_HEARTBEAT)
    assert "Refused the Modbus client 127.0.0.1" in caplog.text


def test_idle_connections_do_not_lock_out_a_plc(start_server):
    port = start_server()
    with ExitStack() as stack:
        plc, *idle = (stack.enter_context(open_connection(port)) for _ in range(MAX_CLIENTS))
        assert all(send_request(client, READ_HEARTBEAT) for client in (*idle, plc))
        assert send_request(stack.enter_context(open_connection(port)), READ_HEARTBEAT)
        assert send_request(plc, READ_HEARTBEAT)
        assert not send_request(idle[0], READ_HEARTBEAT)


def test_a_port_in_use_is_reported(start_server):
    with pytest.raises(UserError, match=r"already in use. Choose another port in \[modbus\]"):
        start_server(port=start_server())


def test_registers_follow_a_reload(find_free_port, mbpoll):
    settings = {"port": find_free_port()}
    with FakeRuntime(build_plant(modbus=settings)).run_publishers() as runtime:
        client, plant = mbpoll(settings["port"]), build_plant(("T01", "T03"), modbus=settings)
        assert client.read_words(11, 3) == [1, 1, 0]
        runtime.loop.call_soon_threadsafe(runtime.load_plant, plant)
        wait_until(lambda: client.read_words(11, 3) == [1, 0, 1])
