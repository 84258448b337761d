"""The OPC UA address space: a variable for each tag."""

# asyncua annotates numbers and strings with classes of its own, and re-exports implicitly.
# mypy: disable-error-code="arg-type, attr-defined"

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from asyncua import Server, ua

from core.quality import Quality
from service.field_values import FieldPath, format_path
from service.protocols.plant_view import SourceDescription
from service.protocols.snapshot import Snapshot
from service.protocols.tags import UNKNOWN_VALUE, Tag, TagValue

NAMESPACE = "urn:steelsight"

_VARIANT_TYPES: dict[type, ua.VariantType] = {
    bool: ua.VariantType.Boolean,
    int: ua.VariantType.UInt64,
    float: ua.VariantType.Double,
    datetime: ua.VariantType.DateTime,
    str: ua.VariantType.String,
}
_STATUS_CODES = {
    Quality.GOOD: ua.StatusCodes.Good,
    Quality.UNCERTAIN: ua.StatusCodes.Uncertain,
    Quality.BAD: ua.StatusCodes.Bad,
}
# The codes of UN/CEFACT Recommendation 20, by which OPC UA names units.
_UNIT_CODES = {"K": "KEL", "°C": "CEL", "°F": "FAH", "s": "SEC", "px": "E37"}
_UNIT_CODES_URI = "http://www.opcfoundation.org/UA/units/un/cefact"


class AddressSpace:
    """A node's value is out of date until `refresh_values` has been awaited for it."""

    def __init__(self, request_snapshot: Callable[[Iterable[str]], Awaitable[Snapshot]]) -> None:
        self._request_snapshot = request_snapshot
        self._sources: Mapping[str, SourceDescription] = {}
        self._tags: dict[ua.NodeId, tuple[SourceDescription, Tag]] = {}
        self._callbacks: dict[ua.NodeId, Mapping[int, object]] = {}
        self._written: dict[ua.NodeId, tuple[TagValue, datetime | None]] = {}

    async def attach(self, server: Server) -> None:
        self._nodes = server.iserver.aspace
        self._builder = _NodeBuilder(server, await server.register_namespace(NAMESPACE))
        self._heartbeat_id = await self._builder.add_variable(
            ("heartbeat",), ua.VariantType.UInt32, "Advances while processing runs."
        )
        self._register_node(self._heartbeat_id)

    async def update_sources(self, sources: Mapping[str, SourceDescription]) -> None:
        """A removed source's nodes stay, as Bad, so that subscriptions resume if it returns."""
        if sources is self._sources:
            return
        for source in sources.values():
            if source == self._sources.get(source.id):
                continue
            for tag in source.tags:
                path = (source.collection, source.id, *tag.path)
                variant_type = _VARIANT_TYPES[tag.value_type]
                node_id = await self._builder.add_variable(
                    path, variant_type, tag.description, tag.unit, tag.is_array
                )
                self._tags[node_id] = (source, tag)
                self._register_node(node_id)
        self._sources = sources

    def list_monitored_nodes(self) -> list[ua.NodeId]:
        return [node_id for node_id, callbacks in self._callbacks.items() if callbacks]

    async def refresh_values(self, node_ids: Iterable[ua.NodeId]) -> None:
        requested_ids = self._callbacks.keys() & node_ids
        if not requested_ids:
            return
        tags = {i: self._tags[i] for i in requested_ids if i != self._heartbeat_id}
        snapshot = await self._request_snapshot({source.id for source, _ in tags.values()})
        if self._heartbeat_id in requested_ids:
            count = snapshot.get_heartbeat(0xFFFF_FFFF)
            value = TagValue(count, Quality.GOOD) if count else UNKNOWN_VALUE
            now = datetime.now(UTC)
            await self._write_value(self._heartbeat_id, value, ua.VariantType.UInt32, now)
        for node_id, (description, tag) in tags.items():
            value, source_time = UNKNOWN_VALUE, None
            source = snapshot.sources.get(description.id)
            if source and source.status.collection == description.collection:
                value, source_time = tag.read(source), source.status.time
            await self._write_value(node_id, value, _VARIANT_TYPES[tag.value_type], source_time)

    def _register_node(self, node_id: ua.NodeId) -> None:
        attribute = self._nodes[node_id].attributes[ua.AttributeIds.Value]
        self._callbacks[node_id] = attribute.datachange_callbacks

    async def _write_value(
        self,
        node_id: ua.NodeId,
        tag_value: TagValue,
        variant_type: ua.VariantType,
        source_time: datetime | None,
    ) -> None:
        if self._written.get(node_id) == (tag_value, source_time):
            return
        self._written[node_id] = (tag_value, source_time)
        value, quality = tag_value
        data_value = ua.DataValue(
            Value=ua.Variant() if value is None else ua.Variant(_to_builtin(value), variant_type),
            StatusCode=ua.StatusCode(_STATUS_CODES[quality]),
            SourceTimestamp=source_time,
            ServerTimestamp=datetime.now(UTC),
        )
        result = await self._nodes.write_attribute_value(node_id, ua.AttributeIds.Value, data_value)
        result.check()


def _to_builtin(value: Any) -> Any:
    if isinstance(value, tuple):
        return [math.nan if item is None else _to_builtin(item) for item in value]
    return str(value) if isinstance(value, str) else value


class _NodeBuilder:
    """Adds variables by path. A node id is its path, joined by dots."""

    def __init__(self, server: Server, namespace_index: int) -> None:
        self._server = server
        self._namespace_index = namespace_index

    async def add_variable(
        self,
        path: FieldPath,
        variant_type: ua.VariantType,
        description: str,
        unit: str | None = None,
        is_array: bool = False,
    ) -> ua.NodeId:
        """For a variable that exists, only the unit is updated."""
        node_id, name = self._get_node_id(path), str(path[-1])
        if node_id not in self._server.iserver.aspace:
            definition = ua.ObjectIds.AnalogUnitType if unit else ua.ObjectIds.BaseDataVariableType
            attributes = ua.VariableAttributes(
                DisplayName=ua.LocalizedText(name),
                Description=ua.LocalizedText(description),
                DataType=ua.NodeId(variant_type.value),
                ValueRank=ua.ValueRank.OneDimension if is_array else ua.ValueRank.Scalar,
                AccessLevel=ua.AccessLevel.CurrentRead.mask,
                UserAccessLevel=ua.AccessLevel.CurrentRead.mask,
                Historizing=False,
            )
            item = ua.AddNodesItem(
                ParentNodeId=await self._ensure_folder(path[:-1]),
                ReferenceTypeId=ua.NodeId(ua.ObjectIds.HasComponent),
                RequestedNewNodeId=node_id,
                BrowseName=ua.QualifiedName(name, self._namespace_index),
                NodeClass=ua.NodeClass.Variable,
                NodeAttributes=attributes,
                TypeDefinition=ua.NodeId(definition),
            )
            (await self._server.iserver.isession.add_nodes([item]))[0].StatusCode.check()
        await self._set_unit(path, unit)
        return node_id

    async def _set_unit(self, path: FieldPath, unit: str | None) -> None:
        property_id = self._get_node_id((*path, "EngineeringUnits"))
        if property_id in self._server.iserver.aspace:
            value = ua.DataValue(_build_unit_information(unit or ""))
            await self._server.get_node(property_id).write_data_value(value)
        elif unit:
            await self._server.get_node(self._get_node_id(path)).add_property_with_id(
                property_id,
                ua.QualifiedName("EngineeringUnits"),
                _build_unit_information(unit),
                ua.NodeId(ua.ObjectIds.EUInformation),
            )

    def _get_node_id(self, path: FieldPath) -> ua.NodeId:
        return ua.NodeId(format_path(path), self._namespace_index)

    async def _ensure_folder(self, path: FieldPath) -> ua.NodeId:
        if not path:
            return ua.NodeId(ua.ObjectIds.ObjectsFolder)
        node_id = self._get_node_id(path)
        if node_id not in self._server.iserver.aspace:
            parent = self._server.get_node(await self._ensure_folder(path[:-1]))
            name = ua.QualifiedName(str(path[-1]), self._namespace_index)
            await parent.add_folder_with_id(node_id, name)
        return node_id


def _build_unit_information(unit: str) -> ua.Variant:
    code = _UNIT_CODES.get(unit)
    information = ua.EUInformation(
        NamespaceUri=_UNIT_CODES_URI,
        UnitId=int.from_bytes(code.encode()) if code else -1,
        DisplayName=ua.LocalizedText(unit),
        Description=ua.LocalizedText(unit),
    )
    return ua.Variant(information, ua.VariantType.ExtensionObject)
