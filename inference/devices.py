"""GPU detection, without the cost of loading ONNX Runtime."""

from pathlib import Path

_NVIDIA_PATHS = ("/dev/nvidiactl", "/dev/dxg", "/proc/driver/nvidia/gpus")


def has_nvidia_driver() -> bool:
    """True also where the kernel module is loaded but its device nodes are inaccessible."""
    return any(Path(path).exists() for path in _NVIDIA_PATHS)
