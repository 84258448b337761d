"""A worker's side of the inference server. Whatever the server cannot do runs on the CPU."""

import ctypes
import logging
import os
import select
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from inference.loop import InferenceLoop, Network, Request, Shapes, Tensor
from service.inference_server.protocol import (
    FLUSH_INDEX,
    MAX_PACKET_BYTES,
    READY,
    REQUEST,
    ChannelSpec,
    copy_tensors,
    map_slots,
)

MIN_REPLY_TIMEOUT_S = 0.5
RECONNECT_DELAY_S = 1.0
_MFD_CLOEXEC = 1  # linux/memfd.h

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchingPolicy:
    priority: int
    max_wait_s: float
    """How long a request may wait for others, unless its result is needed sooner."""


TUYERE_POLICY = BatchingPolicy(priority=0, max_wait_s=0.15)
STRAND_POLICY = BatchingPolicy(priority=1, max_wait_s=0.2)


def create_inference_loop(address: str | None, policy: BatchingPolicy) -> InferenceLoop:
    if address is None:
        return InferenceLoop()
    return InferenceLoop(lambda path: RemoteNetwork(path, address, policy))


class RemoteNetwork(Network):
    def __init__(self, path: Path, address: str, policy: BatchingPolicy) -> None:
        super().__init__(path)
        self._address = address
        self._policy = policy
        self._channels: dict[Shapes, Channel] = {}

    def submit(self, *inputs: Tensor) -> Request:
        shapes = tuple(tensor.shape for tensor in inputs)
        if channel := self._channels.get(shapes):
            request = RemoteRequest(self, inputs, channel)
            channel.send_request(request, self._policy.max_wait_s)
            return request
        # The first request runs here, which gives the output shapes and a time scale.
        first_request, started_at = Request(self, inputs), time.monotonic()
        output_shapes = tuple(output.shape for output in first_request.result())
        timeout_s = max(MIN_REPLY_TIMEOUT_S, 2 * (time.monotonic() - started_at))
        spec = ChannelSpec(str(self.path), self.name, shapes, output_shapes, self._policy.priority)
        self._channels[shapes] = Channel(self._address, spec, timeout_s)
        return first_request


class RemoteRequest(Request):
    def __init__(self, network: Network, inputs: Sequence[Tensor], channel: Channel) -> None:
        super().__init__(network, inputs)
        self.deadline_at: float | None = None
        """None unless the server is working on it."""
        self._channel = channel

    def is_ready(self) -> bool:
        if self.deadline_at is not None:
            self._channel.poll_reply(self)
        return self.deadline_at is None

    def result(self) -> list[Tensor]:
        if not self.is_ready():
            self._channel.wait_for_reply(self)
        return super().result()


class Channel:
    """Never blocks for longer than `reply_timeout_s`, and reconnects by itself."""

    def __init__(self, address: str, spec: ChannelSpec, reply_timeout_s: float) -> None:
        self._address = address
        self._spec = spec
        self._reply_timeout_s = reply_timeout_s
        self._socket: socket.socket | None = None
        self._poller = select.poll()
        self._free_indexes: list[int] = []
        self._pending: dict[int, RemoteRequest] = {}
        self._connect_at = 0.0
        self._connect()

    def __del__(self) -> None:
        self._disconnect()

    def send_request(self, request: RemoteRequest, max_wait_s: float) -> None:
        """Does nothing if the server is absent, warming up or out of slots."""
        if self._socket is None and time.monotonic() >= self._connect_at:
            self._connect()
        self._receive_replies()
        if self._free_indexes:
            index, now = self._free_indexes.pop(), time.monotonic()
            copy_tensors(list(request.inputs), self._slots[index].inputs)
            request.deadline_at, self._pending[index] = now + max_wait_s, request
            self._send_packet(REQUEST.pack(index, now, request.deadline_at))

    def poll_reply(self, request: RemoteRequest) -> None:
        self._receive_replies()
        if request.deadline_at and time.monotonic() > request.deadline_at + self._reply_timeout_s:
            log.warning("The inference server timed out; %s runs on the CPU", self._spec.model_name)
            self._disconnect()

    def wait_for_reply(self, request: RemoteRequest) -> None:
        request.deadline_at = now = time.monotonic()
        self._send_packet(REQUEST.pack(FLUSH_INDEX, now, now))
        while request.deadline_at is not None:
            self._poller.poll(50)
            self.poll_reply(request)

    def _connect(self) -> None:
        # New memory for each connection, so that a server that was stalled cannot write to it.
        descriptor = _create_memory_file()
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET | socket.SOCK_NONBLOCK)
        self._poller.register(self._socket, select.POLLIN)
        try:
            os.ftruncate(descriptor, self._spec.slot_count * self._spec.slot_bytes)
            self._slots = map_slots(self._spec, descriptor)
            self._socket.connect(self._address)
            socket.send_fds(self._socket, [self._spec.encode()], [descriptor])
        except OSError:
            self._disconnect()
        finally:
            os.close(descriptor)
        self._is_warm = False

    def _disconnect(self) -> None:
        if self._socket is not None:
            self._poller.unregister(self._socket)
            self._socket.close()
        for request in self._pending.values():
            request.deadline_at = None
        self._socket, self._free_indexes, self._pending = None, [], {}
        self._connect_at = time.monotonic() + RECONNECT_DELAY_S

    def _send_packet(self, packet: bytes) -> None:
        assert self._socket is not None
        try:
            self._socket.send(packet)
        except OSError:
            self._disconnect()

    def _receive_replies(self) -> None:
        while self._socket is not None:
            try:
                packet = self._socket.recv(MAX_PACKET_BYTES)
            except BlockingIOError:
                return
            except OSError:
                packet = b""
            if not packet:
                self._disconnect()
            elif not self._is_warm:
                self._is_warm = packet == READY
                self._free_indexes = list(reversed(range(len(self._slots))))
            else:
                for index in packet:
                    request = self._pending.pop(index)
                    request.outputs = [output.copy() for output in self._slots[index].outputs]
                    request.deadline_at = None
                    self._free_indexes.append(index)


def _create_memory_file() -> int:
    """Unlike /dev/shm, it has no size limit in a container and leaves nothing after a crash."""
    # A Python built on old headers, as conda's is, has no os.memfd_create.
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"steelsight", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    return descriptor
