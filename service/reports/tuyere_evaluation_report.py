"""The tables and report of `evaluate tuyere`."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median

from core.files import write_directory_atomically
from inference.tuyere.detection import discover_detectors
from service.csv_export import write_csv
from service.reports.page import Section, write_report
from service.reports.tuyere_evaluation import VideoResult
from service.reports.tuyere_report import LEGEND, plot_snapshots

_MAX_ERRORS_WITH_SNAPSHOTS = 100
_SUMMARY_COLUMNS = (
    *("kind", "events", "detected", "missed", "median_delay_s", "max_delay_s"),
    *("false_alarms", "false_alarms_per_hour"),
)
_OUTCOME_COLUMNS = ("video", "kind", "result", "time_s", "delay_s", "detail")


def summarise_results(results: Sequence[VideoResult]) -> list[tuple[object, ...]]:
    """A row of `_SUMMARY_COLUMNS` for each alarm kind."""
    hours = max(sum(result.duration_s for result in results), 1) / 3600
    rows: list[tuple[object, ...]] = []
    for kind in (detector.kind for detector in discover_detectors()):
        outcomes = [o for result in results for o in result.outcomes if o.kind == kind]
        detected, missed, false = (
            sum(outcome.result == name for outcome in outcomes)
            for name in ("detected", "missed", "false-alarm")
        )
        delays_s = [outcome.delay_s for outcome in outcomes if outcome.delay_s is not None]
        timing = [round(pick(delays_s), 1) if delays_s else None for pick in (median, max)]
        rows.append(
            (kind, detected + missed, detected, missed, *timing, false, round(false / hours, 3))
        )
    return rows


def format_summary(results: Sequence[VideoResult]) -> str:
    lines = [_describe_footage(results)]
    for kind, events, detected, _, delay_s, _, false, rate in summarise_results(results):
        delay = "" if delay_s is None else f", median delay {delay_s} s"
        lines.append(
            f"{kind}: {detected} of {events} detected{delay}; {false} false ({rate} per hour)"
        )
    return "\n".join(lines)


def write_evaluation(out: Path, labels_name: str, results: Sequence[VideoResult]) -> None:
    """Write summary.csv, events.csv and report.html."""
    summary = summarise_results(results)
    outcomes = [(result.name, outcome) for result in results for outcome in result.outcomes]
    rows = [
        (name, o.kind, o.result, _round_time(o.time_s), _round_time(o.delay_s), o.detail)
        for name, o in outcomes
    ]
    error_rows = [row for row in rows if row[2] != "detected"]
    errors = [(name, outcome) for name, outcome in outcomes if outcome.result != "detected"]
    sections = [
        Section("Summary", _describe_footage(results), _build_table(_SUMMARY_COLUMNS, summary)),
        *(Section("Warning", warning) for result in results for warning in result.warnings),
        Section("Errors", LEGEND, _build_table(_OUTCOME_COLUMNS, error_rows))
        if errors
        else Section("Errors", "No event was missed, and no alarm was false."),
        *(
            Section(
                f"{name}: {outcome.kind}, {outcome.result}",
                outcome.detail,
                figures=[plot_snapshots(outcome.snapshots)] if outcome.snapshots else (),
            )
            for name, outcome in errors[:_MAX_ERRORS_WITH_SNAPSHOTS]
        ),
    ]
    with write_directory_atomically(out) as directory:
        write_csv(directory / "summary.csv", _SUMMARY_COLUMNS, summary)
        write_csv(directory / "events.csv", _OUTCOME_COLUMNS, rows)
        write_report(directory / "report.html", f"Tuyere alarms: {labels_name}", sections)


def _describe_footage(results: Sequence[VideoResult]) -> str:
    duration_s = sum(result.duration_s for result in results)
    bad_s = sum(result.bad_duration_s for result in results)
    return f"Videos: {len(results)}, {duration_s / 3600:.2f} h. Bad readings: {bad_s:.0f} s."


def _build_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[Sequence[object]]:
    return [header, *(["" if cell is None else cell for cell in row] for row in rows)]


def _round_time(time_s: float | None) -> float | None:
    return None if time_s is None else round(time_s, 1)
