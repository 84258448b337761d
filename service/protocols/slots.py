"""The position of each source in the Modbus map.

A slot is derived from the id alone, so no other entry of the plant file can move it. PLC programs
hold these addresses: no constant or rule here may ever change.
"""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from service.plant.schema import Plant

# Lower slots are reserved for numbered ids.
FIRST_HASHED_SLOT = 100


@dataclass(frozen=True)
class Area:
    """An array of equal blocks of registers, one for each slot."""

    collection: str
    start: int
    block_size: int
    slot_count: int
    extension: Area | None = None
    """Holds the offsets from `block_size` on, for the slots that it has."""

    def get_address(self, slot: int) -> int:
        return self.start + slot * self.block_size

    def locate_address(self, address: int) -> tuple[int | None, int]:
        """The slot, which is None outside this area, and the offset in its block."""
        slot, offset = divmod(address - self.start, self.block_size)
        return slot if 0 <= slot < self.slot_count else None, offset

    def get_default_slot(self, source_id: str) -> int:
        """The number that the id ends in, or else a checksum of the id."""
        number = re.search(r"[0-9]+$", source_id)
        if number and int(number[0]) < self.slot_count:
            return int(number[0])
        return self.get_hashed_slot(source_id)

    def get_hashed_slot(self, name: str) -> int:
        hashed_count = self.slot_count - FIRST_HASHED_SLOT
        return FIRST_HASHED_SLOT + zlib.crc32(name.encode()) % hashed_count


LANCES = Area("tuyeres", start=61_000, block_size=20, slot_count=100)
REGIONS = Area("strands", start=63_000, block_size=2, slot_count=1_250)
TUYERES = Area("tuyeres", start=1_000, block_size=40, slot_count=500, extension=LANCES)
STRANDS = Area("strands", start=21_000, block_size=50, slot_count=400)
SOFT_SENSORS = Area("soft-sensors", start=41_000, block_size=20, slot_count=1_000)

Slots = dict[Area, dict[int, str]]


def assign_slots(explicit_slots: Mapping[str, int], plant: Plant) -> Slots:
    """The id in each used slot. A collision raises ValueError, since resolving it moves one."""
    slots: Slots = {}
    for area, sources in (
        (TUYERES, plant.tuyeres),
        (STRANDS, plant.strands),
        (SOFT_SENSORS, plant.soft_sensors),
    ):
        slots_by_id = {s.id: explicit_slots.get(s.id, area.get_default_slot(s.id)) for s in sources}
        ids_by_slot = slots[area] = {}
        for source_id, slot in slots_by_id.items():
            if slot >= area.slot_count:
                raise ValueError(f"[modbus] slots: {source_id} needs one under {area.slot_count}")
            if slot in ids_by_slot:
                free_slot = min(set(range(1, area.slot_count)) - set(slots_by_id.values()))
                raise ValueError(
                    f"{ids_by_slot[slot]} and {source_id} both take Modbus slot {slot}. "
                    "Give the newer one a free slot in [modbus], "
                    f'as in slots = {{ "{source_id}" = {free_slot} }}'
                )
            ids_by_slot[slot] = source_id
    source_ids = {source_id for ids in slots.values() for source_id in ids.values()}
    if unknown_ids := explicit_slots.keys() - source_ids - set(_list_region_names(plant)):
        raise ValueError(
            f"[modbus] slots names {min(unknown_ids)!r}, which is not a source id or STRAND.REGION"
        )
    return slots


def assign_region_slots(explicit_slots: Mapping[str, int], plant: Plant) -> dict[int, list[str]]:
    """The `STRAND.REGION` names in each used slot.

    A slot with several names serves none: a PLC must never read another region's value, and a
    checksum collision must not stop a plant that reads no region over Modbus.
    """
    names_by_slot: dict[int, list[str]] = {}
    for name in _list_region_names(plant):
        slot = explicit_slots.get(name, REGIONS.get_hashed_slot(name))
        names_by_slot.setdefault(slot, []).append(name)
    for slot, names in names_by_slot.items():
        explicit_names = [name for name in names if name in explicit_slots]
        if slot >= REGIONS.slot_count:
            raise ValueError(f"[modbus] slots: {names[0]} needs one under {REGIONS.slot_count}")
        if len(explicit_names) > 1:
            raise ValueError(f"[modbus] slots gives {' and '.join(explicit_names)} the same slot")
    return names_by_slot


def _list_region_names(plant: Plant) -> list[str]:
    return [f"{strand.id}.{region}" for strand in plant.strands for region in strand.regions]
