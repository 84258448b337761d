"""The HTTP application in this process, over real databases and a fake runtime."""

from contextlib import asynccontextmanager, closing

import httpx

from service.api.access import AccessPolicy
from service.api.app import create_app
from service.store.history import History
from service.store.journal import Journal
from tests.service.protocols.fake_runtime import FakeRuntime, build_plant


@asynccontextmanager
async def open_app(directory):
    runtime = FakeRuntime(build_plant())
    with closing(History(directory)) as runtime.history, closing(Journal(directory)) as journal:
        runtime.journal = journal
        await journal.open()
        await runtime.history.open()
        runtime.app = create_app(runtime, AccessPolicy(runtime.plant.server))
        transport = httpx.ASGITransport(runtime.app)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            yield runtime, http
