"""Process signals from a control system's OPC UA server.

A subscription sends only changes, so silence could mean a constant value or a dead server. The
same subscription therefore monitors nodes that must change: the server's clock, and optionally a
heartbeat from the PLC's program. Values are released only while those are seen to change.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NoReturn

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.ua.uaerrors import UaStatusCodeError

from core.errors import SourceError
from core.quality import Quality
from drivers.opcua_client import connect_client, describe_error, parse_data_value, resolve_node
from drivers.opcua_settings import OpcUaSourceSettings

OnValue = Callable[[str, float | str | None, datetime | None, Quality], None]
"""Takes a signal's name, value, source time and quality. A bad signal's value is None."""

PUBLISH_TIMEOUT_S = 5.0
_SERVER_CLOCK_NODE = "i=2258"
_CHECK_INTERVAL_S = 0.25
_MIN_BACK_OFF_S = 0.5
_MAX_BACK_OFF_S = 5.0
_NODE_RETRY_INTERVAL_S = 5.0

log = logging.getLogger(__name__)


async def subscribe(
    url: str,
    nodes: Mapping[str, str],
    on_value: OnValue,
    on_connection: Callable[[bool], None],
    **options: object,
) -> NoReturn:
    """Report changes of `nodes` (name to node id) until cancelled, with reconnection.

    A node id is "ns=2;s=Speed", or "nsu=urn:plant;s=Speed" to name the namespace by its URI.
    `options` are the other keys of `OpcUaSourceSettings`.

    A constant value is only as fresh as the last `on_connection(True)`. When the connection is
    lost or liveness cannot be shown, every signal is reported as bad.
    """
    settings = OpcUaSourceSettings.model_validate({"url": url, **options})
    back_off_s, logged_error = _MIN_BACK_OFF_S, ""
    while True:
        subscription = _Subscription(settings, nodes, on_value, on_connection)
        try:
            async with connect_client(settings) as client:
                await subscription.run(client)
        # asyncua propagates whatever its sockets, codecs and ciphers raise.
        except Exception as error:
            if subscription.has_been_live:
                back_off_s, logged_error = _MIN_BACK_OFF_S, ""
            if (message := describe_error(url, error)) != logged_error:
                log.warning("%s", logged_error := message)
        on_connection(False)
        await asyncio.sleep(back_off_s)
        back_off_s = min(2 * back_off_s, _MAX_BACK_OFF_S)


async def find_unreadable_nodes(
    settings: OpcUaSourceSettings, nodes: Mapping[str, str]
) -> dict[str, str]:
    """Connect once, and return the error of each unreadable signal, and of the heartbeat."""
    faults = {}
    try:
        async with connect_client(settings) as client:
            for name, node_id in nodes.items():
                try:
                    (data,) = await client.read_attributes([await resolve_node(client, node_id)])
                except ValueError as error:
                    faults[name] = str(error)
                    continue
                if parse_data_value(data)[0] is None:
                    status = data.StatusCode or ua.StatusCode()
                    faults[name] = status.name if status.is_bad() else "not a scalar number or text"
            await _Subscription(settings, {}, lambda *_: None, lambda _: None).verify(client)
    except Exception as error:
        raise SourceError(describe_error(settings.url, error)) from None
    return faults


@dataclass
class _ChangeDetector:
    """The first value proves nothing: a dead server or a stopped PLC also has one."""

    value: object = None
    changed_at: float = -math.inf

    def observe(self, data: ua.DataValue) -> None:
        if data.Value and (data.StatusCode is None or data.StatusCode.is_good()):
            if self.value is not None and data.Value.Value not in (None, self.value):
                self.changed_at = time.monotonic()
            self.value = data.Value.Value


class _Subscription:
    """One connection's subscription."""

    def __init__(
        self,
        settings: OpcUaSourceSettings,
        nodes: Mapping[str, str],
        on_value: OnValue,
        on_connection: Callable[[bool], None],
    ) -> None:
        self.has_been_live = False
        self._settings = settings
        self._nodes = nodes
        self._on_value = on_value
        self._on_connection = on_connection
        self._handlers: dict[ua.NodeId, dict[object, Callable[[ua.DataValue], None]]] = {}
        self._latest: dict[str, ua.DataValue] = {}
        self._clock, self._heartbeat = _ChangeDetector(), _ChangeDetector()
        self._is_live = False
        self._fault: str | None = None
        self._is_heartbeat_logged = False

    async def run(self, client: Client) -> NoReturn:
        monitor_task = None
        try:
            await self._start(client)
            # A separate task, since a slow request must not delay the liveness check.
            monitor_task = asyncio.create_task(self._monitor_signals(client))
            while True:
                if monitor_task.done():
                    monitor_task.result()
                self._set_live(self._check_liveness())
                await asyncio.sleep(_CHECK_INTERVAL_S)
        finally:
            # Before closing the session, which blocks on a hung server.
            self._handlers.clear()
            self._set_live(False)
            if monitor_task:
                monitor_task.cancel()
                await asyncio.gather(monitor_task, return_exceptions=True)

    async def verify(self, client: Client) -> None:
        """Raises SourceError unless liveness can be shown."""
        await self._start(client)
        while not self._check_liveness():
            if self._is_heartbeat_overdue():
                raise SourceError(self._describe_heartbeat_fault())
            await asyncio.sleep(_CHECK_INTERVAL_S)

    def datachange_notification(self, node: Node, _: object, change: Any) -> None:
        for handler in self._handlers.get(node.nodeid, {}).values():
            handler(change.monitored_item.Value)

    def status_change_notification(self, change: ua.StatusChangeNotification) -> None:
        if not change.Status.is_good():
            self._fault = f"the subscription ended with {change.Status.name}"

    async def _start(self, client: Client) -> None:
        interval_s = min(self._settings.interval_s, 1.0)
        parameters = ua.CreateSubscriptionParameters()
        parameters.RequestedPublishingInterval = 1000 * interval_s
        # asyncua recreates a subscription that misses its keep-alive, and the new initial values
        # would look like changes. With this count, our timeout always comes first.
        keep_alive_s = 2 * max(PUBLISH_TIMEOUT_S, self._settings.heartbeat_timeout_s)
        parameters.RequestedMaxKeepAliveCount = math.ceil(keep_alive_s / interval_s)
        parameters.RequestedLifetimeCount = 3 * parameters.RequestedMaxKeepAliveCount
        parameters.PublishingEnabled = True
        self._subscription = await client.create_subscription_with_params(parameters, self)
        # A server that lacks one of these standard nodes can still be used with a heartbeat.
        with suppress(UaStatusCodeError):
            await self._monitor_node(client.nodes.server_state, "state", self._observe_state, 1.0)
        with suppress(UaStatusCodeError):
            clock = await resolve_node(client, _SERVER_CLOCK_NODE)
            await self._monitor_node(clock, "clock", self._clock.observe, 1.0)
        if self._settings.heartbeat_node:
            try:
                node = await resolve_node(client, self._settings.heartbeat_node)
                await self._monitor_node(node, "heartbeat", self._heartbeat.observe, 0.1)
            except (ValueError, UaStatusCodeError) as error:
                raise SourceError(f"heartbeat_node cannot be monitored: {error}") from None
        self._started_at = time.monotonic()

    def _check_liveness(self) -> bool:
        """Raises SourceError if only a new connection can help."""
        if self._fault:
            raise SourceError(self._fault)
        now, settings = time.monotonic(), self._settings
        has_clock = self._clock.changed_at > -math.inf
        timeout_s = PUBLISH_TIMEOUT_S
        if settings.heartbeat_node and not has_clock:
            timeout_s = max(timeout_s, settings.heartbeat_timeout_s)
        changed_at = max(self._clock.changed_at, self._heartbeat.changed_at, self._started_at)
        if now - changed_at > timeout_s:
            raise SourceError(
                f"the subscription delivered no change of the server's clock for {timeout_s:g} s. "
                "Check the server. If it never publishes its clock, set heartbeat_node"
            )
        if not settings.heartbeat_node:
            return has_clock
        return now - self._heartbeat.changed_at <= settings.heartbeat_timeout_s

    def _is_heartbeat_overdue(self) -> bool:
        silence_s = time.monotonic() - max(self._heartbeat.changed_at, self._started_at)
        return (
            bool(self._settings.heartbeat_node) and silence_s > self._settings.heartbeat_timeout_s
        )

    def _describe_heartbeat_fault(self) -> str:
        timeout_s = self._settings.heartbeat_timeout_s
        return f"heartbeat_node has not changed for {timeout_s:g} s. Check that the PLC is in RUN"

    def _set_live(self, is_live: bool) -> None:
        was_live, self._is_live = self._is_live, is_live
        self.has_been_live |= is_live
        if is_live != was_live:
            for name in self._nodes:
                self._report_signal(name)
        self._on_connection(is_live)
        is_overdue = bool(self._handlers) and self._is_heartbeat_overdue()
        if is_overdue and not self._is_heartbeat_logged:
            log.warning("The OPC UA signals are bad: %s.", self._describe_heartbeat_fault())
        self._is_heartbeat_logged = is_overdue

    def _observe_state(self, data: ua.DataValue) -> None:
        if data.Value and data.Value.Value not in (None, ua.ServerState.Running):
            self._fault = f"the server's state is {data.Value.Value}, not Running (0)"

    def _observe_signal(self, name: str, data: ua.DataValue) -> None:
        self._latest[name] = data
        if self._is_live:
            self._report_signal(name)

    def _report_signal(self, name: str) -> None:
        if self._is_live and (data := self._latest.get(name)):
            value, quality = parse_data_value(data)
            self._on_value(name, value, data.SourceTimestamp, quality)
        else:
            self._on_value(name, None, None, Quality.BAD)

    async def _monitor_signals(self, client: Client) -> None:
        """Retries missing nodes, since a download to the controller can create them."""
        errors_by_name = dict.fromkeys(self._nodes, "")
        while errors_by_name:
            for name in list(errors_by_name):
                try:
                    node = await resolve_node(client, self._nodes[name])
                    handler = partial(self._observe_signal, name)
                    await self._monitor_node(node, (name,), handler, self._settings.interval_s)
                    del errors_by_name[name]
                except (ValueError, UaStatusCodeError) as error:
                    if errors_by_name[name] != str(error):
                        errors_by_name[name] = str(error)
                        log.warning("Cannot read the signal %s over OPC UA: %s", name, error)
            await asyncio.sleep(_NODE_RETRY_INTERVAL_S)

    async def _monitor_node(
        self, node: Node, key: object, handler: Callable[[ua.DataValue], None], interval_s: float
    ) -> None:
        # First, since the value can arrive before the reply does.
        self._handlers.setdefault(node.nodeid, {})[key] = handler
        await self._subscription.subscribe_data_change(node, sampling_interval=1000 * interval_s)
