"""The examples and the alert rules, against a running service."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.harness import Service, find_free_port

ROOT = Path(__file__).parents[2]
TABLES = """
[[tuyere]]
id = "T01"
source = "sim://tuyere"

[[tuyere]]
id = "T02"
source = "sim://tuyere?blocks_at_s=0"
"""


@pytest.fixture(scope="module")
def service(tmp_path_factory, steelsight):
    directory = tmp_path_factory.mktemp("examples")
    with Service(
        directory, f"{TABLES}[modbus]\nport = {find_free_port()}", server="require_tokens = true"
    ) as service:
        result = steelsight("token", "create", service.plant_file, "plc", "--role", "signal-writer")
        token = result.stdout.strip()
        service.http.headers["Authorization"] = f"Bearer {token}"
        service.client_environment = {**os.environ, "STEELSIGHT_TOKEN": token, "no_proxy": "*"}
        service.wait_for_alarm(source="T02")
        yield service


def test_the_curl_example_runs(service, program):
    program("curl")
    command = ["sh", ROOT / "examples" / "curl.sh", service.url]
    output = subprocess.check_output(command, env=service.client_environment, text=True)
    for expected in ('"id":"T01"', '"source":"T02"', '{"accepted":1,', "time,coal_area_px"):
        assert expected in output


def test_the_stream_client_detects_a_hung_service_and_reconnects(service):
    command = [sys.executable, ROOT / "examples" / "stream_client.py", f"ws{service.url[4:]}"]
    options = {"env": service.client_environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **options) as client:

        def wait_for_line(prefix):
            assert any(line.startswith(prefix) for line in client.stdout)

        try:
            wait_for_line("ALARM T02 pci-blockage: active")
            wait_for_line("T01 flowing")
            service.process.suspend()
            wait_for_line("UNKNOWN")
            service.process.resume()
            wait_for_line("ALARM T02 pci-blockage: active")
        finally:
            service.process.resume()
            client.kill()


def test_alert_rules_use_only_metrics_that_exist(service):
    rules = (ROOT / "deploy" / "prometheus" / "alerts.yaml").read_text()
    served = re.findall(r"^steelsight_\w+", service.http.get("/metrics").text, re.MULTILINE)
    assert set(re.findall(r"steelsight_\w+", rules)) <= set(served)
