"""A billet caster's twelve signals, and the surface temperature that they cause.

Each slice of steel is followed from the meniscus to the exit of secondary cooling. Its surface
gains heat from the liquid core through the growing shell, and loses it to the mould, the sprays
and radiation. So a signal acts after the time that the steel takes from its zone to the exit.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from core.progress import Progress, ignore_progress

FloatArray = NDArray[np.float64]

_NOISE_DEVIATIONS = {  # Of each instrument, as a standard deviation.
    "tundish_k": 0.5,
    "mould_water_in_k": 0.03,
    "mould_water_out_k": 0.03,
    "mould_water_l_min": 4.0,
    "speed_m_min": 0.004,
    "spray_water_k": 0.05,
    "zone0_pressure_kpa": 2.0,
    "zone1_pressure_kpa": 2.0,
    "zone2_pressure_kpa": 2.0,
    "zone0_valve_pct": 0.15,
    "zone1_valve_pct": 0.15,
    "zone2_valve_pct": 0.15,
}
SIGNALS = tuple(_NOISE_DEVIATIONS)
PYROMETER_NOISE_K = 1.0

_MOULD_END_M = 0.8
_ZONES = ((1.3, 900.0), (3.5, 600.0), (7.0, 385.0))  # Where each ends, and its nominal W/(m² K).
_EXIT_M = 7.6
_STEP_M = 0.1
_LIQUIDUS_K = 1788.0
_SHELL_M_PER_ROOT_S = 0.024 / math.sqrt(60)
_CONDUCTIVITY_W_M_K = 35.0  # Increased, to represent the latent heat of a growing shell.
_HEAT_CAPACITY_J_M3_K = 7400 * 680
_RADIATION_W_M2_K4 = 0.8 * 5.670e-8
_AMBIENT_K = 320.0

_BLOCK_S = 1800
_MAX_TRANSIT_S = 360


@dataclass(frozen=True)
class CasterState:
    signals: dict[str, float]
    """As the instruments read them, with noise."""
    surface_k: float
    """The true value, at the exit of secondary cooling."""
    speed_m_min: float
    """The true value."""


class Caster:
    """A caster with no start-up transient. Its state depends on seed and time alone."""

    def __init__(self, seed: int = 0) -> None:
        self._seed = seed
        self._latest: tuple[int, dict[str, FloatArray]] | None = None

    def get_state(self, time_s: float) -> CasterState:
        block, offset_s = divmod(time_s, _BLOCK_S)
        columns = self._get_block(int(block))
        second = min(int(offset_s), _BLOCK_S - 1)

        def interpolate_true_value(name: str) -> float:
            return float(np.interp(offset_s - second, (0, 1), columns[name][second : second + 2]))

        signals = {name: float(columns[name][second]) for name in SIGNALS}
        return CasterState(
            signals,
            interpolate_true_value("true_surface_k"),
            interpolate_true_value("true_speed_m_min"),
        )

    def generate_history(
        self, rows: int, period_s: int, progress: Progress = ignore_progress
    ) -> dict[str, FloatArray]:
        """A historian's columns from time 0: the signals, and a pyrometer's `surface_k`."""
        blocks, seconds = np.divmod(np.arange(rows) * period_s, _BLOCK_S)
        block_indices, starts = np.unique(blocks, return_index=True)
        table = {name: np.empty(rows) for name in (*SIGNALS, "surface_k")}
        for block_index, start, stop in zip(
            block_indices, starts, [*starts[1:], rows], strict=True
        ):
            progress("Simulating", start / rows)
            columns = self._get_block(int(block_index))
            for name, column in table.items():
                column[start:stop] = columns[name][seconds[start:stop]]
        return table

    def _get_block(self, block_index: int) -> dict[str, FloatArray]:
        if (latest := self._latest) is None or latest[0] != block_index:
            self._latest = latest = block_index, self._simulate_block(block_index * _BLOCK_S)
        return latest[1]

    def _simulate_block(self, start_s: int) -> dict[str, FloatArray]:
        times_s = np.arange(start_s - _MAX_TRANSIT_S, start_s + _BLOCK_S + 1, dtype=float)
        plant = self._simulate_operation(times_s)
        now = slice(_MAX_TRANSIT_S, None)
        surface_k = _compute_exit_surface_k(times_s, plant, now)
        noise = np.random.default_rng([self._seed, start_s % 2**64]).normal
        return {
            **{
                name: noise(plant[name][now], deviation).round(3)
                for name, deviation in _NOISE_DEVIATIONS.items()
            },
            "surface_k": noise(surface_k, PYROMETER_NOISE_K).round(2),
            "true_surface_k": surface_k,
            "true_speed_m_min": plant["speed_m_min"][now],
        }

    def _simulate_operation(self, times_s: FloatArray) -> dict[str, FloatArray]:
        """Operator actions, water supply variations and the resulting heat transfer."""
        streams = iter(range(100))

        def generate_variation(period_s: float, ramp_s: float | None = None) -> FloatArray:
            """Moves to a new level in [-1, 1] once a period."""
            stream = next(streams)
            knots, into_s = np.divmod(times_s + 137.0 * stream, period_s)
            first = int(knots[0])
            levels = np.array(
                [
                    np.random.default_rng([self._seed, stream, knot % 2**64, 1]).uniform(-1, 1)
                    for knot in range(first, int(knots[-1]) + 2)
                ]
            )
            at, fraction = knots.astype(int) - first, np.minimum(into_s / (ramp_s or period_s), 1)
            return np.asarray(levels[at] + np.diff(levels)[at] * fraction**2 * (3 - 2 * fraction))

        speed = 2.0 + 0.36 * generate_variation(610, 70) + 0.08 * generate_variation(170)
        plant = {
            "speed_m_min": speed,
            "tundish_k": 1815 + 10 * generate_variation(2400, 400) + 4 * generate_variation(700),
            "mould_water_in_k": 303 + 2.5 * generate_variation(3100),
            "mould_water_l_min": 2000 + 130 * generate_variation(1300, 60),
            "spray_water_k": 301 + 5 * generate_variation(2700),
        }
        flow = plant["mould_water_l_min"]
        plant["mould_w_m2"] = 1.9e6 * np.sqrt(speed / 2) * (flow / 2000) ** 0.2
        mould_w = plant["mould_w_m2"] * 4 * 0.15 * _MOULD_END_M
        plant["mould_water_out_k"] = plant["mould_water_in_k"] + mould_w / (flow / 60 * 4180)

        supply_kpa = 800 + 70 * generate_variation(410)
        nozzles = (
            1 + 0.008 * generate_variation(5300) + 0.008 * generate_variation(190)
        )  # Unmeasured fouling.
        for zone, (_, nominal) in enumerate(_ZONES):
            # The valves follow the speed in part, and operators trim them.
            valve = 55 * (speed / 2) ** 0.6 + 13 * generate_variation(290 + 70 * zone, 25)
            pressure = (
                supply_kpa * valve**2 / (valve**2 + 45**2) * (1 + 0.04 * generate_variation(230))
            )
            water = np.sqrt(pressure / 480) * valve / 55
            temperature_factor = 1 - 0.0075 * (plant["spray_water_k"] - 301)
            plant[f"zone{zone}_valve_pct"] = valve
            plant[f"zone{zone}_pressure_kpa"] = pressure
            plant[f"zone{zone}_w_m2_k"] = nominal * nozzles * water**0.55 * temperature_factor
        return plant


def _compute_exit_surface_k(
    times_s: FloatArray, plant: dict[str, FloatArray], now: slice
) -> FloatArray:
    """Integrate the heat balance of the slices that reach the exit at `times_s[now]`."""
    cast_m = np.cumsum(plant["speed_m_min"]) / 60

    def compute_passing_time_s(position_m: float) -> FloatArray:
        return np.asarray(np.interp(cast_m[now] - (_EXIT_M - position_m), cast_m, times_s))

    def interpolate_signal(name: str, at_s: FloatArray) -> FloatArray:
        return np.interp(at_s, times_s, plant[name])

    meniscus_time_s, at_s = compute_passing_time_s(0), compute_passing_time_s(_MOULD_END_M)
    superheat_k = interpolate_signal("tundish_k", meniscus_time_s) - _LIQUIDUS_K
    core_k = _LIQUIDUS_K + 0.3 * superheat_k
    growth = _SHELL_M_PER_ROOT_S * (1 - 0.002 * superheat_k)
    mould_w_m2 = 0.6 * interpolate_signal("mould_w_m2", at_s)  # The exit flux is below the mean.
    surface_k = core_k - mould_w_m2 * growth * np.sqrt(at_s - meniscus_time_s) / _CONDUCTIVITY_W_M_K

    for position_m in np.arange(_MOULD_END_M + _STEP_M, _EXIT_M + _STEP_M / 2, _STEP_M):
        before_s, at_s = at_s, compute_passing_time_s(float(position_m))
        shell_m = growth * np.sqrt(at_s - meniscus_time_s)
        gain = _CONDUCTIVITY_W_M_K / shell_m * (core_k - surface_k)
        loss = _RADIATION_W_M2_K4 * (surface_k**4 - _AMBIENT_K**4)
        zone = sum(position_m - _STEP_M / 2 > end_m for end_m, _ in _ZONES)
        if zone < len(_ZONES):
            loss += interpolate_signal(f"zone{zone}_w_m2_k", at_s) * (
                surface_k - interpolate_signal("spray_water_k", at_s)
            )
        capacity = _HEAT_CAPACITY_J_M3_K * shell_m / 3
        surface_k = surface_k + (gain - loss) * (at_s - before_s) / capacity
    return np.asarray(surface_k)
