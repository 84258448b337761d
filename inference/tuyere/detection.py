"""The base class of event detectors, and their discovery in `inference.tuyere.detectors`."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache
from typing import ClassVar

from core.debouncer import Condition, Debouncer
from inference.alarms import AlarmKind
from inference.tuyere import detectors
from inference.tuyere.features import WindowFeatures
from inference.tuyere.settings import TuyereSettings


class EventDetector(ABC):
    """Evaluates one alarm condition, once per one-second window."""

    kind: ClassVar[AlarmKind]
    on_delay_s: ClassVar[float] = 0
    off_delay_s: ClassVar[float] = 0
    leaky: ClassVar[bool] = False
    needs_baseline: ClassVar[bool] = True
    """If the baselines are lost while it is active, it stays active."""

    def __init__(self, settings: TuyereSettings, *, active: bool = False) -> None:
        self.settings = settings
        self.message: str | None = None
        """Set it to replace the alarm definition's message."""
        self.debouncer = Debouncer(
            on_delay_s=self.on_delay_s,
            off_delay_s=self.off_delay_s,
            active=active,
            leaky=self.leaky,
        )

    @abstractmethod
    def evaluate_window(self, features: WindowFeatures) -> bool | None:
        """Whether the window shows the condition; None if it is unknown."""


@cache
def discover_detectors() -> tuple[type[EventDetector], ...]:
    """Every detector class in the `detectors` package, in the order of `AlarmKind`."""
    classes = {
        value.kind: value
        for module in pkgutil.iter_modules(detectors.__path__, f"{detectors.__name__}.")
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, type) and issubclass(value, EventDetector) and hasattr(value, "kind")
    }
    return tuple(classes[kind] for kind in AlarmKind if kind in classes)


class DetectorSet:
    """All detectors of one tuyere. `conditions` are active initially."""

    def __init__(
        self,
        settings: TuyereSettings,
        conditions: frozenset[AlarmKind] = frozenset(),
        *,
        baseline_lost: bool = False,
    ) -> None:
        detectors = [cls(settings, active=cls.kind in conditions) for cls in discover_detectors()]
        self.active = frozenset(d.kind for d in detectors if d.debouncer.active)
        self.latched = frozenset(
            d.kind for d in detectors if baseline_lost and d.needs_baseline and d.debouncer.active
        )
        """The conditions that no measurement can clear."""
        self._detectors = [d for d in detectors if d.kind not in self.latched]

    @property
    def unknown(self) -> frozenset[AlarmKind]:
        return frozenset(
            d.kind for d in self._detectors if d.debouncer.condition is Condition.UNKNOWN
        )

    @property
    def messages(self) -> dict[AlarmKind, str]:
        return {d.kind: d.message for d in self._detectors if d.message and d.debouncer.active}

    def update(self, features: WindowFeatures) -> None:
        for detector in self._detectors:
            if features.active_conditions != self.active:
                features = replace(features, active_conditions=self.active)
            observation = Condition.from_bool(detector.evaluate_window(features))
            if detector.debouncer.update(observation) != (detector.kind in self.active):
                self.active ^= {detector.kind}
