"""Reads back every setting that changes a sensor's counts, for comparison with its calibration."""

import math

from core.sensor_settings import SensorSettings
from drivers.genicam.features import FeatureMap

# Each has one value for every entry of its selector.
_SELECTED_FEATURES = ("Gain", "BlackLevel", "BalanceRatio")
# An offset or a mirror moves the dark and flat maps, and can change the Bayer phase although
# PixelFormat keeps its name.
_PLAIN_FEATURES = (
    "DigitalShift",
    "OffsetX",
    "OffsetY",
    "ReverseX",
    "ReverseY",
    "BinningHorizontal",
    "BinningVertical",
)
_MASTER_ENTRIES = ("AnalogAll", "All")


def select_master_entries(features: FeatureMap) -> None:
    """Make `Gain` and `BlackLevel` mean the whole sensor's, wherever the selectors were left."""
    for selector in ("GainSelector", "BlackLevelSelector"):
        choices = features.get_choices(selector)
        if entry := next(
            (entry for entry in (*_MASTER_ENTRIES, *choices) if entry in choices), None
        ):
            features.try_set(selector, entry)


def read_master_gain_db(features: FeatureMap) -> float | None:
    select_master_entries(features)
    if (gain := features.get("Gain")) is None:
        return None
    # SFNC leaves the unit open. JAI's gain is a factor.
    in_db = features.get_unit("Gain").lower() == "db" or gain < 1
    return float(gain) if in_db else 20 * math.log10(gain)


def read_sensor_settings(features: FeatureMap, prefix: str) -> SensorSettings:
    settings: SensorSettings = {}
    for name in _SELECTED_FEATURES:
        selector = f"{name}Selector"
        for entry in features.get_choices(selector) or ("",):
            if entry:
                features.try_set(selector, entry)
                if features.get(selector) != entry:
                    continue
            # A raw value has its own scale, so it has its own key.
            for variant in (name, f"{name}Raw"):
                if (value := features.get(variant)) is not None:
                    settings[f"{prefix}.{variant}[{entry or 'All'}]"] = float(value)
                    break
    for name in _PLAIN_FEATURES:
        if isinstance(value := features.get(name), int | float):
            settings[f"{prefix}.{name}"] = float(value)
    select_master_entries(features)
    return settings
