"""The simulated prism camera's calibration."""

from calibration.camera.fit import fit_camera
from inference.billet.camera import CameraCalibration
from simulators.billet.frames import generate_blackbody_frames


def calibrate_simulator() -> CameraCalibration:
    return fit_camera(generate_blackbody_frames())
