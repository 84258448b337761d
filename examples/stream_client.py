"""Print readings and alarms as they arrive, and report a stream timeout.

    pip install websockets
    python examples/stream_client.py [ws://127.0.0.1:8080]

Off loopback, set STEELSIGHT_TOKEN.
"""

import json
import os
import sys
import time

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

# Every source is published about once a second, a failed one too, so a timeout is a fault.
TIMEOUT_S = 5
PRIMARY_FIELDS = {"tuyere": "state", "strand": "surface_k", "soft-sensor": "prediction"}


def print_stream(url: str) -> None:
    headers = {"Authorization": f"Bearer {os.environ.get('STEELSIGHT_TOKEN', '')}"}
    with connect(f"{url}/v1/stream", additional_headers=headers, close_timeout=0) as stream:
        # The current state comes first, so a reconnection misses no active alarm.
        while True:
            message = json.loads(stream.recv(timeout=TIMEOUT_S))
            kind, data = message["type"], message["data"]
            if kind == "alarm":
                phase = "active" if data["active"] else "cleared"
                print(f"ALARM {data['source']} {data['kind']}: {phase}, {data['state']}")
            elif kind in PRIMARY_FIELDS:
                print(data["id"], data[PRIMARY_FIELDS[kind]], data["quality"], data["reason"])


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    while True:
        try:
            print_stream(sys.argv[1] if len(sys.argv) > 1 else "ws://127.0.0.1:8080")
        except (OSError, WebSocketException) as error:
            print(f"UNKNOWN: all previous values are stale ({error})")
            time.sleep(1)
