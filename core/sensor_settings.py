"""Camera settings that change a sensor's counts, and so must equal those of its calibration."""

import math
from typing import NamedTuple

type SensorSettings = dict[str, float | str]
"""By name, such as `visible.Gain[DigitalRed]`, in the camera's own units."""

# A 0.1% error in one band's gain moves a ratio temperature by 0.3 K.
_RELATIVE_TOLERANCE = 0.001


class SettingMismatch(NamedTuple):
    name: str
    actual: float | str
    expected: float | str


def format_sensor_settings(settings: SensorSettings) -> str:
    """`name=value` pairs separated by spaces, which a spreadsheet saves unchanged."""
    return " ".join(f"{name}={value}" for name, value in settings.items())


def parse_sensor_settings(text: str) -> SensorSettings:
    settings: SensorSettings = {}
    for pair in text.split():
        name, _, value = pair.partition("=")
        if not value:
            raise ValueError(f"{pair!r} is not name=value")
        settings[name] = value if value[0].isalpha() else float(value)
    return settings


def find_setting_mismatch(
    actual: SensorSettings | None, expected: SensorSettings | None
) -> SettingMismatch | None:
    """The first setting that both sides record with different values."""
    if not actual or not expected:
        return None
    for name, value in actual.items():
        expected_value = expected.get(name, value)
        if isinstance(value, str) or isinstance(expected_value, str):
            is_equal = value == expected_value
        else:
            is_equal = math.isclose(value, expected_value, rel_tol=_RELATIVE_TOLERANCE)
        if not is_equal:
            return SettingMismatch(name, value, expected_value)
    return None
