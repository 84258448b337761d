"""Pairs two streams by their timestamps, and makes a camera's clock monotonic."""

from collections import deque

PAIR_TOLERANCE_S = 0.001
_MAX_PENDING_COUNT = 8
_MAX_CLOCK_STEP_S = 10.0


class TimestampPairer[Item]:
    """Pairs by timestamp, because the streams' block ids diverge after a drop."""

    def __init__(self) -> None:
        self.offset_s = 0.0
        """The second stream's clock minus the first's."""
        self.tolerance_s = PAIR_TOLERANCE_S
        self._pending: tuple[deque[tuple[float, Item]], ...] = (
            deque(maxlen=_MAX_PENDING_COUNT),
            deque(maxlen=_MAX_PENDING_COUNT),
        )

    def add(self, stream: int, timestamp_s: float, item: Item) -> tuple[Item, Item] | None:
        """The pair that `item` completes, in stream order. Older items are discarded."""
        own, other = self._pending[stream], self._pending[1 - stream]
        expected_s = timestamp_s + (-self.offset_s if stream else self.offset_s)
        for index, (other_s, partner) in enumerate(other):
            if abs(other_s - expected_s) <= self.tolerance_s:
                own.clear()
                for _ in range(index + 1):
                    other.popleft()
                return (partner, item) if stream else (item, partner)
        own.append((timestamp_s, item))
        return None


class MonotonicClock:
    """Follows the camera's clock from 0, and the host's where that is absent, reset or stepped."""

    def __init__(self) -> None:
        self._time_s = 0.0
        self._last: tuple[float | None, float] | None = None

    def compute_time_s(self, timestamp_s: float | None, host_s: float) -> float:
        if self._last is not None:
            last_timestamp_s, last_host_s = self._last
            step_s = host_s - last_host_s
            if timestamp_s is not None and last_timestamp_s is not None:
                camera_step_s = timestamp_s - last_timestamp_s
                step_s = camera_step_s if 0 < camera_step_s < step_s + _MAX_CLOCK_STEP_S else step_s
            self._time_s += step_s
        self._last = timestamp_s, host_s
        return round(self._time_s, 6)
