"""Access control: the Host and Origin checks, and token authentication."""

import ipaddress
import logging
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from core.errors import UserError
from service.network import is_loopback
from service.plant.schema import Server
from service.throttled_log import ThrottledLog
from service.tokens import Role, Tokens, User

COOKIE = "steelsight_token"
LOCAL_USER = User(name="local", roles=tuple(Role))
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::\d+)?")
_HEADERS = {
    # A cached value would look current.
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
    "x-frame-options": "SAMEORIGIN",
}


class AccessPolicy:
    def __init__(self, server: Server) -> None:
        self.needs_tokens = server.require_tokens or not server.on_loopback
        self.tokens = Tokens(server.data_dir)
        self._on_loopback = server.on_loopback
        names = [server.host, *server.allowed_hosts]
        self._allowed_names = {
            n.lower() for n in names + [socket.gethostname()] * (not server.on_loopback)
        }
        self._rejection_log = ThrottledLog(logging.getLogger(__name__))

    def find_rejection_reason(self, connection: HTTPConnection) -> str | None:
        """Prevents cross-origin requests and DNS rebinding through an operator's browser."""
        host = connection.headers.get("host", "").lower()
        if not self._is_allowed_host(host):
            return "This Host is not allowed. Add its name to [server] allowed_hosts."
        # A page cannot set X-Forwarded-Host: that needs a CORS preflight, which is never granted.
        forwarded_host = (
            connection.headers.get("x-forwarded-host", "").split(",")[0].strip().lower()
        )
        hosts = [host, forwarded_host] if self._is_allowed_host(forwarded_host) else [host]
        own_origins = [f"{scheme}://{name}" for scheme in ("http", "https") for name in hosts]
        origin = connection.headers.get("origin")
        if origin is not None and origin.lower() not in own_origins:
            return (
                f"Requests from another Origin are refused: {origin[:200]} does not match the Host "
                f"{host[:200]}. A reverse proxy must pass on the browser's Host with its port, and "
                "that name must be in [server] allowed_hosts."
            )
        return None

    def find_user(self, connection: HTTPConnection) -> User | None:
        if not self.needs_tokens:
            return LOCAL_USER
        if not (token := _get_token(connection)):
            return None
        try:
            user = self.tokens.find_user(token)
            if user is not None and not user.is_expired:
                return user
            cause = f"that of {user.name!r} has expired" if user else "it is unknown or revoked"
        except UserError as error:
            cause = str(error)
        self.log_rejection(connection, cause)
        return None

    def log_rejection(self, connection: HTTPConnection, cause: str) -> None:
        """The token itself is never logged: it may be a mistyped valid one."""
        address = connection.client.host if connection.client else "an unknown address"
        self._rejection_log.log_warning(
            f"Rejected a token from {address}: {cause}", f"path {connection.scope['path'][:100]!r}"
        )

    def _is_allowed_host(self, host: str) -> bool:
        if not (match := _HOST.fullmatch(host)):
            return False
        name = match[1] or match[2]
        if name in self._allowed_names or is_loopback(name):
            return True
        # DNS rebinding needs a name, so any IP address is allowed.
        with suppress(ValueError):
            ipaddress.ip_address(name)
            return not self._on_loopback
        return False


class AccessMiddleware:
    """/v1 and /metrics require a user. Pages and probes contain no plant data."""

    def __init__(self, app: ASGIApp, access_policy: AccessPolicy) -> None:
        self._app = app
        self._access_policy = access_policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        connection = HTTPConnection(scope)
        scope["user"] = self._access_policy.find_user(connection)
        app = self._app
        if reason := self._access_policy.find_rejection_reason(connection):
            app = JSONResponse({"detail": reason}, 403)
        elif scope["user"] is None and scope["path"].startswith(("/v1", "/metrics")):
            detail = "Send a token as `Authorization: Bearer ...`; `steelsight token` creates one."
            if _get_token(connection):
                detail = f"The token is unknown, revoked or expired. {detail}"
            app = JSONResponse({"detail": detail}, 401, {"www-authenticate": "Bearer"})
        if app is not self._app and scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await app(scope, receive, send_with_headers)


def _get_token(connection: HTTPConnection) -> str:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else connection.cookies.get(COOKIE, "")


def _require_role(role: Role) -> Callable[[Request], Awaitable[str]]:
    async def get_user_name(request: Request) -> str:
        user: User = request.scope["user"]
        if role not in user.roles:
            cause = f"that of {user.name!r} lacks the {role} role"
            request.app.state.access_policy.log_rejection(request, cause)
            raise HTTPException(403, f"This needs a token with the {role} role.")
        return user.name

    return get_user_name


Operator = Annotated[str, Depends(_require_role(Role.OPERATOR))]
SignalWriter = Annotated[str, Depends(_require_role(Role.SIGNAL_WRITER))]

router = APIRouter(prefix="/v1/session", tags=["access"])


@router.get("")
async def get_current_user(request: Request) -> User:
    user: User = request.scope["user"]
    return user


@router.post("")
async def sign_in(request: Request, response: Response) -> User:
    """Store the bearer token in a cookie, which a browser also sends for images and the stream."""
    if request.scope["user"] is not LOCAL_USER:
        secure = request.url.scheme == "https"
        response.set_cookie(
            COOKIE, _get_token(request), httponly=True, samesite="strict", secure=secure
        )
    return await get_current_user(request)


@router.delete("", status_code=204)
async def sign_out(response: Response) -> None:
    response.delete_cookie(COOKIE)
