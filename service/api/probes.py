"""Health probes and Prometheus metrics."""

import math
from collections.abc import Iterator
from typing import Any

from fastapi import APIRouter, Request, Response
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from core.quality import Quality
from service.api.common import RuntimeDependency
from service.inference_server.metrics import InferenceCollector
from service.live.health import Health, get_health
from service.live.runtime import PlantRuntime
from service.live.status import CameraStatus
from service.protocols.plant_view import PlantView
from service.protocols.snapshot import SourceSnapshot
from service.protocols.tags import Tag

_UNAVAILABLE_RESPONSE: dict[int | str, dict[str, Any]] = {503: {"model": Health}}

router = APIRouter(tags=["health"])


@router.get("/healthz", responses=_UNAVAILABLE_RESPONSE)
async def get_liveness(runtime: RuntimeDependency, request: Request, response: Response) -> Health:
    """503 only when a restart would help. A lost camera or a full disk is 200 and `degraded`.

    Without a token where one is required, the details are omitted.
    """
    health = get_health(runtime)
    response.status_code = 200 if runtime.running else 503
    return health if request.scope["user"] else Health(status=health.status)


@router.get("/readyz", responses=_UNAVAILABLE_RESPONSE)
async def get_readiness(runtime: RuntimeDependency, request: Request, response: Response) -> Health:
    """200 once the workers have warmed up. It stays 200 during faults, for access to alarms."""
    return await get_liveness(runtime, request, response)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(runtime: RuntimeDependency) -> Response:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    registry.register(_PlantCollector(runtime))
    if inference_server := runtime.workers.inference_server:
        registry.register(InferenceCollector(inference_server))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _PlantCollector(Collector):
    def __init__(self, runtime: PlantRuntime) -> None:
        self._runtime = runtime
        self._families: dict[str, Metric] = {}

    def collect(self) -> Iterator[Metric]:
        runtime = self._runtime
        for source in PlantView(runtime).sources.values():
            status = runtime.sources[source.id].get_status()
            labels = {"type": status.message_type, "id": source.id}
            for quality in Quality:
                is_current = status.quality == quality
                help_text = "1 for the reading's quality"
                self._add_sample("quality", help_text, is_current, **labels, quality=quality)
            self._add_sample("age_seconds", "Since the reading's capture", status.age_s, **labels)
            snapshot = SourceSnapshot(status, {})
            for tag in source.tags:
                if tag.stored and tag.value_type in (bool, int, float):
                    self._add_field(tag, snapshot)
            if isinstance(status, CameraStatus):
                self._add_sample(
                    "in_service", "0 when taken out of service", status.in_service, **labels
                )
                self._add_sample(
                    "frames_processed_total", "Frames analysed", status.frames_processed, **labels
                )
                self._add_sample(
                    "frames_dropped_total",
                    "Frames lost or skipped",
                    status.frames_dropped,
                    **labels,
                )
        for alarm in runtime.alarms.values():
            if alarm.active:
                labels = alarm.model_dump(include={"source", "kind", "priority", "state"})
                self._add_sample("alarm_active", "1 for each active alarm", 1, **labels)
        for worker in get_health(runtime).workers:
            labels = {"worker": worker.name}
            self._add_sample("worker_up", "1 while it runs", worker.running, **labels)
            self._add_sample(
                "worker_on_cuda", "1 while it uses the GPU", worker.device == "cuda", **labels
            )
            self._add_sample("worker_restarts_total", "Process restarts", worker.restarts, **labels)
        has_storage_fault = bool(runtime.recorder.fault or runtime.history.fault)
        self._add_sample("storage_fault", "1 while the disk cannot be written", has_storage_fault)
        for name in runtime.plant.protocol_tables:
            has_fault = name in runtime.publisher_faults
            self._add_sample(
                "publisher_fault", "1 while it cannot publish", has_fault, protocol=name
            )
        self._add_sample("stream_clients", "Open WebSockets", len(runtime.broadcast.outboxes))
        self._add_sample("ticks_total", "Advances while processing runs", runtime.ticks)
        return iter(self._families.values())

    def _add_field(self, tag: Tag, source: SourceSnapshot) -> None:
        """A mapping's key becomes the label `key`, and a tuple's index the label `index`."""
        name_parts, labels = (
            [source.status.message_type.replace("-", "_")],
            {"id": source.status.id},
        )
        for position, part in enumerate(tag.path):
            if position in tag.key_positions:
                labels["index" if isinstance(part, int) else "key"] = str(part)
            else:
                name_parts.append(str(part))
        name, value = "_".join(name_parts), tag.read(source).value
        if tag.is_array:
            for index, element in enumerate(value or ()):
                self._add_sample(name, "NaN while unknown", element, **labels, element=str(index))
        else:
            self._add_sample(name, "NaN while unknown", value, **labels)

    def _add_sample(self, name: str, help_text: str, value: float | None, **labels: str) -> None:
        name = f"steelsight_{name}"
        if name not in self._families:
            family = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            self._families[name] = family(name, help_text)
        self._families[name].add_sample(name, labels, math.nan if value is None else float(value))
