"""Drives a real `steelsight` process, for tests and benchmarks."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

STEELSIGHT = Path(sys.executable).with_name("steelsight")


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(predicate, description="the condition", timeout_s=90, every_s=0.1):
    """The first truthy result of `predicate`. `timeout_s` only guards against a hang."""
    deadline = time.monotonic() + timeout_s
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting for {description}")
        time.sleep(every_s)
    return result


def _matches_fields(actual, expected):
    return all(v(actual[key]) if callable(v) else actual[key] == v for key, v in expected.items())


class Service:
    """`tables` is a plant file without its [server] table; `server` holds extra keys for that."""

    def __init__(self, directory, tables, *, server="", environment=None):
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.stream_url = f"ws://127.0.0.1:{self.port}/v1/stream"
        self.plant_file = directory / "plant.toml"
        self.data_dir = directory / "data"
        self.write_plant_file(tables, server)
        self.command = [STEELSIGHT, "serve", self.plant_file]
        self.http = httpx.Client(base_url=self.url, timeout=30, trust_env=False)
        self.process = None
        self._log_path = directory / "service.log"
        self._environment = environment

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.stop()
        self.http.close()

    @property
    def log(self):
        return self._log_path.read_text("utf-8")

    def write_plant_file(self, tables, server=""):
        self.plant_file.write_text(f"[server]\nport = {self.port}\n{server}\n{tables}", "utf-8")

    def launch(self):
        with self._log_path.open("a") as log:
            self.process = psutil.Popen(
                self.command, stdout=log, stderr=subprocess.STDOUT, env=self._environment
            )

    def start(self):
        self.launch()
        wait_until(self._is_ready, "the service to start")
        return self

    def stop(self):
        if self.process.poll() is None:
            self.process.resume()
            self.process.terminate()
        self.process.wait(30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def get(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def post(self, path, body=None):
        return self.http.post(path, json=body).raise_for_status().json()

    def wait_for_reading(self, path, timeout_s=90, **expected):
        """The reading at `path` once it has these values. A callable value is a predicate."""
        last_reading = {}

        def poll_reading():
            last_reading.update(self.get(path))
            return _matches_fields(last_reading, expected) and last_reading

        try:
            return wait_until(poll_reading, timeout_s=timeout_s)
        except TimeoutError:
            raise TimeoutError(f"{path}: expected {expected}, got {last_reading}") from None

    def alarms(self, **expected):
        return [alarm for alarm in self.get("/v1/alarms") if _matches_fields(alarm, expected)]

    def wait_for_alarm(self, **expected):
        return wait_until(lambda: self.alarms(**expected), f"an alarm with {expected}")[0]

    def get_worker(self, camera_id):
        def find_worker():
            workers = self.get("/healthz")["workers"]
            return next((w for w in workers if camera_id in w["cameras"] and w["running"]), None)

        return psutil.Process(wait_until(find_worker, f"the worker of {camera_id}")["pid"])

    def _is_ready(self):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False
