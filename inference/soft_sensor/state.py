"""What a monitor stores across a restart."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from inference.soft_sensor.cross_check import CameraBaseline


class MonitorState(BaseModel):
    """The references are stored separately, for each model."""

    model_config = ConfigDict(allow_inf_nan=False)

    version: Literal[1, 2] = 2
    model: str
    bias_k: float = 0.0
    """From version 1: the correction before the first reference."""
    camera: CameraBaseline = CameraBaseline()
    frozen_inputs: dict[str, float] = {}


def parse_state(stored: object, fingerprint: str, commissioning_s: float) -> MonitorState:
    """Another model keeps only the camera's drift, so that replacing it hides no fault."""
    try:
        state = MonitorState.model_validate(stored)
    except ValidationError:
        return MonitorState(model=fingerprint)
    if state.model != fingerprint:
        camera = CameraBaseline(drift_k=state.camera.drift_k, drifting=state.camera.drifting)
        return MonitorState(model=fingerprint, camera=camera)
    if state.version == 1 and state.bias_k:
        state.camera = CameraBaseline(offset_k=state.bias_k, observed_s=commissioning_s)
    return state.model_copy(update={"version": 2})
