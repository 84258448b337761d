"""The paper's rule: five consecutive values under the threshold, for any lance."""

import math

from inference.alarms import AlarmKind
from inference.tuyere.detection import EventDetector
from inference.tuyere.features import WindowFeatures

CLEAR_FACTOR = 1.3
_MAX_INTERVAL_S = 11.05
"""Between consecutive valid values: the one-second period plus a gap of 10 s."""


class BlockageDetector(EventDetector):
    kind = AlarmKind.PCI_BLOCKAGE
    on_delay_s = off_delay_s = 5
    _last_valid_s = -math.inf

    def evaluate_window(self, features: WindowFeatures) -> bool | None:
        factor = CLEAR_FACTOR if self.debouncer.active else 1.0
        absences = {plume.is_absent(factor) for plume in features.plumes}
        if True not in absences and absences != {False}:
            return None
        # Only clearing needs an unbroken run: a gap must not restart the delay of an alarm.
        if self.debouncer.active and features.time_s - self._last_valid_s > _MAX_INTERVAL_S:
            self.debouncer.reset(active=True)
        self._last_valid_s = features.time_s
        names = [x.name for x in features.lances if x.plume and x.plume.is_absent(factor)]
        if names:
            subject = f"{names[0]} is" if len(names) == 1 else "Both lances are"
            self.message = f"{subject} blocked: no coal plume"
        return True in absences
