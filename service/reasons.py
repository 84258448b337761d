"""The causes for which the service, rather than a monitor, lowers a reading's quality."""

from core.reasons import ReasonCode


class ServiceReason(ReasonCode):
    NO_READING = "no-reading", "no reading yet"
    READING_STALE = "reading-stale", "stale: no reading for {age_s:.0f} s"
    RELEARNING = "relearning", "the baseline was discarded; no reading since"
    OVERLOADED = "service-overloaded", "the service is overloaded and drops this source's frames"
    FRAMES_DROPPED = "frames-dropped", "{fraction:.0%} of frames dropped"
    SOURCE_FAILED = "source-failed", "{detail}"
    MONITOR_REJECTED = "monitor-input-rejected", "{detail}"
    MONITOR_FAILED = "monitor-failed", "the monitor failed: {error}"
    WORKER_LOST = "worker-lost", "{detail}"
    OUT_OF_SERVICE = "out-of-service", "out of service"
    CAMERA_RECOVERING = "camera-recovering", "recovering from a camera fault"
    GRADE_UNAVAILABLE = "grade-unavailable", "the steel grade is {fault}"
    GRADE_UNKNOWN = "grade-unknown", "unknown grade {name!r}"
    COAL_OFF = "coal-off", "the coal is {phase}"
    WIND_OFF = "wind-off", "the wind is {phase}"
    NO_CAST = "no-cast", "casting is stopped or restarting"
    RING_INCOMPLETE = "ring-incomplete", "{good} of {total} running tuyeres read good"
