"""The numbers that controllers, gateways and historians write in place of a failed value."""

import numpy as np
from numpy.typing import NDArray

MAX_MAGNITUDE = 1e30
"""Controllers mark a failed value with the largest float32, 3.4e38."""
_UNMISTAKABLE_CODES = (-999, -999.25, -999.9, -9999, -9999.9, -99999, -999999, -32767, -32768)
_PLAUSIBLE_CODES = (-99, -99.9, -200, 999.9, 9999, 9999.9, 99999, 999999, 32767, 65535, 2**31 - 1)
"""These can also be measurements."""
_CODES = np.array([*_UNMISTAKABLE_CODES, *_PLAUSIBLE_CODES, -(2**31), 2**32 - 1], np.float64)
_CODE_SET = frozenset([*_CODES.tolist(), *_CODES.astype(np.float32).tolist()])
_MIN_DISTINCT_VALUES = 4


def is_missing_value_code(value: float) -> bool:
    """Whether one live value, with no history to compare it with, is a code or is not finite."""
    return value in _CODE_SET or not abs(value) <= MAX_MAGNITUDE


def find_missing_value_codes(values: NDArray[np.float64]) -> list[float]:
    """The codes in a column that are isolated from its other values."""
    is_code = np.isin(values, list(_CODE_SET))
    if not is_code.any():
        return []
    measurements = np.unique(values[~is_code & np.isfinite(values)])
    codes = np.unique(values[is_code]).tolist()
    if len(measurements) < _MIN_DISTINCT_VALUES:
        # Too few values for a distribution: a set-point may well switch between 0 and -200.
        return [
            code
            for code in codes
            if code in _UNMISTAKABLE_CODES and not (measurements < code / 2).any()
        ]
    low, high = np.quantile(measurements, [0.01, 0.99])
    return [
        code
        for code in codes
        if code < 0 <= measurements[0] or np.abs(measurements - code).min() > (high - low) / 2
    ]
