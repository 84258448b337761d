"""The child's side: its start-up, and its socket to the service."""

import ctypes
import os
import pickle
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable
from typing import Any, NoReturn

LENGTH_PREFIX = struct.Struct("!I")
_PR_SET_PDEATHSIG = 1  # linux/prctl.h


def pack_message(message: object) -> bytes:
    body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH_PREFIX.pack(len(body)) + body


class ServiceLink:
    """One end of a socket pair that only the service and this process hold."""

    def __init__(self, service_socket: socket.socket) -> None:
        self.socket = service_socket
        self._send_lock = threading.Lock()

    def send_message(self, message: object) -> None:
        with self._send_lock:
            self.socket.sendall(pack_message(message))

    def receive_message(self) -> Any:
        (length,) = LENGTH_PREFIX.unpack(self._read_exactly(LENGTH_PREFIX.size))
        return pickle.loads(self._read_exactly(length))

    def _read_exactly(self, length: int) -> bytes:
        content = self.socket.recv(length, socket.MSG_WAITALL)
        if len(content) < length:
            raise ConnectionResetError
        return content


def run_child(main: Callable[[ServiceLink], None]) -> NoReturn:
    """`argv[1]` is the socket's descriptor. `main` does the slow imports."""
    # The service stops its children itself, also on Ctrl-C or when a control group is stopped.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    if sys.platform == "linux":
        # The kernel kills this process with its parent, even if it is stopped or blocked.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    from service.logs import configure_logging

    configure_logging()
    try:
        main(ServiceLink(socket.socket(fileno=int(sys.argv[1]))))
    except ConnectionError:
        pass
    except Exception:
        sys.excepthook(*sys.exc_info())
    # A normal exit would wait for threads and for vendor code that may never return.
    os._exit(1)
