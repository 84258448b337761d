"""The Protocol Buffers messages of Sparkplug B 3.0, reduced to the fields that we use."""

from datetime import datetime
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from pydantic_core import to_json

from core.quality import Quality

_Field = descriptor_pb2.FieldDescriptorProto
# Each field's number and type, from section 6.4 of the specification. A list means repeated.
_SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "PropertyValue": {
        "type": (1, "uint32"),
        "int_value": (3, "uint32"),
        "string_value": (8, "string"),
    },
    "PropertySet": {"keys": (1, ["string"]), "values": (2, ["PropertyValue"])},
    "Metric": {
        "name": (1, "string"),
        "timestamp": (3, "uint64"),
        "datatype": (4, "uint32"),
        "is_historical": (5, "bool"),
        "is_null": (7, "bool"),
        "properties": (9, "PropertySet"),
        "long_value": (11, "uint64"),
        "double_value": (13, "double"),
        "boolean_value": (14, "bool"),
        "string_value": (15, "string"),
    },
    "Payload": {"timestamp": (1, "uint64"), "metrics": (2, ["Metric"]), "seq": (3, "uint64")},
}
_INT32, _STRING = 3, 12
_DATA_TYPES: dict[type, tuple[int, str]] = {
    int: (4, "long_value"),
    float: (10, "double_value"),
    bool: (11, "boolean_value"),
    str: (_STRING, "string_value"),
    datetime: (13, "long_value"),
}
# The specification has only bad, good and stale. Uncertain must not read as good.
_QUALITY_CODES = {Quality.BAD: 0, Quality.GOOD: 192, Quality.UNCERTAIN: 500}


def _build_payload_type() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="sparkplug_b.proto", syntax="proto2")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, field_type) in fields.items():
            is_repeated = isinstance(field_type, list)
            type_name = field_type if isinstance(field_type, str) else field_type[0]
            label = _Field.LABEL_REPEATED if is_repeated else _Field.LABEL_OPTIONAL
            field = message.field.add(name=name, number=number, label=label)
            if type_name in _SCHEMA:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = _Field.Type.Value(f"TYPE_{type_name.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Payload"))


Payload = _build_payload_type()


def add_metric(
    payload: Any,
    name: str,
    value_type: type,
    value: object,
    *,
    quality: Quality | None = None,
    unit: str | None = None,
) -> Any:
    """A tuple is sent as JSON text, since many hosts cannot decode Sparkplug's arrays."""
    data_type, value_field = _DATA_TYPES[value_type]
    metric = payload.metrics.add(name=name, timestamp=payload.timestamp, datatype=data_type)
    if isinstance(value, tuple):
        value = to_json(value, inf_nan_mode="null").decode()
    elif isinstance(value, datetime):
        value = int(value.timestamp() * 1000)
    if value is None:
        metric.is_null = True
    elif value_field == "long_value" and isinstance(value, int):
        metric.long_value = value % (1 << 64)
    else:
        setattr(metric, value_field, str(value) if value_type is str else value)
    if quality is not None:
        metric.properties.keys.append("Quality")
        metric.properties.values.add(type=_INT32, int_value=_QUALITY_CODES[quality])
    if unit:
        metric.properties.keys.append("engUnit")
        metric.properties.values.add(type=_STRING, string_value=unit)
    return metric
