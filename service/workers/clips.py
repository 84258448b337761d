"""Records the video before and after an alarm."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2

from core.frames import Frame
from drivers.clips import write_clip
from drivers.video import Packet

PRE_ALARM_S = 20.0
POST_ALARM_S = 10.0
MAX_BUFFERED_BYTES = 64 << 20
MAX_PENDING_CLIPS = 8
# Uncompressed frames are downscaled to this, so that a whole clip at 15 fps fits the buffer.
MAX_RAW_PIXELS = 130_000

log = logging.getLogger(__name__)
_write_executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="clips")


@dataclass
class _GroupOfPictures:
    """A keyframe and the items that depend on it."""

    received_at: float
    items: list[Packet | Frame]
    size_bytes: int = 0


class ClipRecorder:
    """Buffers a camera's recent packets, so that writing a clip needs no encoding."""

    def __init__(self, on_saved: Callable[[Path], None]) -> None:
        self._on_saved = on_saved
        self._groups: deque[_GroupOfPictures] = deque()
        self._buffered_bytes = 0
        self._awaiting_keyframe = True
        self._pending: deque[tuple[float, Path]] = deque(maxlen=MAX_PENDING_CLIPS)

    def add(self, item: Packet | Frame, received_at: float, *, after_gap: bool) -> None:
        if isinstance(item, Frame) and item.grey.size > MAX_RAW_PIXELS:
            scale = 1 / math.ceil(math.sqrt(item.grey.size / MAX_RAW_PIXELS))
            downscaled = cv2.resize(
                item.grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
            )
            item = Frame(item.time_s, downscaled.astype("uint8", copy=False))
        if isinstance(item, Frame) or item.keyframe:
            self._groups.append(_GroupOfPictures(received_at, []))
            self._awaiting_keyframe = False
            self._evict_before(received_at - PRE_ALARM_S - (POST_ALARM_S if self._pending else 0))
        elif after_gap or self._buffered_bytes > 2 * MAX_BUFFERED_BYTES:
            self._awaiting_keyframe = True
        if not self._awaiting_keyframe:
            size_bytes = item.grey.nbytes if isinstance(item, Frame) else item.size_bytes
            self._groups[-1].items.append(item)
            self._groups[-1].size_bytes += size_bytes
            self._buffered_bytes += size_bytes

    def request(self, path: Path) -> None:
        self._pending.append((time.monotonic() + POST_ALARM_S, path))

    def write_due(self) -> None:
        # A full buffer truncates the post-alarm video, which matters less than the pre-alarm video.
        while self._pending and (
            self._pending[0][0] <= time.monotonic() or self._buffered_bytes > MAX_BUFFERED_BYTES
        ):
            _, path = self._pending.popleft()
            if items := [item for group in self._groups for item in group.items]:
                _write_executor.submit(self._write_clip, path, items)

    def write_pending(self) -> None:
        """Start writing the pending clips, with the video buffered so far."""
        self._pending = deque((0.0, path) for _, path in self._pending)
        self.write_due()

    def finish(self) -> None:
        self.write_pending()
        wait([_write_executor.submit(lambda: None)], timeout=3)

    def _evict_before(self, cutoff_at: float) -> None:
        groups = self._groups
        while len(groups) > 2 and (
            groups[1].received_at <= cutoff_at
            or (self._buffered_bytes > MAX_BUFFERED_BYTES and not self._pending)
        ):
            self._buffered_bytes -= groups.popleft().size_bytes

    def _write_clip(self, path: Path, items: list[Packet | Frame]) -> None:
        try:
            write_clip(path, cast(list[Packet] | list[Frame], items))
        except Exception as error:
            log.error("Cannot save the clip %s: %s", path.name, error)
        else:
            self._on_saved(path)
