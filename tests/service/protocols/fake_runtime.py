"""A plant runtime whose statuses a test sets, behind the real publishers."""

import asyncio
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from unittest.mock import AsyncMock

import uvloop

from inference.alarms import get_alarm_kinds
from service.alarms.records import Alarm
from service.live.broadcast import Broadcast
from service.live.status import SoftSensorStatus, StrandStatus, TuyereStatus
from service.plant.load import parse_plant
from service.protocols.publisher import run_publishers

CAPTURE_TIME = datetime(2026, 3, 1, 12, 0, 0, 250_000, UTC)
_CAMERA_FIELDS = {
    "period_s": 1.0,
    "frames_processed": 90,
    "frames_dropped": 0,
    "in_service": True,
    "suppressed": (),
}
_GOOD_FIELDS = {
    "tuyeres": {
        **_CAMERA_FIELDS,
        "state": "flowing",
        "blocked": False,
        "coal_area_px": 1520.5,
        "threshold_px": 300.0,
    },
    "strands": {
        **_CAMERA_FIELDS,
        "surface_k": 1301.25,
        "uncertainty_k": 2.5,
        "regions_k": {"edge.left": 1280.0, "edge": None},
        "profile_k": (1290.0, None, 1310.0),
        "best_estimate_k": 1301.25,
        "best_estimate_source": "camera",
        "best_estimate_quality": "good",
    },
    "soft-sensors": {"prediction": 1025.0, "low": 1020.0, "high": 1030.0, "unit": "degC"},
}


def build_plant(tuyeres=("T01", "T02"), strands=("S1",), soft_sensors=("S1-exit",), **tables):
    regions = {"edge.left": {"right": 0.2}, "edge": {"left": 0.8}}
    strand = {"source": "sim://billet", "calibration": "camera.npz", "regions": regions}
    tables["tuyere"] = [{"id": name, "source": "sim://tuyere"} for name in tuyeres]
    tables["strand"] = [{"id": name, **strand} for name in strands]
    tables["soft_sensor"] = [{"id": name, "model": "model.npz"} for name in soft_sensors]
    return parse_plant(tables, Path("plant.toml"))


def build_status(status_type, source_id, **fields):
    """A good status, unless `fields` override it. A bad one's conditions are unknown."""
    condition = "unknown" if fields.get("quality") == "bad" else "clear"
    defaults = {
        "id": source_id,
        "time": CAPTURE_TIME,
        "age_s": 0.5,
        "quality": "good",
        "alarm_conditions": dict.fromkeys(get_alarm_kinds(status_type.collection), condition),
    }
    return status_type(**{**defaults, **_GOOD_FIELDS[status_type.collection], **fields})


class FakeSource:
    def __init__(self, source_id, status_type):
        self.id, self.collection, self._status_type = source_id, status_type.collection, status_type
        self.set_fields()

    def set_fields(self, **fields):
        self.set_status(build_status(self._status_type, self.id, **fields))

    def set_status(self, status):
        self._status = status

    def get_status(self):
        return self._status


class FakeRuntime:
    def __init__(self, plant):
        self.broadcast = Broadcast()
        self.started_at = time.monotonic()
        self.publisher_faults = {}
        self.journal = AsyncMock(**{"find_alarms.return_value": []})
        self.posted_signals = []
        self.post_signals = self.posted_signals.append
        self.load_plant(plant)
        self.reset_state()

    def load_plant(self, plant):
        self.sources = {
            table.id: FakeSource(table.id, status_type)
            for tables, status_type in (
                (plant.tuyeres, TuyereStatus),
                (plant.strands, StrandStatus),
                (plant.soft_sensors, SoftSensorStatus),
            )
            for table in tables
        }
        self.plant = plant

    def reset_state(self):
        self.ticks, self.running, self.alarms = 7, True, {}
        for source in self.sources.values():
            source.set_fields()

    def raise_alarm(self, source, kind, state="unacknowledged", active=True):
        fields = {"source": source, "kind": kind, "state": state, "active": active}
        alarm = Alarm(
            id=f"{source}/{kind}", priority="high", message="", raised=CAPTURE_TIME, **fields
        )
        self.alarms = {**self.alarms, alarm.id: alarm}
        return alarm

    @contextmanager
    def run_publishers(self):
        """Runs the service's event loop in a thread, and re-raises its exception."""
        started, errors = threading.Event(), []

        async def serve_until_stopped():
            self.loop, self._stop_requested = asyncio.get_running_loop(), asyncio.Event()
            async with run_publishers(self):
                started.set()
                await self._stop_requested.wait()

        def run_loop():
            try:
                uvloop.run(serve_until_stopped())
            except* Exception as group:
                errors.extend(group.exceptions)
            started.set()

        self.thread = threading.Thread(target=run_loop)
        self.thread.start()
        started.wait()
        try:
            if not errors:
                yield self
        finally:
            if not errors:
                self.loop.call_soon_threadsafe(self._stop_requested.set)
            self.thread.join()
        if errors:
            raise errors[0]
