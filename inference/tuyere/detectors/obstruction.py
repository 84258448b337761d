"""Slag or a lump stays over a quarter of the aperture."""

from inference.alarms import AlarmKind
from inference.tuyere.detection import EventDetector
from inference.tuyere.features import WindowFeatures

MIN_OBSTRUCTED_FRACTION = 0.19
"""Under a quarter, because coal in front of an obstruction hides some of it."""
_CLEAR_FRACTION = 0.12


class ObstructionDetector(EventDetector):
    kind = AlarmKind.TUYERE_OBSTRUCTED
    on_delay_s, off_delay_s, leaky = 3, 5, True

    def evaluate_window(self, features: WindowFeatures) -> bool | None:
        if (fraction := features.obstructed_fraction) is None:
            return None
        self.message = "Slag or a lump obstructs the tuyere, or a new deposit covers the glass"
        return fraction >= (_CLEAR_FRACTION if self.debouncer.active else MIN_OBSTRUCTED_FRACTION)
