"""Logins, TLS, transports and malformed streams, against servers on loopback."""

import base64
import socket
import threading
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from itertools import islice

import av
import cv2
import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from core.errors import SourceError
from drivers.containers import LoginError
from drivers.nal_units import get_length_size, remove_truncated_sei, split_units
from drivers.video import read_packets, read_video
from service.plant.cameras import Tuyere
from service.plant.sources import open_tuyere
from service.workers.source_reader import SourceReader
from tests.drivers.rtsp_server import Publisher, RtspServer

# User data that declares 200 bytes and has 20.
TRUNCATED_SEI = {"h264": b"\x06", "hevc": b"\x4e\x01"}
TRUNCATED_BODY = b"\x05\xc8" + b"\x11" * 20 + b"\x80"


def read_frames(url, count, **options):
    with closing(read_video(url, **options)) as frames:
        return list(islice(frames, count))


def add_truncated_sei(source_path, output_path):
    with av.open(source_path) as source, av.open(output_path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        unit = TRUNCATED_SEI[source.streams.video[0].codec_context.name] + TRUNCATED_BODY
        for packet in (packet for packet in source.demux(video=0) if packet.size):
            modified = av.Packet(len(unit).to_bytes(4) + unit + bytes(packet))
            for name in ("pts", "dts", "duration", "time_base", "is_keyframe"):
                setattr(modified, name, getattr(packet, name))
            modified.stream = stream
            output.mux(modified)
    return output_path


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"preset": "veryfast", "bf": "0"}),
        ("libx264", {"preset": "veryfast"}),
        ("libx265", {"preset": "ultrafast", "x265-params": "log-level=0:pools=none"}),
    ],
    ids=["H.264", "H.264 with B-frames", "H.265"],
)
def test_a_truncated_sei_unit_in_every_frame_loses_no_frame(
    program, find_free_port, tmp_path, encode_video, codec, options
):
    program("mediamtx")
    clean_path = encode_video(tmp_path / "clean.mp4", codec, **options)
    path = add_truncated_sei(clean_path, tmp_path / "sei.mp4")
    expected = [frame.grey.tobytes() for frame in read_video(clean_path)]
    assert [frame.grey.tobytes() for frame in read_video(path)] == expected
    with (
        RtspServer(find_free_port()) as server,
        Publisher({server.get_url("T01"): path}),
        closing(read_packets(server.get_url("T01"))) as stream,
    ):
        packets = list(islice(stream, 25))
    assert all(TRUNCATED_BODY in bytes(packet.data) for packet in packets[1:])
    frames = [frame for packet in packets for frame in packet.decode()]
    assert len(frames) >= 20
    assert all(frame.grey.tobytes() in expected for frame in frames)


def test_clamped_timestamps_over_rtsp_continue_at_the_measured_rate(
    program, find_free_port, tmp_path, camera_video
):
    program("mediamtx")
    path = tmp_path / "clamped.mp4"
    with av.open(camera_video) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for index, packet in enumerate(islice(source.demux(video=0), 30)):
            step = packet.duration
            packet.pts = packet.dts = min(index, 20) * step + max(index - 20, 0)
            packet.stream = stream
            output.mux(packet)
    warnings = []
    with RtspServer(find_free_port()) as server, Publisher({server.get_url("T01"): path}):
        frames = read_frames(server.get_url("T01"), 70, on_warning=warnings.append)
    assert np.diff([frame.time_s for frame in frames[-30:]]) == pytest.approx(1 / 15, abs=0.002)
    assert "stop advancing" in warnings[0]


def test_valid_sei_units_are_kept(video):
    packet = next(read_packets(video))
    length_size = get_length_size("h264", packet.decoder.extradata)
    assert 6 in [unit[0] & 0x1F for unit in split_units(bytes(packet.data), length_size)]
    assert remove_truncated_sei(bytes(packet.data), "h264", length_size) is None


class MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        authorization = self.headers["Authorization"]
        self.server.authorizations.append(authorization)
        if authorization != "Basic " + base64.b64encode(b"operator:p#ss").decode():
            self.send_response(403 if self.path == "/forbidden" else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        if self.path == "/page":
            self.end_headers()
            self.wfile.write(b"<html>Live view</html>")
            return
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with suppress(OSError):
            for index in range(8):
                noise = np.random.default_rng(index).integers(0, 10, (192, 240), np.uint8)
                jpeg = cv2.imencode(".jpg", noise + 20 * index)[1].tobytes()
                if self.path == "/corrupt" and index:
                    jpeg = jpeg[:100]
                length = b"" if self.path == "/no-length" else b"Content-Length: %d\r\n" % len(jpeg)
                self.wfile.write(
                    b"--frame\r\nContent-Type: image/jpeg\r\n%b\r\n%b\r\n" % (length, jpeg)
                )
                time.sleep(0.2)

    def log_message(self, *_):
        pass


@pytest.fixture
def http_camera():
    """A 5 fps MJPEG camera that sends 8 frames."""
    with ThreadingHTTPServer(("127.0.0.1", 0), MjpegHandler) as server:
        server.authorizations = []
        server.url = f"http://operator:p%23ss@127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("path", ["/video", "/no-length"])
def test_mjpeg_over_http_is_timed_on_arrival(http_camera, path):
    frames = []
    with pytest.raises(SourceError, match=r"http://\*\*\*@127.*Check the camera"):
        frames.extend(read_video(http_camera.url + path))
    assert [round(frame.grey.mean() / 20) for frame in frames[:7]] == list(range(7))
    assert frames[0].time_s == 0
    assert frames[6].time_s > 0.5  # FFmpeg's assumed 25 fps would give 0.24 s.


def test_a_proxy_in_the_environment_is_not_used(http_camera, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent_proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{silent_proxy.getsockname()[1]}")
        monkeypatch.delenv("no_proxy", raising=False)
        assert len(read_frames(http_camera.url + "/video", 1)) == 1


@pytest.mark.parametrize(
    ("path", "message"), [("/page", "not a multipart MJPEG"), ("/corrupt", "do not decode")]
)
def test_a_stream_with_no_usable_frames_names_the_cause(http_camera, path, message):
    with pytest.raises(SourceError, match=message):
        read_frames(http_camera.url + path, 5)


@pytest.mark.parametrize("path", ["/video", "/forbidden"])
def test_a_rejected_login_is_not_retried_for_minutes(http_camera, path):
    tuyere = Tuyere(id="T01", source=http_camera.url.replace("p%23ss", "wrong") + path)
    reader = SourceReader(tuyere, lambda on_drop: open_tuyere(tuyere, on_drop), queue_length=1)
    reader.start()
    while not reader.failures:
        time.sleep(0.01)
    request_count = len(http_camera.authorizations)
    time.sleep(1.2)  # Any other failure is retried within 0.5 s.
    reader.stop()
    assert len(http_camera.authorizations) == request_count <= 2
    assert "password. Retrying in 5 min" in reader.failures[0]


def test_a_wrong_rtsp_password_is_a_login_error(rtsp_server):
    with pytest.raises(LoginError):
        read_frames(rtsp_server.get_url("T01").replace("hunter", "other"), 1)


@pytest.mark.parametrize("password", ["se#cret", "se/cret", "se?cret", "12/cret", "s@e/cret"])
def test_an_unencoded_password_is_rejected_without_being_shown(password):
    with pytest.raises(ValidationError) as caught:
        Tuyere(id="T01", source=f"rtsp://127.0.0.1:{password}@127.0.0.1/1")
    (error,) = caught.value.errors()
    assert "%23" in error["msg"]
    assert "cret" not in error["msg"]


def test_a_udp_only_camera_is_named(program, find_free_port, camera_video):
    program("mediamtx")
    rtp_port = find_free_port() // 2 * 2
    addresses = {"rtpAddress": f"127.0.0.1:{rtp_port}", "rtcpAddress": f"127.0.0.1:{rtp_port + 1}"}
    with RtspServer(find_free_port()) as origin, Publisher({origin.get_url("T01"): camera_video}):
        relay = {
            "T01": {"source": origin.get_url("T01"), "rtspTransport": "tcp", "sourceOnDemand": True}
        }
        with (
            RtspServer(
                find_free_port(), rtspTransports=["udp"], paths=relay, **addresses
            ) as server,
            pytest.raises(SourceError, match="only over UDP"),
        ):
            read_frames(server.get_url("T01"), 1)


def write_self_signed_certificate(directory):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False
        )
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    directory.mkdir()
    (directory / "camera.crt").write_bytes(certificate.public_bytes(pem))
    (directory / "camera.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return directory / "camera.crt", directory / "camera.key"


def test_rtsps_verifies_the_certificate_against_ca_file(
    program, find_free_port, camera_video, tmp_path
):
    program("mediamtx")
    certificate, key = write_self_signed_certificate(tmp_path / "camera")
    other_certificate, _ = write_self_signed_certificate(tmp_path / "other")
    address = f"127.0.0.1:{find_free_port()}"
    tls = {
        "rtspEncryption": "optional",
        "rtspsAddress": address,
        "rtspServerCert": str(certificate),
        "rtspServerKey": str(key),
    }
    with (
        RtspServer(find_free_port(), **tls) as server,
        Publisher({server.get_url("T01"): camera_video}),
    ):
        url = f"rtsps://{address}/T01"
        assert len(read_frames(url, 3, ca_file=certificate)) == 3
        for ca_file in (None, other_certificate, tmp_path / "absent.pem"):
            with pytest.raises(SourceError, match="ca_file"):
                read_frames(url, 1, ca_file=ca_file)
