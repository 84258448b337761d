"""Records one of the plant's cameras, with the settings that `serve` would use."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import cast

from core.errors import UserError
from core.frames import CalibrationKind, Frame, PrismFrame
from core.progress import Progress
from drivers.clips import write_clip
from drivers.packets import Packet
from drivers.recording import read_recording, write_recording
from drivers.recording_index import INDEX_FILE_NAME
from drivers.video import write_video
from service.plant.cameras import Strand, Tuyere
from service.plant.schema import Plant
from service.plant.sources import SourceItem, open_strand, open_tuyere


@dataclass
class RecordingJob:
    """The parameters of one recording, and its frame counters."""

    duration_s: float
    progress: Progress
    kind: CalibrationKind | None = None
    temperature_k: float | None = None
    frame_count: int = 0
    dropped_count: int = 0

    def add_dropped_frames(self, frames: int) -> None:
        self.dropped_count += frames

    def limit_duration[Item: SourceItem](self, items: Iterable[Item]) -> Iterator[Item]:
        start_s = None
        for item in items:
            start_s = item.time_s if start_s is None else start_s
            if item.time_s - start_s >= self.duration_s:
                break
            self.progress("Recording", (item.time_s - start_s) / self.duration_s)
            self.frame_count += 1
            yield item
        self.progress("Recording", 1)


def record_camera(plant: Plant, camera_id: str, output_path: Path, job: RecordingJob) -> None:
    camera = next((camera for camera in plant.cameras if camera.id == camera_id), None)
    if camera is None:
        camera_ids = ", ".join(camera.id for camera in plant.cameras) or "none"
        raise UserError(f"The plant file has no camera {camera_id}. It has: {camera_ids}.")
    if isinstance(camera.source, Path) and camera.source.resolve() == output_path.resolve():
        raise UserError(f"{output_path} is the camera's own source. Choose another --out.")
    if (job.kind in ("blackbody", "steel")) != (job.temperature_k is not None):
        raise UserError(
            "Give --kind blackbody (or steel) and --temperature-k together, or neither."
        )
    if isinstance(camera, Strand):
        _record_strand(camera, output_path, job)
    else:
        _record_tuyere(camera, output_path, job)


def _record_tuyere(tuyere: Tuyere, output_path: Path, job: RecordingJob) -> None:
    if job.kind is not None:
        raise UserError(f"{tuyere.id} is a tuyere, which needs no calibration. Omit --kind.")
    if output_path.suffix.lower() != ".mp4" or output_path.is_dir():
        raise UserError(
            f"A tuyere is recorded as an MP4 file. Use --out {output_path.stem or 'video'}.mp4."
        )
    with closing(open_tuyere(tuyere, job.add_dropped_frames)) as source:
        items = job.limit_duration(source)
        first_items = list(islice(items, 2))
        if isinstance(first_items[0], Packet):
            write_clip(output_path, cast(list[Packet], [*first_items, *items]))
        else:
            period_s = first_items[-1].time_s - first_items[0].time_s or 1.0
            frames = cast(Iterable[Frame], chain(first_items, items))
            write_video(output_path, frames, fps=1 / period_s, crf=15)


def _record_strand(strand: Strand, output_path: Path, job: RecordingJob) -> None:
    """Calibration frames are appended to `output_path`, so one recording holds a session."""
    existing_frames: Iterator[PrismFrame] = iter(())
    if (output_path / INDEX_FILE_NAME).exists():
        is_calibration = next(read_recording(output_path)).kind is not None
        if is_calibration != (job.kind is not None):
            contents = "calibration frames" if is_calibration else "footage"
            raise UserError(
                f"{output_path} holds {contents}, which would be lost. Choose another --out."
            )
        if is_calibration:
            existing_frames = read_recording(output_path)
    with closing(open_strand(strand, job.add_dropped_frames)) as source:
        labelled = (
            replace(frame, kind=job.kind, temperature_k=job.temperature_k)
            for frame in job.limit_duration(source)
        )
        write_recording(output_path, _concatenate_recordings(existing_frames, labelled))


def _concatenate_recordings(*parts: Iterable[PrismFrame]) -> Iterator[PrismFrame]:
    frame_count, previous = 0, None
    for part in parts:
        offset_s = None
        for frame in part:
            if offset_s is None:
                offset_s = (previous.time_s + 1 if previous else 0) - frame.time_s
            if previous and (previous.nir.shape, previous.camera_serial) != (
                frame.nir.shape,
                frame.camera_serial,
            ):
                raise UserError(
                    "The existing frames are from another camera, or of another size. "
                    "Choose another --out."
                )
            previous = replace(
                frame, name=f"{frame_count:06d}", time_s=round(frame.time_s + offset_s, 6)
            )
            frame_count += 1
            yield previous
