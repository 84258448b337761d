"""The raceway has lost its light."""

from inference.alarms import AlarmKind
from inference.tuyere.detection import EventDetector
from inference.tuyere.features import WindowFeatures

_MIN_DARK_DURATION_S = 0.9
_MARGINAL_SHARE = 0.33
"""Above it, the flicker of a dimmed raceway can explain a second of darkness."""


class DarkRacewayDetector(EventDetector):
    kind = AlarmKind.RACEWAY_DARK
    off_delay_s = 2

    def evaluate_window(self, features: WindowFeatures) -> bool | None:
        is_marginal = (features.brightness_share or 0) > _MARGINAL_SHARE
        if (features.dark_duration_s or 0) >= _MIN_DARK_DURATION_S * (3 if is_marginal else 1):
            return True
        if features.fault or (features.exposure_settling and self.debouncer.active):
            return None
        return False
