"""Video files as RTSP cameras, behind a real server (mediamtx) on loopback.

The server and the publisher are processes of their own, so that they can really be killed and
frozen, and so that their work is not counted as the reader's.
"""

import json
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import quote

import av
from av.container import OutputContainer

from core.errors import UserError

_START_TIMEOUT_S = 30.0
_RETRY_S = 0.5


class RtspServer:
    """mediamtx, with RTSP over TCP on 127.0.0.1 and nothing else. Use it in a `with` block."""

    def __init__(
        self, port: int, *, user: str = "", password: str = "", **overrides: object
    ) -> None:
        """`overrides` are mediamtx settings."""
        self._overrides = overrides
        self.port = port
        self._user, self._password = user, password
        self._process: subprocess.Popen[bytes] | None = None
        self._directory = tempfile.TemporaryDirectory(prefix="mediamtx-")

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._directory.cleanup()

    def get_url(self, name: str) -> str:
        userinfo = f"{self._user}:{quote(self._password, safe='')}@" if self._user else ""
        return f"rtsp://{userinfo}127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        """Returns once it listens. After `kill`, it restarts on the same port."""
        program = shutil.which("mediamtx")
        if program is None:
            raise UserError("mediamtx is not on PATH. Install it, for example from conda-forge.")
        actions = [{"action": "publish"}, {"action": "read"}]
        disabled_services = ["rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"]
        configuration = {
            **dict.fromkeys(disabled_services, False),
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": [
                {"user": self._user or "any", "pass": self._password, "permissions": actions}
            ],
            "paths": {"all_others": {}},
            **self._overrides,
        }
        path = Path(self._directory.name, "mediamtx.yml")
        path.write_text(json.dumps(configuration))
        self._process = subprocess.Popen([program, path], cwd=path.parent)
        deadline = time.monotonic() + _START_TIMEOUT_S
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
                return
            time.sleep(0.02)
        self.kill()
        raise UserError(f"mediamtx did not start. Is port {self.port} free?")

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def freeze(self) -> None:
        """Suspend the process: its sockets stay open without responding."""
        assert self._process is not None
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        assert self._process is not None
        self._process.send_signal(signal.SIGCONT)


class Publisher:
    """Plays each file to its URL, in real time and in a loop, without encoding it again.

    Like cameras, the files keep playing while the server is down, and then reconnect. All
    send their frames together, which is the worst case for a reader. The `with` block starts once
    every stream is up. After the first pass, a file loops from the first keyframe at `loop_from_s`.
    """

    def __init__(self, videos: Mapping[str, Path], *, loop_from_s: float = 0.0) -> None:
        self._job = json.dumps([{url: str(path) for url, path in videos.items()}, loop_from_s])

    def __enter__(self) -> Self:
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        print(self._job, file=self._process.stdin, flush=True)
        is_readable = select.select([self._process.stdout], [], [], _START_TIMEOUT_S)[0]
        if not is_readable or not self._process.stdout.readline():
            self.__exit__()
            raise UserError("The videos could not be published. Is the RTSP server running?")
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.communicate()


class _PlaybackLoop:
    """One file's packets, and the connections that carry them."""

    def __init__(self, path: str, urls: list[str], loop_from_s: float) -> None:
        container = av.open(path)
        self._stream = container.streams.video[0]
        self._tick_s = float(self._stream.time_base or 0)
        self._packets = [packet for packet in container.demux(self._stream) if packet.size]
        self._timestamps = [(packet.pts or 0, packet.dts or 0) for packet in self._packets]
        self._offset_ticks = -self._timestamps[0][1]
        self._loop_index = next(
            index
            for index, packet in enumerate(self._packets)
            if packet.is_keyframe and self._timestamps[index][0] * self._tick_s >= loop_from_s
        )
        self._index = 0
        self._retry_at = dict.fromkeys(urls, 0.0)
        self._outputs: dict[str, OutputContainer] = {}

    @property
    def due_s(self) -> float:
        return (self._timestamps[self._index][1] + self._offset_ticks) * self._tick_s

    def connect(self) -> bool:
        """Retry the closed connections, and return whether all are open."""
        for url in self._retry_at.keys() - self._outputs.keys():
            if time.monotonic() < self._retry_at[url]:
                continue
            options = {"rtsp_transport": "tcp", "timeout": "2000000"}
            output = av.open(url, "w", "rtsp", container_options=options)
            output.add_stream_from_template(self._stream, opaque=True)
            self._outputs[url] = output
            try:
                output.start_encoding()
            except av.FFmpegError:
                self._disconnect(url)
        return len(self._outputs) == len(self._retry_at)

    def send_next_packet(self) -> None:
        packet, (pts, dts) = self._packets[self._index], self._timestamps[self._index]
        data = bytes(packet)
        for url, output in list(self._outputs.items()):
            copy = av.Packet(data)
            copy.time_base = packet.time_base
            copy.pts, copy.dts = pts + self._offset_ticks, dts + self._offset_ticks
            copy.is_keyframe = packet.is_keyframe
            try:
                output.mux_one(copy)
            except av.FFmpegError:
                self._disconnect(url)
        self._index += 1
        if self._index == len(self._packets):
            self._index = self._loop_index
            self._offset_ticks += (
                2 * dts - self._timestamps[-2][1] - self._timestamps[self._index][1]
            )

    def _disconnect(self, url: str) -> None:
        with suppress(av.FFmpegError):
            self._outputs.pop(url).close()
        self._retry_at[url] = time.monotonic() + _RETRY_S


def _run_publisher() -> None:
    videos, loop_from_s = json.loads(sys.stdin.readline())
    playbacks = [
        _PlaybackLoop(path, [url for url in videos if videos[url] == path], loop_from_s)
        for path in set(videos.values())
    ]

    def sleep_or_exit(seconds: float) -> None:
        # Standard input closes when the parent dies.
        if select.select([sys.stdin], [], [], max(0.0, seconds))[0]:
            sys.exit()

    while sum(playback.connect() for playback in playbacks) < len(playbacks):
        sleep_or_exit(0.05)
    print("up", flush=True)
    started = time.monotonic()
    while True:
        playback = min(playbacks, key=lambda playback: playback.due_s)
        sleep_or_exit(started + playback.due_s - time.monotonic())
        playback.connect()
        playback.send_next_packet()


if __name__ == "__main__":
    _run_publisher()
