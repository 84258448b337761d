"""The nginx recipe, in front of a real service."""

import json
import socket
import ssl
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from websockets.sync.client import connect

from tests.service.harness import Service, find_free_port, wait_until

RECIPE = Path(__file__).parents[2] / "deploy" / "nginx" / "steelsight.conf"
NAME = "steelsight.example"
HOST_LINE = "proxy_set_header Host $http_host;"


@pytest.fixture(scope="module")
def service(tmp_path_factory, program):
    program("nginx")
    directory = tmp_path_factory.mktemp("proxy")
    command = "req -x509 -newkey rsa:2048 -nodes -keyout proxy.key -out proxy.pem "
    command += f"-subj /CN={NAME} -addext subjectAltName=DNS:{NAME}"
    subprocess.run([program("openssl"), *command.split()], cwd=directory, check=True)
    server = f'require_tokens = true\nallowed_hosts = ["{NAME}"]'
    with Service(directory, '[[tuyere]]\nid = "T1"\nsource = "none.mp4"', server=server) as service:
        service.token = service.log.partition("only this once: ")[2].split()[0]
        service.tls_context = ssl.create_default_context(cafile=directory / "proxy.pem")
        yield service


@contextmanager
def run_proxy(service, host_line):
    directory, port = service.plant_file.parent, find_free_port()
    recipe = RECIPE.read_text()
    for old, new in [
        ("listen 443", f"listen 127.0.0.1:{port}"),
        ("/etc/steelsight", str(directory)),
        ("http://127.0.0.1:8080", service.url),
        (HOST_LINE, host_line),
    ]:
        assert old in recipe
        recipe = recipe.replace(old, new)
    temporary_paths = "".join(
        f"{kind}_temp_path {directory};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {directory}/nginx.pid; events {{}}\n"
        f"http {{ access_log off; {temporary_paths}\n{recipe}}}"
    )

    def is_listening():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen(["nginx", "-e", "stderr", "-c", directory / "nginx.conf"]) as nginx:
        try:
            wait_until(is_listening, "nginx")
            yield port
        finally:
            nginx.terminate()


def post_as_browser(service, port, path, **headers):
    headers = {"host": f"{NAME}:{port}", "origin": f"https://{NAME}:{port}", **headers}
    with httpx.Client(verify=service.tls_context, trust_env=False, timeout=30) as http:
        url = f"https://127.0.0.1:{port}{path}"
        return http.post(url, headers=headers, extensions={"sni_hostname": NAME})


@pytest.mark.parametrize("host_line", [HOST_LINE, "proxy_set_header X-Forwarded-Host $http_host;"])
def test_a_browser_signs_in_acts_and_streams(service, host_line):
    with run_proxy(service, host_line) as port:
        bearer = f"Bearer {service.token}"
        response = post_as_browser(service, port, "/v1/session", authorization=bearer)
        assert "Secure" in response.raise_for_status().headers["set-cookie"]
        cookie, path = response.headers["set-cookie"].split(";")[0], "/v1/tuyeres/T1/relearn"
        assert post_as_browser(service, port, path, cookie=cookie).status_code == 200
        assert post_as_browser(service, port, path).status_code == 401
        foreign = {"cookie": cookie, "origin": "https://other.example"}
        assert post_as_browser(service, port, path, **foreign).status_code == 403
        with connect(
            f"wss://{NAME}:{port}/v1/stream",
            sock=socket.create_connection(("127.0.0.1", port)),
            ssl=service.tls_context,
            origin=f"https://{NAME}:{port}",
            additional_headers={"cookie": cookie},
            proxy=None,
        ) as stream:
            assert json.loads(stream.recv(30))["data"]["id"] == "T1"


def test_a_proxy_that_rewrites_the_host_is_named_as_the_cause(service):
    with run_proxy(service, "") as port:
        response = post_as_browser(service, port, "/v1/session")
    assert "A reverse proxy must pass on the browser's Host" in response.json()["detail"]
