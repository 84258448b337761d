"""The interface of an output protocol, and the code that runs the configured ones."""

import asyncio
import logging
from abc import abstractmethod
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from core.settings import Settings
from service.alarms.records import Alarm
from service.live.status import Status
from service.protocols.plant_view import PlantView

if TYPE_CHECKING:
    from service.live.runtime import PlantRuntime
    from service.plant.schema import Plant

SOURCE_CHECK_INTERVAL_S = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourcesChanged:
    """`view.sources` and `view.plant` have been replaced, as after a configuration reload."""


type Update = Status | Alarm | SourcesChanged


class Publisher[SettingsType: ProtocolSettings]:
    """A protocol pushes the updates that it is given, or answers requests from `view`."""

    def __init__(self, settings: SettingsType, view: PlantView) -> None:
        self.settings = settings
        self.view = view

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        """Hold the protocol's sockets and tasks while the service runs."""
        yield

    def publish(self, update: Update) -> None:
        """Called in the event loop, so it must not block. An alarm is already on disk."""


class ProtocolSettings(Settings):
    """A protocol's table in the plant file."""

    reloadable_keys: ClassVar[frozenset[str]] = frozenset()
    """The keys that a configuration reload applies. The others need a restart."""

    @abstractmethod
    def create_publisher(self, view: PlantView) -> Publisher[Any]: ...

    def validate_plant(self, plant: Plant) -> None:
        """Raise ValueError if this table conflicts with the rest of `plant`."""

    def validate_files(self) -> None:
        """Raise UserError if a file that this table names is unusable."""


@asynccontextmanager
async def run_publishers(runtime: PlantRuntime) -> AsyncIterator[None]:
    if not runtime.plant.protocols:
        yield
        return
    # A soft sensor's unit arrives with its first reading.
    while not runtime.ticks:
        await asyncio.sleep(0.02)
    view = PlantView(runtime)
    publishers = [settings.create_publisher(view) for settings in runtime.plant.protocols]

    def dispatch_update(update: Update) -> None:
        for publisher in publishers:
            try:
                publisher.publish(update)
            except Exception:
                # The caller is the alarm path, which one protocol's failure must not stop.
                log.exception("%s failed to publish an update", type(publisher).__name__)

    async def watch_sources() -> None:
        while True:
            await asyncio.sleep(SOURCE_CHECK_INTERVAL_S)
            if view.refresh_sources():
                dispatch_update(SourcesChanged())

    async with AsyncExitStack() as stack:
        runtime.broadcast.listeners.append(dispatch_update)
        stack.callback(runtime.broadcast.listeners.remove, dispatch_update)
        for publisher in publishers:
            await stack.enter_async_context(publisher.serve())
        await stack.enter_async_context(run_in_background(watch_sources()))
        yield


@asynccontextmanager
async def run_in_background(coroutine: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `coroutine` until the block ends. If it fails, the block ends with its exception."""
    try:
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(coroutine)
            yield
            task.cancel()
    except ExceptionGroup as group:
        # Unwrapped, so that a UserError reaches the user as one.
        raise group.exceptions[0] from group.exceptions[0].__cause__
