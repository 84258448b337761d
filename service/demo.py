"""A simulated plant. Its frames and signals pass through the real pipeline."""

import asyncio
import time
from dataclasses import dataclass

from core.quality import Sample
from service.live.runtime import PlantRuntime
from service.live.signals import SignalUpdate
from service.plant.load import Tables
from simulators.caster import SIGNALS, Caster

CALIBRATION_FILE = "camera.npz"
SOFT_SENSOR_FILE = "soft-sensor.npz"
_BLOCKAGE_QUERY = "&blocks_at_s=15&blocked_for_s=45&repeat_s=120"
# Far shorter than real billets, so that records appear within two minutes.
_BILLET_LENGTH_M = 1.5
_HEAT_DURATION_S = 600
_FIRST_HEAT_NUMBER = 24_001


def create_demo_tables(*, host: str, port: int, tuyeres: int, strands: int) -> Tables:
    """The plant file's tables. One lance blocks periodically, and each strand has a soft sensor."""
    blocking_number = min(3, tuyeres)
    tables: Tables = {
        "server": {"host": host, "port": port},
        "tuyere": [
            {
                "id": f"T{n:02}",
                "source": f"sim://tuyere?seed={n}{_BLOCKAGE_QUERY * (n == blocking_number)}",
            }
            for n in range(1, tuyeres + 1)
        ],
        "strand": [
            {
                "id": f"S{n}",
                "source": f"sim://billet?seed={n}",
                "calibration": CALIBRATION_FILE,
                "speed_signal": f"S{n}.speed_m_min",
                "cut_signal": f"S{n}.cut_count",
                "cut_distance_m": 0.5,
                "heat_signal": f"S{n}.heat",
                "limits": {"low_k": 1200, "high_k": 1440},
                "regions": {"centre": {"left": 0.4, "right": 0.6}},
            }
            for n in range(1, strands + 1)
        ],
        "soft_sensor": [
            {
                "id": f"S{n}-exit",
                "model": SOFT_SENSOR_FILE,
                "strand": f"S{n}",
                "signals": {name: f"S{n}.{name}" for name in SIGNALS},
            }
            for n in range(1, strands + 1)
        ],
    }
    # An empty array would conflict with a [[table]] that the user appends.
    return {name: table for name, table in tables.items() if table}


@dataclass
class _StrandSignals:
    number: int
    caster: Caster
    cast_length_m: float = 0.0
    time_s: float = 0.0

    def advance_to(self, time_s: float) -> dict[str, SignalUpdate]:
        state = self.caster.get_state(time_s)
        self.cast_length_m += state.speed_m_min / 60 * (time_s - self.time_s)
        self.time_s = time_s
        values: dict[str, float | str] = {
            **state.signals,
            "cut_count": self.cast_length_m // _BILLET_LENGTH_M,
            "heat": f"H{_FIRST_HEAT_NUMBER + int(time_s // _HEAT_DURATION_S)}",
        }
        return {f"S{self.number}.{name}": SignalUpdate(value) for name, value in values.items()}


async def post_simulated_signals(runtime: PlantRuntime) -> None:
    """Send each strand's signals once a second, from the caster that its camera watches."""
    strands = [_StrandSignals(n, Caster(n)) for n in range(1, len(runtime.strands) + 1)]
    for strand, sensor in zip(strands, runtime.soft_sensors.values(), strict=True):
        # Fill the signal history, so that the model's lag features are available at once.
        for time_s in range(-int(sensor.monitor.history_s) - 30, 0, 5):
            signals = strand.caster.get_state(time_s).signals
            samples = {name: Sample(value) for name, value in signals.items()}
            sensor.monitor.restore_history(runtime.started_at + time_s, samples)
    while True:
        for strand in strands:
            runtime.post_signals(strand.advance_to(time.monotonic() - runtime.started_at))
        await asyncio.sleep(1)
