"""Categorical inputs. In a row of values, a category is its index, or -1 if it is unknown."""

from collections.abc import Mapping, Sequence

import numpy as np

from inference.soft_sensor.timeline import FloatArray


def normalize_label(label: float | str) -> str:
    """304, 304.0 and "304" are one category, and so are "316L" and "316l"."""
    try:
        return f"{float(label):.15g}"
    except ValueError:
        return " ".join(str(label).casefold().split())


class OneHotEncoder:
    def __init__(self, inputs: Sequence[str], categories: Mapping[str, Sequence[str]]) -> None:
        self._indices = {
            name: {normalize_label(label): index for index, label in enumerate(labels)}
            for name, labels in categories.items()
        }
        self.sources = np.arange(len(inputs)).repeat([len(categories.get(n, [n])) for n in inputs])
        """The input of each encoded column."""
        codes = (range(len(categories[n])) if n in categories else [np.nan] for n in inputs)
        self._codes = np.concatenate([list(each) for each in codes])

    def get_index(self, name: str, label: float | str) -> int:
        return self._indices[name].get(normalize_label(label), -1)

    def __call__(self, values: FloatArray) -> FloatArray:
        if not self._indices:
            return values
        values = values[..., self.sources]
        return np.where(np.isnan(self._codes), values, values == self._codes)
