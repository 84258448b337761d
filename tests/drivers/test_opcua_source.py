import asyncio
import signal
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import pytest
from asyncua.crypto.cert_gen import setup_self_signed_certificate
from cryptography.x509.oid import ExtendedKeyUsageOID

from core.errors import SourceError
from core.quality import Quality
from drivers.opcua import find_unreadable_nodes, subscribe
from drivers.opcua_settings import OpcUaSecurity, OpcUaSourceSettings

NODES = {
    "speed": "ns=2;s=Speed",
    "same": "nsu=urn:plant;s=Speed",
    "grade": "ns=2;s=Grade",
    "casting": "ns=2;s=Casting",
    "zones": "ns=2;s=Zones",
    "absent": "ns=2;s=Absent",
    "mistyped": "Speed",
}
GOOD, UNKNOWN = (1.5, Quality.GOOD), (None, Quality.BAD)


@pytest.fixture
def start_plant():
    with ExitStack() as stack:

        def start_server(*arguments):
            command = [sys.executable, Path(__file__).with_name("opcua_plant.py"), *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(list(map(str, command)), **pipes))
            stack.callback(process.kill)
            assert process.stdout.readline() == "up\n"
            return process

        yield start_server


@asynccontextmanager
async def run_subscription(url, **options):
    """Yields a function that waits for signal values, and for the connection's state as `up`."""
    latest, reported = {}, []

    def on_value(name, value, time, quality):
        latest[name] = value, quality
        reported.append((name, quality))

    async def wait_for_values(**expected):
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                while not expected.items() <= latest.items():
                    await asyncio.sleep(0.01)
        assert expected.items() <= latest.items()

    wait_for_values.reported = reported
    task = asyncio.create_task(
        subscribe(url, NODES, on_value, lambda up: latest.update(up=up), interval_s=0.05, **options)
    )
    try:
        yield wait_for_values
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_signals_follow_a_server_that_is_absent_then_frozen_then_killed(
    start_plant, find_free_port
):
    port = find_free_port()

    async def run_scenario():
        async with run_subscription(f"opc.tcp://127.0.0.1:{port}") as wait_for_values:
            await wait_for_values(up=False)
            plant = await asyncio.to_thread(start_plant, port)
            await wait_for_values(up=True, speed=GOOD, same=GOOD, grade=("S355", Quality.GOOD))
            await wait_for_values(
                casting=(1.0, Quality.GOOD), zones=UNKNOWN, absent=UNKNOWN, mistyped=UNKNOWN
            )
            for written, read in [
                ("2 UncertainSensorNotAccurate", (2.0, Quality.UNCERTAIN)),
                ("3 BadSensorFailure", UNKNOWN),
                ("4 Good", (4.0, Quality.GOOD)),
                ("nan Good", UNKNOWN),
                ("1.5 Good", GOOD),
            ]:
                print(written, file=plant.stdin, flush=True)
                await wait_for_values(speed=read)

            plant.send_signal(signal.SIGSTOP)
            await wait_for_values(up=False, speed=UNKNOWN)
            plant.send_signal(signal.SIGCONT)
            await wait_for_values(up=True, speed=GOOD)
            plant.kill()
            await wait_for_values(up=False, speed=UNKNOWN)
            await asyncio.to_thread(start_plant, port)
            await wait_for_values(up=True, speed=GOOD)

    asyncio.run(run_scenario())


def test_an_encrypted_server_requires_the_password_and_certificate(
    start_plant, find_free_port, tmp_path
):
    url = f"opc.tcp://127.0.0.1:{(port := find_free_port())}"
    security = OpcUaSecurity(
        certificate=tmp_path / "client.der",
        private_key=tmp_path / "client.key",
        server_certificate=tmp_path / "server.der",
    )
    login = {"user": "reader", "password": "hunter2", "security": security}
    wrong_certificate = security.model_copy(update={"server_certificate": security.certificate})

    async def run_scenario():
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH]
        for side in ("client", "server"):
            files = tmp_path / f"{side}.pem", tmp_path / f"{side}.der"
            await setup_self_signed_certificate(*files, f"urn:{side}", "localhost", uses, {})
        # As the documented openssl command names it.
        (tmp_path / "client.pem").rename(security.private_key)
        start_plant(port, tmp_path)
        async with run_subscription(url, **login) as wait_for_values:
            await wait_for_values(up=True, speed=GOOD)
        faults = await find_unreadable_nodes(OpcUaSourceSettings(url=url, **login), NODES)
        assert faults.keys() == {"zones", "absent", "mistyped"}
        for change in (
            {"password": "hunter3"},
            {"security": None},
            {"security": wrong_certificate},
        ):
            with pytest.raises(SourceError, match="Cannot read opc") as caught:
                await find_unreadable_nodes(OpcUaSourceSettings(url=url, **login | change), NODES)
            assert "hunter" not in str(caught.value)
        security.private_key.write_text("not a key")
        with pytest.raises(SourceError, match=r"client\.key is not a private key"):
            await find_unreadable_nodes(OpcUaSourceSettings(url=url, **login), NODES)

    asyncio.run(run_scenario())


def send_command(plant, command):
    print(command, file=plant.stdin, flush=True)


def test_a_server_that_answers_reads_but_publishes_nothing_stays_bad(
    start_plant, find_free_port, caplog
):
    plant = start_plant(port := find_free_port())
    url = f"opc.tcp://127.0.0.1:{port}"

    async def run_scenario():
        async with run_subscription(url) as wait_for_values:
            await wait_for_values(up=True, speed=GOOD)
            send_command(plant, "mute")
            await wait_for_values(up=False, speed=UNKNOWN)
            wait_for_values.reported.clear()
            # Meanwhile the subscription reconnects, and receives initial values again.
            with pytest.raises(SourceError, match="no change of the server's clock"):
                await find_unreadable_nodes(OpcUaSourceSettings(url=url), NODES)
            assert ("speed", Quality.GOOD) not in wait_for_values.reported

    asyncio.run(run_scenario())
    assert "no change of the server's clock" in caplog.text


def test_signals_are_bad_while_the_plc_heartbeat_is_constant(start_plant, find_free_port, caplog):
    plant = start_plant(port := find_free_port())
    url = f"opc.tcp://127.0.0.1:{port}"
    options = {"heartbeat_node": "nsu=urn:plant;s=Heartbeat", "heartbeat_timeout_s": 2}

    async def run_scenario():
        async with run_subscription(url, **options) as wait_for_values:
            await wait_for_values(up=True, speed=GOOD)
            send_command(plant, "stop")
            await wait_for_values(up=False, speed=UNKNOWN, grade=UNKNOWN)
            with pytest.raises(SourceError, match="PLC is in RUN"):
                await find_unreadable_nodes(OpcUaSourceSettings(url=url, **options), {})
            send_command(plant, "run")
            await wait_for_values(up=True, speed=GOOD)
        with pytest.raises(SourceError, match="heartbeat_node cannot be monitored"):
            await find_unreadable_nodes(OpcUaSourceSettings(url=url, heartbeat_node="i=1e"), {})

    asyncio.run(run_scenario())
    assert "heartbeat_node has not changed for 2 s" in caplog.text


def test_a_slow_handshake_connects_and_a_timeout_names_its_key(start_plant, find_free_port):
    plant = start_plant(port := find_free_port())
    url = f"opc.tcp://127.0.0.1:{port}"
    send_command(plant, "delay 6")

    async def run_scenario():
        async with run_subscription(url) as wait_for_values:
            await wait_for_values(up=True, speed=GOOD)
        with pytest.raises(SourceError, match="handshake took over connect_timeout_s=1") as caught:
            await find_unreadable_nodes(OpcUaSourceSettings(url=url, connect_timeout_s=1), {})
        assert "address" not in str(caught.value)

    asyncio.run(run_scenario())
