import asyncio
import re
import socket
import subprocess
import threading
from pathlib import Path

import pytest
from asyncua import Client, ua

from core.errors import UserError
from tests.service.harness import wait_until
from tests.service.protocols.clients import ClientError
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant

PLC_DOCS = Path(__file__).parents[3] / "docs" / "plc.md"
SURFACE = "strands.S1.surface_k"
LOGIN = {"user": "dcs", "password": "größer als acht"}


def get_url(runtime):
    return f"opc.tcp://127.0.0.1:{runtime.plant.opcua.port}"


@pytest.fixture(scope="module")
def _shared_runtime(find_free_port):
    with FakeRuntime(build_plant(opcua={"port": find_free_port()})).run_publishers() as runtime:
        yield runtime


@pytest.fixture
def runtime(_shared_runtime):
    _shared_runtime.reset_state()
    return _shared_runtime


@pytest.fixture
def client(runtime, node_opcua):
    node_opcua.connect(url=get_url(runtime))
    return node_opcua


@pytest.fixture(scope="module")
def key_files(program, tmp_path_factory):
    """Created by the documented command."""
    program("openssl")
    directory = tmp_path_factory.mktemp("key_files")
    command = re.search(r"^openssl req .*?(?=```)", PLC_DOCS.read_text(), re.M | re.S)[0]
    subprocess.run(command, shell=True, cwd=directory, check=True, capture_output=True)
    return {"certificate": directory / "opcua.pem", "private_key": directory / "opcua.key"}


@pytest.fixture(scope="module")
def secure_url(key_files, find_free_port):
    settings = {"port": find_free_port(), **key_files, "users": {LOGIN["user"]: LOGIN["password"]}}
    with FakeRuntime(build_plant(opcua=settings)).run_publishers() as runtime:
        yield get_url(runtime)


def read_value(client, name):
    actual = client.read_node(name)
    return actual["value"], actual["status"]


def wait_for_status(client, name, status):
    wait_until(lambda: client.get_notifications().get(name, {}).get("status") == status, status)


def test_values_have_their_type_time_and_unit(client):
    time = "2026-03-01T12:00:00.250Z"
    assert client.read_node(SURFACE) == {
        "value": 1301.25,
        "type": "Double",
        "status": "Good",
        "time": time,
    }
    assert read_value(client, "tuyeres.T01.blocked") == (False, "Good")
    assert read_value(client, "tuyeres.T01.suppressed") == ([], "Good")
    assert read_value(client, "strands.S1.profile_k") == ([1290, None, 1310], "Good")
    assert read_value(client, "strands.S1.regions_k.edge.left") == (1280, "Good")
    assert read_value(client, "strands.S1.regions_k.edge") == (None, "Bad")
    for name, unit in ((SURFACE, ("K", 4932940)), ("soft-sensors.S1-exit.low", ("°C", 4408652))):
        actual = client.read_node(f"{name}.EngineeringUnits")["value"]
        assert (actual["displayName"]["text"], actual["unitId"]) == unit


def test_every_published_field_can_be_browsed_to(client, runtime):
    assert {"heartbeat", "tuyeres", "strands", "soft-sensors"} <= set(client.browse())
    for source in runtime.sources.values():
        assert source.id in client.browse(name=source.collection)
        fields = client.browse(name=f"{source.collection}.{source.id}")
        assert {*source.get_status().model_dump(), "alarms"} - set(fields) == {"alarm_conditions"}


def test_status_codes_follow_quality(client, runtime):
    runtime.sources["S1"].set_fields(quality="uncertain", reason="dense mist")
    assert read_value(client, SURFACE) == (1301.25, "Uncertain")
    runtime.sources["S1"].set_fields(
        quality="bad", reason="stale", best_estimate_source="soft-sensor"
    )
    assert read_value(client, SURFACE) == (None, "Bad")
    assert read_value(client, "strands.S1.reason") == ("stale", "Good")
    assert read_value(client, "strands.S1.best_estimate_k") == (1301.25, "Good")
    runtime.sources["T01"].set_fields(quality="bad", state="unknown")
    runtime.sources["T02"].set_fields(quality="bad", state="dark")
    assert (
        read_value(client, "tuyeres.T01.state")
        == read_value(client, "tuyeres.T01.blocked")
        == (None, "Bad")
    )
    assert read_value(client, "tuyeres.T02.state") == ("dark", "Uncertain")


def test_alarm_nodes_follow_the_condition_and_state(client, runtime):
    flag = "tuyeres.T01.alarms.pci-blockage"
    assert (read_value(client, flag), read_value(client, f"{flag}.state")[0]) == (
        (False, "Good"),
        "normal",
    )
    runtime.sources["T01"].set_fields(quality="bad")
    assert read_value(client, flag) == (None, "Bad")
    runtime.raise_alarm("T01", "pci-blockage", "shelved")
    assert (read_value(client, flag), read_value(client, f"{flag}.state")[0]) == (
        (True, "Good"),
        "shelved",
    )


def test_a_dead_band_hides_no_change_of_quality(client, runtime):
    client.subscribe(names=[SURFACE], dead_band=50)
    wait_for_status(client, SURFACE, "Good")
    for quality in ("uncertain", "good", "bad", "good"):
        runtime.sources["S1"].set_fields(quality=quality)
        wait_for_status(client, SURFACE, quality.title())


def test_a_blocked_or_stalled_service_leaves_no_good_value(client, runtime):
    client.subscribe(names=[SURFACE, "heartbeat"])
    wait_for_status(client, SURFACE, "Good")
    unblock = threading.Event()
    runtime.loop.call_soon_threadsafe(unblock.wait)
    try:
        wait_for_status(client, SURFACE, "Bad")
        wait_for_status(client, "heartbeat", "Bad")
    finally:
        unblock.set()
    wait_for_status(client, SURFACE, "Good")
    runtime.running = False
    assert read_value(client, SURFACE) == read_value(client, "heartbeat") == (None, "Bad")


def test_a_failed_updater_closes_the_server_and_is_reported(node_opcua, find_free_port):
    runtime = FakeRuntime(build_plant(opcua={"port": find_free_port()}))

    def fail_while_subscribed():
        with runtime.run_publishers():
            node_opcua.connect(url=get_url(runtime))
            node_opcua.subscribe(names=[SURFACE])
            runtime.sources["S1"].get_status = lambda: 1 / 0
            runtime.thread.join()

    with pytest.raises(ZeroDivisionError):
        fail_while_subscribed()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", runtime.plant.opcua.port))


def test_session_tokens_are_not_sequential(runtime):
    async def create_session():
        async with Client(get_url(runtime), timeout=30) as client:
            return client.uaclient.protocol.authentication_token

    assert len(asyncio.run(create_session()).Identifier) == 32


def test_writes_are_refused(client):
    assert client.write(name=SURFACE, type="Double", value=1) == "BadNotWritable"
    assert read_value(client, SURFACE) == (1301.25, "Good")


def test_no_client_has_administrator_rights(runtime):
    async def try_changes():
        async with Client(get_url(runtime), timeout=30) as client:
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                await client.nodes.objects.add_folder(2, "mine")
            with pytest.raises(ua.uaerrors.BadUserAccessDenied):
                await client.delete_nodes([client.get_node(ua.NodeId(SURFACE, 2))])
        client = Client(get_url(runtime), timeout=30)
        client.set_user("admin")
        with pytest.raises(ua.uaerrors.BadIdentityTokenRejected):
            await client.connect()

    asyncio.run(try_changes())


@pytest.mark.parametrize(
    "policy", ["Basic256Sha256", "Aes128_Sha256_RsaOaep", "Aes256_Sha256_RsaPss"]
)
def test_a_user_reads_over_each_encryption(secure_url, key_files, node_opcua, policy):
    node_opcua.connect(
        url=secure_url, trusted=str(key_files["certificate"]), policy=policy, **LOGIN
    )
    assert read_value(node_opcua, SURFACE) == (1301.25, "Good")
    assert node_opcua.write(name=SURFACE, type="Double", value=1) == "BadNotWritable"


@pytest.mark.parametrize(
    ("login", "refusal"),
    [
        ({}, "ANONYMOUS"),
        ({**LOGIN, "password": "a wrong one"}, "BadUserAccessDenied"),
        ({**LOGIN, "user": "admin"}, "BadUserAccessDenied"),
    ],
)
def test_invalid_credentials_are_rejected(secure_url, key_files, node_opcua, login, refusal):
    with pytest.raises(ClientError, match=refusal):
        node_opcua.connect(
            url=secure_url, trusted=str(key_files["certificate"]), policy="Basic256Sha256", **login
        )


def test_the_discovery_channel_gives_no_session(secure_url):
    async def log_in_unencrypted():
        client = Client(secure_url, timeout=30)
        await client.connect_sessionless()
        try:
            endpoints = await client.get_endpoints()
            assert {e.SecurityMode for e in endpoints} == {ua.MessageSecurityMode.SignAndEncrypt}
            request = ua.CreateSessionParameters(
                EndpointUrl=secure_url, RequestedSessionTimeout=5000
            )
            with pytest.raises(ua.uaerrors.BadSecurityPolicyRejected):
                await client.uaclient.create_session(request)
        finally:
            await client.disconnect_sessionless()

    asyncio.run(log_in_unencrypted())


def get_start_error(settings):
    with (
        pytest.raises(UserError) as error,
        FakeRuntime(build_plant(opcua=settings)).run_publishers(),
    ):
        pass
    return str(error.value)


def test_a_port_in_use_is_reported(runtime):
    assert "Choose another port in [opcua]" in get_start_error({"port": runtime.plant.opcua.port})


def test_invalid_key_files_are_reported(key_files, tmp_path):
    other = {"certificate": tmp_path / "other.pem", "private_key": tmp_path / "other.key"}
    files = ["-out", other["certificate"], "-keyout", other["private_key"]]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=a", *files]
    subprocess.run(command, check=True, capture_output=True)
    assert "no URI" in get_start_error(other)
    assert "matching pair" in get_start_error({**key_files, "private_key": other["private_key"]})
    assert "not a certificate" in get_start_error(
        {**key_files, "certificate": key_files["private_key"]}
    )
    assert "not a private key" in get_start_error(
        {**key_files, "private_key": key_files["certificate"]}
    )
    assert "No such file" in get_start_error({**key_files, "certificate": tmp_path / "missing.pem"})


def test_nodes_follow_a_reload(node_opcua, find_free_port):
    def load_tuyeres(*ids):
        runtime.loop.call_soon_threadsafe(runtime.load_plant, build_plant(ids, opcua=settings))

    settings = {"port": find_free_port()}
    with FakeRuntime(build_plant(opcua=settings)).run_publishers() as runtime:
        node_opcua.connect(url=get_url(runtime))
        node_opcua.subscribe(names=["tuyeres.T02.blocked"])
        load_tuyeres("T01", "T03")
        wait_until(lambda: read_value(node_opcua, "tuyeres.T03.blocked") == (False, "Good"))
        wait_for_status(node_opcua, "tuyeres.T02.blocked", "Bad")
        load_tuyeres("T02")
        wait_for_status(node_opcua, "tuyeres.T02.blocked", "Good")
        unit_node = "soft-sensors.S1-exit.low.EngineeringUnits"
        runtime.sources["S1-exit"].set_fields(unit="K")
        wait_until(lambda: read_value(node_opcua, unit_node)[0]["displayName"]["text"] == "K")
        node_opcua.disconnect()
