"""Totals of one series over a whole range, for reports."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from service.store.history_queries import SeriesReader

_STEP_MS = 10_000


class Durations(NamedTuple):
    good_s: float = 0.0
    uncertain_s: float = 0.0
    bad_s: float = 0.0
    known_s: float = 0.0
    """With a value in the field `blocked`."""
    blocked_s: float = 0.0

    @property
    def recorded_s(self) -> float:
        return self.good_s + self.uncertain_s + self.bad_s


class ReasonCount(NamedTuple):
    codes: frozenset[str]
    latest_reason: str
    row_count: int


class SeriesStatistics(SeriesReader):
    def read_durations(self) -> Durations:
        """Sources differ in rate, and a failed one is stored less often, so rows are not counted.

        Each 10 s step that has rows is divided among them. Next to a gap of over 10 s, it counts
        only as long as its rows last, so that an outage is not rounded away.
        """
        if not self._tables:
            return Durations()
        blocked = self._get_alias("blocked")
        query = f"""
            WITH steps AS (
                SELECT (time_ms - :start) / {_STEP_MS} AS step,
                    min(time_ms) AS first_ms, max(time_ms) AS last_ms,
                    avg(quality = 0) AS good, avg(quality = 1) AS uncertain,
                    avg(quality = 2) AS bad, avg({blocked} IS NOT NULL) AS known,
                    avg({blocked} IS 1) AS blocked
                FROM ({self._select_rows()}) GROUP BY 1
            ), weighted AS (
                SELECT *, (
                    min(:end, :start + (step + 1) * {_STEP_MS},
                        iif(lead(first_ms) OVER by_time - last_ms <= {_STEP_MS},
                            :end, last_ms + 1000))
                    - iif(first_ms - lag(last_ms) OVER by_time <= {_STEP_MS},
                        :start + step * {_STEP_MS}, first_ms)
                ) / 1000.0 AS weight_s
                FROM steps WINDOW by_time AS (ORDER BY step)
            )
            SELECT total(good * weight_s), total(uncertain * weight_s), total(bad * weight_s),
                total(known * weight_s), total(blocked * weight_s) FROM weighted"""
        return Durations(*self._execute(query).fetchone())

    def read_good_means_by_field(self, names: Sequence[str]) -> dict[str, float | None]:
        if not self._tables:
            return dict.fromkeys(names)
        means = ", ".join(f"avg({self._get_alias(name)})" for name in names)
        query = f"SELECT {means} FROM ({self._select_rows()}) WHERE quality = 0"
        return dict(zip(names, self._execute(query).fetchone(), strict=True))

    def is_simulated(self) -> bool:
        query = (
            f"SELECT 1 FROM ({self._select_rows()}) WHERE {self._get_alias('simulated')} LIMIT 1"
        )
        return bool(self._tables and self._execute(query).fetchone())

    def count_reasons(self) -> list[ReasonCount]:
        """The rows that are not good, by their reason codes, most frequent first."""
        query = f"""
            SELECT json_extract(notes, '$.reason_codes') AS codes,
                coalesce(json_extract(notes, '$.reason'), '') AS reason, count(*), max(time_ms)
            FROM ({self._select_rows()}) WHERE quality != 0
            GROUP BY coalesce(codes, reason) ORDER BY count(*) DESC"""
        return [
            ReasonCount(frozenset(json.loads(codes or "[]")), reason, row_count)
            for codes, reason, row_count, _ in (self._execute(query) if self._tables else ())
        ]

    def _get_alias(self, name: str) -> str:
        paths = [field.path for field in self.fields]
        return f"c{paths.index((name,))}" if (name,) in paths else "NULL"
