"""A Modbus TCP server. Each read is answered from one snapshot. Only inputs can be written.

pymodbus is not used: its listener has no allow-list or back-pressure, and its messages reject
transaction ids above 65000, which PLCs send.
"""

import asyncio
import ipaddress
import logging
import struct
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from enum import IntEnum

from core.errors import UserError
from service.live.signals import SignalUpdate
from service.protocols.modbus_inputs import find_written_inputs
from service.protocols.plant_view import PlantView
from service.protocols.ports import translate_bind_errors
from service.protocols.publisher import Publisher, SourcesChanged, Update
from service.protocols.registers import RegisterMap
from service.protocols.settings import ModbusSettings
from service.throttled_log import ThrottledLog

# The specification gives 255 and 0 to a device that is not behind a gateway.
UNIT_IDS = (1, 255, 0)
MAX_CLIENTS = 64
MAX_READ_COUNT = 125
MAX_FRAME_LENGTH = 254
MAX_WRITE_COUNT = 123
_READ_FUNCTIONS = (3, 4)
_WRITE_SINGLE, _WRITE_MULTIPLE = 6, 16
_MBAP_HEADER = struct.Struct(">HHHB")
"""Transaction id, protocol id, length and unit id."""

log = logging.getLogger(__name__)


class ExceptionCode(IntEnum):
    ILLEGAL_FUNCTION = 1
    ILLEGAL_ADDRESS = 2
    ILLEGAL_VALUE = 3
    DEVICE_FAILURE = 4
    GATEWAY_NO_RESPONSE = 11


class ModbusPublisher(Publisher[ModbusSettings]):
    def __init__(self, settings: ModbusSettings, view: PlantView) -> None:
        super().__init__(settings, view)
        self._register_map = self._build_register_map()
        self._written_words: dict[int, int] = {}
        self._last_request_at: dict[asyncio.StreamWriter, float] = {}
        self._rejection_log = ThrottledLog(log)

    @asynccontextmanager
    async def serve(self) -> AsyncIterator[None]:
        server, port = self.view.plant.server, self.settings.port
        with translate_bind_errors("modbus", server, port):
            listener = await asyncio.start_server(self._handle_connection, server.host, port)
        log.info("Serving Modbus TCP on %s:%d", server.host, port)
        try:
            yield
        finally:
            listener.close()
            await self._close_connections()

    def publish(self, update: Update) -> None:
        if isinstance(update, SourcesChanged):
            self.settings = self.view.plant.modbus or self.settings
            self._register_map = self._build_register_map()
            for writer in list(self._last_request_at):
                if not self._is_allowed(writer):
                    writer.transport.abort()

    def _build_register_map(self) -> RegisterMap:
        register_map = RegisterMap(self.view.plant, self.settings)
        for warning in register_map.warnings:
            log.warning("%s", warning)
        return register_map

    async def _handle_connection(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            if self._accept_client(writer):
                with suppress(asyncio.IncompleteReadError, OSError):
                    await self._serve_requests(reader, writer)
        finally:
            self._last_request_at.pop(writer, None)
            writer.transport.abort()

    async def _close_connections(self) -> None:
        while self._last_request_at:
            for writer in self._last_request_at:
                writer.transport.abort()
            await asyncio.sleep(0)

    def _is_allowed(self, writer: asyncio.StreamWriter) -> bool:
        if (address := _get_peer_address(writer)) is None:
            return False
        if not self.settings.allow or any(address in network for network in self.settings.allow):
            return True
        self._rejection_log.log_warning(
            f"Refused the Modbus client {address}: it is not in [modbus] allow"
        )
        return False

    def _accept_client(self, writer: asyncio.StreamWriter) -> bool:
        if not self._is_allowed(writer):
            return False
        if len(self._last_request_at) >= MAX_CLIENTS:
            # A PLC that loses power leaves a half-open connection, and must be able to reconnect.
            longest_idle = min(self._last_request_at, key=self._last_request_at.__getitem__)
            del self._last_request_at[longest_idle]
            longest_idle.transport.abort()
        self._last_request_at[writer] = time.monotonic()
        return True

    async def _serve_requests(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        while True:
            header = await reader.readexactly(_MBAP_HEADER.size)
            transaction_id, protocol_id, length, unit_id = _MBAP_HEADER.unpack(header)
            if protocol_id != 0 or not 2 <= length <= MAX_FRAME_LENGTH:
                return
            request = await reader.readexactly(length - 1)
            if writer.is_closing():
                return
            self._last_request_at[writer] = time.monotonic()
            function, result = request[0], self._execute_request(writer, unit_id, request)
            if isinstance(result, ExceptionCode):
                response = bytes([function | 0x80, result])
            else:
                response = bytes([function]) + result
            writer.write(
                _MBAP_HEADER.pack(transaction_id, 0, len(response) + 1, unit_id) + response
            )
            await writer.drain()
            # Buffered requests would otherwise starve the event loop.
            await asyncio.sleep(0)

    def _execute_request(
        self, writer: asyncio.StreamWriter, unit_id: int, request: bytes
    ) -> bytes | ExceptionCode:
        """The response's data, without its function code."""
        if unit_id not in UNIT_IDS:
            return ExceptionCode.GATEWAY_NO_RESPONSE
        if request[0] in _READ_FUNCTIONS:
            return self._read_registers(request[1:])
        if request[0] in (_WRITE_SINGLE, _WRITE_MULTIPLE) and self._may_write(writer):
            return self._write_registers(request[0], request[1:])
        return ExceptionCode.ILLEGAL_FUNCTION

    def _may_write(self, writer: asyncio.StreamWriter) -> bool:
        if not self.settings.inputs:
            return False
        address, networks = _get_peer_address(writer), self.settings.allow_writes
        if networks is None or (address and any(address in network for network in networks)):
            return True
        self._rejection_log.log_warning(
            f"Refused a Modbus write from {address}: it is not in [modbus] allow_writes"
        )
        return False

    def _write_registers(self, function: int, data: bytes) -> bytes | ExceptionCode:
        count = 1 if function == _WRITE_SINGLE else int.from_bytes(data[2:4])
        if not 1 <= count <= MAX_WRITE_COUNT:
            return ExceptionCode.ILLEGAL_VALUE
        counts = b"" if function == _WRITE_SINGLE else struct.pack(">HB", count, 2 * count)
        values = data[2 + len(counts) :]
        if not data.startswith(counts, 2) or len(values) != 2 * count:
            return ExceptionCode.ILLEGAL_VALUE
        start = int.from_bytes(data[:2])
        inputs = find_written_inputs(self.settings.inputs, range(start, start + count))
        if not inputs:
            return ExceptionCode.ILLEGAL_ADDRESS
        words = dict(enumerate(struct.unpack(f">{count}H", values), start))
        updates = {
            name: SignalUpdate(
                item.decode_value([words[a] for a in item.addresses], self.settings.word_order),
                max_age_s=item.max_age_s,
            )
            for name, item in inputs.items()
        }
        try:
            self.view.post_signals(updates)
        except UserError as error:
            self._rejection_log.log_warning(f"Refused a Modbus write: {error}")
            return ExceptionCode.DEVICE_FAILURE
        self._written_words.update(words)
        return data[:4]

    def _read_registers(self, data: bytes) -> bytes | ExceptionCode:
        if len(data) != 4:
            return ExceptionCode.ILLEGAL_VALUE
        address, count = struct.unpack(">HH", data)
        if not 1 <= count <= MAX_READ_COUNT:
            return ExceptionCode.ILLEGAL_VALUE
        if address + count > self._register_map.size:
            return ExceptionCode.ILLEGAL_ADDRESS
        words = self._register_map.read_registers(address, count, self.view.take_snapshot)
        words = [self._written_words.get(a, word) for a, word in enumerate(words, address)]
        return struct.pack(f">B{count}H", 2 * count, *words)


def _get_peer_address(
    writer: asyncio.StreamWriter,
) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    peer = writer.get_extra_info("peername")
    return ipaddress.ip_address(peer[0]) if peer else None
