"""A shift report as a printable page, and as CSV."""

from collections.abc import Iterator
from datetime import datetime, tzinfo
from functools import cache
from pathlib import Path

from jinja2 import Environment, StrictUndefined, Template
from pydantic import BaseModel

from service.shift_report.records import ShiftReport

CSV_HEADER = ("section", "id", "kind", "name", "value")
_BILLET_COLUMNS = {"strand", "heat", "cut_time", "min_k", "max_k", "outside_limits_mm", "quality"}


def render_html(report: ShiftReport, time_zone: tzinfo) -> str:
    def format_time(time: datetime) -> str:
        return f"{time.astimezone(time_zone):%Y-%m-%d %H:%M}"

    return _load_template().render(report=report, format_time=format_time, time_zone=time_zone)


def list_csv_rows(report: ShiftReport) -> Iterator[tuple[object, ...]]:
    """One value a row, so that the sections share one header."""
    sections: dict[str, list[BaseModel]] = {
        "report": [report],
        "alarms_by_kind": [*report.alarms_by_kind],
        "alarms": [*report.alarms],
        "tuyeres": [*report.tuyeres],
        "billets": [report.billets],
        "outside_limits": [*report.billets.outside_limits],
        "availability": [*report.availability],
        "attention": [*report.attention],
    }
    for section, records in sections.items():
        for record in records:
            included = {"id", *_BILLET_COLUMNS} if section == "outside_limits" else None
            fields = record.model_dump(mode="json", include=included)
            source_id = fields.pop("id", None) or fields.pop("source", None)
            kind = fields.pop("kind", None) or fields.pop("when", None)
            for name, value in fields.items():
                if not isinstance(value, list | dict):
                    yield section, source_id, kind, name, value


@cache
def _load_template() -> Template:
    environment = Environment(autoescape=True, undefined=StrictUndefined)
    environment.filters["number"] = _format_number
    environment.filters["celsius"] = lambda k: _format_number(None if k is None else k - 273.15)
    return environment.from_string(Path(__file__).with_name("shift.html").read_text("utf-8"))


def _format_number(value: float | None, spec: str = ".0f") -> str:
    return "–" if value is None else format(value, spec)
