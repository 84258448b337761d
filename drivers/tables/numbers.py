"""Parses numbers as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections.abc import Iterable

from drivers.tables.options import DecimalMark

STATUS_TEXT = re.compile(
    r"#.*|-+|\?+|n/?a|nan|[+-]?inf(inity)?|null|none|missing|pt created|configure|scan off"
    r"|intf shut|.*\b(bad|timeout|no data|fail\w*|error|shutdown|invalid|(over|under) ?range)\b.*",
    re.IGNORECASE,
)
"""What historians and spreadsheets write in place of a failed value."""
QUANTITY = re.compile(r"([-+−\d.,'’ eE]*\d)(?: +|(?=°))([^\d ].*)")
_NUMBER = re.compile(
    r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[, '’]\d{3})+)(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?", re.ASCII
)
_SWAP_MARKS = str.maketrans(",.", ".,")
_REMOVE_GROUPING = str.maketrans("", "", ", '’")


def parse_number(cell: str, mark: DecimalMark) -> float:
    """NaN if `cell` is not a number with this decimal mark."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").strip().removesuffix("%").strip()
    if text.startswith("(") and text.endswith(")"):
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    if mark == "comma":
        text = text.translate(_SWAP_MARKS)
    return float(text.translate(_REMOVE_GROUPING)) if _NUMBER.fullmatch(text) else math.nan


def is_number(cell: str) -> bool:
    return not (math.isnan(parse_number(cell, "point")) and math.isnan(parse_number(cell, "comma")))


def find_decimal_mark(cells: Iterable[str]) -> DecimalMark | None:
    """The one mark that some cells require, as 0,5 does and 1,500 does not."""
    failures = {
        (math.isnan(parse_number(cell, "point")), math.isnan(parse_number(cell, "comma")))
        for cell in cells
    }
    needs_point, needs_comma = (False, True) in failures, (True, False) in failures
    return None if needs_point == needs_comma else "point" if needs_point else "comma"
