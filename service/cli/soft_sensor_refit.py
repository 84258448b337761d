"""Refits a soft sensor to the service's stored history, and compares it with the running model."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from calibration.soft_sensor.dataset import MIN_ROWS, Dataset, compute_periods, read_dataset
from calibration.soft_sensor.fitting import Fit, fit_soft_sensor
from calibration.soft_sensor.replay import predict_table
from core.errors import UserError
from core.progress import Progress
from drivers.tables.options import TableOptions
from drivers.tables.time_series import read_time_series
from inference.soft_sensor.model import SoftSensorModel
from service.csv_export import write_csv
from service.plant.soft_sensor import SoftSensor
from service.store.database import open_read_only
from service.store.history_queries import SeriesReader, Span, read_references

HELD_OUT_FRACTION = 0.25
MIN_REFERENCE_COUNT = int(MIN_ROWS / (1 - HELD_OUT_FRACTION)) + 2
_DEFAULT_PERIOD_S = 60.0
_TIME_COLUMN = "stored_time"
_OPTIONS = TableOptions(time_columns=(_TIME_COLUMN,), encoding="utf-8", decimal="point")


def refit_soft_sensor(
    sensor: SoftSensor,
    running: SoftSensorModel,
    data_directory: Path,
    *,
    days: float,
    max_lookback_s: float | None,
    progress: Progress,
) -> tuple[Dataset, Fit, int, list[float]]:
    """Also the count of held-out references, and the running and the trial model's RMSE on them."""
    header, path = running.header, data_directory / "history.db"

    def fit_model(data: Dataset) -> Fit:
        return fit_soft_sensor(
            data, unit=header.unit, max_lookback=max_lookback_s, progress=progress
        )

    with tempfile.TemporaryDirectory() as directory:
        table_path = Path(directory, f"{sensor.id}-history.csv")
        _export_history(sensor, running, path, days, table_path, progress)
        series = read_time_series(table_path, _OPTIONS, target=header.target, inputs=header.inputs)
        data = read_dataset(
            series, header.target, inputs=header.inputs, categories=list(header.categories)
        )
        data = replace(data, units=header.table_units, time_columns=header.time_columns)
        rows = np.flatnonzero(np.isfinite(data.targets))
        if len(rows) < MIN_REFERENCE_COUNT:
            raise UserError(
                f"{len(rows)} references have stored inputs, and {MIN_REFERENCE_COUNT} are needed."
            )
        held_out = rows[-int(HELD_OUT_FRACTION * len(rows)) :]
        trial = fit_model(_truncate_dataset(data, int(held_out[0])))
        # The table's rows are in time order, so a row's period identifies it.
        table_rows = compute_periods(series)[0].searchsorted(data.periods[held_out])
        errors = [
            predict_table(model, table_path, _OPTIONS, 1, progress)[0].prediction[table_rows]
            - data.targets[held_out]
            for model in (running, trial.model)
        ]
    return (
        data,
        fit_model(data),
        len(held_out),
        [float(np.sqrt(np.mean(each**2))) for each in errors],
    )


def _truncate_dataset(data: Dataset, row_count: int) -> Dataset:
    columns = np.ptp(data.values[:row_count][np.isfinite(data.targets[:row_count])], axis=0) > 0
    inputs = tuple(name for name, varies in zip(data.inputs, columns, strict=True) if varies)
    if not inputs:
        raise UserError("No input varies before the latest references. Store more history.")
    return replace(
        data,
        inputs=inputs,
        values=data.values[:row_count, columns],
        targets=data.targets[:row_count],
        periods=data.periods[:row_count],
        categories={name: labels for name, labels in data.categories.items() if name in inputs},
    )


def _export_history(
    sensor: SoftSensor,
    model: SoftSensorModel,
    path: Path,
    days: float,
    output_path: Path,
    progress: Progress,
) -> None:
    """One row per period: the inputs' means, and the last reference that was sampled in it."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Run the service, and post references to it.")
    step_ms = max(round(1000 * (model.period_s or sensor.row_period_s or _DEFAULT_PERIOD_S)), 1000)
    end_ms = int(time.time()) * 1000 + 1000
    span = Span(max(end_ms - int(days * 86_400) * 1000, 0), end_ms)
    with open_read_only(path) as connection:
        references = read_references(connection, sensor.id, span)
        independent = [each for each in references if each[2] != "camera"]
        references = independent if len(independent) >= MIN_REFERENCE_COUNT else references
        if len(references) < MIN_REFERENCE_COUNT:
            raise UserError(
                f"{sensor.id} has {len(references)} stored references in the last {days:g} days, "
                f"and {MIN_REFERENCE_COUNT} are needed. Post more, or raise --days."
            )
        columns = []
        for index, signal in enumerate(sensor.get_signal_names(model).values()):
            progress("Reading the history", index / len(model.inputs))
            columns.append(
                SeriesReader(connection, "signals", signal, span).read_good_means(step_ms)
            )
    columns.append(
        {(int(time_s * 1000) - span.start_ms) // step_ms: value for time_s, value, _ in references}
    )
    rows = (
        [
            f"{np.datetime64(span.start_ms + step * step_ms, 'ms')}Z",
            *(column.get(step) for column in columns),
        ]
        for step in sorted(columns[0])
    )
    write_csv(output_path, [_TIME_COLUMN, *model.inputs, model.header.target], rows)
