"""A Sparkplug B 3.0 edge node. Each source is a device, and each of its tags a metric."""

import itertools
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.message import DecodeError
from pydantic import BaseModel, ValidationError

from service.alarms.records import Alarm
from service.protocols.mqtt.message_format import Message, MessageFormat
from service.protocols.mqtt.settings import MqttSettings
from service.protocols.mqtt.sparkplug_payload import Payload, add_metric
from service.protocols.plant_view import PlantView, SourceDescription
from service.protocols.snapshot import SourceSnapshot
from service.protocols.tags import UNKNOWN_VALUE, Tag, TagValue

NAMESPACE = "spBv1.0"
REBIRTH_METRIC = "Node Control/Rebirth"
ALARM_METRIC = "alarm_event"


class _HostState(BaseModel):
    online: bool
    timestamp: int


@dataclass
class _Device:
    source: SourceDescription
    sent_values: dict[str, TagValue] = field(default_factory=dict)


class SparkplugFormat(MessageFormat):
    def __init__(self, settings: MqttSettings, view: PlantView, connection_index: int) -> None:
        super().__init__(settings, view, connection_index)
        self.subscriptions = (self._build_topic("NCMD"),)
        if settings.primary_host_id:
            self.subscriptions += (f"{NAMESPACE}/STATE/{settings.primary_host_id}",)
            self.wait_reason = f"the primary host {settings.primary_host_id} is not online"
        self._host_online_since_ms = 0
        self._needs_birth = True
        self._was_stalled = False
        self._devices: dict[str, _Device] = {}
        self._sequence = itertools.cycle(range(256))

    def encode_death(self) -> Message:
        payload = _create_payload()
        add_metric(payload, "bdSeq", int, self._connection_index % 256)
        return Message(self._build_topic("NDEATH"), payload.SerializeToString(), qos=1)

    def encode_state(self, changed_ids: Collection[str]) -> Iterator[Message]:
        if self._needs_birth:
            yield self._encode_node_birth()
        sources = self._view.sources
        for source_id, device in list(self._devices.items()):
            if sources.get(source_id) != device.source:
                del self._devices[source_id]
                yield self._encode_message("DDEATH", _create_payload(), source_id)
        is_stalled = self._view.take_snapshot(()).tick_count is None
        if is_stalled or self._was_stalled:
            changed_ids = sources.keys()
        self._was_stalled = is_stalled
        source_ids = [i for i in sources if i in changed_ids or i not in self._devices]
        snapshot = self._view.take_snapshot(source_ids)
        for source_id in source_ids:
            yield from self._encode_device(sources[source_id], snapshot.sources.get(source_id))

    def encode_alarm(self, alarm: Alarm, *, is_delayed: bool) -> Message:
        payload = _create_payload()
        metric = add_metric(payload, ALARM_METRIC, str, alarm.model_dump_json())
        if is_delayed:
            metric.is_historical = True
        return self._encode_message("NDATA", payload)

    def handle_message(self, message: Message) -> None:
        with suppress(DecodeError, ValidationError):
            if message.topic != self._build_topic("NCMD"):
                self._handle_host_state(_HostState.model_validate_json(message.payload))
            elif not message.retain:
                metrics = Payload.FromString(message.payload).metrics
                if any(m.name == REBIRTH_METRIC and m.boolean_value for m in metrics):
                    self._needs_birth = True

    def _handle_host_state(self, state: _HostState) -> None:
        # An older timestamp is the will of the host's previous session.
        if state.timestamp < self._host_online_since_ms:
            return
        if state.online:
            self._host_online_since_ms, self.wait_reason = state.timestamp, None
        elif self.wait_reason is None:
            raise ConnectionError("the primary host went offline")

    def _encode_node_birth(self) -> Message:
        self._needs_birth = False
        self._devices.clear()
        self._sequence = itertools.cycle(range(256))
        payload = _create_payload()
        add_metric(payload, "bdSeq", int, self._connection_index % 256)
        add_metric(payload, REBIRTH_METRIC, bool, False)
        add_metric(payload, ALARM_METRIC, str, None)
        return self._encode_message("NBIRTH", payload)

    def _encode_device(
        self, source: SourceDescription, snapshot: SourceSnapshot | None
    ) -> Iterator[Message]:
        """Its birth, or else the metrics that have changed."""
        is_birth = source.id not in self._devices
        sent_values = self._devices.setdefault(source.id, _Device(source)).sent_values
        is_known = snapshot is not None and snapshot.status.collection == source.collection
        payload = _create_payload()
        for tag in source.tags:
            name = _get_metric_name(tag)
            value = tag.read(snapshot) if snapshot and is_known else UNKNOWN_VALUE
            if sent_values.get(name) != value:
                sent_values[name] = value
                value_type = str if tag.is_array else tag.value_type
                unit = tag.unit if is_birth else None
                add_metric(payload, name, value_type, value.value, quality=value.quality, unit=unit)
        if payload.metrics:
            yield self._encode_message("DBIRTH" if is_birth else "DDATA", payload, source.id)

    def _encode_message(self, message_type: str, payload: Any, *device_id: str) -> Message:
        payload.seq = next(self._sequence)
        return Message(self._build_topic(message_type, *device_id), payload.SerializeToString())

    def _build_topic(self, message_type: str, *device_id: str) -> str:
        settings = self._settings
        return "/".join((NAMESPACE, settings.group_id, message_type, settings.node_id, *device_id))


def _create_payload() -> Any:
    # The time of sending, which hosts require to be monotonic. The metric `time` is the capture's.
    return Payload(timestamp=int(time.time() * 1000))


def _get_metric_name(tag: Tag) -> str:
    """Hosts make a directory tree of the names, so a metric cannot also be a prefix."""
    return "/".join(map(str, tag.path)) + ("/active" if tag.alarm_kind else "")
