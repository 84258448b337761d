"""A camera whose RTP clock restarts in the middle of a session."""

import select
import socket
import threading
from contextlib import closing, suppress
from itertools import islice

import numpy as np
import pytest

from drivers.video import read_video
from tests.drivers.rtsp_server import Publisher, RtspServer

RTP_TICKS_PER_S = 90_000


def relay_session(listener, server_port, reset_after_s, step_s):
    """Relay one RTSP session over TCP, and shift the later RTP timestamps by `step_s`."""
    client, _ = listener.accept()
    with client, socket.create_connection(("127.0.0.1", server_port)) as server, suppress(OSError):
        first_timestamp = None
        while True:
            if client in select.select([client, server], [], [])[0]:
                if not (request := client.recv(65536)):
                    return
                server.sendall(request)
            elif (marker := server.recv(1)) != b"$":
                if not marker:
                    return
                client.sendall(marker)
            else:
                header = server.recv(3, socket.MSG_WAITALL)
                packet = bytearray(server.recv(int.from_bytes(header[1:]), socket.MSG_WAITALL))
                # Channel 1 is RTCP, whose sender reports would describe the original clock.
                if header[0] == 0:
                    timestamp = int.from_bytes(packet[4:8])
                    first_timestamp = first_timestamp or timestamp
                    if (timestamp - first_timestamp) % 2**32 > reset_after_s * RTP_TICKS_PER_S:
                        timestamp += step_s * RTP_TICKS_PER_S
                    packet[4:8] = (timestamp % 2**32).to_bytes(4)
                    client.sendall(marker + header + packet)


@pytest.mark.parametrize("step_s", [-3, -5000])
def test_time_continues_at_the_measured_rate(program, find_free_port, camera_video, step_s):
    program("mediamtx")
    server_port, warnings = find_free_port(), []
    with (
        RtspServer(server_port) as server,
        Publisher({server.get_url("T01"): camera_video}),
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        relay = threading.Thread(target=relay_session, args=(listener, server_port, 3, step_s))
        relay.start()
        url = server.get_url("T01").replace(f":{server_port}", f":{listener.getsockname()[1]}")
        with closing(read_video(url, on_warning=warnings.append)) as frames:
            times_s = [frame.time_s for frame in islice(frames, 75)]
        relay.join()
    assert np.diff(times_s[5:]) == pytest.approx(1 / 15, abs=0.01)
    assert len(warnings) == 1
