"""The set of workers, and the assignment of cameras to them."""

import asyncio
import itertools
import os
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from typing import Any

from core.errors import UserError
from service.inference_server.supervisor import InferenceSupervisor, select_server_device
from service.plant.address import parse_genicam_serial
from service.plant.cameras import Strand, Tuyere
from service.plant.schema import Server
from service.plant.sharing import SourceKey, get_source_key
from service.processes.supervision import ProcessSupervisor
from service.workers.supervisor import Supervisor

MAX_DEFAULT_WORKER_COUNT = 4

type CameraAssignment = Mapping[str, Supervisor]


class WorkerPool:
    """A change has three steps: `assign_cameras`, `validate_cameras` and `apply_assignment`."""

    def __init__(self, server: Server, service_started_at: float, tasks: asyncio.TaskGroup) -> None:
        self.supervisors: list[Supervisor] = []
        device = select_server_device(server)
        self.inference_server = InferenceSupervisor(device) if device else None
        self._inference_address = self.inference_server.address if self.inference_server else None
        self._server = server
        self._service_started_at = service_started_at
        self._task_group = tasks
        self._tasks: dict[ProcessSupervisor[Any], asyncio.Task[None]] = {}
        self._supervisors_by_source: dict[SourceKey, Supervisor] = {}

    def assign_cameras(self, cameras: Sequence[Tuyere | Strand]) -> CameraAssignment:
        """Each camera's supervisor, by id. An open source stays in its worker.

        Vendor code can hang or crash, so a GenICam source has its own worker. Dehazing is slow, so
        strands never share a worker with tuyeres.
        """
        keys = {camera.id: get_source_key(camera) for camera in cameras}
        by_source = dict(self._supervisors_by_source)
        camera_counts = Counter(by_source[key] for key in keys.values() if key in by_source)
        candidates = list(self.supervisors)
        for camera in cameras:
            key = keys[camera.id]
            if key not in by_source:
                by_source[key] = self._select_supervisor(camera, candidates, camera_counts)
            if key not in self._supervisors_by_source:
                camera_counts[by_source[key]] += 1
        return {camera_id: by_source[key] for camera_id, key in keys.items()}

    async def validate_cameras(
        self, cameras: Sequence[Tuyere | Strand], assignment: CameraAssignment
    ) -> None:
        """Construct each camera's monitor in its worker, and raise `UserError` if any fails."""
        cameras_by_supervisor: dict[Supervisor, list[Tuyere | Strand]] = {}
        for camera in cameras:
            cameras_by_supervisor.setdefault(assignment[camera.id], []).append(camera)
            self._start_process(assignment[camera.id])
        results = await asyncio.gather(
            *(supervisor.validate_cameras(own) for supervisor, own in cameras_by_supervisor.items())
        )
        if errors := list(itertools.chain(*results)):
            raise UserError("\n".join(errors))

    def apply_assignment(
        self, cameras: Sequence[Tuyere | Strand], assignment: CameraAssignment, new_ids: Set[str]
    ) -> None:
        """Call it once the cameras of `new_ids` have registered their listeners."""
        self._supervisors_by_source = {get_source_key(c): assignment[c.id] for c in cameras}
        self.supervisors = list(dict.fromkeys(assignment.values()))
        for supervisor in self.supervisors:
            supervisor.update_cameras(
                [
                    key
                    for key in supervisor.listeners
                    if key in new_ids and assignment[key] is supervisor
                ],
                [key for key in supervisor.listeners if assignment.get(key) is not supervisor],
            )

    async def start_workers(self) -> None:
        """Returns after every warm-up. Raises `UserError` if a monitor cannot be constructed."""
        for supervisor in self.supervisors:
            self._start_process(supervisor)
        if self.inference_server:
            self._start_process(self.inference_server)
            if self._server.device == "cuda":
                await self.inference_server.require_device()
        for supervisor in self.supervisors:
            await supervisor.first_start_finished.wait()
            if supervisor.heartbeat and supervisor.heartbeat.refusals:
                raise UserError("\n".join(supervisor.heartbeat.refusals))

    def stop_unused_workers(self) -> None:
        for supervisor in self._tasks.keys() - set(self.supervisors):
            if isinstance(supervisor, Supervisor):
                supervisor.listeners.clear()
                self._tasks.pop(supervisor).cancel()

    async def stop_workers(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)
        if self.inference_server:
            self.inference_server.close()

    def _start_process(self, supervisor: ProcessSupervisor[Any]) -> None:
        if supervisor not in self._tasks:
            self._tasks[supervisor] = self._task_group.create_task(supervisor.run())

    def _select_supervisor(
        self,
        camera: Tuyere | Strand,
        candidates: list[Supervisor],
        camera_counts: Counter[Supervisor],
    ) -> Supervisor:
        """The least loaded of `candidates`, or a new one, which is appended to them."""
        if parse_genicam_serial(camera.source):
            return Supervisor(
                f"genicam-{camera.id}", self._inference_address, self._service_started_at
            )
        worker_count = min(os.process_cpu_count() or 1, MAX_DEFAULT_WORKER_COUNT)
        prefix = "strands"
        if isinstance(camera, Tuyere):
            prefix, worker_count = "video", self._server.video_workers or worker_count
        existing = {supervisor.name: supervisor for supervisor in candidates}
        name = min(
            (f"{prefix}-{index + 1}" for index in range(worker_count)),
            key=lambda n: (camera_counts[existing[n]], 0) if n in existing else (0, 1),
        )
        if name not in existing:
            candidates.append(Supervisor(name, self._inference_address, self._service_started_at))
        return existing.get(name) or candidates[-1]
