"""Runs a fitted model over a user's table."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from calibration.soft_sensor.dataset import compute_periods, encode_labels, read_targets
from core.errors import UserError
from core.progress import Progress, ignore_progress
from drivers.tables.options import TableOptions
from drivers.tables.time_series import TimeSeries, read_time_series
from drivers.tables.timestamps import AmbiguousDateError
from inference.soft_sensor.batch import Predictions, predict_rows
from inference.soft_sensor.model import SoftSensorModel


def predict_table(
    model: SoftSensorModel,
    path: Path,
    options: TableOptions,
    delay_rows: int | None = None,
    progress: Progress = ignore_progress,
) -> tuple[Predictions, TimeSeries, list[str]]:
    """A prediction per row of the series, and notes. With `delay_rows`, targets are references."""
    header = model.header
    read_series = partial(read_time_series, path, target=header.target, inputs=model.inputs)
    try:
        series = read_series(options)
    except AmbiguousDateError:
        if model.history_periods or delay_rows is not None:
            raise
        series = read_series(replace(options, day_first=True))  # The row order has no effect.
    table, columns = series.table, []
    for name in model.inputs:
        fitted = header.table_units.get(name)
        if fitted and (stated := table.get_unit(name)) and stated != fitted:
            raise UserError(
                f"{path} gives {name} in {stated}, but the model was fitted to {fitted}. "
                f"Export it in {fitted}, or fit again."
            )
        is_category, get_index = name in header.categories, partial(model.encoder.get_index, name)
        columns.append(
            encode_labels(table, name, get_index) if is_category else table.get_numbers(name)
        )
    periods, period_s, time_note = compute_periods(series, model.period_s)
    notes = [*table.notes, time_note]
    if model.history_periods and model.period_s and period_s != model.period_s:
        notes.append(f"The model's delays were fitted to a row every {model.period_s:g} s.")
    references = None if delay_rows is None else read_targets(series, header.target, notes)
    predictions = predict_rows(
        model,
        np.column_stack(columns),
        periods,
        references=references,
        reference_delay_rows=delay_rows or 0,
        progress=progress,
    )
    return predictions, series, notes
