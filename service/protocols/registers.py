"""The Modbus register map, derived from the tags' offsets.

PLC programs hold these addresses and codes. A new field takes a free offset; none ever moves.
"""

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from core.quality import Quality
from service.live.status import SoftSensorStatus, Status, StrandStatus, TuyereStatus
from service.plant.schema import Plant
from service.protocols.modbus_inputs import WordOrder
from service.protocols.settings import ModbusSettings
from service.protocols.slots import (
    REGIONS,
    SOFT_SENSORS,
    STRANDS,
    TUYERES,
    Area,
    assign_region_slots,
    assign_slots,
)
from service.protocols.snapshot import AlarmFlag, Snapshot
from service.protocols.tags import Tag, TagLayout, build_tags

MAP_VERSION = 1
TEST_FLOAT = 123456.0
STATES_START = 10
FLOAT32_MAX = 3.4028234e38
STATUS_TYPES: dict[Area, type[Status]] = {
    TUYERES: TuyereStatus,
    STRANDS: StrandStatus,
    SOFT_SENSORS: SoftSensorStatus,
}


@dataclass(frozen=True)
class Encoding:
    type: str
    legend: str
    codes: Mapping[object, int] | None = None

    @property
    def register_count(self) -> int:
        return 2 if self.type == "float32" else 1


def _build_enumeration(values: Iterable[object], labels: Iterable[object]) -> Encoding:
    legend = ", ".join(f"{code} {label or 'none'}" for code, label in enumerate(labels))
    return Encoding("uint16", legend, {value: code for code, value in enumerate(values)})


_QUALITIES = (Quality.BAD, Quality.GOOD, Quality.UNCERTAIN)
FLOAT = Encoding("float32", "NaN when unknown")
HEARTBEAT = Encoding("uint16", "1 to 65535, wrapping to 1; 0 stalled")
QUALITY = _build_enumeration(_QUALITIES, _QUALITIES)
BOOLEAN = _build_enumeration((None, False, True), ("unknown", "no", "yes"))
ALARM = _build_enumeration(AlarmFlag, ("unknown", "clear", "active", "active but hidden"))


class BlockField(NamedTuple):
    name: str
    encoding: Encoding
    tag: Tag | None = None
    constant: float | None = None


_HEARTBEAT_FIELD = BlockField("heartbeat", HEARTBEAT)
_HEADER = {
    0: _HEARTBEAT_FIELD,
    1: BlockField("map_version", Encoding("uint16", f"always {MAP_VERSION}"), None, MAP_VERSION),
    2: BlockField(
        "test_float",
        Encoding("float32", f"always {TEST_FLOAT}, to check the word order"),
        constant=TEST_FLOAT,
    ),
}


@cache
def build_block(area: Area) -> Mapping[int, BlockField]:
    """The fields of one source, by offset. Raises ValueError if two overlap."""
    offset_count = area.block_size + (area.extension.block_size if area.extension else 0)
    block, used_offsets = {1: _HEARTBEAT_FIELD}, {1}
    for tag in build_tags(TagLayout(STATUS_TYPES[area])):
        if (offset := tag.modbus_offset) is None:
            continue
        block[offset] = BlockField(tag.name, _select_encoding(tag), tag)
        offsets = range(offset, offset + block[offset].encoding.register_count)
        if used_offsets.intersection(offsets) or offsets.stop > offset_count:
            raise ValueError(f"modbus_offset={offset} of {area.collection} {tag.name} is not free")
        used_offsets.update(offsets)
    return block


def _select_encoding(tag: Tag) -> Encoding:
    if tag.alarm_kind:
        return ALARM
    if tag.choices:
        is_quality = isinstance(tag.choices[-1], Quality)
        return QUALITY if is_quality else _build_enumeration(tag.choices, tag.choices)
    return BOOLEAN if tag.value_type is bool else FLOAT


class Entry(NamedTuple):
    """One value of the map, in one register or, as a float, in two."""

    address: int
    field: BlockField
    area: Area | None = None
    source_id: str | None = None
    """None in the header, and in an unused slot."""

    @property
    def name(self) -> str:
        """The same as the OPC UA node id."""
        prefix = f"{self.area.collection}.{self.source_id}." if self.area else ""
        return prefix + self.field.name


class RegisterMap:
    size = 0x10000

    def __init__(self, plant: Plant, settings: ModbusSettings) -> None:
        self._word_order = settings.word_order
        self._slots = assign_slots(settings.slots, plant)
        self._blocks = {area: build_block(area) for area in self._slots}
        self._state_field = next(f for f in self._blocks[TUYERES].values() if f.name == "state")
        self.warnings: list[str] = []
        self._region_entries: dict[int, Entry] = {}
        for slot, names in assign_region_slots(settings.slots, plant).items():
            if len(names) == 1:
                self._region_entries[slot] = _build_region_entry(slot, names[0])
            else:
                self.warnings.append(
                    f"The regions {' and '.join(names)} share Modbus slot {slot}, so it reads NaN. "
                    f'Give one a slot under 100 in [modbus], as in slots = {{ "{names[-1]}" = 0 }}.'
                )

    def list_entries(self) -> list[Entry]:
        """Those in use, in order of address."""
        entries = [*self._find_entries(range(TUYERES.start)), *self._region_entries.values()]
        for area, source_ids in self._slots.items():
            for part in filter(None, (area, area.extension)):
                for slot in source_ids.keys() & range(part.slot_count):
                    addresses = range(part.get_address(slot), part.get_address(slot + 1))
                    entries += self._find_entries(addresses)
        return sorted(entries, key=lambda entry: entry.address)

    def read_registers(
        self, address: int, count: int, take_snapshot: Callable[[Iterable[str]], Snapshot]
    ) -> list[int]:
        """Every register comes from one snapshot. Reserved ones are 0."""
        # From the previous address, since a read may begin in the middle of a float.
        entries = list(self._find_entries(range(address - 1, address + count)))
        snapshot = take_snapshot({entry.source_id for entry in entries if entry.source_id})
        words: dict[int, int] = {}
        for entry in entries:
            encoded = self._encode_value(entry.field.encoding, _read_entry(entry, snapshot))
            words.update(enumerate(encoded, entry.address))
        return [words.get(register, 0) for register in range(address, address + count)]

    def _find_entries(self, addresses: range) -> Iterator[Entry]:
        return filter(None, map(self._find_entry, addresses))

    def _find_entry(self, address: int) -> Entry | None:
        if tuyere_id := self._slots[TUYERES].get(address - STATES_START):
            return Entry(address, self._state_field, TUYERES, tuyere_id)
        for area, block in self._blocks.items():
            for part, first_offset in ((area, 0), (area.extension, area.block_size)):
                slot, offset = part.locate_address(address) if part else (None, 0)
                if slot is not None and (field := block.get(first_offset + offset)):
                    return Entry(address, field, area, self._slots[area].get(slot))
        slot, offset = REGIONS.locate_address(address)
        if slot is not None and offset == 0:
            return self._region_entries.get(slot) or Entry(address, BlockField("", FLOAT), STRANDS)
        return Entry(address, _HEADER[address]) if address in _HEADER else None

    def _encode_value(self, encoding: Encoding, value: object) -> tuple[int, ...]:
        if encoding.type == FLOAT.type:
            number = value if isinstance(value, int | float) else math.nan
            return encode_float(number, self._word_order)
        if encoding.codes is not None:
            return (encoding.codes.get(value, 0),)
        return (value if isinstance(value, int) else 0,)


def _build_region_entry(slot: int, name: str) -> Entry:
    # An id has no dot, but a region's name may.
    strand_id, _, region = name.partition(".")
    layout = TagLayout(StrandStatus).include_regions([region])
    tag = next(tag for tag in build_tags(layout) if tag.path == ("regions_k", region))
    return Entry(REGIONS.get_address(slot), BlockField(tag.name, FLOAT, tag), STRANDS, strand_id)


def encode_float(value: float, order: WordOrder) -> tuple[int, ...]:
    packed = struct.pack(">f", value if abs(value) <= FLOAT32_MAX else math.nan)
    return struct.unpack(">HH", bytes(packed["ABCD".index(letter)] for letter in order))


def _read_entry(entry: Entry, snapshot: Snapshot) -> object:
    source, field = snapshot.sources.get(entry.source_id or ""), entry.field
    if entry.area and (source is None or source.status.collection != entry.area.collection):
        return None
    if field.encoding is HEARTBEAT:
        return snapshot.get_heartbeat(0xFFFF)
    if source is None or field.tag is None:
        return field.constant
    if field.tag.alarm_kind:
        return source.get_alarm_flag(field.tag.alarm_kind)
    return field.tag.read(source).value
