"""A billet's statistics, from its part of the strand's surface."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from core.quality import Quality
from core.reasons import Reason
from service.billets.records import Billet, BilletReason, BilletRecord
from service.billets.surface import ROW_PITCH_MM, PassSample, StrandSurface

SAMPLE_PITCH_MM = 50.0
# A row takes the nearest sample's values up to this distance.
MAX_SAMPLE_DISTANCE_MM = 100.0
MIN_MEASURED_FRACTION = 0.9
MAX_UNCERTAIN_FRACTION = 0.1

type Floats = NDArray[np.float64]


def summarise_billet(
    record: BilletRecord,
    reasons: Sequence[Reason],
    surface: StrandSurface,
    span_mm: tuple[float, float],
    *,
    expects_heat: bool,
) -> Billet:
    """Complete `record`, which has its identity and length. `reasons` are the tracker's."""
    start_mm, end_mm = span_mm
    map_k = surface.get_map(start_mm, end_mm)
    nearby = surface.get_samples(start_mm - MAX_SAMPLE_DISTANCE_MM, end_mm + MAX_SAMPLE_DISTANCE_MM)
    positions_mm = start_mm + (np.arange(len(map_k)) + 0.5) * ROW_PITCH_MM
    samples = _find_row_samples(nearby, positions_mm)
    mean_k, min_k, max_k = _compute_row_statistics(map_k, samples)
    measured = np.isfinite(max_k)
    has_map = bool(np.isfinite(map_k).any())
    heats = [sample.heat for sample in samples if sample.heat is not None]
    known = [sample for sample in samples if sample is not _NO_SAMPLE]
    record = record.model_copy(
        update={
            "heat": _find_most_common(heats),
            "heats": tuple(dict.fromkeys(heats)),
            "grade": _find_most_common(sample.grade for sample in known),
            "start_time": datetime.fromtimestamp(known[0].time_s, UTC) if known else None,
            "end_time": datetime.fromtimestamp(known[-1].time_s, UTC) if known else None,
            "width_mm": _compute_mean(sample.width_mm for sample in nearby),
            "measured_fraction": round(float(measured.mean()), 3),
            "has_map": has_map,
        }
    )
    reasons = [*reasons, *[BilletReason.HEAT_UNKNOWN.bind()] * (expects_heat and not heats)]
    if not measured.any():
        reasons = [BilletReason.NOT_MEASURED.bind(), *reasons]
        return Billet(apply_reasons(record, reasons, Quality.BAD), None)

    region_names = dict.fromkeys(name for sample in known for name in sample.regions_k)
    min_position_mm, lowest_k = _locate_maximum(-min_k)
    max_position_mm, highest_k = _locate_maximum(max_k)
    record = record.model_copy(
        update={
            "mean_k": _compute_mean(mean_k[np.isfinite(mean_k)].tolist()),
            "uncertainty_k": _compute_mean(sample.uncertainty_k for sample in known),
            "min_k": lowest_k and -lowest_k,
            "max_k": highest_k,
            "min_position_mm": min_position_mm,
            "max_position_mm": max_position_mm,
            "regions_k": {
                name: _compute_mean(sample.regions_k.get(name) for sample in known)
                for name in region_names
            },
            "outside_limits_mm": _measure_outside_length(mean_k, min_k, max_k, samples),
        }
    )
    reasons += _find_measurement_reasons(record, known)
    return Billet(apply_reasons(record, reasons, Quality.UNCERTAIN), map_k if has_map else None)


def apply_reasons(
    record: BilletRecord, reasons: Sequence[Reason], quality: Quality
) -> BilletRecord:
    """`quality` applies if there is any reason."""
    return record.model_copy(
        update={
            "quality": quality if reasons else Quality.GOOD,
            "reason": "; ".join(reason.message for reason in reasons),
            "reason_codes": tuple(reason.code.value for reason in reasons),
        }
    )


_NO_SAMPLE = PassSample(position_mm=0, time_s=0)


def _find_row_samples(samples: list[PassSample], positions_mm: Floats) -> list[PassSample]:
    if not samples:
        return [_NO_SAMPLE] * len(positions_mm)
    sample_positions_mm = np.array([sample.position_mm for sample in samples])
    boundaries_mm = (sample_positions_mm[1:] + sample_positions_mm[:-1]) / 2
    nearest = np.searchsorted(boundaries_mm, positions_mm)
    is_near = abs(sample_positions_mm[nearest] - positions_mm) <= MAX_SAMPLE_DISTANCE_MM
    return [samples[i] if near else _NO_SAMPLE for i, near in zip(nearest, is_near, strict=True)]


def _compute_row_statistics(
    map_k: NDArray[np.float32], samples: list[PassSample]
) -> tuple[Floats, Floats, Floats]:
    """The mean, minimum and maximum of each row: from the map, or else from a stripless reading."""
    counts = np.isfinite(map_k).sum(axis=1)
    mean_k = np.nansum(map_k, axis=1, dtype=float) / np.where(counts, counts, np.nan)
    from_map = np.stack([mean_k, np.fmin.reduce(map_k, axis=1), np.fmax.reduce(map_k, axis=1)])
    from_readings = np.array(
        [
            (s.mean_k, s.min_k or s.mean_k, s.max_k or s.mean_k) if not s.width_mm else (None,) * 3
            for s in samples
        ],
        float,
    ).T
    mean_k, min_k, max_k = np.where(counts > 0, from_map, from_readings)
    saturated_k = np.array([sample.saturated_k for sample in samples], float)
    return mean_k, min_k, np.fmax(max_k, saturated_k)


def _measure_outside_length(
    mean_k: Floats, min_k: Floats, max_k: Floats, samples: list[PassSample]
) -> float | None:
    limits_k = np.array([sample.limits_k for sample in samples], float)
    others = [sample.outside_other_limits for sample in samples]
    if np.isnan(limits_k).all() and all(other is None for other in others):
        return None
    low_k, high_k, spot_low_k, spot_high_k = limits_k.T
    outside = (mean_k < low_k) | (mean_k > high_k) | (min_k < spot_low_k) | (max_k > spot_high_k)
    return float((outside | np.array(others, bool)).sum() * ROW_PITCH_MM)


def _locate_maximum(values_k: Floats) -> tuple[float | None, float | None]:
    """The middle of the run of rows around the maximum that are near it, and the maximum."""
    if np.isnan(values_k).all():
        return None, None
    peak_row = int(np.nanargmax(values_k))
    peak_k = float(values_k[peak_row])
    # In a long, flat zone the extreme row itself is decided by noise.
    outside_rows = np.flatnonzero(~(values_k >= (peak_k + np.nanmedian(values_k)) / 2))
    first_row = outside_rows[outside_rows < peak_row].max(initial=-1) + 1
    end_row = outside_rows[outside_rows > peak_row].min(initial=len(values_k))
    return float((first_row + end_row) / 2 * ROW_PITCH_MM), round(peak_k, 1)


def _find_measurement_reasons(record: BilletRecord, samples: list[PassSample]) -> list[Reason]:
    reasons = []
    if record.measured_fraction < MIN_MEASURED_FRACTION:
        reasons.append(BilletReason.PARTLY_MEASURED.bind(fraction=record.measured_fraction))
    uncertain = [sample.uncertain_codes for sample in samples if sample.uncertain_codes]
    if len(uncertain) > MAX_UNCERTAIN_FRACTION * len(samples):
        codes = sorted({code for codes in uncertain for code in codes})
        reasons.append(BilletReason.UNCERTAIN_READINGS.bind(codes=", ".join(codes)))
    if any(sample.saturated_k for sample in samples):
        reasons.append(BilletReason.SATURATED.bind())
    return reasons


def _find_most_common(names: Iterable[str | None]) -> str | None:
    return next((name for name, _ in Counter(names).most_common() if name is not None), None)


def _compute_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return round(fmean(known), 1) if known else None
