"""A read-only OPC UA server.

It has its own thread and event loop, since one large request blocks asyncua for longer than the
HTTP API may wait. It requests a snapshot from the service's loop whenever a client reads a value
or is subscribed to it, so that no cached value can become stale.
"""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from service.protocols.opcua_nodes import AddressSpace
from service.protocols.opcua_server import create_server
from service.protocols.ports import translate_bind_errors
from service.protocols.publisher import Publisher, run_in_background
from service.protocols.settings import OpcUaSettings
from service.protocols.snapshot import STALLED, Snapshot

SAMPLING_INTERVAL_S = 0.25
SNAPSHOT_TIMEOUT_S = 2.0
# They log each rejected request as an error, and a bind error or invalid packet with a traceback.
_SILENCED_LOGGERS = (
    "crypto.uacrypto",
    "server.binary_server_asyncio",
    "server.server",
    "server.uaprocessor",
)

log = logging.getLogger(__name__)


class OpcUaPublisher(Publisher[OpcUaSettings]):
    @asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        """If the server fails it closes its connections, and the block ends with its error."""
        for name in _SILENCED_LOGGERS:
            logging.getLogger(f"asyncua.{name}").setLevel(logging.CRITICAL)
        self._service_loop = asyncio.get_running_loop()
        self._listening = asyncio.Event()
        self._stop_requested = threading.Event()
        async with run_in_background(self._run_thread()):
            await self._listening.wait()
            yield

    async def _run_thread(self) -> None:
        with ThreadPoolExecutor(1, "opcua") as thread:
            server_done = self._service_loop.run_in_executor(
                thread, asyncio.run, self._run_server()
            )
            try:
                await asyncio.shield(server_done)
            finally:
                # The service's loop keeps running meanwhile, since the server may await a snapshot.
                self._stop_requested.set()
                await asyncio.wait([server_done])

    async def _run_server(self) -> None:
        host, port = self.view.plant.server.host, self.settings.port
        address_space = AddressSpace(self._request_snapshot)
        server = await create_server(host, self.settings, address_space.refresh_values)
        await address_space.attach(server)
        await address_space.update_sources(self.view.sources)
        with translate_bind_errors("opcua", self.view.plant.server, port):
            await server.start()
        try:
            log.info("Serving OPC UA on opc.tcp://%s:%d", host, port)
            self._service_loop.call_soon_threadsafe(self._listening.set)
            while not self._stop_requested.is_set():
                await address_space.update_sources(self.view.sources)
                if server.iserver.subscription_service.subscriptions:
                    await address_space.refresh_values(address_space.list_monitored_nodes())
                await asyncio.sleep(SAMPLING_INTERVAL_S)
        finally:
            await server.stop()

    async def _request_snapshot(self, source_ids: Iterable[str]) -> Snapshot:
        async def take_snapshot() -> Snapshot:
            return self.view.take_snapshot(source_ids)

        future = asyncio.run_coroutine_threadsafe(take_snapshot(), self._service_loop)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(future), SNAPSHOT_TIMEOUT_S)
        except TimeoutError:
            return STALLED
