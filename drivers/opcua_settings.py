"""The plant file's `[opcua_source]` table."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from core.settings import Settings


class OpcUaSecurity(Settings):
    """Signs and encrypts the connection."""

    certificate: Path
    """The client's, in PEM or DER, as are the other files. The server must trust it."""
    private_key: Path
    """The client's, with no passphrase."""
    server_certificate: Path
    """The server's. Any other certificate is rejected."""
    policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = (
        "Basic256Sha256"
    )
    """One that the server offers."""


class OpcUaSourceSettings(Settings):
    """The server's address, and the client's credentials."""

    url: str = Field(pattern=r"^opc\.tcp://\S+$")
    """Such as opc.tcp://plc.example:4840."""
    user: str | None = None
    """Default: anonymous."""
    password: SecretStr | None = None
    """The user's."""
    security: OpcUaSecurity | None = None
    """Default: none."""
    interval_s: float = Field(default=0.5, ge=0.05, le=60)
    """How often the server samples the nodes and sends their changes."""
    heartbeat_node: str | None = Field(default=None, min_length=1)
    """A value that the PLC's program keeps changing. While it is constant, all signals are bad."""
    heartbeat_timeout_s: float = Field(default=10, ge=0.5, le=600)
    connect_timeout_s: float = Field(default=45, ge=0.5, le=600)
    """For each step of the handshake. A small PLC's encrypted one can take 30 s."""
