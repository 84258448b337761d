"""The soft sensor against scikit-learn peers, with and without references: fit 70%, test the rest.

    python -m benchmarks.soft_sensor_accuracy [TABLE:TARGET]... [--simulated N]

The test rows are predicted with no history from the rows before them. A reference is taken on
every 12th test row, starting at the first and at the twelfth, and is known 3 rows later.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.soft_sensor_peers import compute_best_corrected_rmse, compute_rmse, fit_peers
from calibration.soft_sensor.dataset import read_dataset
from calibration.soft_sensor.demo import simulate_caster_dataset
from calibration.soft_sensor.fitting import fit_soft_sensor
from core.quality import Quality
from drivers.tables.time_series import read_time_series
from inference.soft_sensor.batch import predict_rows

REFERENCE_ROWS, DELAY_ROWS = 12, 3
COLUMNS = ("RMSE", "Over the best peer", "Coverage", "Good")


def select_rows(data, rows):
    return replace(
        data, values=data.values[rows], targets=data.targets[rows], periods=data.periods[rows]
    )


def score_rows(rows, targets, peer_rmse):
    rmse = compute_rmse(rows.prediction, targets)
    coverage = np.mean((rows.low <= targets) & (targets <= rows.high))
    return rmse, rmse / peer_rmse, coverage, rows.quality.count(Quality.GOOD) / len(targets)


def score_case(data):
    """`COLUMNS` without references, and then with them."""
    data = select_rows(data, np.isfinite(data.targets))
    split = int(0.7 * len(data.targets))
    varies = np.ptp(data.values[:split], axis=0) > 0
    inputs = tuple(name for name, keep in zip(data.inputs, varies, strict=True) if keep)
    categories = {name: labels for name, labels in data.categories.items() if name in inputs}
    data = replace(data, inputs=inputs, values=data.values[:, varies], categories=categories)
    train, test = select_rows(data, slice(split)), select_rows(data, slice(split, None))

    fitted = fit_soft_sensor(train).model
    values, targets = test.values.copy(), test.targets
    for name, labels in categories.items():
        indices = np.array([fitted.encoder.get_index(name, label) for label in labels])
        values[:, inputs.index(name)] = indices[values[:, inputs.index(name)].astype(int)]
    peers = [peer.predict(test.values) for peer in fit_peers(train.values, train.targets)]
    peer_rmse = min(compute_rmse(each, targets) for each in peers)
    frozen, corrected = (
        score_rows(predict_rows(fitted, values, test.periods), targets, peer_rmse),
        [],
    )
    for first_row in (0, REFERENCE_ROWS - 1):
        rows, references = np.arange(first_row, len(targets), REFERENCE_ROWS), targets * np.nan
        references[rows] = targets[rows]
        result = predict_rows(
            fitted, values, test.periods, references=references, reference_delay_rows=DELAY_ROWS
        )
        peer_rmse = compute_best_corrected_rmse(peers, targets, rows, DELAY_ROWS)
        corrected.append(score_rows(result, targets, peer_rmse))
    return [*frozen, *np.mean(corrected, axis=0)]


def iterate_cases(arguments):
    for case in arguments.cases:
        path, _, target = case.partition(":")
        yield (
            f"{Path(path).stem}: {target}",
            read_dataset(read_time_series(Path(path), target=target), target),
        )
    for seed in range(arguments.simulated):
        yield f"simulated caster, seed {seed}", simulate_caster_dataset(seed, 7200, 15)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="TABLE:TARGET")
    parser.add_argument("--simulated", type=int, default=1, metavar="N")
    print(f"| Case | {' | '.join(COLUMNS)} | With references: {' | '.join(COLUMNS)} |")
    results = []
    with threadpool_limits(1):
        for name, data in iterate_cases(parser.parse_args()):
            results.append(score_case(data))
            print(f"| {name} | {' | '.join(f'{each:.3g}' for each in results[-1])} |", flush=True)
    for name, ratios in zip(("Without", "With"), np.array(results).T[[1, 5]], strict=True):
        print(
            f"{name} references: mean {ratios.mean():.3f}, median {np.median(ratios):.3f}, "
            f"worst {ratios.max():.2f}; {(ratios > 1.05).sum()} of {len(ratios)} over 1.05."
        )


if __name__ == "__main__":
    main()
