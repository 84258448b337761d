"""asyncua's server, restricted to reads by authenticated clients."""

# asyncua annotates numbers and strings with classes of its own, and re-exports implicitly.
# mypy: disable-error-code="arg-type, attr-defined"

import hmac
import logging
import secrets
from collections.abc import Awaitable, Callable, Iterable
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.internal_server import InternalServer
from asyncua.server.internal_session import InternalSession
from asyncua.server.monitored_item_service import MonitoredItemService, MonitoredItemValues
from asyncua.server.user_managers import UserManager

from drivers.opcua_credentials import load_application_certificate, load_private_key
from service.protocols.settings import OpcUaSettings

DEFAULT_APPLICATION_URI = "urn:steelsight:server"
MAX_CONNECTIONS = 50
MAX_SUBSCRIPTIONS = 200
MAX_QUEUED_VALUES = 100
MAX_MESSAGE_BYTES = 4 << 20
MIN_PUBLISHING_INTERVAL_MS = 50.0
_ENCRYPTED_POLICIES = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]

RefreshValues = Callable[[Iterable[ua.NodeId]], Awaitable[None]]

log = logging.getLogger(__name__)


async def create_server(host: str, settings: OpcUaSettings, refresh: RefreshValues) -> Server:
    """`refresh` updates the values of nodes, and is awaited before a client reads them."""
    internal_server = _InternalServer(_UserManager(settings), refresh)
    server = Server(internal_server)
    uri = DEFAULT_APPLICATION_URI
    server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
    if settings.certificate and settings.private_key:
        internal_server.certificate, uri = load_application_certificate(settings.certificate)
        internal_server.private_key = load_private_key(
            settings.private_key, internal_server.certificate
        )
        server.set_security_policy(_ENCRYPTED_POLICIES)
    token = ua.UserNameIdentityToken if settings.users else ua.AnonymousIdentityToken
    server.set_identity_tokens([token])
    server.set_endpoint(f"opc.tcp://{f'[{host}]' if ':' in host else host}:{settings.port}")
    server.application_type = ua.ApplicationType.Server
    server.name, server.product_uri = "Steelsight", "urn:steelsight"
    server.limits.max_message_size = MAX_MESSAGE_BYTES
    await server.init()
    await server.set_application_uri(uri)
    await server.set_build_info(
        server.product_uri, server.name, server.name, version("steelsight"), "", datetime.now(UTC)
    )
    return server


class _UserManager(UserManager):
    def __init__(self, settings: OpcUaSettings) -> None:
        self._settings = settings

    def get_user(
        self,
        iserver: InternalServer,
        username: str | None = None,
        password: str | None = None,
        certificate: Any = None,
    ) -> User | None:
        # The unencrypted channel is always open, for discovery. It has no client certificate.
        if self._settings.certificate and not certificate:
            log.warning("Refused an OPC UA session that is not encrypted")
            return None
        if self._settings.users:
            expected_password = self._settings.users.get(username or "")
            if expected_password is None or not hmac.compare_digest(
                expected_password.get_secret_value().encode(), (password or "").encode()
            ):
                log.warning("Refused an OPC UA session: wrong user name or password")
                return None
        return User(UserRole.User, username)


class _InternalServer(InternalServer):
    def __init__(self, users: UserManager, refresh: RefreshValues) -> None:
        super().__init__(users)
        self.refresh = refresh
        self.allow_remote_admin = False
        self.max_connections = MAX_CONNECTIONS
        self.max_subscriptions = MAX_SUBSCRIPTIONS
        self.max_monitored_item_queue_size = MAX_QUEUED_VALUES

    def create_session(
        self, name: str, user: User | None = None, external: bool = False
    ) -> InternalSession:
        return _Session(self, name)

    def register_server(self, server: Any, conf: Any = None) -> None:
        """asyncua would allow this without a session."""
        raise ServiceError(ua.StatusCodes.BadServiceUnsupported)


class _Session(InternalSession):
    def __init__(self, server: _InternalServer, name: str) -> None:
        super().__init__(server, server.aspace, server.subscription_service, name)
        self._refresh = server.refresh
        # asyncua's tokens are sequential, and a token suffices to join a session.
        self.auth_token = ua.ByteStringNodeId(secrets.token_bytes(32))
        self.external = True
        server.register_external_session(self)

    async def read(self, params: ua.ReadParameters) -> list[ua.DataValue]:
        await self._refresh_values(params.NodesToRead)
        return await super().read(params)

    async def write(self, params: ua.WriteParameters) -> list[ua.StatusCode]:
        return [ua.StatusCode(ua.StatusCodes.BadNotWritable) for _ in params.NodesToWrite]

    async def create_subscription(
        self,
        params: ua.CreateSubscriptionParameters,
        callback: Callable[..., Any],
        request_callback: Callable[..., Any] | None = None,
    ) -> ua.CreateSubscriptionResult:
        _revise_interval(params)
        result = await super().create_subscription(params, callback, request_callback)
        subscription = self.subscription_service.subscriptions[result.SubscriptionId]
        subscription.monitored_item_srv = _MonitoredItems(subscription, self.aspace)
        return result

    def modify_subscription(
        self, params: ua.ModifySubscriptionParameters
    ) -> ua.ModifySubscriptionResult:
        _revise_interval(params)
        return super().modify_subscription(params)

    async def create_monitored_items(
        self, params: ua.CreateMonitoredItemsParameters
    ) -> list[ua.MonitoredItemCreateResult]:
        await self._refresh_values(item.ItemToMonitor for item in params.ItemsToCreate)
        return await super().create_monitored_items(params)

    async def _refresh_values(self, items: Iterable[ua.ReadValueId]) -> None:
        await self._refresh(i.NodeId for i in items if i.AttributeId == ua.AttributeIds.Value)


def _revise_interval(
    params: ua.CreateSubscriptionParameters | ua.ModifySubscriptionParameters,
) -> None:
    params.RequestedPublishingInterval = max(
        MIN_PUBLISHING_INTERVAL_MS, params.RequestedPublishingInterval
    )


class _MonitoredItems(MonitoredItemService):
    def _is_deadband_exceeded(
        self, values: MonitoredItemValues, data_filter: ua.DataChangeFilter
    ) -> bool:
        """asyncua's dead band filters out a change of status, which leaves a stale Good value."""
        old, new = values.get_old_datavalue(), values.get_current_datavalue()
        if old is None or new is None or old.StatusCode != new.StatusCode:
            return True
        is_number = new.Value is not None and isinstance(new.Value.Value, int | float)
        return not is_number or super()._is_deadband_exceeded(values, data_filter)
