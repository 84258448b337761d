"""The report of a soft sensor's fit."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from inference.soft_sensor.fit_report import FitReport
from service.reports.page import Section, create_figure, write_report


def write_fit_report(path: Path, report: FitReport) -> None:
    weights = sorted(report.member_weights.items(), key=lambda item: -item[1])
    sections = [
        Section("Summary", report.summary),
        Section(
            "Error",
            "Validation runs forward in time, without references: each row is predicted by models "
            "that were fitted to earlier rows only. Their settings were chosen on these same "
            "periods, so expect somewhat larger errors on new data.",
            _build_error_table(report),
        ),
        Section("Predicted against measured", figures=[_plot_comparison(report)]),
        Section(
            "Influence of each input",
            "Influence is how far the prediction moves when the input is held at its mean. Gain is "
            "the steady-state change of the target per unit of the input. Delay is when half of "
            "the response has arrived, and smoothing is how long its middle 80% takes. Collinear "
            "inputs divide their influence, so these describe the model, not the physics.",
            _build_influence_table(report),
            [_plot_importances(report)],
        ),
        Section(
            "Ensemble members",
            table=[["Weight", "Member"], *([f"{w:.0%}", name] for name, w in weights)],
        ),
        Section("Rows and columns", table=[["Note"], *([note] for note in report.notes)]),
    ]
    write_report(path, f"Soft sensor for {report.model.header.target}", sections)


def _build_error_table(report: FitReport) -> list[list[str]]:
    table, variance = [["Model", "RMSE", "MAE", "R²"]], report.targets.var()
    for name, errors in report.errors.items():
        mse = np.mean(errors**2)
        r2 = f"{1 - mse / variance:.3f}" if variance else "undefined"
        table.append([name, f"{np.sqrt(mse):.4g}", f"{np.abs(errors).mean():.4g}", r2])
    return table


def _build_influence_table(report: FitReport) -> list[list[object]]:
    table: list[list[object]] = [["", "Input", "Influence", "Gain", "Delay", "Smoothing"]]
    for number, (name, importance, gain, *periods) in enumerate(report.influences, 1):
        labels = report.model.header.categories.get(name, ())
        durations = [report.model.format_periods(each) if each else "none" for each in periods]
        table.append(
            [number, name, f"{importance:.3g}", ", ".join(labels) or f"{gain:+.3g}", *durations]
        )
    return table


def _plot_comparison(report: FitReport) -> Figure:
    # Where folds overlap, the one with the most training rows is shown.
    rows, last = np.unique(report.rows[::-1], return_index=True)
    measured, half_width = report.targets[::-1][last], report.model.header.half_width
    predicted = measured + next(iter(report.errors.values()))[::-1][last]
    figure = create_figure(width_in=10, height_in=3.6)
    trend, scatter = figure.subplots(1, 2, width_ratios=(2, 1))
    low, high = predicted - half_width, predicted + half_width
    trend.fill_between(rows, low, high, color="C0", alpha=0.2, lw=0, label="95% interval")
    trend.plot(rows, measured, color="black", lw=0.7, label="measured")
    trend.plot(rows, predicted, color="C0", lw=0.7, label="predicted")
    trend.set_xlabel("row, in time order")
    trend.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
    scatter.plot(measured, predicted, ".", ms=2, alpha=0.5)
    limits = [measured.min(), measured.max()]
    scatter.plot(limits, limits, color="black", lw=0.7)
    scatter.set(xlabel="measured", ylabel="predicted")
    return figure


def _plot_importances(report: FitReport) -> Figure:
    """Numbered as in the table, since the plotting font lacks many scripts."""
    figure = create_figure(height_in=2.4)
    axes = figure.subplots()
    axes.bar(np.arange(len(report.influences)) + 1, [each.importance for each in report.influences])
    axes.locator_params(axis="x", integer=True)
    axes.set(xlabel="input, as numbered in the table", ylabel="influence")
    return figure
