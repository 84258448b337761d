"""A prism camera's recording: frames.csv, visible/NAME.png and nir/NAME.png."""

import csv
from collections.abc import Generator, Iterable
from pathlib import Path

from core.errors import SourceError, UserError
from core.files import write_directory_atomically
from core.frames import Counts, PrismFrame
from core.sensor_settings import format_sensor_settings
from drivers.images import read_image, write_png
from drivers.recording_index import INDEX_FILE_NAME, IndexRow, read_index

_SUFFIXES = {".png", ".tif", ".tiff"}


def count_recording_frames(path: Path) -> int:
    """The number of frames."""
    return len(read_index(_find_recording_directory(path)))


def read_recording(path: Path) -> Generator[PrismFrame]:
    """The frames in order, one at a time. The index and image names are validated first."""
    directory = _find_recording_directory(path)
    rows = read_index(directory)
    visible_paths = _find_images(directory / "visible", rows)
    nir_paths = _find_images(directory / "nir", rows)
    shape = None
    for row, visible_path, nir_path in zip(rows, visible_paths, nir_paths, strict=True):
        visible, nir = read_image(visible_path), _to_mono(read_image(nir_path), nir_path)
        if visible.ndim != 3:
            raise SourceError(f"{visible_path} is grey. Save the visible image as linear RGB.")
        shape = shape or nir.shape
        for image, image_path in ((visible, visible_path), (nir, nir_path)):
            _check_image(image, image_path, shape, row.bits)
        yield PrismFrame(**{**dict(row), "name": nir_path.stem}, visible=visible, nir=nir)


def write_recording(path: Path, frames: Iterable[PrismFrame]) -> None:
    """Write `frames` losslessly and atomically."""
    rows = []
    with write_directory_atomically(path) as directory:
        for band in ("visible", "nir"):
            (directory / band).mkdir()
        for frame in frames:
            file_name = f"{frame.name}.png"
            if Path(file_name).name != file_name or (directory / "nir" / file_name).exists():
                raise UserError(f"The frame name {frame.name!r} is repeated, or is a path.")
            write_png(directory / "visible" / file_name, frame.visible)
            write_png(directory / "nir" / file_name, frame.nir)
            row = {column: getattr(frame, column) for column in IndexRow.model_fields}
            row["sensor_settings"] = format_sensor_settings(frame.sensor_settings or {}) or None
            rows.append(row)
        if not rows:
            raise UserError(f"There are no frames to write to {path}.")
        columns = [
            key for key in IndexRow.model_fields if any(row[key] is not None for row in rows)
        ]
        with (directory / INDEX_FILE_NAME).open("w", encoding="utf-8", newline="") as index:
            writer = csv.DictWriter(index, columns, extrasaction="ignore", lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def _find_recording_directory(path: Path) -> Path:
    directory = path.parent if path.name == INDEX_FILE_NAME else path
    if not (directory / INDEX_FILE_NAME).is_file():
        problem = f"has no {INDEX_FILE_NAME}" if path.exists() else "does not exist"
        raise SourceError(
            f"{path} {problem}. "
            f"A recording is a directory with {INDEX_FILE_NAME}, visible/ and nir/."
        )
    return directory


def _find_images(directory: Path, rows: list[IndexRow]) -> list[Path]:
    """Names are looked up in the directory listing, which prevents path traversal."""
    by_name: dict[str, list[Path]] = {}
    by_number: dict[str, list[Path]] = {}
    for file in directory.iterdir() if directory.is_dir() else ():
        if file.suffix.lower() in _SUFFIXES:
            by_name.setdefault(file.stem, []).append(file)
            by_name.setdefault(file.name, []).append(file)
            # A spreadsheet saves the name 000012 as 12.
            by_number.setdefault(file.stem.lstrip("0"), []).append(file)
    image_paths: dict[Path, None] = {}
    for row in rows:
        files = by_name.get(row.name) or by_number.get(row.name.lstrip("0"))
        if not files:
            raise SourceError(
                f"{directory} has no PNG or TIFF image named {row.name!r}. "
                f"Restore it, or remove its row from {INDEX_FILE_NAME}."
            )
        if len(files) > 1:
            names = " and ".join(sorted(file.name for file in files))
            raise SourceError(f"{directory} holds both {names}. Keep only one.")
        if files[0] in image_paths:
            raise SourceError(
                f"{directory.parent / INDEX_FILE_NAME} lists {row.name!r} twice. Keep one row."
            )
        image_paths[files[0]] = None
    return list(image_paths)


def _to_mono(image: Counts, path: Path) -> Counts:
    if image.ndim == 2:
        return image
    if (image != image[..., :1]).any():
        raise SourceError(f"{path} is in colour. Are the nir and visible directories swapped?")
    return image[:, :, 0].copy()


def _check_image(image: Counts, path: Path, shape: tuple[int, ...], bits: int) -> None:
    if image.shape[:2] != shape:
        raise SourceError(
            f"{path} is {image.shape[1]}×{image.shape[0]} pixels, but the recording is "
            f"{shape[1]}×{shape[0]}. All its images must have one size."
        )
    if bits > 8 * image.itemsize:
        raise SourceError(
            f"{path} has 8 bits per sample, but {INDEX_FILE_NAME} says {bits}. "
            "Export it again with 16 bits, or correct the bits column."
        )
    if (max_count := int(image.max())) >> bits:
        raise SourceError(
            f"{path} holds values up to {max_count}, but {bits} bits end at {2**bits - 1}. "
            f"If its counts were scaled to fill 16 bits, set bits to 16 in {INDEX_FILE_NAME}."
        )
