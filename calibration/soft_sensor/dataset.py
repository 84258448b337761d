"""From a user's table to training rows, with notes on what was excluded."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from calibration.soft_sensor.scaling import compute_inlier_range
from core.errors import UserError
from drivers.tables.table import Table
from drivers.tables.time_series import TimeSeries
from inference.billet.reading import StrandReading
from inference.soft_sensor.encoding import normalize_label
from inference.soft_sensor.timeline import (
    BoolArray,
    FloatArray,
    convert_to_periods,
    estimate_period,
)

MIN_ROWS, MAX_INPUTS, MAX_CATEGORIES = 20, 200, 40
_WORD = r"(?<![a-z])({})(?![a-z])"
_IDENTIFIER = re.compile(
    _WORD.format("id|index|no|nr|num|number|heat|batch|lot|(heat|batch)(no|id)") + "|[#号]"
)
_COUNTER = re.compile(_WORD.format(r"column\d+|unnamed|row|sample|record|time|date|elapsed|[nit]"))
_CODE = re.compile(_WORD.format("grade|type|code|mode|state|status|recipe|product|class") + "|钢种")
_CAMERA_FIELDS = {*StrandReading.model_fields, "best_estimate_k"}


@dataclass(frozen=True)
class Dataset:
    """Rows in time order, each with all its inputs."""

    target: str
    inputs: tuple[str, ...]
    values: FloatArray
    """(rows, inputs)"""
    targets: FloatArray
    """NaN where a row serves only as history."""
    periods: FloatArray
    period_s: float | None = None
    time_columns: tuple[str, ...] = ()
    notes: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    """Of the inputs and the target, where the table states them."""
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)


def compute_periods(
    series: TimeSeries, period_s: float | None = None
) -> tuple[FloatArray, float | None, str]:
    """Each row's time in `period_s` or else in the table's spacing; that spacing; and a note."""
    times, periods = series.times[series.order], np.full(len(series.times), np.nan)
    periods[series.order] = convert_to_periods(times, period_s if series.in_seconds else None)
    spacing_s = estimate_period(times) if series.in_seconds else None
    note = f"Time comes from {' and '.join(series.time_columns)}"
    if not series.time_columns:
        return periods, None, "There is no time column, so the rows are taken in order."
    cause = "Many times repeat" if series.in_seconds else "Its unit is not stated, as in time_s"
    note += (
        f": a row every {spacing_s:g} s."
        if spacing_s
        else f". {cause}, so delays are counted in rows."
    )
    return periods, spacing_s, note


def read_targets(series: TimeSeries, name: str, notes: list[str]) -> FloatArray:
    """A laboratory value that is held until the next one counts only where it changes."""
    targets = series.table.get_numbers(name)
    values = targets[series.order]
    repeated = np.diff(values, prepend=np.nan) == 0
    is_sample = ~repeated & np.isfinite(values)
    samples, levels = values[is_sample], np.unique(values[is_sample])
    # Not held: records that share a time, a setpoint, a rest at zero, or a quantised measurement.
    if (
        estimate_period(series.times[series.order])
        and len(levels) > min(max(len(samples) / 2, 8), 30)
        and repeated[1:][is_sample[:-1]].mean() > 0.8
        and np.median(np.abs(np.diff(samples))) > 1.5 * np.diff(levels).min()
    ):
        targets[series.order[repeated]] = np.nan
        notes.append(f"{name} is held between samples: only its {len(samples)} changes count.")
    return targets


def encode_labels(table: Table, name: str, get_index: Callable[[str], int]) -> FloatArray:
    codes, labels = pd.factorize(np.array(table.get_categories(name), object))
    return np.array([get_index(label) if label else np.nan for label in labels], float)[codes]


def read_dataset(
    series: TimeSeries, target: str, *, inputs: Sequence[str] = (), categories: Sequence[str] = ()
) -> Dataset:
    """By default, every column that varies is an input. `categories` names numeric codes."""
    table, target = series.table, series.table.get_column_name(target)
    named, codes = ([table.get_column_name(name) for name in each] for each in (inputs, categories))
    if target in (*named, *codes):
        raise UserError(f"{target} is the target, so it cannot also be an --input.")
    periods, period_s, time_note = compute_periods(series)
    notes, exclusions = [*table.notes, time_note], list[str]()
    targets = read_targets(series, target, notes)
    if not (measured := np.isfinite(targets)).any():
        raise UserError(f"The target {target} holds no numbers: {_list_words(table, target)}.")

    columns, labels = {}, {}
    for name in dict.fromkeys([*named, *codes] if named else table.names):
        column = table.get_numbers(name)
        if name != target and (
            name in codes or table.is_categorical(name) or _is_code(name, column)
        ):
            labels[name], column = _read_categories(table, name)
        cause = _find_exclusion(table, name, column[series.order], name in labels)
        if name in named or name in codes or (name != target and not cause):
            columns[name] = column
        elif name != target:
            exclusions.append(f"Left out the column {name}: {cause}.")
    # A column with many missing values would exclude too many rows. The fullest have priority.
    complete, missing = measured, {n: np.isnan(c[measured]).sum() for n, c in columns.items()}
    for name in sorted(() if named else missing, key=missing.__getitem__):
        if (remaining := complete & np.isfinite(columns[name])).sum() * 2 >= measured.sum():
            complete = remaining
        else:
            del columns[name]
            exclusions.append(
                f"Left out the column {name}: {missing[name]} rows lack it. --input keeps it."
            )
    if len(columns) > MAX_INPUTS:
        raise UserError(f"{len(columns)} inputs are over {MAX_INPUTS}. Choose some with --input.")
    for name in columns.keys() & labels.keys():
        if (count := len(labels[name])) > MAX_CATEGORIES:
            raise UserError(f"{name} has {count} categories, and the limit is {MAX_CATEGORIES}.")
    kept = np.ones(len(table), bool)

    def exclude_rows(rows: BoolArray, cause: str, name: str | None = None) -> None:
        if count := len(lines := table.lines[rows & kept]):
            which = f"{count} rows (the first is line" if count > 1 else "1 row (line"
            words = f" ({_list_words(table, name)})" if name else ""
            exclusions.append(f"Left out {which} {lines[0]}): {cause}{words}.")
            kept[rows] = False

    exclude_rows(np.isnan(periods), "the time cannot be read")
    for name, column in columns.items():
        exclude_rows(
            np.isnan(column), f"{name} is {'missing' if name in labels else 'not a number'}", name
        )
    rows = series.order[kept[series.order]]
    exclude_rows(np.isnan(table.get_numbers(target)), "the target is not a number", target)
    if (kept := kept & measured).any():
        low, high = compute_inlier_range(targets[kept])
        exclude_rows(
            (targets < low) | (targets > high), f"the target is far outside {low:.6g} to {high:.6g}"
        )
    if kept.sum() < MIN_ROWS:
        causes = " ".join([*notes[len(table.notes) + 1 :], *exclusions])
        raise UserError(
            f"{table.path} has {kept.sum()} usable rows, and {MIN_ROWS} are needed. {causes}"
        )
    if np.ptp(targets[kept]) == 0:
        raise UserError(f"The target {target} never changes. Export a period in which it does.")
    for name in [name for name, column in columns.items() if np.ptp(column[kept]) == 0]:
        exclusions.append(f"Left out the column {name}: it is constant.")
        del columns[name]
    if not columns:
        raise UserError(f"{table.path} has no input to predict from: no other column varies.")
    return Dataset(
        target,
        tuple(columns),
        np.column_stack([column[rows] for column in columns.values()]),
        np.where(kept, targets, np.nan)[rows],
        periods[rows],
        period_s,
        series.time_columns,
        notes + exclusions,
        {name: unit for name in (*columns, target) if (unit := table.get_unit(name))},
        {name: labels[name] for name in columns if name in labels},
    )


def _read_categories(table: Table, name: str) -> tuple[tuple[str, ...], FloatArray]:
    found: dict[str, tuple[int, str]] = {}
    column = encode_labels(
        table, name, lambda text: found.setdefault(normalize_label(text), (len(found), text))[0]
    )
    return tuple(label for _, label in found.values()), column


def _is_code(name: str, column: FloatArray) -> bool:
    levels = np.unique(column[np.isfinite(column)]) if _CODE.search(name.casefold()) else column[:0]
    return 2 < len(levels) <= MAX_CATEGORIES and not (levels % 1).any()


def _find_exclusion(table: Table, name: str, column: FloatArray, categorical: bool) -> str | None:
    """Why a column, in time order, is no input by default."""
    known, (strand, _, field_name) = column[np.isfinite(column)], name.rpartition(".")
    if not len(known):
        return f"it holds no numbers ({_list_words(table, name)})"
    if not len(steps := np.diff(known)[np.diff(known) != 0]):
        return "it is constant"
    if (field_name in _CAMERA_FIELDS and f"{strand}.surface_k" in table) or (
        strand and field_name == "reference"
    ):
        return "it is a camera's reading or a reference, which is often unavailable"
    if categorical:
        count = len(np.unique(known))
        is_unique = count > MAX_CATEGORIES or len(steps) < count > 12
        return "its labels identify batches or times, and do not recur" if is_unique else None
    one_way, words = (
        max((steps > 0).mean(), (steps < 0).mean()),
        re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold(),
    )
    if one_way == 1 and _COUNTER.search(words) and not table.get_unit(name):
        return "it only counts rows or time"
    counts_up = len(steps) >= 8 and (np.abs(steps) == 1).mean() > 0.7 and one_way > 0.95
    is_named = one_way > 0.8 and len(steps) >= 3 and _IDENTIFIER.search(words)
    return "it is a serial number" if not (known % 1).any() and (counts_up or is_named) else None


def _list_words(table: Table, name: str) -> str:
    common = table.count_non_numeric(name).most_common(4)
    return ", ".join(f"{count} × {repr(word[:30]) if word else 'empty'}" for word, count in common)
