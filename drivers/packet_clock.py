"""Turns a container's timestamps into a monotonic clock that starts at 0."""

from collections import deque
from collections.abc import Callable
from statistics import median

from core.errors import SourceError

type OnWarning = Callable[[str], None]

_MAX_REORDERING_S = 1.0
_MAX_CLAMPED_STEP_S = 0.0011
"""A muxer that rejects a timestamp advances by one tick, which is 1 ms at most."""
_MIN_CLAMPED_COUNT = 3
_MAX_LIVE_GAP_S = 8.0
"""A live stream with a longer gap would have timed out."""
_WRAP_TICKS_BY_FORMAT = {"mpegts": 2**33, "mpeg": 2**33, "flv": 2**32}


class PacketClock:
    """Follows timestamps, gaps included. Where they are missing, clamped or reset, it continues
    at the measured frame rate.
    """

    def __init__(
        self,
        name: str,
        tick_s: float,
        declared_fps: float | None,
        on_warning: OnWarning,
        *,
        is_live: bool,
        format_name: str = "",
    ) -> None:
        self.ticks = 0
        """The latest packet's time."""
        self.was_reset = False
        """Whether the latest packet follows a discontinuity."""
        self._name, self._tick_s, self._declared_fps = name, tick_s, declared_fps
        self._on_warning = on_warning
        self._is_live = is_live
        self._wrap_ticks = _WRAP_TICKS_BY_FORMAT.get(format_name)
        self._packet_count = 0
        self._previous: int | None = None
        self._offset = 0
        self._steps: deque[int] = deque(maxlen=45)
        self._last_step = 0
        self._clamped_count = 0
        self._reported_faults: set[str] = set()

    def advance(self, timestamp: int | None) -> int:
        """Take the next packet's decoding timestamp, and return it corrected."""
        self._packet_count += 1
        self.was_reset = False
        if timestamp is None:
            # RTSP's first packets lack one, and so do some packets in MPEG program streams.
            if self._packet_count > 1:
                self.ticks += self._get_period_ticks()
            if self._previous is not None:
                self._previous = self.ticks - self._offset
            return self.ticks
        if self._previous is None:
            # Those first packets are usually at the origin of the later ones.
            is_at_origin = self._packet_count == 2 and 0 < timestamp * self._tick_s < 0.5
            if self._packet_count == 1:
                self._offset = -timestamp
            elif not is_at_origin:
                self._offset = self.ticks + self._get_period_ticks() - timestamp
        elif self._is_faulty(self._previous, timestamp):
            self._offset = self.ticks + self._get_period_ticks() - timestamp
        self._previous = timestamp
        self.ticks = max(self.ticks, timestamp + self._offset)
        return timestamp + self._offset

    def _is_faulty(self, previous: int, timestamp: int) -> bool:
        step = timestamp - previous
        step_s = step * self._tick_s
        if 0 <= step_s < _MAX_CLAMPED_STEP_S:
            self._clamped_count += 1
            # Arrival times bunch up after a stall. The stall has already counted those frames.
            is_backlog = self._last_step > (self._clamped_count + 0.5) * self._get_period_ticks()
            if not is_backlog and self._clamped_count >= _MIN_CLAMPED_COUNT:
                self._report_fault("stop advancing")
            return not is_backlog
        self._clamped_count, self._last_step = 0, step
        # FFmpeg takes a reset for a wrap of the counter, which in MPEG-TS is up to 26 hours ahead.
        wrap_ticks = self._wrap_ticks
        is_false_wrap = wrap_ticks and previous // wrap_ticks < timestamp // wrap_ticks
        is_false_gap = step_s > _MAX_LIVE_GAP_S and (self._is_live or is_false_wrap)
        if step_s < -_MAX_REORDERING_S or is_false_gap:
            self.was_reset, self._last_step = True, 0
            self._report_fault("are reset")
            return True
        if step_s > _MAX_LIVE_GAP_S and "gap" not in self._reported_faults:
            self._reported_faults.add("gap")
            self._on_warning(
                f"{self._name} has no frames for {step_s:.0f} s after "
                f"{self.ticks * self._tick_s:.1f} s. "
                "If only its timestamps jump, give --fps."
            )
        if step > 0:
            self._steps.append(step)
        return False

    def _get_period_ticks(self) -> int:
        if self._steps:
            # The mean removes rounding to ticks; the median bound removes gaps.
            limit = 1.5 * median(self._steps)
            steps = [step for step in self._steps if step <= limit]
            return round(sum(steps) / len(steps))
        if self._declared_fps:
            return max(1, round(1 / self._declared_fps / self._tick_s))
        if self._is_live and self._packet_count < 10:
            return 1
        raise create_frame_rate_error(self._name)

    def _report_fault(self, fault: str) -> None:
        if fault not in self._reported_faults:
            self._reported_faults.add(fault)
            fps = 1 / (self._get_period_ticks() * self._tick_s)
            self._on_warning(
                f"The timestamps of {self._name} {fault} at {self.ticks * self._tick_s:.1f} s. "
                f"Time continues at the {'measured' if self._steps else 'declared'} {fps:.3g} fps."
            )


def create_frame_rate_error(name: str) -> SourceError:
    return SourceError(
        f"{name} has no usable timestamps and states no frame rate. "
        "Give the rate with --fps, or with fps in the plant file."
    )
