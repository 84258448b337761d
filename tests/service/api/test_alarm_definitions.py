import asyncio

import httpx
from fastapi import FastAPI

from inference.alarms import AlarmKind
from service.api.alarm_definitions import router


async def send_get_request(path):
    transport = httpx.ASGITransport(FastAPI(routes=router.routes))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        return await client.get(f"/v1/alarm-definitions{path}")


def test_every_kind_is_listed_and_addressable():
    definitions = asyncio.run(send_get_request("")).json()
    assert [definition["kind"] for definition in definitions] == list(AlarmKind)
    dark = asyncio.run(send_get_request("/raceway-dark")).json()
    assert dark in definitions
    assert (dark["priority"], dark["suppressed_by"]) == ("critical", ["wind_off"])
    assert asyncio.run(send_get_request("/other")).status_code == 404
