"""What the inference server reports to the service."""

import bisect
from dataclasses import dataclass, field
from typing import Literal

MAX_WARM_UP_S = 300.0
BATCH_SIZE_BOUNDS = (1, 2, 4, 8, 16, 32, 48)
LATENCY_BOUNDS_S = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 1)


@dataclass
class Histogram:
    upper_bounds: tuple[float, ...]
    counts: list[int] = field(init=False)
    """One for each bound, and a last one for larger values."""
    total: float = 0.0

    def __post_init__(self) -> None:
        self.counts = [0] * (len(self.upper_bounds) + 1)

    def add_value(self, value: float) -> None:
        self.counts[bisect.bisect_left(self.upper_bounds, value)] += 1
        self.total += value


@dataclass
class ModelStatistics:
    batch_sizes: Histogram = field(default_factory=lambda: Histogram(BATCH_SIZE_BOUNDS))
    latencies_s: Histogram = field(default_factory=lambda: Histogram(LATENCY_BOUNDS_S))
    """From a request's submission to its reply."""


@dataclass(frozen=True)
class ServerStart:
    """The first message to the server."""

    listener_descriptor: int
    device: Literal["cpu", "cuda"]


@dataclass(frozen=True)
class ServerHeartbeat:
    warming_up: bool
    errors: tuple[str, ...]
    """Why a model that workers use cannot run on the server's device."""
    statistics: dict[str, ModelStatistics]
    """By model name, since the server started."""
