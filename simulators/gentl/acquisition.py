"""The GenTL functions for data streams, their buffers and their events."""

import time
from ctypes import c_bool, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

from genicam import gentl

from simulators.gentl.abi import (
    GenTLError,
    SizeT,
    read_string,
    to_uint32,
    write_info,
    write_sized_value,
    write_value,
)
from simulators.gentl.device import Device
from simulators.gentl.pixel_encoding import COLOUR_FORMATS, MONO_FORMATS
from simulators.gentl.registry import ModuleRegistry
from simulators.gentl.sensor_group import Buffer, Stream

_FORMAT_CODES = COLOUR_FORMATS | MONO_FORMATS
_NewBufferData = c_void_p * 2


@dataclass(frozen=True)
class _NewBufferEvent:
    stream: Stream


class Acquisition:
    def __init__(self, path: Path) -> None:
        self.registry = ModuleRegistry(path)

    def DevGetNumDataStreams(self, device: int, out: int) -> None:
        write_value(out, c_uint32(len(self.registry.find_module(device, Device).is_colour)))

    def DevGetDataStreamID(self, _: int, index: int, out: int, size: int) -> None:
        write_sized_value(out, size, f"Stream{to_uint32(index)}")

    def DevOpenDataStream(self, handle: int, name: int, out: int) -> None:
        device = self.registry.find_module(handle, Device)
        names = [f"Stream{source}" for source in range(len(device.is_colour))]
        if read_string(name) not in names:
            raise GenTLError("INVALID_ID")
        stream = Stream(device, names.index(read_string(name)))
        self.registry.get_sensor_group(device).streams.append(stream)
        write_value(out, self.registry.get_handle(stream))

    def DSClose(self, handle: int) -> None:
        stream = self.registry.find_module(handle, Stream)
        stream.is_grabbing = False
        for module in (stream, _NewBufferEvent(stream), *stream.announced):
            self.registry.release_handle(module)

    def DSGetInfo(self, handle: int, command: int, kind: int, out: int, size: int) -> None:
        stream = self.registry.find_module(handle, Stream)
        info = {
            "ID": f"Stream{stream.source}",
            "TLTYPE": "Custom",
            "NUM_ANNOUNCED": SizeT(len(stream.announced)),
            "NUM_QUEUED": SizeT(len(stream.input_queue)),
            "NUM_AWAIT_DELIVERY": SizeT(len(stream.output_queue)),
            "IS_GRABBING": c_bool(stream.is_grabbing),
            # As with GigE Vision, the consumer must ask the camera, for each source.
            "DEFINES_PAYLOADSIZE": c_bool(False),
            "BUF_ANNOUNCE_MIN": SizeT(1),
            "BUF_ALIGNMENT": SizeT(1),
        }
        write_info(gentl.STREAM_INFO_CMD_LIST, info, command, kind, out, size)

    def DSStartAcquisition(self, stream: int) -> None:
        self.registry.find_module(stream, Stream).is_grabbing = True

    def DSStopAcquisition(self, stream: int) -> None:
        self.registry.find_module(stream, Stream).is_grabbing = False

    def DSAnnounceBuffer(self, stream: int, address: int, size: int, user: int, out: int) -> None:
        buffer = Buffer(address, size, user)
        self.registry.find_module(stream, Stream).announced.append(buffer)
        write_value(out, self.registry.get_handle(buffer))

    def DSQueueBuffer(self, stream: int, buffer: int) -> None:
        self.registry.find_module(stream, Stream).input_queue.append(
            self.registry.find_module(buffer, Buffer)
        )

    def DSFlushQueue(self, handle: int, operation: int) -> None:
        stream = self.registry.find_module(handle, Stream)
        name = gentl.ACQ_QUEUE_TYPE_LIST(to_uint32(operation)).name.removeprefix("ACQ_QUEUE_")
        if name not in ("OUTPUT_DISCARD", "ALL_DISCARD", "ALL_TO_INPUT"):
            raise GenTLError("NOT_IMPLEMENTED")
        stream.output_queue.clear()
        if name != "OUTPUT_DISCARD":
            stream.input_queue.clear()
        if name == "ALL_TO_INPUT":
            stream.input_queue.extend(stream.announced)

    def DSRevokeBuffer(self, stream_handle: int, handle: int, address: int, user: int) -> None:
        stream, buffer = (
            self.registry.find_module(stream_handle, Stream),
            self.registry.find_module(handle, Buffer),
        )
        if buffer in stream.input_queue or buffer in stream.output_queue:
            raise GenTLError("BUSY", "the buffer is queued")
        stream.announced.remove(buffer)
        self.registry.release_handle(buffer)
        write_value(address, c_void_p(buffer.address))
        write_value(user, c_void_p(buffer.user_pointer))

    def DSGetBufferInfo(
        self, stream_handle: int, handle: int, command: int, kind: int, out: int, size: int
    ) -> None:
        stream, buffer = (
            self.registry.find_module(stream_handle, Stream),
            self.registry.find_module(handle, Buffer),
        )
        device, source = stream.device, stream.source
        info = {
            "BASE": c_void_p(buffer.address),
            "SIZE": SizeT(buffer.size),
            "USER_PTR": c_void_p(buffer.user_pointer),
            "TLTYPE": "Custom",
            "TIMESTAMP": c_uint64(buffer.ticks),
            "FRAMEID": c_uint64(buffer.block_id),
            "IS_INCOMPLETE": c_bool(buffer.incomplete),
            "IS_QUEUED": c_bool(buffer in stream.input_queue or buffer in stream.output_queue),
            "SIZE_FILLED": SizeT(buffer.filled),
            "WIDTH": SizeT(int(device.get_number("Width", source))),
            "HEIGHT": SizeT(int(device.get_number("Height", source))),
            "XPADDING": SizeT(device.padding_bytes),
            **dict.fromkeys(["XOFFSET", "YOFFSET", "YPADDING", "IMAGEOFFSET"], SizeT(0)),
            "PAYLOADTYPE": SizeT(gentl.PAYLOADTYPE_INFO_IDS.PAYLOAD_TYPE_IMAGE),
            "PIXELFORMAT": c_uint64(_FORMAT_CODES[str(device.get_value("PixelFormat", source))]),
            "PIXELFORMAT_NAMESPACE": c_uint64(
                gentl.PIXELFORMAT_NAMESPACE_IDS.PIXELFORMAT_NAMESPACE_PFNC_32BIT
            ),
            "CONTAINS_CHUNKDATA": c_bool(False),
        }
        write_info(gentl.BUFFER_INFO_CMD_LIST, info, command, kind, out, size)

    def GCRegisterEvent(self, stream: int, kind: int, out: int) -> None:
        if to_uint32(kind) != gentl.EVENT_TYPE_LIST.EVENT_NEW_BUFFER:
            raise GenTLError("NOT_IMPLEMENTED")
        write_value(
            out,
            self.registry.get_handle(_NewBufferEvent(self.registry.find_module(stream, Stream))),
        )

    def GCUnregisterEvent(self, stream: int) -> None:
        self.registry.release_handle(_NewBufferEvent(self.registry.find_module(stream, Stream)))

    def EventGetInfo(self, event: int, command: int, kind: int, out: int, size: int) -> None:
        stream = self.registry.find_module(event, _NewBufferEvent).stream
        info = {
            "EVENT_NUM_IN_QUEUE": SizeT(len(stream.output_queue)),
            "EVENT_SIZE_MAX": SizeT(len(bytes(_NewBufferData()))),
            "DATA_SIZE_MAX": SizeT(len(bytes(_NewBufferData()))),
        }
        write_info(gentl.EVENT_INFO_CMD_LIST, info, command, kind, out, size)

    def EventFlush(self, event: int) -> None:
        self.registry.find_module(event, _NewBufferEvent).stream.output_queue.clear()

    def EventKill(self, event: int) -> None:
        self.registry.find_module(event, _NewBufferEvent).stream.wait_killed = True

    def EventGetData(self, event: int, out: int, size: int, timeout_ms: int) -> None:
        stream = self.registry.find_module(event, _NewBufferEvent).stream
        deadline = time.monotonic() + timeout_ms / 1000
        while True:
            if self.registry.is_connected(stream.device):
                self.registry.get_sensor_group(stream.device).advance(self.registry.get_controls())
            if stream.output_queue:
                buffer = stream.output_queue.popleft()
                data = _NewBufferData(self.registry.get_handle(buffer), buffer.user_pointer)
                return write_sized_value(out, size, data)
            if stream.wait_killed:
                stream.wait_killed = False
                raise GenTLError("ABORT")
            if time.monotonic() >= deadline:
                raise GenTLError("TIMEOUT")
            time.sleep(0.001)
