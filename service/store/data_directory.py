"""The data directory: its lock and its clips."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from core.errors import UserError


@contextmanager
def lock_data_directory(data_directory: Path) -> Iterator[None]:
    """Two services on one directory would raise every alarm twice."""
    try:
        data_directory.mkdir(parents=True, exist_ok=True)
        lock = (data_directory / "lock").open("a")
    except OSError as error:
        raise UserError(
            f"Cannot use the data directory {data_directory}: {error.strerror}. "
            "Set [server] data_dir."
        ) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"Another Steelsight is using {data_directory}. Stop it, or set [server] data_dir."
            ) from None
        yield


def get_clip_path(data_directory: Path, alarm_id: str) -> Path:
    return data_directory / "clips" / f"{alarm_id}.mp4"


def prune_clips(data_directory: Path, before_s: float, max_bytes: float) -> None:
    """The age limit deletes at most five clips per call, in case the clock is years ahead."""
    clips = []
    for path in (data_directory / "clips").glob("*.mp4"):
        with suppress(FileNotFoundError):
            file_status = path.stat()
            clips.append((file_status.st_mtime, file_status.st_size, path))
    total_bytes = sum(size for _, size, _ in clips)
    for deleted_count, (time_s, size, path) in enumerate(sorted(clips)):
        if total_bytes <= max_bytes and (time_s >= before_s or deleted_count >= 5):
            return
        path.unlink(missing_ok=True)
        total_bytes -= size
