"""Acquires a sample from each source, and analyses it as the service would."""

import multiprocessing
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from core.errors import SourceError, UserError
from core.frames import Frame, PrismFrame
from core.quality import Quality
from drivers.packets import Packet
from drivers.recording import read_recording
from drivers.urls import redact_credentials
from inference.alarms import AlarmKind
from inference.billet.camera import CameraCalibration
from inference.billet.monitor import BilletMonitor
from inference.billet.reading import StrandReading
from inference.loop import InferenceLoop
from inference.reading import Reading
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.reading import TuyereReading
from service.diagnostics.finding import Finding, Level
from service.diagnostics.thermometry import compare_thermometry
from service.learning_codes import LEARNING_CODES
from service.plant.address import parse_genicam_serial
from service.plant.cameras import Strand, Tuyere
from service.plant.sources import open_strand, open_tuyere

SAMPLE_DURATION_S = 2.0
# A strand is sampled until it has finished learning, since only then is a clear zone confirmed.
MAX_STRAND_FRAME_COUNT = 40
ACQUISITION_TIMEOUT_S = 45.0
PROCESS_TIMEOUT_S = 90.0


@dataclass
class _Acquisition:
    shape: tuple[int, ...] = ()
    times_s: list[float] = field(default_factory=list)
    drop_counts: list[int] = field(default_factory=list)
    deadline: float = field(default_factory=lambda: time.monotonic() + ACQUISITION_TIMEOUT_S)

    @property
    def duration_s(self) -> float:
        return self.times_s[-1] - self.times_s[0]

    def add_frame(self, time_s: float, shape: tuple[int, ...]) -> None:
        self.shape = shape
        self.times_s.append(time_s)

    def describe(self, camera_id: str, details: str = "") -> Finding:
        rate = f" at {(len(self.times_s) - 1) / self.duration_s:.3g} fps" if self.duration_s else ""
        text = f"{self.shape[1]}×{self.shape[0]} px{rate}.{details}"
        if self.drop_counts:
            text += f" Frames lost: {sum(self.drop_counts)}. Check the link's bandwidth."
        return Finding(Level.WARNING if self.drop_counts else Level.OK, camera_id, text)


def check_source(cameras: Sequence[Tuyere | Strand]) -> list[Finding]:
    """`cameras` share one source. A GenICam producer can hang or crash, so it gets a process."""
    if not parse_genicam_serial(cameras[0].source):
        return _collect_findings(cameras)
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_send_findings, args=(cameras, sender), daemon=True)
    with receiver:
        with sender:
            process.start()
        try:
            if receiver.poll(PROCESS_TIMEOUT_S):
                return list(receiver.recv())
            fault = "hangs"
        except EOFError:
            fault = "crashed"
        finally:
            process.kill()
            process.join()
    text = f"The producer {fault}. Update or reinstall it."
    return [Finding(Level.FAILED, camera.id, text) for camera in cameras]


def _send_findings(cameras: Sequence[Tuyere | Strand], pipe: Connection) -> None:
    pipe.send(_collect_findings(cameras))


def _collect_findings(cameras: Sequence[Tuyere | Strand]) -> list[Finding]:
    strands = [camera for camera in cameras if isinstance(camera, Strand)]
    tuyeres = [camera for camera in cameras if isinstance(camera, Tuyere)]
    findings: list[Finding] = []
    try:
        findings.extend(_check_strands(strands) if strands else _check_tuyeres(tuyeres))
    except UserError as error:
        subject = ", ".join(camera.id for camera in cameras)
        findings.append(Finding(Level.FAILED, subject, redact_credentials(str(error))))
    return findings


def _check_tuyeres(tuyeres: Sequence[Tuyere]) -> Iterator[Finding]:
    loop = InferenceLoop()
    monitors = {tuyere.id: TuyereMonitor(tuyere, loop, model=tuyere.model) for tuyere in tuyeres}
    readings: dict[str, TuyereReading | None] = dict.fromkeys(monitors)
    acquisition = _Acquisition()
    with closing(_read_tuyere_frames(tuyeres[0], acquisition)) as frames:
        for frame in frames:
            acquisition.add_frame(frame.time_s, frame.grey.shape)
            for key, monitor in monitors.items():
                readings[key] = monitor.process(frame) or readings[key]
            if acquisition.duration_s >= SAMPLE_DURATION_S:
                break
    for key, monitor in monitors.items():
        reading = readings[key] or monitor.finish()
        if reading is None or not acquisition.times_s:
            raise SourceError(
                "No frame can be decoded. Set the camera to H.264, or check the file."
            )
        yield acquisition.describe(key)
        yield _assess_reading(key, reading, f"Coal covers {reading.coal_area_px or 0:.0f} px")


def _read_tuyere_frames(tuyere: Tuyere, acquisition: _Acquisition) -> Generator[Frame]:
    with closing(open_tuyere(tuyere, acquisition.drop_counts.append)) as items:
        for item in items:
            yield from item.decode() if isinstance(item, Packet) else [item]
            if time.monotonic() > acquisition.deadline:
                return


def _check_strands(strands: Sequence[Strand]) -> Iterator[Finding]:
    loop = InferenceLoop()
    calibrations: dict[str, CameraCalibration] = {}
    monitors: dict[str, BilletMonitor] = {}
    errors: dict[str, UserError] = {}
    for strand in strands:
        # A new camera is checked before it has a calibration, so the source is opened regardless.
        try:
            calibration = calibrations[strand.id] = CameraCalibration.load(strand.calibration)
            monitors[strand.id] = BilletMonitor(strand, calibration, loop, model=strand.model)
        except UserError as error:
            errors[strand.id] = error
    acquisition = _Acquisition()
    frame, readings = _sample_strands(strands[0], monitors, acquisition)
    details = (
        f" {frame.bits} bits, exposed for {frame.exposure_visible_ms:g} ms (visible) and "
        f"{frame.exposure_nir_ms:g} ms (NIR)."
    )
    for strand in strands:
        yield acquisition.describe(strand.id, details)
        if strand.id in errors:
            yield Finding(Level.FAILED, strand.id, str(errors[strand.id]))
            continue
        reading = readings[strand.id]
        value = f"The surface is at about {reading.surface_k or 0:.0f} K"
        yield _assess_reading(strand.id, reading, value)
        if _is_learning(reading):
            text = f"{len(acquisition.times_s)} frames were too few to confirm a clear zone."
            yield Finding(Level.WARNING, strand.id, text)
        if reading.quality != Quality.BAD:
            level, text = compare_thermometry(strand, calibrations[strand.id], loop, frame)
            yield Finding(level, strand.id, text)


def _sample_strands(
    strand: Strand, monitors: dict[str, BilletMonitor], acquisition: _Acquisition
) -> tuple[PrismFrame, dict[str, StrandReading]]:
    """The last frame of `strand`'s source, and each monitor's reading of it."""
    frame, readings = None, {}
    frames = (
        read_recording(strand.source)
        if isinstance(strand.source, Path)
        else open_strand(strand, acquisition.drop_counts.append)
    )
    with closing(frames):
        for frame in frames:
            acquisition.add_frame(frame.time_s, frame.nir.shape)
            readings = {key: monitor.process(frame) for key, monitor in monitors.items()}
            is_settled = not any(map(_is_learning, readings.values()))
            if (
                (is_settled and acquisition.duration_s >= SAMPLE_DURATION_S)
                or len(acquisition.times_s) == MAX_STRAND_FRAME_COUNT
                or time.monotonic() > acquisition.deadline
            ):
                break
    if frame is None:
        raise SourceError("The source delivers no frames.")
    return frame, readings


def _is_learning(reading: Reading) -> bool:
    return not LEARNING_CODES.isdisjoint(reading.reason_codes)


def _assess_reading(camera_id: str, reading: Reading, value: str) -> Finding:
    if reading.quality == Quality.BAD:
        level = Level.FAILED if AlarmKind.CAMERA_FAULT in reading.conditions else Level.WARNING
        return Finding(level, camera_id, f"Nothing can be measured: {reading.reason}.")
    if messages := [r.message for r in reading.reasons if r.code not in LEARNING_CODES]:
        return Finding(Level.WARNING, camera_id, f"{value}, but: {'; '.join(messages)}.")
    return Finding(Level.OK, camera_id, f"{value}.")
