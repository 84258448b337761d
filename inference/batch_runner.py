"""Runs one model on batches of samples that all have the same shapes."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from inference.loop import SHIPPED_MODELS, Network, Shapes, Tensor
from inference.sessions import CudaError, open_session

BATCH_SIZES = (1, 4, 16, 48)
MAX_BATCH_INPUT_BYTES = 32 << 20


class BatchRunner:
    """Construction warms up every batch size, so no later call is slow.

    The CUDA provider plans each convolution again whenever a session's input shape changes.
    Each batch size therefore has a session of its own, and batches are padded.
    """

    def __init__(self, path: Path, input_shapes: Shapes, *, cuda: bool) -> None:
        inputs = open_session(path).get_inputs()
        sample_bytes = 4 * sum(math.prod(shape) for shape in input_shapes)
        sizes = [size for size in BATCH_SIZES if size * sample_bytes <= MAX_BATCH_INPUT_BYTES]
        self.max_batch_size = max(sizes, default=1)
        self._input_names = [entry.name for entry in inputs]
        self._buffers = [np.zeros((self.max_batch_size, *s), np.float32) for s in input_shapes]
        self._sessions = {}
        for size in sizes or [1]:
            dimensions = {
                axis: length
                for entry, shape in zip(inputs, input_shapes, strict=True)
                for axis, length in zip(entry.shape, (size, *shape), strict=True)
                if isinstance(axis, str)
            }
            self._sessions[size] = open_session(path, cuda=cuda, dimensions=dimensions)
            self._run_session(size)

    def run_batch(self, samples: Sequence[Sequence[Tensor]]) -> list[list[Tensor]]:
        """The outputs of each sample, for at most `max_batch_size` samples."""
        for index, sample in enumerate(samples):
            for buffer, tensor in zip(self._buffers, sample, strict=True):
                buffer[index] = tensor
        outputs = self._run_session(min(size for size in self._sessions if size >= len(samples)))
        return [[output[index] for output in outputs] for index in range(len(samples))]

    def _run_session(self, size: int) -> list[Tensor]:
        inputs = zip(self._input_names, self._buffers, strict=True)
        return list(self._sessions[size].run(None, {name: data[:size] for name, data in inputs}))


def find_cuda_error() -> str | None:
    """Why a shipped model cannot be loaded on CUDA; None if it can."""
    try:
        open_session(min(SHIPPED_MODELS.glob("*.onnx")), cuda=True)
    except CudaError as error:
        return str(error)
    return None


class CudaNetwork(Network):
    """Runs each request on CUDA in this process, to compare the devices."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._runners: dict[Shapes, BatchRunner] = {}

    def run_sample(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._runners:
            self._runners[shapes] = BatchRunner(self.path, shapes, cuda=True)
        return self._runners[shapes].run_batch([inputs])[0]
