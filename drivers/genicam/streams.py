"""One GenTL data stream, with a pool and an event of its own.

harvesters cannot serve two: its `fetch` leaks the first stream's buffer when the second times out,
and its `stop` raises. It also keeps row padding, and blocks indefinitely on a timeout of zero.
"""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from core.errors import SourceError
from core.frames import Counts
from drivers.genicam.binding import gentl
from drivers.genicam.discovery import add_cleanup, get_optional
from drivers.genicam.pixels import PixelFormat, get_pixel_format
from drivers.genicam.sensors import Sensor
from drivers.limits import MAX_PIXELS, check_image_size

_POOL_SIZE = 8
_MAX_PAYLOAD_BYTES = 8 * MAX_PIXELS
_MAX_ID_STEP = 2**15  # Beyond it, a block id has wrapped or been reset.
_INFINITE_FRAME_COUNT = -1


@dataclass(frozen=True, slots=True)
class StreamImage:
    sequence_number: int
    """Counts this stream's exposures from 1, lost ones included."""
    timestamp_s: float | None
    """On the camera's clock, if it has one."""
    counts: Counts
    format: PixelFormat


class DataStream:
    """Acquires from construction until `stack` closes."""

    def __init__(self, stack: ExitStack, sensor: Sensor) -> None:
        self.buffer_count = 0
        """Buffers received, complete or not."""
        self._serial = sensor.features.serial
        self._format = sensor.get_pixel_format()
        self._size = sensor.get_size()
        self._tick_s = sensor.get_tick_s()
        self._sequence_number = 0
        self._block_id: int | None = None
        check_image_size(f"Camera {self._serial}", *self._size)

        stream = self._stream = sensor.device.create_data_stream()
        stream.open(sensor.device.data_stream_ids[sensor.stream_index])
        add_cleanup(stack, stream.close)
        self._event = gentl.EventManagerNewBuffer(
            stream.register_event(gentl.EVENT_TYPE_LIST.EVENT_NEW_BUFFER)
        )
        add_cleanup(stack, self._event.unregister_event)
        size = stream.payload_size if stream.defines_payload_size() else sensor.get_payload_bytes()
        if not 0 < size <= _MAX_PAYLOAD_BYTES:
            raise SourceError(f"Camera {self._serial} asks for buffers of {size} bytes. Reset it.")
        for index in range(max(_POOL_SIZE, get_optional(stream, "buffer_announce_min") or 0)):
            buffer = stream.announce_buffer(gentl.BufferToken(bytes(size), index))
            add_cleanup(stack, stream.revoke_buffer, buffer)
            stream.queue_buffer(buffer)
        add_cleanup(
            stack, stream.flush_buffer_queue, gentl.ACQ_QUEUE_TYPE_LIST.ACQ_QUEUE_ALL_DISCARD
        )
        stream.start_acquisition(
            gentl.ACQ_START_FLAGS_LIST.ACQ_START_FLAGS_DEFAULT, _INFINITE_FRAME_COUNT
        )
        add_cleanup(stack, stream.stop_acquisition, gentl.ACQ_STOP_FLAGS_LIST.ACQ_STOP_FLAGS_KILL)

    def poll_image(self) -> StreamImage | None:
        """The next complete image, or None. It never blocks, as that would hold the GIL."""
        try:
            self._event.update_event_data(0)
        except gentl.TimeoutException:
            return None
        buffer = self._event.buffer
        try:
            self.buffer_count += 1
            self._advance_sequence_number(get_optional(buffer, "frame_id"))
            return self._unpack_buffer(buffer) if buffer.is_complete() else None
        finally:
            self._stream.queue_buffer(buffer, False)

    def _advance_sequence_number(self, block_id: int | None) -> None:
        step = 1 if block_id is None or self._block_id is None else block_id - self._block_id
        self._sequence_number += step if 0 < step < _MAX_ID_STEP else 1
        self._block_id = block_id

    def _unpack_buffer(self, buffer: Any) -> StreamImage | None:
        code = get_optional(buffer, "pixel_format")
        buffer_format = (get_pixel_format(code) if code else None) or self._format
        width = get_optional(buffer, "width") or self._size[0]
        height = get_optional(buffer, "height") or self._size[1]
        if (width, height) != self._size or buffer_format.bits != self._format.bits:
            raise SourceError(
                f"Camera {self._serial} sends {width}×{height} {buffer_format.name} on a stream "
                f"configured as {self._size[0]}×{self._size[1]} {self._format.name}. Reset it."
            )
        padding = get_optional(buffer, "padding_x") or 0
        data = np.frombuffer(buffer.raw_buffer, np.uint8)[
            : get_optional(buffer, "size_filled") or None
        ]
        data = data[get_optional(buffer, "image_offset") or 0 :]
        # Not every producer flags a short buffer, and its tail would be an older image's.
        if data.size < buffer_format.get_size_bytes(width, height, padding):
            return None
        counts = buffer_format.unpack(data, width, height, padding)
        return StreamImage(
            self._sequence_number, self._get_timestamp_s(buffer), counts, buffer_format
        )

    def _get_timestamp_s(self, buffer: Any) -> float | None:
        if nanoseconds := get_optional(buffer, "timestamp_ns"):
            return float(nanoseconds * 1e-9)
        ticks = get_optional(buffer, "timestamp")
        return float(ticks * self._tick_s) if ticks else None
