"""The server's loop: it queues requests by model and shape, and runs each queue as a batch."""

import logging
import math
import os
import selectors
import socket
import struct
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from core.errors import UserError
from inference.archive import get_versioned_name
from inference.batch_runner import BatchRunner, find_cuda_error
from service.inference_server.protocol import (
    FLUSH_INDEX,
    MAX_PACKET_BYTES,
    READY,
    REQUEST,
    ChannelSpec,
    Slot,
    copy_tensors,
    map_slots,
)
from service.inference_server.status import MAX_WARM_UP_S, ModelStatistics, ServerHeartbeat

HEARTBEAT_PERIOD_S = 0.5
WARM_UP_POLL_INTERVAL_S = 0.05
# An unused model is unloaded after this long, and one that failed to load is tried again.
QUEUE_EXPIRY_S = 60.0
_CREDENTIALS = struct.Struct("iII")  # struct ucred: pid, uid, gid

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Connection:
    socket: socket.socket
    queue: BatchQueue | None = None
    slots: list[Slot] = field(default_factory=list)


class QueuedRequest(NamedTuple):
    connection: Connection
    slot_index: int
    submitted_at: float
    deadline_at: float


@dataclass(eq=False)
class BatchQueue:
    spec: ChannelSpec
    warm_up: Future[BatchRunner]
    used_at: float
    runner: BatchRunner | None = None
    error: str | None = None
    requests: list[QueuedRequest] = field(default_factory=list)
    flush_count: int = 0
    """A worker is blocked on one of this many oldest requests."""

    def get_due_time(self) -> float:
        if self.runner is None or not self.requests:
            return math.inf
        if self.flush_count or len(self.requests) >= self.runner.max_batch_size:
            return 0.0
        return self.requests[0].deadline_at


class InferenceServer:
    """An error in a batch ends the process, because a CUDA context does not recover from one."""

    def __init__(
        self,
        listener: socket.socket,
        send_heartbeat: Callable[[ServerHeartbeat], None],
        *,
        cuda: bool,
    ) -> None:
        self._listener = listener
        self._send_heartbeat = send_heartbeat
        self._cuda = cuda
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)
        self._connections: set[Connection] = set()
        self._queues: dict[ChannelSpec, BatchQueue] = {}
        # In a thread, so that heartbeats and the other models' batches continue.
        self._warm_up_executor = ThreadPoolExecutor(1)
        self._warm_up_started_at = math.inf
        self._statistics: defaultdict[str, ModelStatistics] = defaultdict(ModelStatistics)
        self._device_error = find_cuda_error() if cuda else None

    def serve_forever(self) -> None:
        heartbeat_at = 0.0
        while True:
            now = time.monotonic()
            warming_up = self._finish_warm_ups()
            if now >= heartbeat_at:
                heartbeat_at = now + HEARTBEAT_PERIOD_S
                self._expire_queues(now)
                self._report_status(warming_up=warming_up)
            wake_at = min([heartbeat_at, *(q.get_due_time() for q in self._queues.values())])
            self._receive_packets(min(wake_at - now, WARM_UP_POLL_INTERVAL_S if warming_up else 1))
            now = time.monotonic()
            if due := [queue for queue in self._queues.values() if queue.get_due_time() <= now]:
                self._run_batch(
                    min(due, key=lambda q: (q.spec.priority, q.requests[0].deadline_at))
                )

    def _report_status(self, *, warming_up: bool) -> None:
        errors = [self._device_error, *(queue.error for queue in self._queues.values())]
        unique_errors = tuple(dict.fromkeys(filter(None, errors)))
        self._send_heartbeat(ServerHeartbeat(warming_up, unique_errors, dict(self._statistics)))

    def _receive_packets(self, timeout_s: float) -> None:
        for key, _ in self._selector.select(timeout_s):
            if key.data is None:
                self._accept_connection()
                continue
            try:
                while self._receive_packet(key.data):
                    pass
            except BlockingIOError:
                continue
            except ConnectionError:
                pass
            self._close_connection(key.data)

    def _accept_connection(self) -> None:
        peer, _ = self._listener.accept()
        # An abstract socket has no file permissions.
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        if _CREDENTIALS.unpack(credentials)[1] != os.geteuid():
            peer.close()
            return
        peer.setblocking(False)
        connection = Connection(peer)
        self._connections.add(connection)
        self._selector.register(peer, selectors.EVENT_READ, connection)

    def _receive_packet(self, connection: Connection) -> bool:
        """Returns False once the worker has closed the connection."""
        if (queue := connection.queue) is None:
            return self._open_channel(connection)
        if not (packet := connection.socket.recv(REQUEST.size)):
            return False
        request = QueuedRequest(connection, *REQUEST.unpack(packet))
        if request.slot_index == FLUSH_INDEX:
            queue.flush_count = len(queue.requests)
        else:
            queue.requests.append(request)
        return True

    def _open_channel(self, connection: Connection) -> bool:
        packet, descriptors, _, _ = socket.recv_fds(connection.socket, MAX_PACKET_BYTES, 1)
        if not descriptors:
            return False
        spec = ChannelSpec.decode(packet)
        connection.slots = map_slots(spec, descriptors[0])
        os.close(descriptors[0])
        if spec not in self._queues:
            # Sent first: ONNX Runtime can hold the GIL, and so the next heartbeat, while it loads.
            self._report_status(warming_up=True)
            warm_up = self._warm_up_executor.submit(self._create_runner, spec)
            self._queues[spec] = BatchQueue(spec, warm_up, time.monotonic())
        connection.queue = self._queues[spec]
        self._announce_ready(connection)
        return True

    def _create_runner(self, spec: ChannelSpec) -> BatchRunner:
        self._warm_up_started_at, path = time.monotonic(), Path(spec.path)
        try:
            runner = BatchRunner(path, spec.input_shapes, cuda=self._cuda)
        finally:
            self._warm_up_started_at = math.inf
        if get_versioned_name(path) != spec.model_name:
            raise UserError(f"{path} has changed since it was loaded. Reload the plant file.")
        return runner

    def _finish_warm_ups(self) -> bool:
        """Returns whether any is still running."""
        if time.monotonic() - self._warm_up_started_at > MAX_WARM_UP_S:
            raise TimeoutError(f"a warm-up took over {MAX_WARM_UP_S:.0f} s")
        cold_queues = [q for q in self._queues.values() if q.runner is None and q.error is None]
        finished_queues = [queue for queue in cold_queues if queue.warm_up.done()]
        warming_up = len(finished_queues) < len(cold_queues)
        for queue in finished_queues:
            if error := queue.warm_up.exception():
                log.error("%s runs in the workers: %s", queue.spec.model_name, error)
                queue.error, queue.used_at = str(error), time.monotonic()
            else:
                queue.runner, self._device_error = queue.warm_up.result(), None
            # Before any batch, so that a hang in it has the short timeout.
            self._report_status(warming_up=warming_up)
            for connection in self._connections:
                if connection.queue is queue:
                    self._announce_ready(connection)
        return warming_up

    def _announce_ready(self, connection: Connection) -> None:
        if connection.queue is not None and connection.queue.runner is not None:
            self._send_packet(connection, READY)

    def _expire_queues(self, now: float) -> None:
        for queue in list(self._queues.values()):
            connections = [c for c in self._connections if c.queue is queue]
            if connections and queue.error is None:
                queue.used_at = now
            elif queue.warm_up.done() and now - queue.used_at > QUEUE_EXPIRY_S:
                del self._queues[queue.spec]
                for connection in connections:
                    self._close_connection(connection)

    def _run_batch(self, queue: BatchQueue) -> None:
        assert queue.runner is not None
        batch = queue.requests[: queue.runner.max_batch_size]
        del queue.requests[: len(batch)]
        queue.flush_count = max(0, queue.flush_count - len(batch))
        slots = [request.connection.slots[request.slot_index] for request in batch]
        results = queue.runner.run_batch([slot.inputs for slot in slots])
        statistics, now = self._statistics[queue.spec.model_name], time.monotonic()
        statistics.batch_sizes.add_value(len(batch))
        replies: defaultdict[Connection, bytearray] = defaultdict(bytearray)
        for request, slot, outputs in zip(batch, slots, results, strict=True):
            copy_tensors(outputs, slot.outputs)
            replies[request.connection].append(request.slot_index)
            statistics.latencies_s.add_value(now - request.submitted_at)
        for connection, slot_indexes in replies.items():
            self._send_packet(connection, bytes(slot_indexes))

    def _send_packet(self, connection: Connection, packet: bytes) -> None:
        try:
            connection.socket.send(packet)
        except OSError:
            # The next read then finds the end of the stream, and closes the connection.
            connection.socket.shutdown(socket.SHUT_RDWR)

    def _close_connection(self, connection: Connection) -> None:
        self._connections.remove(connection)
        self._selector.unregister(connection.socket)
        connection.socket.close()
        if queue := connection.queue:
            queue.requests = [r for r in queue.requests if r.connection is not connection]
            queue.flush_count = min(queue.flush_count, len(queue.requests))
