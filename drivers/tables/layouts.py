"""Recognises the layouts in which each tag has its own times."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
import pandas as pd

from core.errors import UserError
from drivers.tables.column import Column, Floats, Indices, Mask
from drivers.tables.numbers import is_number
from drivers.tables.reader import MAX_COLUMNS
from drivers.tables.table import Table, normalize_name
from drivers.tables.time_columns import TIME_NAME, has_timestamps

DENSE_FRACTION = 0.6
"""In a column that is filled on this fraction of scans, an empty cell is a failed value."""
_TAG_NAME = re.compile(
    r"(tag|var|variable|point|signal|item|parameter|sensor|metric|channel)_?(name|id|index|path)?"
    r"|name|_field|位号|测点|变量|标签"
)
_VALUE_NAME = re.compile(
    r"(var|tag|real|float|numeric|v)?_?val(ue|eur|or)?|.+_value|(mess)?wert|reading|.{0,2}值"
)
_TIME_SUFFIX = re.compile(r"[._-]?(date_?time|time_?stamp|time|zeit|时间)$")


@dataclass(frozen=True)
class LongLayout:
    """One row per sample: a tag, a time and a value."""

    tag: Column
    value: Column

    def group_rows(self, table: Table) -> dict[str, Indices]:
        """Each tag's rows, in file order, without WinCC's markers such as `$RT_OFF$`."""
        codes, uniques = pd.factorize(self.tag.cells, use_na_sentinel=False)
        names = replace(self.tag, cells=np.asarray(uniques)).get_text()
        name_codes, tags = pd.factorize(
            np.array(_unify_spellings(names, np.bincount(codes)), object)
        )
        if len(tags) > MAX_COLUMNS:
            raise UserError(
                f"{table.path} has over {MAX_COLUMNS} tags in {self.tag.name}. Export fewer."
            )
        row_codes = name_codes.astype(np.int16)[codes]
        groups = np.split(
            np.argsort(row_codes, kind="stable"), np.cumsum(np.bincount(row_codes))[:-1]
        )
        return {
            tag: rows
            for tag, rows in zip(tags.tolist(), groups, strict=True)
            if tag and not tag.startswith("$RT_")
        }


@dataclass(frozen=True)
class TagGroup:
    """Adjacent columns: a time, or a date and a time of day, and the values sampled then."""

    times: list[Column]
    values: list[Column]

    def count_samples(self) -> int:
        return int(self.times[0].is_filled().sum())

    def get_named_values(self) -> list[Column]:
        """PI DataLink writes the tag's name above its times, and nothing above its values."""
        first, *others = self.values
        if re.fullmatch(r"column\d+", first.name) and not TIME_NAME.fullmatch(self.times[0].name):
            return [replace(first, name=self.times[0].name), *others]
        return self.values


def find_long_layout(table: Table, requested_names: Sequence[str]) -> LongLayout | None:
    """The tag column contains a requested name that is not a column, or is named like `TagName`."""
    absent_keys = {normalize_name(name) for name in requested_names if name not in table}
    if requested_names and not absent_keys:
        return None
    columns = [c for c in table.columns if not (TIME_NAME.fullmatch(c.name) or has_timestamps(c))]
    values = [column for column in columns if _VALUE_NAME.fullmatch(normalize_name(column.name))]
    if not values and len(columns) <= 4:
        values = [column for column in columns if any(map(is_number, column.get_sample()))]
    elif tags := [column for column in columns if _TAG_NAME.fullmatch(normalize_name(column.name))]:
        # A name is preferred to a numeric id.
        return (
            LongLayout(min(tags, key=lambda tag: tag.labels is None), values[0]) if values else None
        )
    for column in columns if values and absent_keys else ():
        labels = () if column.labels is None or column in values else column.labels[:100_000]
        if absent_keys.intersection(map(normalize_name, labels)):
            return LongLayout(column, values[0])
    return None


def find_tag_groups(table: Table) -> list[TagGroup]:
    """Runs of time columns, each followed by its own values. Empty if all share one time."""
    is_time = {column: _is_tag_time(column) for column in table.columns}
    is_reversed = is_time[table.columns[-1]] and not is_time[table.columns[0]]
    runs = [
        list(run) for _, run in groupby(table.columns[:: -1 if is_reversed else 1], is_time.get)
    ]
    runs = runs if is_time[runs[0][0]] else runs[1:]  # A leading row number.
    groups = list(map(TagGroup, runs[::2], runs[1::2], strict=False))
    if len(groups) < 2:
        return []
    # A heat's `start` and `end` columns are not tag times: their groups are large or uneven, and
    # both are filled on every row.
    is_regular = len({len(group.values) for group in groups}) == 1 and len(groups[0].values) <= 3
    is_ragged = len({group.count_samples() for group in groups}) > 1 and not any(
        (value.is_filled() & ~group.times[0].is_filled()).any()
        for group in groups
        for value in group.values
    )
    return [group for group in groups if group.count_samples()] if is_regular or is_ragged else []


def are_scans_whole(input_masks: list[Mask]) -> bool:
    """False if tags are logged on rows of their own, as in an export of changes."""
    if not any(mask.any() for mask in input_masks):
        return True
    densest = max(input_masks, key=np.count_nonzero)
    if densest.sum() < DENSE_FRACTION * np.any(input_masks, axis=0).sum():
        return False
    return all((mask & densest).sum() >= 0.2 * mask.sum() for mask in input_masks)


def has_target_rows(input_masks: list[Mask], target: Column | None, times: Floats) -> bool:
    """Whether laboratory samples are on rows of their own, between scans with distinct times."""
    if target is None or not input_masks:
        return False
    has_input = np.any(input_masks, axis=0)
    if not has_input.any() or not (target.is_filled() & ~has_input).any():
        return False
    return bool(len(np.unique(times[has_input])) >= 0.99 * has_input.sum())


def _unify_spellings(names: list[str], row_counts: Indices) -> list[str]:
    """A rare variant in case or spacing is the same tag. `T` and `t`, equally common, are not."""
    counts: Counter[str] = Counter()
    for name, row_count in zip(names, row_counts.tolist(), strict=True):
        counts[name] += row_count
    commonest: dict[str, str] = {}
    spellings = {}
    for name, count in counts.most_common():
        usual = commonest.setdefault(normalize_name(name).rstrip("."), name)
        spellings[name] = usual if count * 10 < counts[usual] else name
    return [spellings[name] for name in names]


def _is_tag_time(column: Column) -> bool:
    if column.labels is not None:
        return has_timestamps(column)
    # Spreadsheet and Unix times are large numbers; a duration such as `hold time` is not.
    return bool(_TIME_SUFFIX.search(normalize_name(column.name)) and (column.cells > 32_000).any())
