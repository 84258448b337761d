import socket
import ssl
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.requests import HTTPConnection
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from service.api.access import AccessPolicy
from service.plant.schema import Server
from tests.service.harness import Service, wait_until


def build_headers(token):
    return {"authorization": f"Bearer {token}"}


def test_foreign_hosts_and_origins_are_refused_on_the_stream_too(serve):
    service = serve("")
    for headers in (
        {"host": "evil.example"},
        {"origin": "http://evil.example"},
        {"origin": "null"},
    ):
        assert service.http.get("/v1/tuyeres", headers=headers).status_code == 403
    assert service.http.get("/v1/tuyeres", headers={"origin": service.url}).status_code == 200
    with pytest.raises(InvalidStatus, match="403"):
        connect(service.stream_url, origin="http://evil.example", proxy=None).close()


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("192.0.2.7:8080", True),
        ("[2001:db8::1]", True),
        ("Node.example", True),
        ("a.example", False),
    ],
)
def test_off_loopback_tokens_are_needed_and_only_known_names_pass(tmp_path, host, allowed):
    access_policy = AccessPolicy(
        Server(host="0.0.0.0", data_dir=tmp_path, allowed_hosts=["node.example"])
    )
    connection = HTTPConnection({"type": "http", "headers": [(b"host", host.encode())]})
    assert (access_policy.find_rejection_reason(connection) is None) == allowed
    assert access_policy.find_user(connection) is None


def test_tokens_carry_roles_are_stored_hashed_and_can_be_revoked(serve, steelsight):
    service = serve('[[tuyere]]\nid = "T1"\nsource = "none.mp4"', server="require_tokens = true")
    admin = service.log.partition("only this once: ")[2].split()[0]
    tokens = {
        role: steelsight("token", "create", service.plant_file, role, "--role", role).stdout.strip()
        for role in ("viewer", "signal-writer", "operator")
    }

    def get_status_codes(headers):
        return (
            service.http.get("/v1/tuyeres", headers=headers).status_code,
            service.http.post("/v1/signals", json={"a": 1}, headers=headers).status_code,
            service.http.post("/v1/tuyeres/T1/relearn", headers=headers).status_code,
        )

    assert get_status_codes({}) == get_status_codes(build_headers("guess")) == (401, 401, 401)
    assert get_status_codes(build_headers(tokens["viewer"])) == (200, 403, 403)
    assert get_status_codes(build_headers(tokens["signal-writer"])) == (200, 200, 403)
    assert get_status_codes(build_headers(tokens["operator"])) == (200, 403, 200)
    assert get_status_codes(build_headers(admin)) == (200, 200, 200)
    audit = service.http.get("/v1/history/audit", headers=build_headers(admin)).json()
    assert [entry["user"] for entry in audit[:2]] == ["admin", "operator"]
    assert [entry["action"] for entry in audit[2:]] == ["token-create"] * 4
    assert "Rejected a token from 127.0.0.1: it is unknown or revoked" in service.log
    assert "that of 'viewer' lacks the operator role" in service.log
    assert "guess" not in service.log
    assert admin not in (service.data_dir / "tokens.json").read_text()
    assert service.http.get("/metrics").status_code == 401
    assert service.get("/healthz")["problems"] == []
    with pytest.raises(InvalidStatus):
        connect(service.stream_url, proxy=None).close()

    service.http.post("/v1/session", headers=build_headers(tokens["viewer"]))
    assert get_status_codes({}) == (200, 403, 403)
    headers = build_headers(tokens["viewer"])
    with connect(service.stream_url, additional_headers=headers, proxy=None) as stream:
        steelsight("token", "revoke", service.plant_file, "viewer")
        assert get_status_codes({}) == (401, 401, 401)
        with pytest.raises(ConnectionClosed, match="revoked"):
            list(stream)


def test_https_requires_a_valid_certificate(tmp_path, steelsight):
    service = Service(tmp_path, "", server='tls_certificate = "own.pem"\ntls_key = "own.pem"')
    assert "PEM certificate" in steelsight("serve", service.plant_file, fails=True).stderr

    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name.from_rfc4514_string("CN=localhost"), datetime.now(UTC)
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    (tmp_path / "own.pem").write_bytes(
        certificate.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    service.http.close()
    tls_context = ssl.create_default_context(cafile=tmp_path / "own.pem")
    url = f"https://localhost:{service.port}"
    service.http = httpx.Client(base_url=url, verify=tls_context, trust_env=False)
    with service:
        assert wait_until(lambda: service.get("/healthz"))["status"] == "ok"


def test_an_idle_connection_is_closed(serve):
    with socket.create_connection(("127.0.0.1", serve("").port), timeout=60) as client:
        assert client.recv(1) == b""
