"""Windows are invalid for a cause that has no alarm of its own."""

from inference.alarms import AlarmKind
from inference.tuyere.detection import EventDetector
from inference.tuyere.detectors.obstruction import MIN_OBSTRUCTED_FRACTION
from inference.tuyere.features import WindowFeatures
from inference.tuyere.reasons import TuyereReason


class CameraFaultDetector(EventDetector):
    kind = AlarmKind.CAMERA_FAULT
    on_delay_s, off_delay_s = 4, 2
    needs_baseline = False

    def evaluate_window(self, features: WindowFeatures) -> bool:
        if features.fault in (None, TuyereReason.DARK):
            return False
        if features.fault:
            self.message = f"Camera fault: {features.fault.bind().message}"
        return (features.obstructed_fraction or 0) < MIN_OBSTRUCTED_FRACTION
