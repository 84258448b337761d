"""The service's side of one worker: its cameras, commands and reports."""

import asyncio
import itertools
import time
from collections import Counter
from typing import Protocol

from service.plant.cameras import Strand, Tuyere
from service.processes.supervision import ProcessSupervisor
from service.workers.messages import (
    Assignment,
    CameraReport,
    ClipSaved,
    Command,
    Heartbeat,
    ImageOptions,
    ImageRequest,
    ImageResponse,
    Report,
    Start,
)
from service.workers.reconfiguration import (
    CamerasUpdated,
    UpdateCameras,
    ValidateCameras,
    ValidationResponse,
)

IMAGE_TIMEOUT_S = 3.0
MAX_PENDING_IMAGES = 128
VALIDATION_TIMEOUT_S = 30.0

type _Response = ImageResponse | ValidationResponse


class CameraListener(Protocol):
    """The main process's state of one camera."""

    def get_assignment(self) -> Assignment: ...
    def on_report(self, report: CameraReport) -> None: ...
    def on_worker_lost(self, reason: str) -> None: ...


class Supervisor(ProcessSupervisor[Heartbeat]):
    module = "service.workers"
    description = "its worker"

    def __init__(self, name: str, inference_address: str | None, service_started_at: float) -> None:
        super().__init__(name)
        self.listeners: dict[str, CameraListener] = {}
        self._inference_address = inference_address
        self._service_started_at = service_started_at
        self._request_ids = itertools.count()
        self._pending_requests: dict[int, asyncio.Future[_Response | None]] = {}
        self._unconfirmed_updates: Counter[str] = Counter()

    def send(self, command: Command | ValidateCameras | UpdateCameras) -> None:
        """Dropped while the worker is down: its replacement starts from `get_assignment`."""
        self._send_message(command)

    async def request_image(self, camera_id: str, options: ImageOptions) -> bytes | None:
        if self.heartbeat is None or len(self._pending_requests) >= MAX_PENDING_IMAGES:
            return None
        request = ImageRequest(camera_id, next(self._request_ids), options)
        response = await self._send_request(request, IMAGE_TIMEOUT_S)
        return response.content if isinstance(response, ImageResponse) else None

    async def validate_cameras(self, cameras: list[Tuyere | Strand]) -> tuple[str, ...]:
        """The errors of constructing these cameras' monitors. Waits for the worker to run."""
        deadline = time.monotonic() + VALIDATION_TIMEOUT_S
        # A worker that exits is asked only once more, in case these cameras crashed it.
        for _ in range(2):
            while self.heartbeat is None and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
            request = ValidateCameras(next(self._request_ids), cameras)
            response = await self._send_request(request, deadline - time.monotonic())
            if isinstance(response, ValidationResponse):
                return response.errors
        camera_ids = ", ".join(camera.id for camera in cameras)
        return (f"The worker {self.name} exited or timed out while loading {camera_ids}.",)

    def update_cameras(self, new_ids: list[str], removed_ids: list[str]) -> None:
        """Restart the pipelines of `new_ids` from their listeners, and drop `removed_ids`."""
        for camera_id in removed_ids:
            del self.listeners[camera_id]
        if new_ids or removed_ids:
            self._unconfirmed_updates.update(new_ids)
            assignments = [self.listeners[camera_id].get_assignment() for camera_id in new_ids]
            self.send(UpdateCameras(assignments, removed_ids))

    async def _send_request(
        self, request: ImageRequest | ValidateCameras, timeout_s: float
    ) -> _Response | None:
        """None if the worker exits or the timeout expires."""
        future: asyncio.Future[_Response | None] = asyncio.get_running_loop().create_future()
        self._pending_requests[request.request_id] = future
        self.send(request)
        try:
            return await asyncio.wait_for(future, timeout_s)
        except TimeoutError:
            return None
        finally:
            del self._pending_requests[request.request_id]

    def _create_start_message(self) -> Start:
        self._unconfirmed_updates.clear()
        assignments = [listener.get_assignment() for listener in self.listeners.values()]
        return Start(assignments, self._inference_address, self._service_started_at)

    def _handle_exit(self, reason: str) -> None:
        for future in self._pending_requests.values():
            if not future.done():
                future.set_result(None)
        for listener in self.listeners.values():
            listener.on_worker_lost(reason)

    def _handle_message(self, report: Report | ValidationResponse | CamerasUpdated) -> None:
        match report:
            case Heartbeat():
                self._record_heartbeat(report)
            case ImageResponse() | ValidationResponse():
                future = self._pending_requests.get(report.request_id)
                if future is not None and not future.done():
                    future.set_result(report)
            case CamerasUpdated():
                self._unconfirmed_updates.subtract(report.camera_ids)
            # A replaced pipeline's reports must not pass for those of the new configuration.
            case _ if listener := self.listeners.get(report.camera_id):
                if isinstance(report, ClipSaved) or not self._unconfirmed_updates[report.camera_id]:
                    listener.on_report(report)
