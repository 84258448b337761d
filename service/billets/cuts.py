"""Turns `cut_signal`, a pulse or a counter, into the steel coordinates of cuts."""

from typing import NamedTuple

from pydantic import BaseModel

# A second cut within this distance is contact bounce.
MIN_LENGTH_MM = 50.0
MAX_MISSED_CUT_COUNT = 20
# How far a billet's length may differ from the previous one's and still count as the same.
LENGTH_TOLERANCE = 0.1


class CutSpan(NamedTuple):
    start_mm: float
    end_mm: float
    start_known: bool
    estimated: bool


class CutDetector(BaseModel):
    """Positions are the steel coordinate at the cutter."""

    start_mm: float
    """Of the billet that is being cast."""
    start_known: bool = False
    start_estimated: bool = False
    previous_length_mm: float | None = None
    value: float | None = None
    observed_mm: float
    """The position when the signal was last good."""
    gaps_mm: list[tuple[float, float]] = []
    """Where the signal was absent during this billet."""
    interrupted: bool = False
    restarted: bool = False

    def observe_absence(self) -> None:
        self.interrupted = True

    def observe_value(self, value: float, position_mm: float, *, moving: bool) -> list[CutSpan]:
        """The billets that this value completes. `moving` is false if the position is lost."""
        previous, self.value = self.value, value
        gap_start_mm, self.observed_mm = self.observed_mm, position_mm
        interrupted, restarted = self.interrupted or self.restarted, self.restarted
        self.interrupted = self.restarted = False
        if previous is None:
            return []
        if value in (0, previous):
            # A counter that has not changed proves that no cut was missed.
            if interrupted and abs(value) <= 1:
                self.gaps_mm.append((gap_start_mm, position_mm))
            return []
        if moving and self.start_known and position_mm - self.start_mm < MIN_LENGTH_MM:
            return []
        step = round(value - previous)
        is_counter = previous != 0 and 0 < step <= MAX_MISSED_CUT_COUNT
        if interrupted and is_counter and (restarted or step > 1):
            cuts_mm = self._estimate_cuts(step, gap_start_mm, position_mm)
            return [self._end_billet(cut_mm, estimated=True) for cut_mm in cuts_mm]
        if interrupted and not is_counter:
            self.gaps_mm.append((gap_start_mm, position_mm))
        missed_mm = self._find_missed_pulses(position_mm)
        estimated = bool(missed_mm) or interrupted or self._may_hide_cut(position_mm)
        return [self._end_billet(cut_mm, estimated=estimated) for cut_mm in missed_mm] + [
            self._end_billet(position_mm, estimated=estimated, exact_end=not interrupted)
        ]

    def _estimate_cuts(self, count: int, start_mm: float, end_mm: float) -> list[float]:
        """Positions for `count` cuts that a counter made between `start_mm` and `end_mm`."""
        if length_mm := self.previous_length_mm:
            cuts_mm = [self.start_mm + (index + 1) * length_mm for index in range(count)]
            margin_mm = LENGTH_TOLERANCE * length_mm
            if start_mm - margin_mm <= cuts_mm[0] and cuts_mm[-1] <= end_mm + margin_mm:
                return [min(max(cut_mm, start_mm), end_mm) for cut_mm in cuts_mm]
        return [start_mm + (index + 0.5) / count * (end_mm - start_mm) for index in range(count)]

    def _find_missed_pulses(self, end_mm: float) -> list[float]:
        """The cuts that divide a multiple of the previous length, if each lies in a gap."""
        if not (self.gaps_mm and (length_mm := self.previous_length_mm)):
            return []
        total_mm, margin_mm = end_mm - self.start_mm, LENGTH_TOLERANCE * length_mm
        count = round(total_mm / length_mm)
        if not 1 < count <= MAX_MISSED_CUT_COUNT or abs(total_mm / count - length_mm) > margin_mm:
            return []
        cuts_mm = [self.start_mm + index * total_mm / count for index in range(1, count)]
        in_gaps = (
            any(start - margin_mm <= cut_mm <= end + margin_mm for start, end in self.gaps_mm)
            for cut_mm in cuts_mm
        )
        return cuts_mm if all(in_gaps) else []

    def _may_hide_cut(self, end_mm: float) -> bool:
        length_mm = self.previous_length_mm or 0.0
        return bool(self.gaps_mm) and end_mm - self.start_mm > (1 + LENGTH_TOLERANCE) * length_mm

    def _end_billet(self, end_mm: float, *, estimated: bool, exact_end: bool = False) -> CutSpan:
        end_mm = max(end_mm, self.start_mm)
        span = CutSpan(self.start_mm, end_mm, self.start_known, estimated or self.start_estimated)
        if span.start_known and not span.estimated:
            self.previous_length_mm = end_mm - self.start_mm
        self.start_mm, self.start_known, self.start_estimated = end_mm, True, not exact_end
        self.gaps_mm = []
        return span
