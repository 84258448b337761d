"""Camera faults that a frame shows before any measurement."""

import math
import zlib

import numpy as np

from core.frames import PrismFrame
from core.reasons import Reason
from inference.billet.camera import CameraCalibration
from inference.billet.reasons import StrandReason

_CHECKSUM_ROWS = 64


class FrameChecker:
    def __init__(self, calibration: CameraCalibration) -> None:
        self._calibration = calibration
        self._checksums = [0, 0]

    def find_fault(self, frame: PrismFrame) -> Reason | None:
        if mismatch := self._calibration.find_mismatch(frame):
            return mismatch
        for exposure_ms in (frame.exposure_nir_ms, frame.exposure_visible_ms):
            if not 0 < exposure_ms < math.inf:
                return StrandReason.INVALID_EXPOSURE.bind(exposure_ms=exposure_ms)
        if int(frame.nir.max()) >> frame.bits:
            return StrandReason.COUNTS_OUT_OF_RANGE.bind(bits=frame.bits)
        # Sensor noise never repeats, except in a uniformly clipped image.
        step = max(len(frame.nir) // _CHECKSUM_ROWS, 1)
        samples = [image[::step] for image in (frame.nir, frame.visible)]
        previous, self._checksums = self._checksums, [zlib.crc32(s.tobytes()) for s in samples]
        for sample, checksum, previous_checksum in zip(
            samples, self._checksums, previous, strict=True
        ):
            if checksum == previous_checksum and int(np.ptp(sample)):
                return StrandReason.FROZEN_IMAGE.bind()
        return None
