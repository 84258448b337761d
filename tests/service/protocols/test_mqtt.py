import gc
import json
import signal
import subprocess
from contextlib import contextmanager
from datetime import datetime

import pytest

from core.errors import UserError
from service.protocols.mqtt import publisher
from tests.service.harness import wait_until
from tests.service.protocols.broker import Broker, decode_sparkplug, run_sparkplug_codec
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant

FORMATS = ["json", "sparkplug"]


@pytest.fixture
def broker(program, require_node_module, tmp_path):
    program("mosquitto"), program("mosquitto_sub"), require_node_module("sparkplug-payload")
    broker = Broker(tmp_path)
    yield broker
    broker.kill()


@contextmanager
def run_publisher(broker, **settings):
    mqtt = {"port": broker.port, "node_id": "n1", **settings}
    plant = build_plant(mqtt=mqtt, server={"data_dir": str(broker.directory)})
    with FakeRuntime(plant).run_publishers() as runtime:
        yield runtime


def raise_alarm(runtime, source, kind="pci-blockage"):
    alarm = runtime.raise_alarm(source, kind)
    runtime.loop.call_soon_threadsafe(runtime.broadcast.publish_alarm, alarm)


def publish_status(runtime, source_id, **fields):
    runtime.sources[source_id].set_fields(**fields)
    status = runtime.sources[source_id].get_status()
    runtime.loop.call_soon_threadsafe(runtime.broadcast.publish_status, status)


def wait_for_topic(list_messages, fragment, count=1):
    def find_payloads():
        payloads = [payload for topic, payload in list_messages() if fragment in topic]
        return len(payloads) >= count and payloads

    return wait_until(find_payloads, f"{count} of {fragment}")


def wait_for_alarms(list_messages, message_format, count):
    if message_format == "json":
        return [json.loads(p) for p in wait_for_topic(list_messages, "/alarms/", count)]
    wait_for_topic(list_messages, "/NDATA/", count)
    return [
        json.loads(payload["metrics"]["alarm_event"]["value"])
        for message_type, _, payload in decode_sparkplug(list_messages())
        if message_type == "NDATA"
    ]


def get_value_and_quality(payload, name):
    metric = payload["metrics"][name]
    return metric["value"], metric["properties"]["Quality"]["value"]


@pytest.mark.parametrize("message_format", FORMATS)
def test_alarms_survive_a_killed_broker_and_a_restart_in_order(broker, message_format):
    broker.start()
    with run_publisher(broker, format=message_format) as runtime:
        list_messages = broker.subscribe()
        raise_alarm(runtime, "T01")
        wait_for_alarms(list_messages, message_format, 1)
        # The next alarm reaches the broker's socket, but never the broker.
        broker.process.send_signal(signal.SIGSTOP)
        raise_alarm(runtime, "T02")
        broker.kill()
        wait_until(lambda: "Alarms are queued" in runtime.publisher_faults.get("mqtt", ""))
        for index in range(120):
            raise_alarm(runtime, f"X{index}")
    with run_publisher(broker, format=message_format) as runtime:
        wait_until(lambda: runtime.publisher_faults)
        raise_alarm(runtime, "S1", "temperature-high")
        broker.start()
        list_messages = broker.subscribe()
        wait_until(
            lambda: any(
                b"S1/temperature-high" in data and "status" not in topic
                for topic, data in list_messages()
            )
        )
        assert not runtime.publisher_faults
    sources = [alarm["source"] for alarm in wait_for_alarms(list_messages, message_format, 122)]
    expected = ["T02", *(f"X{index}" for index in range(120)), "S1"]
    # The first alarm is repeated if the kill came before its confirmation.
    assert sources in (expected, ["T01", *expected])


def test_a_hung_broker_is_reported_and_does_not_block_shutdown(broker, monkeypatch):
    monkeypatch.setattr(publisher, "KEEP_ALIVE_S", 2)
    broker.start()
    list_messages = broker.subscribe()
    with run_publisher(broker) as runtime:
        wait_for_topic(list_messages, "/S1-exit")
        broker.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: runtime.publisher_faults)
        broker.process.send_signal(signal.SIGCONT)
        wait_until(lambda: not runtime.publisher_faults)
        broker.process.send_signal(signal.SIGSTOP)
    assert not runtime.thread.is_alive()


def test_the_json_status_is_the_only_retained_message(broker):
    broker.start()
    with run_publisher(broker) as runtime:
        list_messages = broker.subscribe()
        raise_alarm(runtime, "T01")
        wait_for_alarms(list_messages, "json", 1)
        publish_status(runtime, "S1", quality="bad")
        wait_until(lambda: json.loads(wait_for_topic(list_messages, "/S1")[-1])["quality"] == "bad")
        ((topic, payload),) = broker.subscribe()()
        assert topic == "steelsight/n1/status"
        assert [alarm["source"] for alarm in json.loads(payload)["alarms"]] == ["T01"]
        runtime.running = False
        wait_until(lambda: not json.loads(wait_for_topic(list_messages, "/status")[-1])["online"])
        runtime.running = True
        wait_until(lambda: json.loads(wait_for_topic(list_messages, "/status")[-1])["online"])
    assert broker.subscribe()() == [("steelsight/n1/status", b'{"online":false,"alarms":null}')]


def test_a_sparkplug_session_follows_the_specification(broker):
    broker.start()
    list_messages = broker.subscribe()
    with run_publisher(broker, format="sparkplug") as runtime:
        wait_for_topic(list_messages, "DBIRTH", 4)
        for count, quality in enumerate(("uncertain", "bad"), start=1):
            publish_status(runtime, "S1", quality=quality)
            wait_for_topic(list_messages, "DDATA", count)
        plant = build_plant(("T01", "T03"), mqtt={})
        runtime.loop.call_soon_threadsafe(runtime.load_plant, plant)
        wait_for_topic(list_messages, "DBIRTH/n1/T03")
        broker.publish("spBv1.0/steelsight/NCMD/n1", b"\xff not a payload")
        broker.publish("spBv1.0/steelsight/NCMD/n1", run_sparkplug_codec("rebirth"))
        wait_for_topic(list_messages, "DBIRTH", 9)
        runtime.running = False
        wait_for_topic(list_messages, "DDATA", 6)
    wait_for_topic(list_messages, "NDEATH")
    messages = decode_sparkplug(m for m in list_messages() if "NCMD" not in m[0])
    births = ["NBIRTH", *["DBIRTH"] * 4]
    assert [message_type for message_type, _, _ in messages] == [
        *(*births, "DDATA", "DDATA", "DDEATH", "DBIRTH"),
        *(*births, *["DDATA"] * 4, "NDEATH"),
    ]
    payloads = [payload for _, _, payload in messages]
    assert [payload.get("seq") for payload in payloads] == [*range(9), *range(9), None]
    assert {p["metrics"]["bdSeq"]["value"] for p in payloads if "bdSeq" in p["metrics"]} == {0}
    assert [get_value_and_quality(payloads[i], "surface_k") for i in (3, 5, 6, 16)] == [
        (1301.25, 192),
        (1301.25, 500),
        (None, 0),
        (None, 0),
    ]
    assert "id" not in payloads[5]["metrics"]
    assert payloads[3]["metrics"]["surface_k"]["properties"]["engUnit"]["value"] == "K"
    assert get_value_and_quality(payloads[3], "profile_k") == ("[1290.0,null,1310.0]", 192)
    assert get_value_and_quality(payloads[1], "alarms/pci-blockage/active") == (False, 192)


def test_sparkplug_waits_for_its_primary_host(broker, monkeypatch):
    monkeypatch.setattr(publisher, "REPLAY_DELAY_S", 0)

    def publish_host_state(online, timestamp):
        state = json.dumps({"online": online, "timestamp": timestamp})
        broker.publish("spBv1.0/STATE/scada", state.encode(), "-r")

    broker.start()
    list_messages = broker.subscribe()
    with run_publisher(broker, format="sparkplug", primary_host_id="scada") as runtime:
        raise_alarm(runtime, "T01")
        wait_until(lambda: "scada is not online" in runtime.publisher_faults.get("mqtt", ""))
        assert list_messages() == []
        publish_host_state(True, 2)
        assert wait_for_alarms(list_messages, "sparkplug", 1)[0]["source"] == "T01"
        publish_host_state(False, 2)
        wait_for_topic(list_messages, "NDEATH")
        publish_host_state(True, 3)
        wait_for_topic(list_messages, "NBIRTH", 2)
    messages = decode_sparkplug(list_messages())
    assert [p["metrics"]["bdSeq"]["value"] for t, _, p in messages if t == "NBIRTH"] == [0, 1]
    event = next(payload for t, _, payload in messages if t == "NDATA")["metrics"]["alarm_event"]
    assert event["isHistorical"]


# paho leaves the socket of a failed TLS handshake to the garbage collector.
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning")
def test_tls_and_credentials_are_verified(broker, program, find_free_port, caplog):
    directory, port = broker.directory, find_free_port()
    for name in ("broker", "client"):
        command = f"req -x509 -newkey ed25519 -nodes -keyout {name}.key -out {name}.pem "
        command += f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        subprocess.run([program("openssl"), *command.split()], cwd=directory, check=True)
    command = ["mosquitto_passwd", "-b", "-c", "passwords", "edge", "hunter2"]
    subprocess.run(command, cwd=directory, check=True)
    broker.start(
        f"listener {port} 127.0.0.1\npassword_file {directory}/passwords\n"
        f"certfile {directory}/broker.pem\nkeyfile {directory}/broker.key\n"
        f"cafile {directory}/client.pem\nrequire_certificate true\n"
    )
    list_messages = broker.subscribe()
    settings = {
        "port": port,
        "user": "edge",
        "password": "hunter2",
        "ca_file": directory / "broker.pem",
        "certificate": directory / "client.pem",
        "private_key": directory / "client.key",
    }
    for change, cause in [
        ({"password": "hunter3"}, "Not authorized"),
        ({"ca_file": directory / "client.pem"}, "certificate verify failed"),
    ]:
        with run_publisher(broker, **settings | change) as runtime:
            assert cause in wait_until(lambda: runtime.publisher_faults.get("mqtt"))
    gc.collect()
    assert list_messages() == []
    with run_publisher(broker, **settings):
        wait_for_topic(list_messages, "tuyeres/T01")
    assert "hunter" not in caplog.text
    with pytest.raises(UserError, match=r"cannot use ca_file .*passwords"):
        build_plant(mqtt={"ca_file": directory / "passwords"}).mqtt.validate_files()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"host": "mqtt://broker.example"}, "a name or an address alone"),
        ({"host": "broker.example:1883"}, "a name or an address alone"),
        ({"node_id": "a/b"}, "without '/'"),
        ({"topic_prefix": "plant/#"}, "without '/'"),
        ({"password": "hunter2"}, "needs a user"),
        ({"primary_host_id": "scada"}, "does not apply"),
        ({"tls": False, "ca_file": "ca.pem"}, "need TLS"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(UserError, match=message):
        build_plant(mqtt=settings)


def test_tls_is_the_default_off_loopback():
    settings = build_plant(mqtt={"host": "broker.example"}).mqtt
    assert (settings.uses_tls, settings.broker_port) == (True, 8883)


@pytest.mark.parametrize("message_format", FORMATS)
def test_a_real_service_matches_rest_and_its_death_is_announced(broker, serve, message_format):
    broker.start()
    list_messages = broker.subscribe()
    service = serve(f"""
        [[tuyere]]
        id = "T01"
        source = "sim://tuyere"
        [mqtt]
        port = {broker.port}
        format = "{message_format}"
    """)
    rest = service.wait_for_reading("/v1/tuyeres/T01", quality="good")
    # Two readings later, the one from REST has been published.
    wait_until(
        lambda: service.get("/v1/tuyeres/T01")["frames_processed"] > rest["frames_processed"] + 30
    )
    service.kill()
    volatile_names = {"age_s", "frames_processed", "frames_dropped"}
    if message_format == "json":
        wait_until(lambda: not json.loads(wait_for_topic(list_messages, "/status")[-1])["online"])
        readings = map(json.loads, wait_for_topic(list_messages, "/tuyeres/T01"))
        reading = next(reading for reading in readings if reading["time"] == rest["time"])
        assert {k for k in rest if reading[k] != rest[k]} <= volatile_names
        return
    wait_for_topic(list_messages, "NDEATH")
    values, time_ms = {}, int(datetime.fromisoformat(rest["time"]).timestamp() * 1000)
    for _, _, payload in decode_sparkplug(list_messages()):
        values.update({name: metric["value"] for name, metric in payload["metrics"].items()})
        if values.get("time") == time_ms:
            break
    scalar_names = {k for k, v in rest.items() if k in values and not isinstance(v, list)}
    assert {"coal_area_px", "blocked", "quality"} <= scalar_names
    assert {k for k in scalar_names if values[k] != rest[k]} <= {"time", *volatile_names}
