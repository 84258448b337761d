"""Detects temperature limits that were typed in Celsius."""

from collections.abc import Iterator

from core.errors import UserError
from service.plant.cameras import Strand

# No caster has a lower limit below this, unless its camera is calibrated for such steel.
LOWEST_USUAL_LIMIT_K = 1000.0
# Readings stay valid this far below the calibrated range.
EXTRAPOLATION_K = 50.0
_LIMIT_KEYS = ("low_k", "spot_low_k", "high_k", "spot_high_k")


def validate_limit_units(strand: Strand) -> None:
    """Refuses a lower limit in Celsius: it would never alarm. An upper one alarms at once."""
    for key, limit_k, message in _find_uncalibrated_limits(strand):
        if key.endswith("low_k") and limit_k < LOWEST_USUAL_LIMIT_K:
            raise UserError(f"{strand.id}: {message}")


def find_limit_warnings(strand: Strand) -> list[str]:
    return [message for _, _, message in _find_uncalibrated_limits(strand)]


def _find_uncalibrated_limits(strand: Strand) -> Iterator[tuple[str, float, str]]:
    limits_k = {
        f"{table}.{key}": limit_k
        for table, limits in strand.get_limit_tables().items()
        for key in _LIMIT_KEYS
        if (limit_k := getattr(limits, key)) is not None
    }
    if not limits_k:
        return
    # Imported here, since a furnace's main process never needs the billet libraries.
    from inference.billet.camera import CameraCalibration

    try:
        lowest_k, highest_k = CameraCalibration.load(strand.calibration).range_k
    except UserError:
        return  # The camera's own validation reports it.
    for key, limit_k in limits_k.items():
        if limit_k < lowest_k - EXTRAPOLATION_K:
            yield (
                key,
                limit_k,
                f"{key} = {limit_k:g} is below the calibrated range of {lowest_k:.0f} to "
                f"{highest_k:.0f} K. Limits are in kelvin: for {limit_k:g} °C, "
                f"write {limit_k + 273.15:.0f}.",
            )
