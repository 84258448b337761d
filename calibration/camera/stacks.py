"""Calibration frames, summed by the conditions that they were taken under."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from core.errors import UserError
from core.frames import PrismFrame
from core.sensor_settings import find_setting_mismatch
from inference.billet.camera import get_band_counts
from inference.billet.grid import Image

MAX_STACKS = 100
_CAMERA_ATTRIBUTE_LABELS = {
    "bits": "bit depth",
    "camera_serial": "camera",
    "gain_visible_db": "visible gain",
    "gain_nir_db": "NIR gain",
}


@dataclass
class Stack:
    first: PrismFrame
    mean: Image
    """(4, height, width) counts."""
    frame_count: int = 1


def create_stack(frame: PrismFrame) -> Stack:
    return Stack(frame, np.stack([get_band_counts(frame, b) for b in range(4)], dtype=np.float32))


def stack_frames(frames: Iterable[PrismFrame]) -> dict[str, list[Stack]]:
    """The stacks of each kind but `steel`. Memory grows with the conditions, not the frames."""
    stacks: dict[tuple[object, ...], Stack] = {}
    first: PrismFrame | None = None
    for frame in frames:
        first = first or frame
        _validate_frame(frame, first)
        if frame.kind == "steel":
            continue
        key = (
            frame.kind,
            frame.temperature_k if frame.kind == "blackbody" else None,
            frame.exposure_visible_ms,
            frame.exposure_nir_ms,
            None if frame.camera_c is None else round(frame.camera_c),
        )
        if stack := stacks.get(key):
            stack.frame_count += 1
            stack.mean += (create_stack(frame).mean - stack.mean) / stack.frame_count
        elif len(stacks) == MAX_STACKS:
            raise UserError(
                f"The recording has over {MAX_STACKS} different exposures and temperatures. "
                "Keep fewer: about ten blackbody points are enough."
            )
        else:
            stacks[key] = create_stack(frame)
    by_kind = {
        kind: [stack for stack in stacks.values() if stack.first.kind == kind]
        for kind in ("dark", "flat", "blackbody")
    }
    if missing := [kind for kind in ("dark", "flat") if not by_kind[kind]]:
        raise UserError(
            f"The recording has no {' or '.join(missing)} frames. "
            "Record them, and name each frame's kind in frames.csv."
        )
    return by_kind


def _validate_frame(frame: PrismFrame, first: PrismFrame) -> None:
    if frame.kind is None:
        raise UserError(
            f"Frame {frame.name} has no kind. A calibration recording needs a `kind` column in "
            "frames.csv, holding dark, flat, blackbody or steel."
        )
    if frame.kind in ("blackbody", "steel") and not (frame.temperature_k or 0) > 0:
        raise UserError(f"The {frame.kind} frame {frame.name} has no temperature_k in frames.csv.")
    differences = [
        label
        for key, label in _CAMERA_ATTRIBUTE_LABELS.items()
        if getattr(frame, key) != getattr(first, key)
    ]
    if frame.nir.shape != first.nir.shape:
        differences.append("frame size")
    if mismatch := find_setting_mismatch(frame.sensor_settings, first.sensor_settings):
        differences.append(mismatch.name)
    if differences:
        raise UserError(
            f"Frames {first.name} and {frame.name} differ in {differences[0]}. "
            "A calibration holds for one camera, gain and frame size: record it again."
        )
