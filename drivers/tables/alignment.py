"""Aligns series that have their own times on common rows, never using a later value."""

from collections.abc import Sequence

import numpy as np

from drivers.tables.column import Floats, Indices


def compute_row_times(
    input_times: Sequence[Floats], target_times: Floats, *, has_whole_scans: bool = False
) -> Floats:
    """One row for each scan, in time order. Each series' times are sorted.

    A scan's row is at its last input sample. A target sample has a row of its own, at the last
    input sample not after it, so that it never meets a later input. With `has_whole_scans`, each
    input time is a scan.
    """
    stamps = np.unique(np.concatenate([np.empty(0), *input_times]))
    targets = np.unique(target_times)
    densest = np.unique(max([*input_times, target_times], key=len))
    if len(densest) < 2 or not len(stamps):
        return np.union1d(stamps, targets)
    steps = np.diff(densest)
    # Change-only logging omits scans, so the period is among the shorter steps.
    period = steps[np.abs(steps / np.quantile(steps, 0.25, method="lower") - 1) < 0.5].mean()

    latest = np.searchsorted(stamps, targets, side="right") - 1
    shares_row = (np.diff(latest, prepend=-1) > 0) & (targets - stamps[latest] < period)
    target_rows = np.where(shares_row, stamps[latest], targets)

    if has_whole_scans:
        return np.union1d(stamps, target_rows)
    # Scans are centred on the mean phase of the samples, so that jitter does not split one.
    phases = (stamps - stamps[0]) / period
    centre = np.angle(np.exp(2j * np.pi * phases[:100_000]).mean()) / (2 * np.pi)
    scans = np.rint(phases - centre)
    is_row = np.diff(scans, append=np.inf) > 0
    row_times = stamps[is_row]
    has_target = np.isin(scans[is_row], np.rint((target_rows - stamps[0]) / period - centre))
    return np.union1d(row_times[~has_target], target_rows)


def find_held_samples(times: Floats, row_times: Floats, *, is_periodic: bool = False) -> Indices:
    """For each row, the index of the latest sample at or before it; -1 if that is too old."""
    if not len(times):
        return np.full(len(row_times), -1)
    latest = np.searchsorted(times, row_times, side="right") - 1
    return np.where(row_times - times[latest] < _compute_max_hold(times, is_periodic), latest, -1)


def find_target_samples(times: Floats, row_times: Floats) -> Indices:
    """For each row, the index of the target sample that belongs to it, or -1."""
    samples = np.full(len(row_times), -1)
    samples[np.searchsorted(row_times, times, side="right") - 1] = np.arange(len(times))
    return samples


def _compute_max_hold(times: Floats, is_periodic: bool) -> float:
    """How long a sample stays valid. A longer interval between samples is an outage."""
    steps = np.diff(times)
    if not len(steps := steps[steps > 0]):
        return np.inf
    median, long, longest = np.quantile(steps, [0.5, 0.9, 0.99], method="lower")
    if is_periodic:
        return float(median)
    if longest <= 1.5 * median and len(steps) >= 10:
        return float(2 * longest - median)  # The period, and twice its jitter.
    return float(min(4 * longest, 20 * long))  # Logged on change.
