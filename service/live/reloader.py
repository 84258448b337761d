"""Applies changes of the plant file to the running plant."""

import asyncio
import logging
from typing import TYPE_CHECKING

from pydantic import ValidationError

from core.errors import UserError
from service.plant.changes import PlantChanges, PlantSnapshot, compare_plants, get_file_digest
from service.plant.load import load_plant
from service.plant.schema import Plant
from service.plant.validation import validate_plant_files

if TYPE_CHECKING:
    from service.live.runtime import PlantRuntime

POLL_INTERVAL_S = 1.0

log = logging.getLogger(__name__)


class PlantReloader:
    def __init__(self, runtime: PlantRuntime, running: PlantSnapshot) -> None:
        self.pending_changes = PlantChanges()
        """How the plant file differs from the running plant."""
        self.file_error: str | None = None
        """Why the plant file cannot be loaded."""
        self._runtime = runtime
        self._running = running
        self._parsed: tuple[str | None, Plant | str] | None = None
        """The plant file's digest, and its plant or its error."""
        self._lock = asyncio.Lock()

    async def reload(self, user: str) -> PlantChanges:
        """Apply the plant file. Raises `UserError`, and changes nothing, if it is invalid."""
        async with self._lock:
            try:
                changes = await self._apply(await asyncio.to_thread(self._read_plant_file), user)
            except UserError as error:
                log.error("The reload by %s changed nothing: %s", user, error)
                await self._detect_changes()
                raise
            self.pending_changes = PlantChanges(restart_required=changes.restart_required)
            self.file_error = None
            return changes

    async def run_change_detection(self) -> None:
        while True:
            await asyncio.sleep(POLL_INTERVAL_S)
            async with self._lock:
                await self._detect_changes()

    async def _detect_changes(self) -> None:
        try:
            edited = await asyncio.to_thread(self._read_plant_file)
        except UserError as error:
            self.pending_changes, self.file_error = PlantChanges(), str(error)
        else:
            _, self.pending_changes = compare_plants(self._running, edited)
            self.file_error = None

    def _read_plant_file(self) -> PlantSnapshot:
        digest, parsed = get_file_digest(self._running.path), self._parsed
        if parsed is None or parsed[0] != digest:
            try:
                parsed = (digest, load_plant(self._running.path))
            except UserError as error:
                parsed = (digest, str(error))
            self._parsed = parsed
        if isinstance(parsed[1], str):
            raise UserError(parsed[1])
        return PlantSnapshot.capture(self._running.path, parsed[1])

    async def _apply(self, edited: PlantSnapshot, user: str) -> PlantChanges:
        plant, changes = compare_plants(self._running, edited)
        if changes.restart_required:
            _validate_with_running_settings(plant, changes)
        new_ids = {*changes.added, *changes.changed}
        # An unchanged source is not validated again: its files may be large.
        new_sources = {
            "strands": tuple(s for s in plant.strands if s.id in new_ids),
            "soft_sensors": tuple(s for s in plant.soft_sensors if s.id in new_ids),
        }
        await asyncio.to_thread(validate_plant_files, edited.plant.model_copy(update=new_sources))
        workers = self._runtime.workers
        assignment = workers.assign_cameras(plant.cameras)
        try:
            await workers.validate_cameras(
                [c for c in plant.cameras if c.id in new_ids], assignment
            )
            await self._runtime.install_plant(plant, new_ids, assignment, user)
        finally:
            workers.stop_unused_workers()
        self._running = PlantSnapshot(edited.path, plant, edited.digests)
        level = logging.WARNING if changes.restart_required else logging.INFO
        log.log(level, "Configuration reloaded by %s: %s", user, changes.describe())
        self._runtime.recorder.record_audit(user, "config-reload", None, detail=changes.describe())
        await self._runtime.recorder.wait_until_saved()
        return changes


def _validate_with_running_settings(plant: Plant, changes: PlantChanges) -> None:
    """The edited tables were validated against settings that are not yet in effect."""
    try:
        Plant.model_validate(dict(plant), by_name=True)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise UserError(
            f"Restart the service to apply {', '.join(changes.restart_required)}. "
            f"With the running values: {problem}."
        ) from None
