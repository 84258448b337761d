"""The interface between the connection and a payload format, and the JSON format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import NamedTuple

from pydantic_core import to_json

from service.alarms.records import Alarm
from service.protocols.mqtt.settings import MqttSettings
from service.protocols.plant_view import PlantView


class Message(NamedTuple):
    topic: str
    payload: bytes
    qos: int = 0
    retain: bool = False


class MessageFormat(ABC):
    """The state of one connection."""

    subscriptions: tuple[str, ...] = ()
    wait_reason: str | None = None
    """Why nothing may be published yet."""

    def __init__(self, settings: MqttSettings, view: PlantView, connection_index: int) -> None:
        self._settings = settings
        self._view = view
        self._connection_index = connection_index

    @abstractmethod
    def encode_death(self) -> Message:
        """The will, which is also sent before an orderly disconnection."""

    @abstractmethod
    def encode_state(self, changed_ids: Collection[str]) -> Iterator[Message]:
        """Called first, after each change, and once a second."""

    @abstractmethod
    def encode_alarm(self, alarm: Alarm, *, is_delayed: bool) -> Message: ...

    def handle_message(self, message: Message) -> None:  # noqa: B027
        """Raises ConnectionError to end the connection."""


class JsonFormat(MessageFormat):
    """Only the status is retained, and the will replaces it, so no stale value is ever served."""

    _sent_alarms: list[Alarm] | None = None
    _is_status_sent = False

    def encode_death(self) -> Message:
        return self._encode_status(None)

    def encode_state(self, changed_ids: Collection[str]) -> Iterator[Message]:
        snapshot = self._view.take_snapshot(changed_ids)
        is_stalled = snapshot.tick_count is None
        alarms = None if is_stalled else self._view.list_alarms()
        if not self._is_status_sent or alarms != self._sent_alarms:
            self._is_status_sent, self._sent_alarms = True, alarms
            yield self._encode_status(alarms)
        for source_id, source in snapshot.sources.items():
            topic = self._build_topic(source.status.collection, source_id)
            yield Message(topic, source.status.model_dump_json().encode())

    def encode_alarm(self, alarm: Alarm, *, is_delayed: bool) -> Message:
        topic = self._build_topic("alarms", alarm.source, alarm.kind)
        return Message(topic, alarm.model_dump_json().encode(), qos=1)

    def _encode_status(self, alarms: list[Alarm] | None) -> Message:
        payload = to_json({"online": alarms is not None, "alarms": alarms})
        return Message(self._build_topic("status"), payload, qos=1, retain=True)

    def _build_topic(self, *levels: str) -> str:
        return "/".join((self._settings.topic_prefix, self._settings.node_id, *levels))
