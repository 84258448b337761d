"""ONNX Runtime sessions. No other module imports the library."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

# ONNX Runtime sends telemetry unless this is set before it loads.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime as ort  # noqa: TID251

from core.errors import UserError
from inference.devices import has_nvidia_driver

type Session = ort.InferenceSession

_CUDA_PROVIDER = "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    # TF32 keeps 10 mantissa bits, which moves a temperature field by tenths of a kelvin.
    "use_tf32": "0",
    # The default, an exhaustive search, takes seconds for each input shape.
    "cudnn_conv_algo_search": "HEURISTIC",
    "arena_extend_strategy": "kSameAsRequested",
}


class CudaError(UserError):
    """CUDA was requested and cannot be used."""

    def __init__(self, cause: object) -> None:
        super().__init__(
            f"CUDA is unavailable: {str(cause).strip().rstrip('.')}. Install the `cuda` extra "
            'and the NVIDIA driver, or set device = "cpu".'
        )


def open_session(
    path: Path, *, cuda: bool = False, dimensions: Mapping[str, int] | None = None
) -> Session:
    """`dimensions` fixes the model's named axes, so that shape arithmetic is folded away."""
    options = ort.SessionOptions()
    # Workers already fill the cores, and a thread pool would spin between frames.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = 4
    for name, size in (dimensions or {}).items():
        options.add_free_dimension_override_by_name(name, size)
    if cuda:
        _load_cuda_libraries()
    providers = [(_CUDA_PROVIDER, _CUDA_OPTIONS)] if cuda else ["CPUExecutionProvider"]
    try:
        # Its own fallback would hide a GPU failure from the health report.
        session = ort.InferenceSession(path, options, providers=providers, enable_fallback=False)
    except Exception as error:
        # ONNX Runtime's errors share no base class but Exception.
        if cuda:
            raise CudaError(error) from error
        raise UserError(f"{path} is corrupt or is not an ONNX model. Restore it.") from error
    # A provider whose libraries fail to load is dropped with only a log line.
    if cuda and session.get_providers()[0] != _CUDA_PROVIDER:
        raise CudaError("ONNX Runtime could not load the CUDA libraries")
    return session


@cache
def _load_cuda_libraries() -> None:
    if not has_nvidia_driver():
        raise CudaError("no NVIDIA driver is loaded")
    if _CUDA_PROVIDER not in ort.get_available_providers():
        raise CudaError("onnxruntime-gpu is not installed")
    ort.preload_dlls()
