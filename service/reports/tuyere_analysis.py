"""Runs the tuyere monitor over recorded frames, and collects its readings and alarms."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from core.frames import Frame
from inference.alarms import AlarmKind
from inference.tuyere.arrays import Image
from inference.tuyere.ellipse import Ellipse
from inference.tuyere.monitor import TuyereMonitor
from inference.tuyere.overlay import limit_image_size
from inference.tuyere.reading import TuyereReading

MAX_ALARMS_WITH_SNAPSHOTS = 20
_SNAPSHOT_INTERVAL = 4
_SNAPSHOT_SIDE_PX = 320
_MAX_LISTED_GAP_S = 600


@dataclass(frozen=True)
class Snapshot:
    time_s: float
    overlay: Image


@dataclass
class Alarm:
    kind: AlarmKind
    raised_s: float
    message: str
    cleared_s: float | None = None
    snapshots: list[Snapshot] = field(default_factory=list)


class Analysis:
    """The readings and alarms of one video.

    With `snapshots`, also overlays around each alarm and after each of `snapshot_times_s`.
    """

    def __init__(
        self,
        monitor: TuyereMonitor,
        *,
        snapshots: bool = False,
        snapshot_times_s: Iterable[float] = (),
    ) -> None:
        self.warnings: list[str] = []
        self.timed_snapshots: list[Snapshot] = []
        self._snapshot_times_s = sorted(snapshot_times_s, reverse=True)
        self.readings: list[TuyereReading] = []
        self.apertures: list[Ellipse | None] = []
        self.alarms: list[Alarm] = []
        self.snapshots: deque[Snapshot] = deque(maxlen=3)
        self._monitor = monitor
        self._takes_snapshots = snapshots
        self._active_alarms: dict[AlarmKind, Alarm] = {}
        self._frame_s: float | None = None

    def run(self, frames: Iterable[Frame]) -> Analysis:
        for frame in frames:
            self.add(frame)
        self.finish()
        return self

    def add(self, frame: Frame) -> None:
        if self._frame_s is not None and frame.time_s - self._frame_s >= 2:
            self._fill_gap(self._frame_s, frame.time_s)
        self._frame_s = frame.time_s
        if reading := self._monitor.process(frame):
            self._record_reading(reading)

    def finish(self) -> None:
        """A last part of a second is no value, unless it is all that there is."""
        if not self.readings and (reading := self._monitor.finish()):
            self._record_reading(reading)

    def _fill_gap(self, from_s: float, to_s: float) -> None:
        last_s = self.readings[-1].time_s if self.readings else from_s
        for second in range(1, min(math.ceil(to_s - last_s), _MAX_LISTED_GAP_S)):
            self._record_reading(self._monitor.report_missing_frames(last_s + second))

    def _record_reading(self, reading: TuyereReading) -> None:
        self.readings.append(reading)
        self.apertures.append(self._monitor.aperture)
        for kind in self._active_alarms.keys() - reading.conditions:
            self._active_alarms.pop(kind).cleared_s = reading.time_s
        raised = sorted(reading.conditions - self._active_alarms.keys())
        for kind in raised:
            self._active_alarms[kind] = Alarm(
                kind, reading.time_s, reading.alarm_messages.get(kind, kind.definition.message)
            )
            self.alarms.append(self._active_alarms[kind])
        if self._takes_snapshots and (raised or len(self.readings) % _SNAPSHOT_INTERVAL == 1):
            self._add_alarm_snapshot(self._take_snapshot(reading.time_s))
        while self._snapshot_times_s and self._snapshot_times_s[-1] <= reading.time_s:
            self._snapshot_times_s.pop()
            self.timed_snapshots.append(self._take_snapshot(reading.time_s))

    def _take_snapshot(self, time_s: float) -> Snapshot:
        overlay = self._monitor.draw_overlay()
        assert overlay is not None
        return Snapshot(time_s, limit_image_size(overlay, _SNAPSHOT_SIDE_PX))

    def _add_alarm_snapshot(self, snapshot: Snapshot) -> None:
        for alarm in self.alarms[:MAX_ALARMS_WITH_SNAPSHOTS]:
            if not alarm.snapshots:
                alarm.snapshots = [*self.snapshots, snapshot]
            elif alarm.snapshots[-1].time_s <= alarm.raised_s:
                alarm.snapshots.append(snapshot)
        self.snapshots.append(snapshot)
