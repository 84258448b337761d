"""An OPC UA client session, and the conversion of its node ids, values and errors."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from asyncua import ua
from asyncua.client.client import Client
from asyncua.common.node import Node
from asyncua.crypto import security_policies, uacrypto
from asyncua.ua.uaerrors import UaStringParsingError

from core.errors import SourceError, UserError
from core.quality import Quality
from drivers.opcua_credentials import (
    load_application_certificate,
    load_certificate,
    load_private_key,
)
from drivers.opcua_settings import OpcUaSecurity, OpcUaSourceSettings
from drivers.urls import redact_credentials

_TCP_TIMEOUT_S = 5.0
_CLOSE_TIMEOUT_S = 1.0


@asynccontextmanager
async def connect_client(settings: OpcUaSourceSettings) -> AsyncIterator[Client]:
    client = _Client(settings.url, timeout=settings.connect_timeout_s, watchdog_intervall=2.0)
    client.name = client.description = "Steelsight"
    # Controllers allow few sessions, and keep a dead one for this long.
    client.session_timeout = 1000 * max(30.0, 2 * settings.connect_timeout_s)
    if settings.user is not None:
        client.set_user(settings.user)
    if settings.password is not None:
        client.set_password(settings.password.get_secret_value())
    if settings.security:
        await _configure_security(client, settings.security)
    try:
        try:
            await client.connect()
        except TimeoutError:
            raise SourceError(
                "the server accepted the connection, but a step of the handshake took over "
                f"connect_timeout_s={settings.connect_timeout_s:g}. "
                "Raise it, or check the server's load and its number of sessions"
            ) from None
        yield client
    finally:
        try:
            # Not `disconnect`, which logs a traceback for each step that a lost server fails.
            with suppress(Exception):
                async with asyncio.timeout(_CLOSE_TIMEOUT_S):
                    await client.close_session()
                    await client.close_secure_channel()
        finally:
            client.disconnect_socket()


class _Client(Client):
    async def connect_socket(self) -> None:
        """An unreachable address gets its own timeout, and its own message."""
        try:
            async with asyncio.timeout(_TCP_TIMEOUT_S):
                await super().connect_socket()
        except OSError as error:
            cause = str(error) or "the TCP connection timed out"
            raise SourceError(f"{cause}. Check the address and the network") from None


async def _configure_security(client: Client, security: OpcUaSecurity) -> None:
    # Servers require that a client's URI is the one in its certificate.
    certificate, client.application_uri = load_application_certificate(security.certificate)
    private_key = load_private_key(security.private_key, certificate)
    await client.set_security(
        getattr(security_policies, f"SecurityPolicy{security.policy}"),
        uacrypto.der_from_x509(certificate),
        uacrypto.CertProperties(uacrypto.pem_from_key(private_key), "pem"),
        server_certificate=uacrypto.der_from_x509(load_certificate(security.server_certificate)),
    )


async def resolve_node(client: Client, node_id: str) -> Node:
    """A namespace may be given by its URI, since its index can change when the server restarts."""
    if node_id.startswith("nsu="):
        uri, _, identifier = node_id.removeprefix("nsu=").partition(";")
        namespaces = await client.get_namespace_array()
        if uri not in namespaces:
            raise ValueError(f"the server has no namespace {uri}")
        node_id = f"ns={namespaces.index(uri)};{identifier}"
    try:
        return client.get_node(ua.NodeId.from_string(node_id))
    except UaStringParsingError:
        raise ValueError(f'{node_id!r} is not a node id, such as "ns=2;s=Speed"') from None


def parse_data_value(data: ua.DataValue) -> tuple[float | str | None, Quality]:
    value = data.Value.Value if data.Value else None
    status = data.StatusCode or ua.StatusCode()
    is_scalar = isinstance(value, str) or (isinstance(value, int | float) and math.isfinite(value))
    if status.is_bad() or not is_scalar:
        return None, Quality.BAD
    quality = Quality.GOOD if status.is_good() else Quality.UNCERTAIN
    if isinstance(value, str):
        # asyncua decodes invalid UTF-8 to surrogates, which cannot be stored.
        return value[:200].encode(errors="replace").decode(), quality
    return float(value or 0), quality


def describe_error(url: str, error: Exception) -> str:
    cause = str(error).rstrip(".") or type(error).__name__
    if isinstance(error, TimeoutError):
        cause = "a request timed out. Check the server's load and the network"
    elif isinstance(error, ConnectionError):
        cause += ". Check that the server runs and, if it is encrypted, trusts our certificate"
    elif not isinstance(error, UserError):
        cause += ". Check the user, the security policy and the certificates"
    return f"Cannot read {redact_credentials(url)}: {redact_credentials(cause)}."
