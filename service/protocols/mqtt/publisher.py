"""The connection to the broker. Readings are sent at most once, and alarms at least once."""

import asyncio
import itertools
import logging
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing, suppress

import aiomqtt

from service.alarms.records import Alarm
from service.live.status import Status
from service.protocols.mqtt.alarm_queue import AlarmQueue
from service.protocols.mqtt.message_format import JsonFormat, Message, MessageFormat
from service.protocols.mqtt.settings import MqttSettings
from service.protocols.mqtt.sparkplug import SparkplugFormat
from service.protocols.plant_view import PlantView
from service.protocols.publisher import Publisher, Update, run_in_background

KEEP_ALIVE_S = 5
REQUEST_TIMEOUT_S = 10.0
MIN_RETRY_S, MAX_RETRY_S = 0.5, 5.0
REPLAY_DELAY_S = 3.0
"""After a broker's restart, its subscribers need time to reconnect before the backlog is sent."""
QUEUE_SAVE_INTERVAL_S = 0.5
_BATCH_SIZE = 50
_FORMATS: dict[str, type[MessageFormat]] = {"json": JsonFormat, "sparkplug": SparkplugFormat}

log = logging.getLogger(__name__)


class MqttPublisher(Publisher[MqttSettings]):
    def __init__(self, settings: MqttSettings, view: PlantView) -> None:
        super().__init__(settings, view)
        self._tls_context = settings.create_tls_context()
        self._queue = AlarmQueue(view.plant.server.data_dir)
        self._early_alarms: list[Alarm] | None = []
        """Those that arrive before the stored queue is loaded."""
        self._changed_ids: set[str] = set()
        self._has_updates = asyncio.Event()
        self._fault: str | None = None
        self._retry_s = MIN_RETRY_S

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        # Its errors are reported by `_set_fault`, once.
        logging.getLogger("mqtt").setLevel(logging.CRITICAL)
        with closing(self._queue):
            await self._queue.open()
            startup_alarms = await self.view.read_alarms_since_start()
            for alarm in (*startup_alarms, *(self._early_alarms or ())):
                self._queue.append(alarm)
            self._early_alarms = None
            try:
                async with (
                    run_in_background(self._save_queue_periodically()),
                    run_in_background(self._maintain_connection()),
                ):
                    yield
            finally:
                await self._queue.save_changes()

    def publish(self, update: Update) -> None:
        if isinstance(update, Status):
            self._changed_ids.add(update.id)
        elif isinstance(update, Alarm):
            self._changed_ids.add(update.source)
            (self._queue if self._early_alarms is None else self._early_alarms).append(update)
        self._has_updates.set()

    async def _save_queue_periodically(self) -> None:
        while True:
            await asyncio.sleep(QUEUE_SAVE_INTERVAL_S)
            await self._queue.save_changes()

    async def _maintain_connection(self) -> None:
        for index in itertools.count():
            try:
                await self._run_connection(
                    _FORMATS[self.settings.format](self.settings, self.view, index)
                )
            except* (aiomqtt.MqttError, OSError) as errors:
                self._set_fault(self._describe_error(errors.exceptions[0]))
            except* Exception as errors:
                # This process also raises the plant's alarms, so it must outlive any defect here.
                log.exception("The MQTT connection failed")
                self._set_fault(repr(errors.exceptions[0]))
            # An error while disconnecting replaces the cancellation that caused it.
            if (task := asyncio.current_task()) and task.cancelling():
                return
            await asyncio.sleep(self._retry_s)
            self._retry_s = min(2 * self._retry_s, MAX_RETRY_S)

    async def _run_connection(self, message_format: MessageFormat) -> None:
        settings, death = self.settings, message_format.encode_death()
        async with aiomqtt.Client(
            settings.host,
            settings.broker_port,
            username=settings.user,
            password=settings.password.get_secret_value() if settings.password else None,
            identifier=f"steelsight-{settings.node_id}-{self.view.plant.server.port}",
            will=aiomqtt.Will(*death),
            clean_session=True,
            keepalive=KEEP_ALIVE_S,
            timeout=REQUEST_TIMEOUT_S,
            max_queued_incoming_messages=100,
            tls_context=self._tls_context,
        ) as client:
            try:
                for topic in message_format.subscriptions:
                    await client.subscribe(topic, qos=1)
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._receive_messages(client, message_format))
                    await self._send_updates(client, message_format)
            finally:
                # An orderly disconnection discards the will.
                with suppress(aiomqtt.MqttError):
                    await client.publish(*death, timeout=1.0)

    async def _receive_messages(
        self, client: aiomqtt.Client, message_format: MessageFormat
    ) -> None:
        async for received in client.messages:
            message = Message(received.topic.value, received.payload, retain=received.retain)
            message_format.handle_message(message)
            self._has_updates.set()

    async def _send_updates(self, client: aiomqtt.Client, message_format: MessageFormat) -> None:
        while message_format.wait_reason:
            await asyncio.sleep(0.5)
            if message_format.wait_reason:
                self._set_fault(message_format.wait_reason)
        last_delayed_sequence = self._queue.last_sequence
        replay_at = time.monotonic() + (REPLAY_DELAY_S if self._queue and self._fault else 0.0)
        self._changed_ids.update(self.view.sources)
        while True:
            self._has_updates.clear()
            changed_ids, self._changed_ids = self._changed_ids, set()
            await _send_messages(client, message_format.encode_state(changed_ids))
            self._set_fault(None)
            if self._queue and time.monotonic() >= replay_at:
                await self._send_alarm_batch(client, message_format, last_delayed_sequence)
                continue
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_updates.wait(), 1.0)
            self._retry_s = MIN_RETRY_S

    async def _send_alarm_batch(
        self, client: aiomqtt.Client, message_format: MessageFormat, last_delayed_sequence: int
    ) -> None:
        batch = self._queue.peek_oldest(_BATCH_SIZE)
        messages = [
            message_format.encode_alarm(
                Alarm.model_validate_json(record), is_delayed=sequence <= last_delayed_sequence
            )
            for sequence, record in batch
        ]
        await _send_messages(client, messages)
        if messages[-1].qos == 0:
            # Sparkplug forbids acknowledged data. The reply to any later request shows that the
            # broker has received it.
            await client.unsubscribe("steelsight/unused")
        self._queue.remove_through(batch[-1].sequence)

    def _describe_error(self, error: BaseException) -> str:
        cause = str(error.__cause__ or error).rstrip(".")
        if self.settings.uses_tls and self.settings.tls is None and not self.settings.ca_file:
            cause += " (TLS is on: set tls = false if the broker has none)"
        return cause

    def _set_fault(self, cause: str | None) -> None:
        if cause == self._fault:
            return
        self._fault, broker = cause, f"{self.settings.host}:{self.settings.broker_port}"
        message = cause and f"Cannot publish to the broker {broker}: {cause}. Alarms are queued."
        self.view.set_fault("mqtt", message)
        if message:
            log.warning("%s", message)
        else:
            log.info("Publishing to the MQTT broker %s", broker)


async def _send_messages(client: aiomqtt.Client, messages: Iterable[Message]) -> None:
    # Encoded before the first await, so that they describe one instant.
    for message in list(messages):
        await client.publish(*message)
