"""What a worker and the inference server exchange.

A channel is one packet socket and one block of shared memory, for one model and one set of input
shapes. The worker sends a `ChannelSpec` with the memory's descriptor, and the server replies
`READY` once it has warmed up. After that, packets carry only slot indexes.
"""

import json
import math
import mmap
import struct
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from inference.loop import Shapes, Tensor

READY = b"ready"
REQUEST = struct.Struct("=bdd")
"""The slot index, and the submission time and deadline on the monotonic clock."""
FLUSH_INDEX = -1
"""As a slot index: the worker is blocked, so its queued requests are due."""
MAX_PACKET_BYTES = 16_384
MAX_SLOT_COUNT = 127
MAX_SHARED_BYTES = 256 << 20


@dataclass(frozen=True)
class ChannelSpec:
    path: str
    model_name: str
    """It includes a hash, so that the server cannot run a file that was replaced meanwhile."""
    input_shapes: Shapes
    output_shapes: Shapes
    priority: int
    """Of batches that are due, the one with the lowest value runs first."""

    def encode(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def decode(cls, packet: bytes) -> Self:
        fields = json.loads(packet)
        for name in ("input_shapes", "output_shapes"):
            fields[name] = tuple(map(tuple, fields[name]))
        return cls(**fields)

    @property
    def slot_bytes(self) -> int:
        return 4 * sum(map(math.prod, (*self.input_shapes, *self.output_shapes)))

    @property
    def slot_count(self) -> int:
        return max(1, min(MAX_SLOT_COUNT, MAX_SHARED_BYTES // self.slot_bytes))


@dataclass(frozen=True)
class Slot:
    inputs: list[Tensor]
    outputs: list[Tensor]


def map_slots(spec: ChannelSpec, descriptor: int) -> list[Slot]:
    """Views of the shared memory. Only the pages of slots that are used take memory."""
    memory = mmap.mmap(descriptor, spec.slot_count * spec.slot_bytes)
    shapes = (*spec.input_shapes, *spec.output_shapes)
    offsets = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
    input_count = len(spec.input_shapes)
    slots = []
    for row in np.frombuffer(memory, np.float32).reshape(spec.slot_count, -1):
        tensors = [part.reshape(s) for part, s in zip(np.split(row, offsets), shapes, strict=True)]
        slots.append(Slot(tensors[:input_count], tensors[input_count:]))
    return slots


def copy_tensors(sources: list[Tensor], destinations: list[Tensor]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination[...] = source
