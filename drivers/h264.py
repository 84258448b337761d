"""Parses the H.264 syntax elements that FFmpeg does not expose.

Streams delimit NAL units with start codes (Annex B), and files with length prefixes (ISO 14496-15).
"""

from drivers.nal_units import get_length_size, split_units

_START_CODE = b"\0\0\0\1"
_SLICE, _SPS = 1, 7
_PROFILES_WITHOUT_CHROMA_FIELDS = {66, 77, 88}  # Baseline, Main and Extended.


def get_parameter_sets(extradata: bytes) -> bytes:
    """The stream's SPS and PPS units in Annex B format."""
    if not get_length_size("h264", extradata):
        return extradata
    sets, offset = b"", 5
    for count_mask in (0x1F, 0xFF):  # The SPS count, then the PPS count.
        count, offset = extradata[offset] & count_mask, offset + 1
        for _ in range(count):
            end = offset + 2 + int.from_bytes(extradata[offset : offset + 2])
            sets, offset = sets + _START_CODE + extradata[offset + 2 : end], end
    return sets


def to_annex_b(data: bytes, extradata: bytes) -> bytes:
    """Convert one packet to Annex B format."""
    if not (length_size := get_length_size("h264", extradata)):
        return data
    return b"".join(_START_CODE + unit for unit in split_units(data, length_size))


def is_reference_missing(
    keyframe: bytes, previous_packet: bytes, next_packet: bytes, extradata: bytes
) -> bool:
    """Whether a reference frame was lost between two packets.

    FFmpeg substitutes an older reference frame and does not flag the output as corrupt.
    """
    try:
        header = to_annex_b(keyframe, extradata) + get_parameter_sets(extradata)
        bit_count = _parse_frame_num_bit_count(_find_nal_unit(header, _SPS))
        units = [
            _find_nal_unit(to_annex_b(packet, extradata), _SLICE)
            for packet in (previous_packet, next_packet)
        ]
        frame_nums = []
        for unit in units:
            reader = _BitReader(unit[1:32])
            for _ in range(3):  # first_mb_in_slice, slice_type, pic_parameter_set_id.
                reader.read_exp_golomb()
            frame_nums.append(reader.read_bits(bit_count))
    except ValueError, IndexError:
        return False
    # frame_num increments after each reference frame.
    is_reference = units[0][0] & 0x60 != 0
    return bool((frame_nums[1] - frame_nums[0]) % 2**bit_count > is_reference)


class _BitReader:
    def __init__(self, data: bytes) -> None:
        self._remaining_bits = "".join(f"{byte:08b}" for byte in data.replace(b"\0\0\3", b"\0\0"))

    def read_bits(self, count: int) -> int:
        field, self._remaining_bits = self._remaining_bits[:count], self._remaining_bits[count:]
        return int(field, 2)

    def read_exp_golomb(self) -> int:
        return self.read_bits(2 * self._remaining_bits.index("1") + 1) - 1


def _find_nal_unit(data: bytes, nal_type: int) -> bytes:
    """The first NAL unit of `nal_type`. An IDR slice matches `_SLICE`."""
    nal_types = (nal_type, 5) if nal_type == _SLICE else (nal_type,)
    for unit in split_units(data, 0):
        if unit[0] & 0x1F in nal_types:
            return unit
    raise ValueError(f"no NAL unit of type {nal_type}")


def _parse_frame_num_bit_count(sps: bytes) -> int:
    reader = _BitReader(sps[4:32])
    reader.read_exp_golomb()
    if sps[1] not in _PROFILES_WITHOUT_CHROMA_FIELDS:
        chroma_format = reader.read_exp_golomb()
        reader.read_exp_golomb()
        reader.read_exp_golomb()
        if chroma_format == 3 or reader.read_bits(2) & 1:
            raise ValueError("4:4:4 and scaling matrices are not parsed")
    return reader.read_exp_golomb() + 4
