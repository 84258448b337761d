"""Mosquitto on loopback, with its own command-line clients and an independent Sparkplug codec."""

import json
import os
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

from tests.service.harness import find_free_port, wait_until
from tests.service.protocols.clients import NODE_MODULES


class Broker:
    def __init__(self, directory):
        self.port = find_free_port()
        self.directory = directory
        self._processes = []

    def start(self, extra_configuration=""):
        """`extra_configuration` may add a listener. The first one stays open to the tests."""
        path = self.directory / "mosquitto.conf"
        path.write_text(
            f"per_listener_settings true\nuser root\nlistener {self.port} 127.0.0.1\n"
            f"allow_anonymous true\n{extra_configuration}"
        )
        self.process = self._launch("mosquitto", "-c", path, stderr=subprocess.DEVNULL)
        wait_until(self._is_listening, "the broker")

    def kill(self):
        """The subscribers too."""
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()

    def subscribe(self):
        """Returns a function that lists the (topic, payload) pairs received so far."""
        path = self.directory / f"messages-{len(list(self.directory.glob('messages-*')))}"
        self.publish("probe", b"ready", "-r")
        with path.open("w") as output:
            options = ["-h", "127.0.0.1", "-p", self.port, "-t", "#", "-q", 1, "-F", "%t %x"]
            self._launch("mosquitto_sub", *options, stdout=output)
        wait_until(path.read_text, "the subscription")

        def list_messages():
            pairs = (line.rsplit(" ", 1) for line in path.read_text().split("\n")[:-1])
            return [(topic, bytes.fromhex(data)) for topic, data in pairs if topic != "probe"]

        return list_messages

    def publish(self, topic, payload, *options):
        command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(self.port), "-t", topic, "-s"]
        subprocess.run([*command, *options], input=payload, check=True)

    def _launch(self, *command, **streams):
        self._processes.append(subprocess.Popen(list(map(str, command)), **streams))
        return self._processes[-1]

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


def run_sparkplug_codec(*arguments, content=b""):
    command = ["node", Path(__file__).with_name("sparkplug_decoder.js"), *arguments]
    environment = {**os.environ, "NODE_PATH": str(NODE_MODULES)}
    return subprocess.check_output(command, input=content, env=environment)


def decode_sparkplug(messages):
    """(message type, device or None, payload) triples, with the metrics by name."""
    messages = [(t.split("/"), data) for t, data in messages if t.split("/")[1] != "STATE"]
    content = json.dumps([data.hex() for _, data in messages]).encode()
    payloads = json.loads(run_sparkplug_codec(content=content))
    for payload in payloads:
        payload["metrics"] = {metric["name"]: metric for metric in payload.get("metrics", [])}
    return [
        (levels[2], levels[4] if levels[4:] else None, payload)
        for (levels, _), payload in zip(messages, payloads, strict=True)
    ]
