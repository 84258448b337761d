"""The plant file's `[opcua]` and `[modbus]` tables."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, IPvAnyNetwork, SecretStr, field_validator, model_validator

from service.plant.names import SignalName
from service.protocols.modbus_inputs import ModbusInput, WordOrder, validate_inputs
from service.protocols.plant_view import PlantView
from service.protocols.publisher import ProtocolSettings, Publisher
from service.protocols.slots import assign_region_slots, assign_slots

if TYPE_CHECKING:
    from service.plant.schema import Plant


class OpcUaSettings(ProtocolSettings):
    port: int = Field(default=4840, ge=1, le=65535)
    certificate: Path | None = None
    """The server's, in PEM or DER. With it, only signed and encrypted connections are served."""
    private_key: Path | None = None
    """The certificate's RSA key, with no passphrase."""
    users: dict[str, Annotated[SecretStr, Field(min_length=8)]] = Field(default_factory=dict)
    """Names and passwords. With any, anonymous clients are refused."""

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        if (self.certificate is None) != (self.private_key is None):
            raise ValueError("give both certificate and private_key, or neither")
        if self.users and self.certificate is None:
            raise ValueError("users need certificate and private_key, to keep passwords secret")
        return self

    def create_publisher(self, view: PlantView) -> Publisher[Any]:
        # Imported on demand: asyncua takes a second and tens of megabytes.
        from service.protocols.opcua import OpcUaPublisher

        return OpcUaPublisher(self, view)

    def validate_files(self) -> None:
        from drivers.opcua_credentials import load_application_certificate, load_private_key

        if self.certificate and self.private_key:
            load_private_key(self.private_key, load_application_certificate(self.certificate)[0])

    def validate_plant(self, plant: Plant) -> None:
        if plant.server.on_loopback or self.users:
            return
        missing = "users" if self.certificate else "certificate, private_key and users"
        raise ValueError(
            f"off loopback, OPC UA requires encryption and credentials: give {missing} in [opcua]"
        )


class ModbusSettings(ProtocolSettings):
    reloadable_keys = frozenset({"slots", "inputs", "allow", "allow_writes"})

    port: int = Field(default=5020, ge=1, le=65535)
    word_order: WordOrder = "ABCD"
    """The order of a float's four bytes on the wire. A is the most significant."""
    allow: tuple[IPvAnyNetwork, ...] = ()
    """The addresses or networks that may connect."""
    slots: dict[str, Annotated[int, Field(ge=0, strict=True)]] = Field(default_factory=dict)
    """The slot of an id in the register map, instead of the one derived from the id."""
    inputs: dict[SignalName, ModbusInput] = Field(default_factory=dict)
    """The holding register of each signal that a PLC writes. Without any, writes are refused."""
    allow_writes: tuple[IPvAnyNetwork, ...] | None = None
    """Those of the allowed clients that may write. The default is all of them."""

    @field_validator("allow", "allow_writes", mode="before")
    @classmethod
    def _validate_allow_list(cls, value: object) -> object:
        if value is None:
            return None
        if not isinstance(value, list | tuple) or not all(isinstance(a, str) for a in value):
            raise ValueError('must be a list such as ["192.0.2.10", "192.0.2.64/28"]')
        return value

    def create_publisher(self, view: PlantView) -> Publisher[Any]:
        from service.protocols.modbus import ModbusPublisher

        return ModbusPublisher(self, view)

    def validate_plant(self, plant: Plant) -> None:
        assign_slots(self.slots, plant)
        assign_region_slots(self.slots, plant)
        validate_inputs(self.inputs)
        if names := self.inputs.keys() & {signal.name for signal in plant.signals if signal.node}:
            raise ValueError(f"the signal {min(names)!r} has both a node and a Modbus input")
        if not plant.server.on_loopback and not self.allow:
            raise ValueError(
                "off loopback, Modbus requires an allow-list: "
                'give the PLCs\' addresses in [modbus], as in allow = ["192.0.2.10"]'
            )
