"""The output protocols. One field here registers a protocol and its table in the plant file."""

from core.settings import Settings
from service.protocols.mqtt.settings import MqttSettings
from service.protocols.publisher import ProtocolSettings
from service.protocols.settings import ModbusSettings, OpcUaSettings


class ProtocolTables(Settings):
    opcua: OpcUaSettings | None = None
    modbus: ModbusSettings | None = None
    mqtt: MqttSettings | None = None

    @property
    def protocol_tables(self) -> dict[str, ProtocolSettings]:
        """The configured ones, by table name."""
        return {name: table for name, table in self if isinstance(table, ProtocolSettings)}

    @property
    def protocols(self) -> list[ProtocolSettings]:
        return list(self.protocol_tables.values())
