import json
import socket

from websockets.sync.client import connect

from simulators.caster import Caster


def test_slow_client_blocks_no_other_and_receives_its_alarm(serve, caster_files):
    model = caster_files / "soft.npz"
    service = serve(
        '[[tuyere]]\nid = "T1"\nsource = "missing.mp4"\n'
        + "".join(f"[[soft_sensor]]\nid = 'X{n}'\nmodel = '{model}'\n" for n in range(20))
    )
    alarm = service.wait_for_alarm(source="T1")
    small_buffer_socket = socket.socket()
    small_buffer_socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    small_buffer_socket.connect(("127.0.0.1", service.port))

    def count_until_comment(stream):
        messages = map(json.loads, stream)
        return next(
            n for n, message in enumerate(messages) if message["data"].get("comment") == "last"
        )

    with (
        connect(
            service.stream_url, sock=small_buffer_socket, max_queue=1, close_timeout=0.1
        ) as slow,
        connect(service.stream_url, proxy=None, max_queue=None) as fast,
    ):
        signals = Caster(0).get_state(0).signals
        for _ in range(250):
            service.post("/v1/signals", signals)
        service.post(f"/v1/alarms/{alarm['id']}/comment", {"comment": "last"})
        assert count_until_comment(fast) > 2 * count_until_comment(slow)
