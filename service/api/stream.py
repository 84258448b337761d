"""The WebSocket: the current state, and then every change."""

import asyncio
from contextlib import suppress

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from starlette.status import WS_1008_POLICY_VIOLATION, WS_1013_TRY_AGAIN_LATER

from service.api.access import AccessPolicy
from service.api.common import RuntimeDependency
from service.live.broadcast import MAX_CLIENT_COUNT, Outbox, encode_message

TOKEN_CHECK_INTERVAL_S = 5.0

type CloseReason = tuple[int, str] | None

router = APIRouter()


@router.websocket("/v1/stream")
async def stream_updates(runtime: RuntimeDependency, websocket: WebSocket) -> None:
    await websocket.accept()
    if len(runtime.broadcast.outboxes) >= MAX_CLIENT_COUNT:
        await websocket.close(WS_1013_TRY_AGAIN_LATER, f"At most {MAX_CLIENT_COUNT} clients.")
        return
    with runtime.broadcast.open_outbox() as outbox:
        # There is no await between subscribing and this snapshot, so no update is lost.
        initial_messages = [
            *(encode_message(source.get_status()) for source in runtime.sources.values()),
            *map(encode_message, runtime.alarms.values()),
        ]
        coroutines = (
            _send_messages(websocket, initial_messages, outbox),
            _wait_for_disconnect(websocket),
            _wait_for_overflow(outbox),
            _wait_for_revocation(websocket),
        )
        tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
    if close_reason := done.pop().result():
        with suppress(TimeoutError, WebSocketDisconnect, RuntimeError):
            await asyncio.wait_for(websocket.close(*close_reason), 1)


async def _send_messages(
    websocket: WebSocket, initial_messages: list[str], outbox: Outbox
) -> CloseReason:
    # Starlette raises RuntimeError for a send after the close.
    with suppress(WebSocketDisconnect, RuntimeError):
        for message in initial_messages:
            await websocket.send_text(message)
        while True:
            await websocket.send_text(await outbox.get_message())
    return None


async def _wait_for_disconnect(websocket: WebSocket) -> CloseReason:
    while (await websocket.receive())["type"] != "websocket.disconnect":
        pass
    return None


async def _wait_for_overflow(outbox: Outbox) -> CloseReason:
    await outbox.overflowed.wait()
    return WS_1013_TRY_AGAIN_LATER, "The alarm queue overflowed. Reconnect."


async def _wait_for_revocation(websocket: WebSocket) -> CloseReason:
    access_policy: AccessPolicy = websocket.app.state.access_policy
    while access_policy.find_user(websocket) is not None:
        await asyncio.sleep(TOKEN_CHECK_INTERVAL_S)
    return WS_1008_POLICY_VIOLATION, "The token was revoked."
