"""Accuracy after `trim`, and of a calibration without a blackbody, on simulated steel.

python -m benchmarks.pyrometer [--trials 10]
"""

import argparse
from dataclasses import replace
from itertools import islice

import numpy as np

from calibration.camera.fit import fit_camera
from calibration.camera.steel import SteelOptions
from calibration.camera.trim import TemperatureSeries, fit_trim, pair_by_time
from inference.billet.monitor import BilletMonitor
from inference.billet.settings import BilletSettings, Region
from inference.loop import InferenceLoop
from service.trim import list_reading_temperatures
from simulators.billet.camera import Camera, generate_calibration_frames
from simulators.billet.scene import Scene, render_frames
from simulators.billet.steel import Steel

CAMERA = Camera(bayer=True)
SPOT = Region(left=0.4, top=0.75, right=0.6, bottom=0.9)
PYROMETER_NOISE_K = 2.0
_FIRST_SEED = 910_000


def render_steel(seed, count, **steel):
    return list(islice(render_frames(Scene(Steel(**steel), camera=CAMERA, seed=seed)), count))


def get_spot_temperature_k(rendered):
    spot = SPOT.to_slices(CAMERA.shape)
    bare_k = rendered.temperature_k[spot][rendered.bare[spot]]
    return float(bare_k.mean()) if bare_k.size else np.nan


def score_readings(settings, calibration, seed, **steel):
    """The error and the half-width of each good reading of another scene."""
    monitor = BilletMonitor(settings, calibration, InferenceLoop())
    pairs = [(monitor.process(r.frame), r.surface_k) for r in render_steel(seed, 40, **steel)]
    return [(r.surface_k - truth_k, r.uncertainty_k) for r, truth_k in pairs if r.quality == "good"]


def run_trim_trial(calibration, seed, emissivity):
    rng, settings = np.random.default_rng(seed), BilletSettings(regions={"spot": SPOT})
    monitor = BilletMonitor(settings, calibration, InferenceLoop())
    footage = render_steel(seed, 120, emissivity=emissivity)
    readings = list_reading_temperatures((monitor.process(r.frame) for r in footage), "spot")
    log = np.array([(r.frame.time_s, get_spot_temperature_k(r)) for r in footage])
    log[:, 1] += rng.normal(0, PYROMETER_NOISE_K, len(log))
    pairs = pair_by_time(TemperatureSeries(*readings.T), TemperatureSeries(*log.T))
    fit = fit_trim(*pairs, reference_uncertainty_k=1.0)
    trimmed = BilletSettings(
        trim_k=fit.trim_k, trim_uncertainty_k=fit.uncertainty_k, trim_reference_k=fit.camera_k
    )
    steel = {"emissivity": emissivity, "temperature_k": rng.uniform(1260, 1380)}
    return score_readings(trimmed, calibration, seed + 1000, **steel)


def run_steel_trial(sensor_frames, seed, emissivity):
    rng, frames = np.random.default_rng(seed), []
    for index, temperature_k in enumerate(np.linspace(1280, 1360, 6)):
        steel = {"emissivity": emissivity, "temperature_k": temperature_k}
        take = render_steel(seed + 2000 + 100 * index, 3, **steel)
        label_k = float(np.nanmedian([get_spot_temperature_k(r) for r in take]))
        label_k += rng.normal(0, PYROMETER_NOISE_K)
        frames += [replace(r.frame, kind="steel", temperature_k=label_k) for r in take]
    calibration = fit_camera(sensor_frames + frames, steel_options=SteelOptions(region=SPOT))
    steel = {"emissivity": emissivity, "temperature_k": rng.uniform(1230, 1410)}
    return score_readings(BilletSettings(), calibration, seed + 1000, **steel)


def print_scores(name, trials):
    errors_k, half_widths_k = np.concatenate(trials).T
    worst_bias_k = max(abs(np.mean(trial, axis=0)[0]) for trial in trials)
    print(
        f"| {name} | {len(errors_k)} | {np.sqrt(np.mean(errors_k**2)):.2f} | {worst_bias_k:.2f} |",
        f"{np.median(half_widths_k):.1f}, {half_widths_k.max():.1f} |",
        f"{np.mean(np.abs(errors_k) <= half_widths_k):.0%} |",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10)
    cases = list(enumerate(np.linspace(0.81, 0.89, parser.parse_args().trials), _FIRST_SEED))
    bench_frames = list(generate_calibration_frames(CAMERA))
    sensor_frames = [frame for frame in bench_frames if frame.kind != "blackbody"]
    calibration = fit_camera(bench_frames)
    print("| | Readings | RMSE (K) | Worst bias (K) | Half-width (K): median, largest | Covered |")
    print_scores("After trim", [run_trim_trial(calibration, *case) for case in cases])
    print_scores("No blackbody", [run_steel_trial(sensor_frames, *case) for case in cases])
