"""Finds the columns in which a historian rates the values beside them."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from drivers.tables.column import Column, Floats, Mask
from drivers.tables.numbers import STATUS_TEXT
from drivers.tables.table import Table, normalize_name

_KEYWORD = r"(?:opc)?(?:quality|qualit[aä]e?t|validity|valid|status|质量|品质)(?:_?code|_?flag)?"
_NAME = re.compile(
    rf"(?P<owner>.*?)[-._:(\[]*(?:{_KEYWORD}|(?<=[._])qc?)[)\]]?(?:\.\d+)?"
    rf"|(?:{_KEYWORD}[._:]?|q_)(?P<suffix>.+)"
)
_GOOD_TEXT = re.compile(r"good.*|ok|true|valid|gut|好|良好", re.IGNORECASE)
_BAD_TEXT = re.compile(
    rf"(bad|uncertain|questionable|substituted).*|false|schlecht|坏|{STATUS_TEXT.pattern}",
    re.IGNORECASE,
)


def find_bad_cells(
    table: Table, columns: Sequence[Column], protected: Collection[Column], *, is_long: bool = False
) -> dict[Column, Mask | None]:
    """For each of `columns` that is not a quality column, the rows that its quality rejects."""
    candidates = {
        column: match
        for column in columns
        if column not in protected and (match := _NAME.fullmatch(normalize_name(column.name)))
    }
    codes = {column: table.parse_numbers(column) for column in candidates}
    # 0 is bad in OPC DA, whose good codes are 192 (128 in WinCC) to 255, and good in OPC UA.
    da_columns = [column for column in codes if np.isin(codes[column], (128, 192)).any()]
    keys = {column: normalize_name(column.name) for column in columns if column not in candidates}
    result: dict[Column, Mask | None] = dict.fromkeys(columns)
    for column, match in candidates.items():
        rated = list(keys)
        if owner := match["owner"] or match["suffix"]:
            pattern = re.compile(rf"{re.escape(owner)}($|[.(\[]|_?value)")
            rated = rated if is_long else [other for other in rated if pattern.match(keys[other])]
        elif len(candidates) > 1 and not is_long:
            rated = [other for other in columns[: columns.index(column)] if other in keys][-1:]
        # `pump status` and a product's `quality` are process values, so 0 and 1 are no evidence.
        is_certain = is_long or (bool(owner) and "status" not in match[0])
        # A wide table's columns share one scheme; a long table may give each sample several.
        is_opc_da = column in da_columns if is_long else bool(da_columns)
        is_bad = _find_bad_rows(column, codes[column], is_opc_da, is_certain)
        if not rated or is_bad is None:
            continue
        del result[column]
        if is_bad.any():
            line = table.lines[is_bad.argmax()]
            table.notes.append(
                f"{column.name} marks {is_bad.sum()} rows as bad (the first is line {line})."
            )
            for other in rated:
                result[other] = is_bad if (previous := result[other]) is None else is_bad | previous
    return result


def _find_bad_rows(column: Column, codes: Floats, is_opc_da: bool, is_certain: bool) -> Mask | None:
    """None if the cells are not quality codes."""
    is_filled = column.is_filled()
    if column.labels is not None and (is_certain or np.isnan(codes).all()):
        is_good, is_bad = (
            np.array([bool(pattern.fullmatch(text)) for text in column.labels])[column.cells]
            for pattern in (_GOOD_TEXT, _BAD_TEXT)
        )
        if (is_good | is_bad).sum() * 2 > is_filled.sum():
            return np.asarray(np.logical_and(is_filled, ~is_good), np.bool_)
    known = np.unique(codes[np.isfinite(codes)])
    if not len(known) or len(known) > 30 or (known % 1).any():
        return None
    if is_opc_da and known[-1] < 256 and (is_certain or np.isin(known, (128, 192)).any()):
        return is_filled & ~(codes >= 128)
    if not is_certain:
        return None
    if "valid" in column.name.casefold():
        good_code = 1
    else:  # 0 is good in OPC UA, and 100 in Proficy.
        good_code = max((0, 1, 100), key=lambda code: int((codes == code).sum()))
    return np.logical_and(is_filled, codes != good_code) if good_code in known else None
