"""Finds the separator, the header and the first data row in the first lines of a file."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from drivers.tables.numbers import STATUS_TEXT, is_number
from drivers.tables.timestamps import is_timestamp
from drivers.tables.units import parse_unit

SEPARATORS = ("\t", ";", "|", ",", " ")  # Rarest in ordinary text first.
_LETTER = re.compile(r"[^\W\d_]")

type Row = Sequence[str]


@dataclass(frozen=True)
class Header:
    names: Row | None
    first_data_row: int
    units: Sequence[str | None] = ()


def split_lines(lines: Sequence[str], separator: str) -> list[list[str]]:
    rows = csv.reader(
        (line.strip(" \r\n") + "\n" for line in lines), delimiter=separator, skipinitialspace=True
    )
    return [[cell.strip() for cell in row] for row in rows]


def find_separator(lines: Sequence[str]) -> str:
    """The separator that isolates a number or a time on most lines."""
    counts = {
        separator: sum(
            len(row) > 1 and any(map(_is_value, row)) for row in split_lines(lines, separator)
        )
        for separator in SEPARATORS
    }
    if max_count := max(counts.values()):
        return next(separator for separator, count in counts.items() if count * 2 > max_count)
    return max(SEPARATORS[:-1], key="".join(lines).count)


def find_header(rows: Sequence[Row]) -> Header:
    """The header is the row that gives the most value columns a name."""
    values = [{index for index, cell in enumerate(row) if _is_value(cell)} for row in rows]
    filled = [index for index, row in enumerate(rows) if any(row)]
    value_columns: set[int] = set().union(*values)
    if not value_columns:
        widest = max(filled, key=lambda index: sum(map(bool, rows[index])))
        return Header(rows[widest], widest + 1)

    def score_row(index: int) -> tuple[int, int]:
        """Names with letters win over channel addresses such as ibaAnalyzer's `[1:0]`."""
        named_columns = value_columns - values[index]
        cells = (cell for column, cell in enumerate(rows[index]) if column in named_columns)
        names = [cell for cell in cells if cell and not STATUS_TEXT.fullmatch(cell)]
        return len(names), len(set(filter(_LETTER.search, names)))

    last_value_row = max(index for index in filled if values[index])
    scores = {index: score_row(index) for index in filled if index < last_value_row}
    best_score = max(scores.values(), default=(0, 0))
    best = [index for index, score in scores.items() if score == best_score]
    if not best or best_score[0] * 2 < len(value_columns) or best_score[0] < len(values[best[0]]):
        first = next((i for i in filled if len(values[i]) * 2 > len(value_columns)), last_value_row)
        if list(rows[first][-3:]) == [str(number) for number in range(len(rows[first]))][-3:]:
            return Header(rows[first], first + 1)  # Columns numbered from 0, as pandas writes.
        return Header(None, first)

    # Among equal rows, units follow the header, and a blank row follows a title.
    first_value_row = next(index for index in filled if index > best[0] and values[index])
    header = best[0]
    for index in best[1:]:
        has_units = sum(bool(parse_unit(cell)) for cell in rows[index]) * 2 > len(rows[index])
        if index < first_value_row and not has_units and not all(map(any, rows[header:index])):
            header = index
    first = next(
        index
        for index in filled
        if index > header and (values[index] or _is_status_row(rows[index]))
    )
    between = [index for index in filled if header < index < first]
    unit_rows = ([parse_unit(cell) for cell in rows[index]] for index in between)
    units = max(unit_rows, key=lambda row: sum(map(bool, row)), default=[])
    names = _qualify_duplicates(rows[header], rows[header - 1] if header else ())
    return Header(names, max([header, *between]) + 1, units)


def _is_value(cell: str) -> bool:
    return is_number(cell) or is_timestamp(cell)


def _is_status_row(row: Row) -> bool:
    return any(STATUS_TEXT.fullmatch(cell) for cell in row if cell != "-")  # "-": no unit.


def _qualify_duplicates(names: Row, groups: Row) -> Row:
    """`Time, Value, Time, Value` under `speed, , water, ` becomes `speed Time, speed Value`..."""
    if sum(map(bool, groups)) < 2:
        return names
    qualified, group = [], ""
    for index, name in enumerate(names):
        group = "".join(groups[index : index + 1]) or group
        qualified.append(f"{group} {name}" if name and names.count(name) > 1 else name)
    return qualified
