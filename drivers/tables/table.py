"""A user's table: columns by name, as text, numbers or categories."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from core.errors import UserError
from drivers.tables.column import AmbiguousNumberError, Column, Floats, Indices, format_number
from drivers.tables.numbers import STATUS_TEXT, parse_number
from drivers.tables.options import DEFAULT_OPTIONS, DecimalMark, TableOptions
from drivers.tables.reader import read_columns
from drivers.tables.units import find_unit_in_name

_FOOTER = re.compile(
    r"(grand )?(totals?|sum(me)?|average|avg|mean|min(imum)?|max(imum)?|count"
    r"|合计|总计|平均值?):?|`+"
)
_VALUE_SUFFIX = re.compile(r"(?<=.)[._]?valuey?$")


def read_table(
    path: Path, options: TableOptions = DEFAULT_OPTIONS, *, as_text: bool = False
) -> Table:
    """Read delimited text or a workbook. `as_text` keeps the spelling of numbers such as 007."""
    notes: list[str] = []
    raw = read_columns(path, options, notes, as_text=as_text)
    is_filled = np.zeros(len(raw.lines), bool)
    for column in raw.columns:
        is_filled |= column.is_filled()
    rows = np.flatnonzero(is_filled)
    while len(rows):
        cells = [column.get_text(rows[-1:])[0] for column in raw.columns]
        if not _FOOTER.fullmatch(next(filter(None, cells)).casefold()):
            break
        notes.append(f"Line {raw.lines[rows[-1]]} is a footer, not a row of data.")
        rows = rows[:-1]
    if len(rows) < len(raw.lines):
        for index, column in enumerate(raw.columns):
            raw.columns[index] = column.take(rows)
    return Table(path, raw.columns, raw.lines[rows], notes, raw.has_header, raw.decimal)


@dataclass(frozen=True, eq=False)
class Table:
    """Names match regardless of case and spacing. An unnamed column is `column1`, `column2`..."""

    path: Path
    columns: list[Column]
    lines: Indices
    """Each row's line in the file, or its row in the sheet, from 1."""
    notes: list[str]
    """What was skipped or inferred, for the user to read."""
    has_header: bool
    decimal: DecimalMark | None

    def __len__(self) -> int:
        return len(self.lines)

    def __contains__(self, name: str) -> bool:
        return bool(self._find_columns(name))

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def describe_row(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def describe_cell(self, column: Column, row: int) -> str:
        (text,) = column.get_text(slice(row, row + 1))
        return f"{self.describe_row(row)}: {column.name} is {text[:80]!r}"

    def get_column(self, name: str) -> Column:
        matches = self._find_columns(name)
        if not matches:
            listed = ", ".join(map(repr, self.names[:60])) + ", ..." * (len(self.names) > 60)
            prefix = "It has" if self.has_header else "It has no header, so its columns are"
            raise UserError(f"{self.path} has no column {name!r}. {prefix}: {listed}.")
        if len(matches) > 1:
            raise UserError(f"{self.path} has {len(matches)} columns named {name!r}. Rename one.")
        return matches[0]

    def get_column_name(self, name: str) -> str:
        """The name as the file spells it."""
        return self.get_column(name).name

    def get_text(self, name: str) -> list[str]:
        return self.get_column(name).get_text()

    def get_numbers(self, name: str, *, strict: bool = False) -> Floats:
        """NaN where a cell is empty or is text. With `strict`, text or a unit is an error."""
        column = self.get_column(name)
        values = self.parse_numbers(column, allow_units=not strict)
        if strict and (is_text := np.isnan(values) & column.is_filled()).any():
            raise UserError(
                f"{self.describe_cell(column, int(is_text.argmax()))}. Put a number there."
            )
        return values

    def parse_numbers(self, column: Column, *, allow_units: bool = True) -> Floats:
        try:
            return column.parse_numbers(self.decimal, allow_units=allow_units)
        except AmbiguousNumberError as error:
            raise UserError(
                f"{self.describe_cell(column, error.args[0])}, which is ambiguous: the comma may "
                "mark decimals or thousands. Add --decimal comma or --decimal point."
            ) from error

    def get_unit(self, name: str) -> str | None:
        """From the column's cells, or else a row under the header, or else its name."""
        column = self.get_column(name)
        return column.get_cell_unit() or column.unit or find_unit_in_name(column.name)

    def count_non_numeric(self, name: str) -> Counter[str]:
        """The count of each cell text that is not a number; "" stands for empty cells."""
        rows = np.flatnonzero(np.isnan(self.get_numbers(name)))
        return Counter(self.get_column(name).get_text(rows))

    def is_categorical(self, name: str) -> bool:
        """Whether the column has labels such as 316L, and is not a measurement with some text."""
        column = self.get_column(name)
        if column.labels is None:
            return False
        values = self.parse_numbers(column)
        texts = set(column.get_text(np.flatnonzero(np.isnan(values) & column.is_filled())))
        numbers = values[np.isfinite(values)]
        # Numeric labels repeat, whereas measurements take many values.
        has_few_numbers = len(np.unique(numbers)) <= min(50, len(numbers) / 3)
        return has_few_numbers and not all(map(STATUS_TEXT.fullmatch, texts))

    def get_categories(self, name: str) -> list[str]:
        """Each row's label, with one spelling for a number. "" if empty or a status text."""
        column = self.get_column(name)
        if column.labels is None:
            return column.get_text()
        labels = [_normalize_category(label, self.decimal) for label in column.labels.tolist()]
        return replace(column, labels=np.array(labels, object)).get_text()

    def _find_columns(self, name: str) -> list[Column]:
        key = normalize_name(name)
        for query in (name, key, _get_alias(key)), (name, f"column{key}", ""):
            for index, candidate in zip(self._indices_by_name, query, strict=True):
                if candidate in index:
                    return [self.columns[position] for position in index[candidate]]
        return []

    @cached_property
    def _indices_by_name(self) -> list[dict[str, list[int]]]:
        """By exact name, by normalised name, and by alias."""
        indices: list[dict[str, list[int]]] = [{}, {}, {}]
        for position, name in enumerate(self.names):
            keys = name, normalize_name(name), _get_alias(normalize_name(name))
            for index, key in zip(indices, keys, strict=True):
                index.setdefault(key, []).append(position)
        return indices


def normalize_name(name: str) -> str:
    # The service's exports put an apostrophe before a name that would start a formula.
    return "".join(unicodedata.normalize("NFKC", name).casefold().split()).removeprefix("'")


def _get_alias(key: str) -> str:
    """Equal for `speed ValueY` and `speed`, and for `Time S` and `time_s`."""
    return _VALUE_SUFFIX.sub("", key).replace("_", "") or key


def _normalize_category(label: str, mark: DecimalMark | None) -> str:
    number = parse_number(label, mark or "point")
    if not math.isnan(number):
        return format_number(number)
    return "" if STATUS_TEXT.fullmatch(label) else label
