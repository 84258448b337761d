"""Runs a plant until SIGINT or SIGTERM. SIGHUP reloads the plant file."""

import asyncio
import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn
import uvloop
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from core.errors import UserError
from service.api.access import AccessPolicy
from service.api.app import create_app
from service.live.runtime import PlantRuntime, start_runtime
from service.logs import configure_logging
from service.plant.changes import PlantSnapshot
from service.plant.load import load_plant
from service.plant.schema import Server
from service.plant.validation import validate_plant_files
from service.protocols.publisher import run_publishers
from service.tokens import Role

MAX_CONNECTIONS = 500
MAX_WEBSOCKET_MESSAGE_BYTES = 4096
MAX_UNSENT_BYTES = 64 * 1024
_TCP_NOTSENT_LOWAT = getattr(socket, "TCP_NOTSENT_LOWAT", 25)
"""The Linux value: a Python built with old headers, such as conda's, lacks the constant."""

BackgroundTask = Callable[[PlantRuntime], Coroutine[Any, Any, None]]

log = logging.getLogger(__name__)


class _HttpServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Disabled: uvicorn would re-raise the signals before the databases are closed."""
        yield


class _HttpProtocol(HttpToolsProtocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """uvicorn starts its idle timeout only after a response, so idle connections would leak."""
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )


def run_service(
    plant_file: Path, *background_tasks: BackgroundTask, reload_on_sighup: bool = True
) -> None:
    """Each background task runs concurrently with the runtime, and is cancelled with it."""
    configure_logging()
    # Large history queries run in threads, and must release the GIL often.
    sys.setswitchinterval(0.001)
    snapshot = PlantSnapshot.capture(plant_file.absolute(), load_plant(plant_file))
    validate_plant_files(snapshot.plant)
    try:
        with _bind_socket(snapshot.plant.server) as listener:
            uvloop.run(_serve_plant(snapshot, listener, background_tasks, reload_on_sighup))
    except* UserError as errors:
        raise errors.exceptions[0] from None
    except* asyncio.CancelledError:
        pass
    log.info("Stopped")


async def _serve_plant(
    snapshot: PlantSnapshot,
    listener: socket.socket,
    background_tasks: tuple[BackgroundTask, ...],
    reload_on_sighup: bool,
) -> None:
    plant, main_task, http = snapshot.plant, asyncio.current_task(), None
    assert main_task is not None
    reload_requested = asyncio.Event()

    def request_shutdown(signal_number: signal.Signals) -> None:
        log.info("Shutting down on %s", signal_number.name)
        if http is None:
            main_task.cancel()
        else:
            http.should_exit = True

    loop = asyncio.get_running_loop()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(signal_number, request_shutdown, signal_number)
    if reload_on_sighup:
        loop.add_signal_handler(signal.SIGHUP, reload_requested.set)

    async with asyncio.TaskGroup() as tasks, AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(start_runtime(snapshot, tasks))
        access_policy = AccessPolicy(plant.server)
        _ensure_first_token(access_policy)
        await stack.enter_async_context(run_publishers(runtime))
        for background_task in background_tasks:
            stack.callback(tasks.create_task(background_task(runtime)).cancel)
        stack.callback(tasks.create_task(_reload_on_request(runtime, reload_requested)).cancel)
        http = _HttpServer(_create_http_config(runtime, access_policy))
        gc.freeze()
        scheme = "https" if plant.server.tls_certificate else "http"
        log.info("Serving on %s://%s:%d", scheme, plant.server.host, plant.server.port)
        await http.serve([listener])


async def _reload_on_request(runtime: PlantRuntime, requested: asyncio.Event) -> None:
    while True:
        await requested.wait()
        requested.clear()
        # The reloader logs the error, and /healthz reports it.
        with suppress(UserError):
            await runtime.reloader.reload("SIGHUP")


def _create_http_config(runtime: PlantRuntime, access_policy: AccessPolicy) -> uvicorn.Config:
    server = runtime.plant.server
    return uvicorn.Config(
        create_app(runtime, access_policy),
        http=_HttpProtocol,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
        # Longer than clients keep an idle connection, so that none is closed under a request.
        timeout_keep_alive=20,
        timeout_graceful_shutdown=2,
        ws_max_size=MAX_WEBSOCKET_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ssl_certfile=server.tls_certificate,
        ssl_keyfile=server.tls_key,
    )


def _bind_socket(server: Server) -> socket.socket:
    """Bound before anything starts, so that a port in use fails early. uvicorn listens on it."""
    listener = socket.socket(socket.AF_INET6 if ":" in server.host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    # By default the kernel would queue megabytes of stale readings for a slow stream client.
    listener.setsockopt(socket.IPPROTO_TCP, _TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)
    try:
        listener.bind((server.host, server.port))
    except OSError as error:
        listener.close()
        raise UserError(
            f"Cannot listen on {server.host}:{server.port}: {error.strerror}. "
            "Choose another host or port."
        ) from error
    return listener


def _ensure_first_token(access_policy: AccessPolicy) -> None:
    if (
        access_policy.needs_tokens
        and not access_policy.tokens.load_users()
        and not access_policy.tokens.path.exists()
    ):
        token = access_policy.tokens.create("admin", Role)
        print(f"The first token, for 'admin', is shown only this once: {token}", flush=True)
