"""Each tuyere's plume and brightness, relative to the other tuyeres."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from statistics import fmean, median, pstdev

from core.quality import Quality
from inference.tuyere.reading import TuyereState
from service.alarms.records import Record
from service.live.status import TuyereStatus
from service.reasons import ServiceReason

MIN_COMPARED_COUNT = 2


class TuyereBalance(Record):
    id: str
    quality: Quality
    state: TuyereState
    coal_area_px: float | None
    plume_share: float | None
    brightness: float | None
    brightness_share: float | None
    plume_ratio: float | None
    """The fraction of its aperture that the plume covers, over the ring's median."""
    brightness_ratio: float | None
    """Its `brightness` over the ring's median."""


class FurnaceStatus(Record):
    time: datetime
    quality: Quality
    reason: str
    reason_codes: tuple[str, ...]
    simulated: bool
    tuyere_count: int
    measured_count: int
    """The tuyeres with a plume value, without those whose coal or wind is off."""
    median_coal_area_px: float | None
    median_brightness: float | None
    imbalance: float | None
    """The standard deviation of the plumes over their mean: 0 for an even ring."""
    brightness_imbalance: float | None
    tuyeres: list[TuyereBalance]


def compute_imbalance(values: Iterable[float | None]) -> float | None:
    """The coefficient of variation of the known `values`."""
    known = [value for value in values if value is not None]
    if len(known) < MIN_COMPARED_COUNT or not (mean := fmean(known)):
        return None
    return round(pstdev(known) / mean, 4)


def build_furnace_status(statuses: Sequence[TuyereStatus]) -> FurnaceStatus:
    running = [status for status in statuses if status.state != TuyereState.OFF]
    measured = [status for status in running if status.coal_area_px is not None]
    # Cameras differ in zoom and resolution, so plumes are compared relative to their apertures.
    has_apertures = all(status.aperture_area_px for status in measured)
    plumes = {
        status.id: (status.coal_area_px or 0) / ((has_apertures and status.aperture_area_px) or 1)
        for status in measured
    }
    brightnesses = {s.id: s.brightness for s in running if s.brightness is not None}
    plume_ratios, brightness_ratios = divide_by_median(plumes), divide_by_median(brightnesses)
    good_count = sum(status.quality == Quality.GOOD for status in measured)
    quality, reasons = Quality.GOOD, []
    if len(measured) < MIN_COMPARED_COUNT or good_count < len(running):
        quality = Quality.BAD if len(measured) < MIN_COMPARED_COUNT else Quality.UNCERTAIN
        reasons = [ServiceReason.RING_INCOMPLETE.bind(good=good_count, total=len(running))]
    return FurnaceStatus(
        time=datetime.now(UTC),
        quality=quality,
        reason="; ".join(reason.message for reason in reasons),
        reason_codes=tuple(reason.code.value for reason in reasons),
        simulated=any(status.simulated for status in statuses),
        tuyere_count=len(statuses),
        measured_count=len(measured),
        median_coal_area_px=_compute_median(status.coal_area_px for status in measured),
        median_brightness=_compute_median(brightnesses.values()),
        imbalance=compute_imbalance(plumes.values()),
        brightness_imbalance=compute_imbalance(brightnesses.values()),
        tuyeres=[
            TuyereBalance.model_validate(
                vars(status)
                | {
                    "plume_ratio": plume_ratios.get(status.id),
                    "brightness_ratio": brightness_ratios.get(status.id),
                }
            )
            for status in statuses
        ],
    )


def _compute_median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if len(known) >= MIN_COMPARED_COUNT else None


def divide_by_median(values: dict[str, float]) -> dict[str, float]:
    if not (middle := _compute_median(values.values())):
        return {}
    return {tuyere_id: round(value / middle, 4) for tuyere_id, value in values.items()}
