"""Runs each of the plant's networks on simulated footage, and compares CUDA with the CPU."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from core.errors import UserError
from inference.batch_runner import CudaNetwork
from inference.billet import network as dehaze
from inference.billet.camera import CameraCalibration
from inference.billet.monitor import BilletMonitor
from inference.billet.settings import BilletSettings
from inference.loop import InferenceLoop, Network, Tensor
from inference.tuyere import lance
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.settings import TuyereSettings
from service.diagnostics.finding import Finding, Level
from service.inference_server.supervisor import select_server_device
from service.plant.schema import Plant
from simulators.billet import frames as billet_frames
from simulators.tuyere import frames as tuyere_frames

MAX_FIELD_DIFFERENCE_K = 0.1
MIN_MASK_IOU = 0.98
_TUYERE_FRAME_COUNT = 60
_STRAND_FRAME_COUNT = 6


@dataclass(frozen=True)
class Trial:
    kind: str
    run_monitor: Callable[[InferenceLoop], Tensor]
    compare_results: Callable[[Tensor, Tensor], tuple[bool, str]]
    """Whether they agree, and the measured difference as text."""


def check_networks(
    plant: Plant, calibrate_simulator: Callable[[], CameraCalibration]
) -> Iterator[Finding]:
    cuda = select_server_device(plant.server) == "cuda"
    for trial in list_trials(plant, calibrate_simulator):
        try:
            yield run_trial(trial, CudaNetwork if cuda else None)
        except UserError as error:
            yield Finding(Level.FAILED, trial.kind, str(error))


def list_trials(
    plant: Plant, calibrate_simulator: Callable[[], CameraCalibration]
) -> Iterator[Trial]:
    for model in dict.fromkeys(tuyere.model for tuyere in plant.tuyeres):
        yield Trial(lance.KIND, partial(_segment_tuyere, model), _compare_masks)
    if models := dict.fromkeys(s.model for s in plant.strands if s.dehazing == "network"):
        calibration = calibrate_simulator()
        for model in models:
            yield Trial(dehaze.KIND, partial(_measure_field, model, calibration), _compare_fields)


def run_trial(trial: Trial, cuda_network_type: type[Network] | None) -> Finding:
    expected, cpu_times = _run_timed(trial, Network)
    if cuda_network_type is None:
        return Finding(Level.OK, trial.kind, f"On the CPU, {cpu_times}. CUDA is not in use.")
    actual, cuda_times = _run_timed(trial, cuda_network_type)
    agrees, difference = trial.compare_results(expected, actual)
    text = f"{difference}. On the CPU, {cpu_times}. On CUDA, {cuda_times}."
    if agrees:
        return Finding(Level.OK, trial.kind, text)
    return Finding(Level.FAILED, trial.kind, f'{text} Update the driver, or set device = "cpu".')


def _run_timed(trial: Trial, network_type: type[Network]) -> tuple[Tensor, str]:
    """The trial's result, and each network's median time per sample as text."""
    durations_ms: dict[str, list[float]] = {}

    class TimedNetwork(network_type):  # type: ignore[valid-type,misc]
        def run_sample(self, inputs: Sequence[Tensor]) -> list[Tensor]:
            started_at = time.perf_counter()
            outputs: list[Tensor] = super().run_sample(inputs)
            durations_ms.setdefault(self.name, []).append(1000 * (time.perf_counter() - started_at))
            return outputs

    result = trial.run_monitor(InferenceLoop(TimedNetwork))
    times = [f"{name} takes {statistics.median(ms):.2f} ms" for name, ms in durations_ms.items()]
    return result, " and ".join(times)


def _segment_tuyere(model: Path | None, loop: InferenceLoop) -> Tensor:
    monitor = TuyereMonitor(TuyereSettings(), loop, model=model)
    for frame in itertools.islice(tuyere_frames.generate_live_frames(0), _TUYERE_FRAME_COUNT):
        monitor.process(frame)
    masks = monitor.get_masks()
    return np.array([masks.lance, masks.coal], np.float32)


def _measure_field(
    model: Path | None, calibration: CameraCalibration, loop: InferenceLoop
) -> Tensor:
    monitor = BilletMonitor(BilletSettings(), calibration, loop, model=model)
    for frame in itertools.islice(billet_frames.generate_live_frames(0), _STRAND_FRAME_COUNT):
        reading = monitor.process(frame)
    if monitor.field_k is None:
        raise UserError(f"{reading.model} cannot measure a simulated billet: {reading.reason}.")
    return monitor.field_k


def _compare_masks(expected: Tensor, actual: Tensor) -> tuple[bool, str]:
    intersections = np.count_nonzero(np.minimum(expected, actual), axis=(1, 2))
    unions = np.count_nonzero(np.maximum(expected, actual), axis=(1, 2))
    iou = float(np.min((intersections + 1) / (unions + 1)))
    text = f"CUDA's masks overlap the CPU's with an IoU of {iou:.3f} (minimum {MIN_MASK_IOU})"
    return iou >= MIN_MASK_IOU, text


def _compare_fields(expected: Tensor, actual: Tensor) -> tuple[bool, str]:
    difference_k = float(np.nanmax(np.abs(actual - expected)))
    text = (
        f"CUDA's field differs from the CPU's by at most {difference_k:.4f} K "
        f"(limit {MAX_FIELD_DIFFERENCE_K} K)"
    )
    return difference_k <= MAX_FIELD_DIFFERENCE_K, text
