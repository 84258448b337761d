"""Features, and the GenICam XML that tells a consumer which register holds each."""

import io
import struct
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal
from uuid import NAMESPACE_OID, uuid5

Value = int | float | str
REGISTER_BYTES = 8


@dataclass(frozen=True)
class Feature:
    name: str
    kind: Literal["Integer", "Float", "Boolean", "Enumeration", "Command"]
    default: Value = 0
    limits: tuple[float, float] | None = None
    unit: str = ""
    choices: Mapping[str, int] = field(default_factory=dict)
    available: Mapping[str, str] = field(default_factory=dict)
    """For some choices, the node that must be true."""
    read_only: bool = False
    per_source: bool = False
    selector: str | None = None
    """The feature whose value selects one of several values of this one."""
    locks: bool = False
    """Whether it is read-only during acquisition."""

    def to_bytes(self, value: Value) -> bytes:
        number = self.choices[value] if isinstance(value, str) else value
        return struct.pack("<d" if self.kind == "Float" else "<q", number)

    def from_bytes(self, data: bytes) -> Value:
        (number,) = struct.unpack("<d" if self.kind == "Float" else "<q", data)
        value: Value = {code: name for name, code in self.choices.items()}.get(number, number)
        return value


def define_enumeration(name: str, *names: str, per_source: bool = True) -> Feature:
    """An enumeration whose default is its first entry."""
    choices = {entry: code for code, entry in enumerate(names)}
    return Feature(name, "Enumeration", names[0], choices=choices, per_source=per_source)


def build_description_xml(model: str, features: Sequence[Feature]) -> bytes:
    """A feature's address is its index in `features`, times `REGISTER_BYTES`."""
    nodes = [
        _render_node("Category", "Root", *(("pFeature", feature.name) for feature in features))
    ]
    for index, feature in enumerate(features):
        nodes += [_render_feature(feature), _render_register(feature, index * REGISTER_BYTES)]
    if any(feature.available for feature in features):
        nodes += [
            f'<IntSwissKnife Name="IsSource{source}"><pVariable Name="S">SourceSelectorRegister'
            f"</pVariable><Formula>S = {source}</Formula></IntSwissKnife>"
            for source in (0, 1)
        ]
    body = "\n".join([*nodes, '<Port Name="Device"/>'])
    return (
        f'<RegisterDescription ModelName="{model}" VendorName="Steelsight" ToolTip="Simulated" '
        'StandardNameSpace="None" SchemaMajorVersion="1" SchemaMinorVersion="1" '
        'SchemaSubMinorVersion="0" MajorVersion="1" MinorVersion="0" SubMinorVersion="0" '
        f'ProductGuid="{uuid5(NAMESPACE_OID, model)}" VersionGuid="{uuid5(NAMESPACE_OID, body)}" '
        f'xmlns="http://www.genicam.org/GenApi/Version_1_1">\n{body}\n</RegisterDescription>'
    ).encode()


def compress_xml(xml: bytes) -> bytes:
    """As most cameras store it."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("description.xml", xml)
    return file.getvalue()


def _render_feature(feature: Feature) -> str:
    children: list[str | tuple[str, object]] = []
    if feature.locks:
        children.append(("pIsLocked", "TLParamsLocked"))
    for entry, code in feature.choices.items():
        conditions = (
            [("pIsAvailable", feature.available[entry])] if entry in feature.available else []
        )
        children.append(_render_node("EnumEntry", entry, *conditions, ("Value", code)))
    children.append(("pValue", f"{feature.name}Register"))
    if feature.limits:
        children += zip(("Min", "Max"), feature.limits, strict=True)
    if feature.unit:
        children.append(("Unit", feature.unit))
    if feature.kind == "Command":
        children.append(("CommandValue", 1))
    return _render_node(feature.kind, feature.name, *children)


def _render_register(feature: Feature, address: int) -> str:
    return _render_node(
        "FloatReg" if feature.kind == "Float" else "IntReg",
        f"{feature.name}Register",
        ("Address", address),
        ("Length", REGISTER_BYTES),
        ("AccessMode", "RO" if feature.read_only else "RW"),
        ("pPort", "Device"),
        ("Cachable", "NoCache"),
        *([] if feature.kind == "Float" else [("Sign", "Signed")]),
        ("Endianess", "LittleEndian"),  # The schema's spelling.
    )


def _render_node(tag: str, name: str, *children: str | tuple[str, object]) -> str:
    parts = (c if isinstance(c, str) else f"<{c[0]}>{c[1]}</{c[0]}>" for c in children)
    return f'<{tag} Name="{name}">{"".join(parts)}</{tag}>'
