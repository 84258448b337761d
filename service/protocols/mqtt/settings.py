"""The plant file's `[mqtt]` table."""

import socket
import ssl
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, SecretStr, model_validator

from core.errors import UserError
from service.network import is_loopback
from service.protocols.plant_view import PlantView
from service.protocols.publisher import ProtocolSettings, Publisher


def _validate_topic_level(text: str) -> str:
    if not (0 < len(text) <= 128 and text.isprintable()) or set(text) & set("/+#$"):
        raise ValueError("must be 1 to 128 printable characters, without '/', '+', '#' or '$'")
    return text


def _validate_topic(text: str) -> str:
    return "/".join(map(_validate_topic_level, text.removesuffix("/").split("/")))


def _validate_host(text: str) -> str:
    if not text or text.count(":") == 1 or set(text) & set("/@[ "):
        raise ValueError("must be a name or an address alone; `port` and `tls` give the rest")
    text.encode("idna")
    return text


TopicLevel = Annotated[str, AfterValidator(_validate_topic_level)]


class MqttSettings(ProtocolSettings):
    host: Annotated[str, AfterValidator(_validate_host)] = "127.0.0.1"
    port: int | None = Field(default=None, ge=1, le=65535)
    """The default is 8883 with TLS, and 1883 without."""
    format: Literal["json", "sparkplug"] = "json"
    tls: bool | None = None
    """By default, TLS is used unless the broker is on loopback and no TLS file is given."""
    ca_file: Path | None = None
    """The PEM certificates that may sign the broker's. The default is the system's."""
    certificate: Path | None = None
    """The client's, in PEM, if the broker requires one."""
    private_key: Path | None = None
    user: str | None = None
    password: SecretStr | None = None
    node_id: TopicLevel = Field(default_factory=socket.gethostname)
    """Identifies this service in the topics."""
    topic_prefix: Annotated[str, AfterValidator(_validate_topic)] = "steelsight"
    """JSON only."""
    group_id: TopicLevel = "steelsight"
    """Sparkplug only."""
    primary_host_id: TopicLevel | None = None
    """Sparkplug only: publish only while this host application is online."""

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("give both certificate and private_key, or neither")
        if self.password is not None and self.user is None:
            raise ValueError("password needs a user")
        if self.tls is False and (self.ca_file or self.certificate):
            raise ValueError("ca_file and certificate need TLS: remove tls = false")
        is_json = self.format == "json"
        unused_keys = {"group_id", "primary_host_id"} if is_json else {"topic_prefix"}
        if keys := {
            k for k in unused_keys if getattr(self, k) != MqttSettings.model_fields[k].default
        }:
            raise ValueError(f'{min(keys)} does not apply to format = "{self.format}"')
        return self

    @property
    def uses_tls(self) -> bool:
        if self.tls is not None:
            return self.tls
        return bool(self.ca_file or self.certificate) or not is_loopback(self.host)

    @property
    def broker_port(self) -> int:
        return self.port or (8883 if self.uses_tls else 1883)

    def create_publisher(self, view: PlantView) -> Publisher[Any]:
        from service.protocols.mqtt.publisher import MqttPublisher

        return MqttPublisher(self, view)

    def validate_files(self) -> None:
        self.create_tls_context()

    def create_tls_context(self) -> ssl.SSLContext | None:
        if not self.uses_tls:
            return None
        files = f"ca_file {self.ca_file}"
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            # Plants' own authorities often omit extensions that only the strict mode requires.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if self.certificate:
                files = f"{self.certificate} with {self.private_key}"
                context.load_cert_chain(self.certificate, self.private_key, password=b"")
        except OSError as error:
            raise UserError(
                f"[mqtt] cannot use {files}: {error.strerror}. Give PEM files with no passphrase."
            ) from error
        return context
