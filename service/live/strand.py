"""A strand's state in the main process: its grade, limits and linked soft sensor."""

import dataclasses

from core.debouncer import Condition, Debouncer
from core.quality import Quality, Sample, SampleFault
from core.reasons import Reason
from inference.alarms import AlarmKind
from inference.billet.reading import StrandReading
from inference.billet.reasons import StrandReason
from inference.reading import Reading
from service.alarms.limits import LIMIT_KINDS, WHOLE_SURFACE, Limit, LimitChecker, iterate_limits
from service.live.camera import CameraState
from service.live.soft_sensor import SoftSensorSourceState
from service.live.source_state import ServiceContext, lower_quality
from service.live.status import BestEstimateSource, StrandStatus
from service.plant.cameras import Grade, Strand
from service.reasons import ServiceReason
from service.workers.messages import Controls, ReadingReport
from service.workers.supervisor import Supervisor

FAULT_ON_READING_COUNT = 4
FAULT_OFF_READING_COUNT = 2
# With these the temperature may be far too low, by an amount that no interval covers.
_UNBOUNDED_ERROR_CODES = {StrandReason.BASELINE_UNVERIFIED, StrandReason.IMPLAUSIBLE_RATIO}
_NO_OVERRIDES = Grade()


class StrandSourceState(CameraState[StrandStatus]):
    collection = StrandStatus.collection
    service_kinds = CameraState.service_kinds | LIMIT_KINDS

    def __init__(
        self,
        strand: Strand,
        context: ServiceContext,
        supervisor: Supervisor,
        soft_sensor: SoftSensorSourceState | None,
    ) -> None:
        super().__init__(strand, context, supervisor, {"no_cast": strand.no_cast})
        self._strand = strand
        self._limit_checker = LimitChecker(
            context.alarm_manager.get_active_kinds(self.id),
            context.recorder.state.get(f"limit-delays/{self.id}") or {},
        )
        self._camera_fault = Debouncer(
            on_delay_s=FAULT_ON_READING_COUNT,
            off_delay_s=FAULT_OFF_READING_COUNT,
            active=AlarmKind.CAMERA_FAULT in self._conditions,
        )
        self._billet_tracker = None
        if strand.cut_signal is not None and context.billets is not None:
            self._billet_tracker = context.billets.get_tracker(self.id)
        self.set_soft_sensor(soft_sensor)

    def set_soft_sensor(self, soft_sensor: SoftSensorSourceState | None) -> None:
        self._soft_sensor = soft_sensor
        if soft_sensor is not None:
            soft_sensor.simulated = self._strand.simulated
            soft_sensor.is_reference_good = lambda: (
                self._build_measurement_status().quality == Quality.GOOD
            )

    def tick(self) -> None:
        self._discard_unalarmed_conditions()
        super().tick()
        self._track_billets()
        if self._soft_sensor is not None:
            suppressed = bool(self._get_suppressed_kinds())
            self._soft_sensor.strand_alarm_active = self._controls.alarm_active
            self._soft_sensor.apply_strand_state(suppressed=suppressed, in_service=self.in_service)

    def _build_status(self) -> StrandStatus:
        status = self._build_measurement_status()
        limits = self._get_grade_settings().limits or self._strand.limits
        unknown_kinds = self._limit_checker.unknown_kinds
        if not self._may_clear_limits():
            unknown_kinds = LIMIT_KINDS
        best_k, best_source, best_quality = self._select_best_estimate(status)
        return status.model_copy(
            update={
                "unknown_conditions": status.unknown_conditions | unknown_kinds,
                "grade": self._resolve_grade()[0],
                "low_limit_k": limits.low_k,
                "high_limit_k": limits.high_k,
                "spot_low_limit_k": limits.spot_low_k,
                "spot_high_limit_k": limits.spot_high_k,
                "best_estimate_k": best_k,
                "best_estimate_source": best_source,
                "best_estimate_quality": best_quality,
            }
        )

    def _build_measurement_status(self) -> StrandStatus:
        """The camera's part of the status, which does not depend on the soft sensor."""
        status = self._build_camera_status(StrandStatus)
        if self._camera_fault.active and status.quality != Quality.BAD:
            # A rebuilt monitor cannot tell from its first frame that the image is frozen.
            status = lower_quality(status, Quality.BAD, ServiceReason.CAMERA_RECOVERING.bind())
        if grade_fault := self._resolve_grade()[1]:
            status = lower_quality(status, Quality.UNCERTAIN, grade_fault)
        if status.suppressed:
            status = lower_quality(status, Quality.UNCERTAIN, ServiceReason.NO_CAST.bind())
        return status

    def _resolve_grade(self) -> tuple[str | None, Reason | None]:
        """The grade's name, or the reason why it is unknown."""
        if self._strand.grade_signal is None:
            return None, None
        sample = self._context.signals.get_required_sample(self._strand.grade_signal)
        if sample.quality != Quality.GOOD:
            return None, ServiceReason.GRADE_UNAVAILABLE.bind(fault=sample.reason)
        if (name := _format_name(sample)) not in self._strand.grades:
            return None, ServiceReason.GRADE_UNKNOWN.bind(name=name)
        return name, None

    def _get_grade_settings(self) -> Grade:
        return self._strand.grades.get(self._resolve_grade()[0] or "", _NO_OVERRIDES)

    def _read_speed(self) -> float | None:
        if self._strand.speed_signal is None:
            return None
        speed = self._context.signals.get_required_sample(self._strand.speed_signal)
        return (
            speed.value
            if speed.quality == Quality.GOOD and isinstance(speed.value, float)
            else None
        )

    def _compute_controls(self) -> Controls:
        return dataclasses.replace(
            super()._compute_controls(),
            emissivity=self._get_grade_settings().emissivity,
            speed_m_min=self._read_speed(),
        )

    def _track_billets(self) -> None:
        tracker, strand, signals = self._billet_tracker, self._strand, self._context.signals
        if tracker is None or strand.cut_signal is None:
            return
        tracker.update_speed(self._read_speed())
        if tracker.sample_due:
            heat = signals.get_sample(strand.heat_signal) if strand.heat_signal else None
            heat_name = _format_name(heat) if heat and heat.quality == Quality.GOOD else None
            tracker.add_sample(self._build_status(), self._get_limits(), heat_name or None)
        tracker.update_cuts(
            strand, signals.get_sample(strand.cut_signal), signals.get_changes(strand.cut_signal)
        )

    def _get_limits(self) -> list[Limit]:
        grade = self._get_grade_settings()
        limits_by_region = {
            WHOLE_SURFACE: grade.limits or self._strand.limits,
            **self._strand.region_limits,
            **grade.region_limits,
        }
        return list(iterate_limits(limits_by_region))

    def _may_clear_limits(self) -> bool:
        """False while the applicable limits are unknown, or the measurement is suspect."""
        faulty = self._conditions & {AlarmKind.MEASUREMENT_DRIFT, AlarmKind.CAMERA_FAULT}
        return not (faulty or self._has_unbounded_error()) and self._resolve_grade()[1] is None

    def _has_unbounded_error(self) -> bool:
        codes = self._reading.reason_codes if self._reading else ()
        return not _UNBOUNDED_ERROR_CODES.isdisjoint(codes)

    def _read_signals(self) -> dict[str, Sample]:
        samples = super()._read_signals()
        strand = self._strand
        for name in (
            strand.speed_signal,
            strand.grade_signal,
            strand.cut_signal,
            strand.heat_signal,
        ):
            if name is not None:
                samples.setdefault(name, self._context.signals.get_required_sample(name))
        grade_fault = self._resolve_grade()[1]
        if grade_fault and grade_fault.code is ServiceReason.GRADE_UNKNOWN:
            assert self._strand.grade_signal is not None
            samples[self._strand.grade_signal] = Sample(
                None, Quality.BAD, SampleFault.UNKNOWN_GRADE
            )
        return samples

    def _on_reading(self, report: ReadingReport, duration_s: float) -> None:
        reading = report.reading
        assert isinstance(reading, StrandReading)
        self._limit_checker.update(
            reading, self._get_limits(), duration_s, may_clear=self._may_clear_limits()
        )
        self._context.recorder.save_state(
            f"limit-delays/{self.id}", self._limit_checker.get_pending_delays() or None
        )
        self._discard_unalarmed_conditions()
        status = self._build_measurement_status()
        if (tracker := self._billet_tracker) is not None:
            if self._read_speed() is None:
                tracker.update_speed(status.speed_m_min)
            if status.strip is not None:
                tracker.add_strip(report.captured_at, status.strip)
        if self._soft_sensor is not None and status.quality == Quality.GOOD:
            assert status.surface_k is not None
            self._soft_sensor.observe_camera(status.surface_k, status.uncertainty_k or 0.0)

    def _discard_unalarmed_conditions(self) -> None:
        """Discard the limit conditions that have lost their limit, or that arose during a stop."""
        checker = self._limit_checker
        if not checker.messages:
            return
        if self._resolve_grade()[1] is None:
            limited_kinds = {limit.kind for limit in self._get_limits()}
            self._end_unconfigured_alarms(LIMIT_KINDS - limited_kinds, "no such limit is set")
            checker.retain_conditions(limited_kinds)
        if self._get_suppressed_kinds() or not self.in_service:
            checker.retain_conditions(self._context.alarm_manager.get_active_kinds(self.id))

    def _get_condition_messages(self) -> dict[AlarmKind, str]:
        return super()._get_condition_messages() | self._limit_checker.messages

    def _find_unknown_cause(self, reading: Reading) -> str | None:
        is_announced = AlarmKind.MEASUREMENT_DRIFT in self._conditions
        if self._has_unbounded_error() and not is_announced:
            return reading.reason
        limit = self._limit_checker.unmeasured_limit
        return f"{limit.subject} has no value to compare with its limit" if limit else None

    def _detect_running_process(self, reading: Reading) -> Condition:
        return Condition.UNKNOWN if reading.quality == Quality.BAD else Condition.ACTIVE

    def _latch_conditions(self, reading: Reading) -> frozenset[AlarmKind]:
        """The monitor evaluates each frame alone, so `camera-fault` is debounced here."""
        fault, fault_kinds = self._camera_fault, {AlarmKind.CAMERA_FAULT}
        faulty = AlarmKind.CAMERA_FAULT in reading.conditions
        if fault.active:
            faulty = reading.quality == Quality.BAD
        elif reading.quality == Quality.BAD and not faulty:
            return super()._latch_conditions(reading)
        conditions = super()._latch_conditions(reading) - fault_kinds
        return conditions | fault_kinds if fault.update(Condition.from_bool(faulty)) else conditions

    def _select_best_estimate(
        self, camera: StrandStatus
    ) -> tuple[float | None, BestEstimateSource | None, Quality]:
        sensor, estimate = self._soft_sensor, None
        if sensor is not None and camera.quality != Quality.GOOD and not camera.suppressed:
            estimate = sensor.get_temperature_estimate()
        if estimate is not None and (
            camera.uncertainty_k is None
            or (estimate.quality == Quality.GOOD and estimate.uncertainty_k < camera.uncertainty_k)
        ):
            return estimate.surface_k, "soft-sensor", estimate.quality
        if camera.quality == Quality.BAD:
            return None, None, Quality.BAD
        disagrees = sensor is not None and sensor.disagrees
        return camera.surface_k, "camera", Quality.UNCERTAIN if disagrees else camera.quality


def _format_name(sample: Sample) -> str:
    """A grade or a heat, which a PLC may send as a number."""
    return f"{sample.value:.15g}" if isinstance(sample.value, float) else str(sample.value).strip()
