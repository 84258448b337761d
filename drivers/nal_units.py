"""Splits H.264 and H.265 packets into NAL units, and removes truncated SEI units."""

from collections.abc import Iterator

_SEI_TYPES = {"h264": {6}, "hevc": {39, 40}}
_START_CODE = b"\0\0\1"


def get_length_size(codec: str, extradata: bytes) -> int:
    """The bytes in each unit's length prefix (ISO 14496-15); 0 for start codes (Annex B)."""
    offset = 4 if codec == "h264" else 21
    return (extradata[offset] & 3) + 1 if extradata[:1] == b"\1" and extradata[offset:] else 0


def split_units(data: bytes, length_size: int) -> Iterator[bytes]:
    if not length_size:
        yield from data.split(_START_CODE)[1:]
        return
    offset = 0
    while offset < len(data):
        start = offset + length_size
        offset = start + int.from_bytes(data[offset:start])
        yield data[start:offset]


def remove_truncated_sei(data: bytes, codec: str, length_size: int) -> bytes | None:
    """The packet without its truncated SEI units, or None if it has none.

    Some cameras send one with every frame, and a strict decoder rejects the whole packet.
    """
    truncated = [unit for unit in split_units(data, length_size) if _is_truncated_sei(unit, codec)]
    for unit in truncated:
        prefix = len(unit).to_bytes(length_size) if length_size else _START_CODE
        data = data.replace(prefix + unit, b"", 1)
    return data if truncated else None


def _is_truncated_sei(unit: bytes, codec: str) -> bool:
    if not unit or (unit[0] & 0x1F if codec == "h264" else unit[0] >> 1) not in _SEI_TYPES[codec]:
        return False
    payload = unit[1 if codec == "h264" else 2 :].rstrip(b"\0").replace(b"\0\0\3", b"\0\0")
    while payload != b"\x80":  # Each message is a type, a size and a body; 0x80 ends the unit.
        value = 0
        for _ in ("type", "size"):
            rest = payload.lstrip(b"\xff")
            if not rest:
                return True
            value, payload = 255 * (len(payload) - len(rest)) + rest[0], rest[1:]
        payload = payload[value:]
    return False
