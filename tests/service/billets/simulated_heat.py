"""A strand with known cuts and one cold patch, fed to the real strand state and billet store."""

import asyncio

import numpy as np

from inference.billet.reading import FieldStrip
from service.billets.store import BilletQuery, BilletStore
from service.live.signals import SignalUpdate
from tests.service.live.plant_harness import (
    OPAQUE,
    PlantHarness,
    build_strand_reading,
    build_strand_table,
)

STEP_S = 0.25
LENGTH_MM = 3000.0
CUT_DISTANCE_MM = 4000.0
STEEL_K, PATCH_K = 1300.0, 1230.0
PATCH_LENGTH_MM = 120.0
_ROW_OFFSETS_MM = (np.arange(80) - 39.5) * 5


class SimulatedHeat:
    """Steel coordinate 0 is at the camera at the start, and is the head of a billet."""

    def __init__(self, directory, monkeypatch, *, counter=False, patch_mm=7400.0, **settings):
        self.position_mm, self.counter, self.patch_mm = 0.0, counter, patch_mm
        self.directory, self.harness = directory, PlantHarness()
        self.cut_count, self._reported_count = 0, 0
        monkeypatch.setattr("time.time", lambda: 1.8e9 + self.harness.now_s)
        defaults = {
            "speed_signal": "speed",
            "cut_signal": "cut",
            "heat_signal": "heat",
            "cut_distance_m": CUT_DISTANCE_MM / 1000,
            "limits": {"spot_low_k": 1260},
        }
        keys = {key: value for key, value in (defaults | settings).items() if value is not None}
        self.table = build_strand_table(**keys)
        self.start_service()

    def start_service(self):
        self.store = self.harness.billets = BilletStore(self.directory, self.harness.get_time)
        asyncio.run(self.store.open())
        self.harness.start(strand=[self.table])

    def restart_service(self, outage_s, speed_m_min):
        self.stop_service()
        for _ in range(round(outage_s / STEP_S)):
            self._move_steel(speed_m_min)
        self._reported_count = self.cut_count
        self.start_service()

    def stop_service(self):
        asyncio.run(self.store.flush())
        self.store.close()

    def cast_until(self, position_mm, speed_m_min, *, heat="H1", camera="strip", signals=True):
        while self.position_mm < position_mm:
            self.run_step(speed_m_min, heat=heat, camera=camera, signals=signals)

    def run_step(self, speed_m_min, *, heat="H1", camera="strip", signals=True):
        self._move_steel(speed_m_min)
        harness, is_cut = self.harness, self.cut_count > self._reported_count
        self._reported_count = self.cut_count
        # A pulse is shorter than a tick.
        cut_values = [100.0 + self.cut_count] if self.counter else [1.0] * is_cut + [0.0]
        for cut in cut_values if signals else ():
            values = {"speed": float(speed_m_min), "heat": heat, "cut": cut}
            harness.post_signals({name: SignalUpdate(value) for name, value in values.items()})
        harness.source.tick()
        if harness.now_s % 1 == 0:
            harness.send_reading("A", self._build_reading(camera, speed_m_min))

    def read_records(self):
        asyncio.run(self.store.flush())
        return asyncio.run(self.store.find_records(BilletQuery()))[::-1]

    def _move_steel(self, speed_m_min):
        self.harness.now_s += STEP_S
        self.position_mm += speed_m_min * 1000 / 60 * STEP_S
        self.cut_count = max(0, int((self.position_mm - CUT_DISTANCE_MM) // LENGTH_MM) + 1)

    def _build_reading(self, camera, speed_m_min):
        if camera == "opaque":
            return OPAQUE
        field_k = np.full((len(_ROW_OFFSETS_MM), 32), STEEL_K, np.float32)
        in_patch = abs(self.position_mm + _ROW_OFFSETS_MM - self.patch_mm) < PATCH_LENGTH_MM / 2
        field_k[in_patch, 4:12] = PATCH_K
        return build_strand_reading(
            float(field_k.mean()),
            min_k=float(field_k.min()),
            max_k=float(field_k.max()),
            regions_k={"edge": 1290.0},
            speed_m_min=speed_m_min,
            strip=FieldStrip(field_k, 5.0, 160.0) if camera == "strip" else None,
        )
