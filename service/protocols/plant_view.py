"""What a publisher can see of the running plant."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from inference.alarms import AlarmKind, Collection
from service.alarms.records import Alarm
from service.live.signals import SignalUpdate
from service.protocols.snapshot import STALLED, Snapshot, SourceSnapshot
from service.protocols.tags import Tag, TagLayout, build_tags
from service.store.database import StorageError

if TYPE_CHECKING:
    from service.live.runtime import PlantRuntime
    from service.plant.schema import Plant


@dataclass(frozen=True)
class SourceDescription:
    id: str
    layout: TagLayout

    @property
    def collection(self) -> Collection:
        return self.layout.status_type.collection

    @property
    def tags(self) -> tuple[Tag, ...]:
        return build_tags(self.layout)


class PlantView:
    """Call its methods in the service's event loop, which makes each of them atomic."""

    def __init__(self, runtime: PlantRuntime) -> None:
        self.plant: Plant = runtime.plant
        self.sources: Mapping[str, SourceDescription] = {}
        """Replaced, never mutated, so that another thread may read it."""
        self._runtime = runtime
        self.refresh_sources()

    def refresh_sources(self) -> bool:
        """Follow a configuration reload, and new mapping keys. Return whether anything changed."""
        is_reloaded = self._runtime.plant is not self.plant
        self.plant = self._runtime.plant
        regions = {strand.id: strand.regions for strand in self.plant.strands}
        sources = {}
        for source_id, source in self._runtime.sources.items():
            status = source.get_status()
            if source_id in self.sources and not is_reloaded:
                layout = self.sources[source_id].layout
            else:
                layout = TagLayout(type(status)).include_regions(regions.get(source_id, {}))
            sources[source_id] = SourceDescription(source_id, layout.include_status(status))
        if has_changed := is_reloaded or sources != self.sources:
            self.sources = sources
        return has_changed

    def take_snapshot(self, source_ids: Iterable[str]) -> Snapshot:
        """A source that no longer exists is omitted."""
        runtime = self._runtime
        if not runtime.running:
            return STALLED
        active_alarms = defaultdict[str, dict[AlarmKind, Alarm]](dict)
        for alarm in runtime.alarms.values():
            if alarm.active:
                active_alarms[alarm.source][alarm.kind] = alarm
        sources = {
            source_id: SourceSnapshot(source.get_status(), active_alarms[source_id])
            for source_id in source_ids
            if (source := runtime.sources.get(source_id))
        }
        return Snapshot(runtime.ticks, sources)

    def post_signals(self, updates: Mapping[str, SignalUpdate]) -> None:
        self._runtime.post_signals(updates)

    def set_fault(self, table_name: str, message: str | None) -> None:
        """Report a publisher's fault in /healthz and /metrics. None withdraws it."""
        self._runtime.publisher_faults.pop(table_name, None)
        if message:
            self._runtime.publisher_faults[table_name] = message

    async def read_alarms_since_start(self) -> list[Alarm]:
        """The listed alarms, and those that ended while the service was starting. Oldest first."""
        start_s = time.time() - (time.monotonic() - self._runtime.started_at)
        stored = []
        with suppress(StorageError):
            stored = await self._runtime.journal.find_alarms(start_s, math.inf, 10_000)
        alarms = {alarm.id: alarm for alarm in (*stored, *self.list_alarms())}
        return sorted(alarms.values(), key=lambda alarm: alarm.raised)

    def list_alarms(self) -> list[Alarm]:
        """Those that are active or need acknowledgement."""
        return list(self._runtime.alarms.values())
