"""One column of a table, as numbers or as dictionary-encoded text."""

import math
import unicodedata
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from drivers.missing_values import MAX_MAGNITUDE
from drivers.tables.numbers import QUANTITY, find_decimal_mark, is_number, parse_number
from drivers.tables.options import DecimalMark
from drivers.tables.units import parse_unit

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Mask = NDArray[np.bool_]

_STRINGS = np.dtypes.StringDType()  # Half the memory of Python strings.
_SAMPLE_SIZE = 200
_BOOLEANS = {"true": 1.0, "false": 0.0, "on": 1.0, "off": 0.0}


class AmbiguousNumberError(ValueError):
    """A comma may mark decimals or thousands. The argument is the row."""


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    cells: NDArray[Any]
    """Numbers (NaN if empty), or indices into `labels` (-1 if empty)."""
    labels: NDArray[Any] | None = None
    """A text column's strings, which may repeat. The last is the empty string."""
    unit: str | None = None
    """From a row under the header."""

    def is_filled(self) -> Mask:
        return ~np.isnan(self.cells) if self.labels is None else self.cells >= 0

    def take(self, rows: Indices) -> Self:
        """The cells of these rows. Row -1 gives an empty cell."""
        cells = np.full(len(rows), np.nan if self.labels is None else -1, self.cells.dtype)
        cells[rows >= 0] = self.cells[rows[rows >= 0]]
        if self.labels is None:
            return replace(self, cells=cells)
        is_used = np.zeros(len(self.labels), bool)
        is_used[cells] = is_used[-1] = True
        if is_used.all():
            return replace(self, cells=cells)
        codes = np.cumsum(is_used, dtype=np.int32) - 1
        codes[-1] = -1
        return replace(self, cells=codes[cells], labels=self.labels[is_used])

    def clear_cells(self, is_cleared: Mask | None) -> Self:
        if is_cleared is None or not is_cleared.any():
            return self
        return self.take(np.where(is_cleared, -1, np.arange(len(is_cleared))))

    def get_text(self, rows: Indices | slice = slice(None)) -> list[str]:
        if self.labels is not None:
            return list(self.labels[self.cells[rows]].tolist())
        return [format_number(value) for value in self.cells[rows].tolist()]

    def get_sample(self) -> list[str]:
        """Filled cells from the whole length of the column."""
        rows = np.flatnonzero(self.is_filled())
        return self.get_text(rows[:: len(rows) // _SAMPLE_SIZE + 1])

    def get_cell_unit(self) -> str | None:
        """The unit of cells like `12 bar`, if every number in the column has the same one."""
        units = set()
        for label in () if self.labels is None else self.labels:
            if match := QUANTITY.fullmatch(unicodedata.normalize("NFKC", label)):
                units.add(match[2])
            if len(units) > 1 or is_number(label):
                return None
        return parse_unit(units.pop()) if units else None

    def parse_numbers(self, file_mark: DecimalMark | None, *, allow_units: bool = True) -> Floats:
        """NaN where a cell is empty or is not a number."""
        if self.labels is None:
            values = self.cells.copy()
        else:
            values = self._parse_labels(self.labels, file_mark, allow_units)[self.cells]
        values[np.abs(values) > MAX_MAGNITUDE] = np.nan
        return values

    def _parse_labels(
        self, labels: NDArray[Any], file_mark: DecimalMark | None, allow_units: bool
    ) -> Floats:
        if allow_units and self.get_cell_unit():
            matches = (QUANTITY.fullmatch(unicodedata.normalize("NFKC", text)) for text in labels)
            labels = np.array([match[1] if match else "" for match in matches], _STRINGS)
        mark = find_decimal_mark(labels[:: len(labels) // 5000 + 1]) or file_mark

        # Vectorised for plain numbers, which are nearly all cells of a column with status words.
        mark_character = "," if mark == "comma" else "."
        digits = np.strings.replace(np.strings.lstrip(labels, "-"), mark_character, "", 1)
        is_plain = np.strings.isdecimal(digits) & ~np.strings.startswith(labels, "--")
        del digits
        values = np.full(len(labels), np.nan)
        values[is_plain] = np.strings.replace(labels[is_plain], ",", ".").astype(np.float64)

        for index in np.flatnonzero(~is_plain).tolist():
            label = labels[index]
            as_point, as_comma = parse_number(label, "point"), parse_number(label, "comma")
            if math.isnan(as_point) and math.isnan(as_comma):
                values[index] = _BOOLEANS.get(label.lower(), np.nan)
            elif mark is None and "," in label and abs(as_point - as_comma) > 0:
                raise AmbiguousNumberError(int((self.cells == index).argmax()))
            else:
                use_comma = math.isnan(as_point) or (mark == "comma" and not math.isnan(as_comma))
                values[index] = as_comma if use_comma else as_point
        return values


class ColumnBuilder:
    """Collects the parser's chunks in place, since concatenation would double the peak memory."""

    def __init__(self, max_row_count: int) -> None:
        # Pages that are never written take no memory.
        self._numbers = np.empty(max_row_count)
        self._codes = np.empty(max_row_count, np.int32)
        self._labels = np.empty(max_row_count + 1, _STRINGS)
        self._row_count = self._label_count = 0
        self._has_numbers = False

    def append_chunk(self, cells: pd.Series[Any]) -> None:
        rows = slice(self._row_count, self._row_count + len(cells))
        self._row_count = rows.stop
        if cells.dtype.kind in "if":
            self._has_numbers |= bool(cells.notna().any())
            if self._label_count:
                self._codes[rows] = -1
            else:
                self._numbers[rows] = cells
            return
        codes, uniques = pd.factorize(cells)
        labels = np.strings.strip(np.array([*map(str, uniques.tolist()), ""], _STRINGS))
        if not self._label_count:
            self._codes[: rows.start], self._numbers[rows] = -1, np.nan
        self._codes[rows] = np.where(labels[codes] == "", -1, codes + self._label_count)
        self._labels[self._label_count : self._label_count + len(uniques)] = labels[:-1]
        self._label_count += len(uniques)

    def build_column(self) -> Column | None:
        """None if some chunks were parsed as text and others as numbers."""
        if not self._label_count:
            return Column("", self._numbers[: self._row_count])
        if self._has_numbers:
            return None
        return Column("", self._codes[: self._row_count], self._labels[: self._label_count + 1])


def format_number(value: float) -> str:
    return "" if math.isnan(value) else repr(value).removesuffix(".0")
