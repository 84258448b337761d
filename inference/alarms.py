"""The alarm kinds. The alarm manager, protocols, reports and dashboard derive from this table."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, Self

Priority = Literal["critical", "high", "medium", "low"]
Collection = Literal["tuyeres", "strands", "soft-sensors"]
StopKind = Literal["coal_off", "wind_off", "no_cast"]
"""The plant file's keys for planned stops."""


@dataclass(frozen=True, kw_only=True)
class AlarmDefinition:
    priority: Priority
    label: str
    message: str
    """Used when the source supplies no message of its own."""
    advice: str
    suppressed_by: tuple[StopKind, ...]
    modbus_offsets: Mapping[Collection, int]
    """One entry for each collection whose sources raise it. An offset never changes."""
    blocks_relearn: bool = True
    """While it is active, `relearn` needs an explicit override."""


class AlarmKind(StrEnum):
    definition: AlarmDefinition

    def __new__(cls, name: str, definition: AlarmDefinition | None = None) -> Self:
        assert definition is not None
        member = str.__new__(cls, name)
        member._value_ = name
        member.definition = definition
        return member

    # fmt: off
    PCI_BLOCKAGE = "pci-blockage", AlarmDefinition(
        priority="high",
        label="Lance blocked",
        message="The lance is blocked: no coal plume",
        advice="Check the image. If no coal flows, shut off this lance's coal and purge it.",
        suppressed_by=("coal_off", "wind_off"),
        modbus_offsets={"tuyeres": 16},
    )
    PCI_LOW = "pci-low", AlarmDefinition(
        priority="low",
        label="Coal flow low",
        message="The coal plume is well below its baseline",
        advice="Check this lance's line and valve. If the lower rate is intended, relearn.",
        suppressed_by=("coal_off", "wind_off"),
        modbus_offsets={"tuyeres": 17},
        blocks_relearn=False,
    )
    RACEWAY_DARK = "raceway-dark", AlarmDefinition(
        priority="critical",
        label="Raceway dark",
        message="The raceway is dark: shut off the coal",
        advice="Shut off this tuyere's coal at once, then check the tuyere and its blast.",
        suppressed_by=("wind_off",),
        modbus_offsets={"tuyeres": 18},
    )
    CAMERA_FAULT = "camera-fault", AlarmDefinition(
        priority="medium",
        label="Camera fault",
        message="Camera fault",
        advice="This source is not monitored. Check the camera's power, cable and window.",
        suppressed_by=("wind_off", "no_cast"),
        modbus_offsets={"tuyeres": 19, "strands": 19},
        blocks_relearn=False,
    )
    TEMPERATURE_HIGH = "temperature-high", AlarmDefinition(
        priority="high",
        label="Temperature high",
        message="The temperature is above its limit",
        advice="Check the spray water, the nozzles and the casting speed.",
        suppressed_by=("no_cast",),
        modbus_offsets={"strands": 17},
    )
    TEMPERATURE_LOW = "temperature-low", AlarmDefinition(
        priority="high",
        label="Temperature low",
        message="The temperature is below its limit",
        advice="Check for too much spray water, a leak, or a low casting speed.",
        suppressed_by=("no_cast",),
        modbus_offsets={"strands": 18},
    )
    SENSOR_DISAGREEMENT = "sensor-disagreement", AlarmDefinition(
        priority="medium",
        label="Sensors disagree",
        message="The soft sensor and the camera disagree",
        advice="Use neither value until a pyrometer confirms one. Check the window and signals.",
        suppressed_by=("no_cast",),
        modbus_offsets={"soft-sensors": 12},
    )
    TUYERE_OBSTRUCTED = "tuyere-obstructed", AlarmDefinition(
        priority="critical",
        label="Tuyere obstructed",
        message="Slag or a lump obstructs the tuyere",
        advice="Check the image. If slag or a lump is in the tuyere, shut off its coal at once.",
        suppressed_by=("wind_off",),
        modbus_offsets={"tuyeres": 20},
    )
    LANCE_FAULT = "lance-fault", AlarmDefinition(
        priority="high",
        label="Lance fault",
        message="The lance has burnt back or broken",
        advice="Shut off this lance's coal, and inspect the lance and the blowpipe.",
        suppressed_by=("coal_off", "wind_off"),
        modbus_offsets={"tuyeres": 21},
    )
    PCI_UNSTABLE = "pci-unstable", AlarmDefinition(
        priority="medium",
        label="Coal flow unstable",
        message="The coal flow is pulsating",
        advice="Check this lance's line, valve and conveying gas for a partial blockage.",
        suppressed_by=("coal_off", "wind_off"),
        modbus_offsets={"tuyeres": 22},
    )
    UNUSUAL_VIEW = "unusual-view", AlarmDefinition(
        priority="low",
        label="Unusual view",
        message="The image differs from this tuyere's history",
        advice="Watch the clip. If the change is harmless and permanent, relearn.",
        suppressed_by=("coal_off", "wind_off"),
        modbus_offsets={"tuyeres": 23},
        blocks_relearn=False,
    )
    MEASUREMENT_DRIFT = "measurement-drift", AlarmDefinition(
        priority="medium",
        label="Measurement drift",
        message="The measurement has drifted from its reference",
        advice="Compare with a pyrometer. Clean the window, or refit the soft sensor.",
        suppressed_by=("no_cast",),
        modbus_offsets={"strands": 20, "soft-sensors": 13},
    )
    SIGNAL_FAULT = "signal-fault", AlarmDefinition(
        priority="medium",
        label="Signal fault",
        message="A process signal is invalid",
        advice="Check the named signal in the control system. It suppresses no alarm meanwhile.",
        suppressed_by=(),
        modbus_offsets={"tuyeres": 24, "strands": 21, "soft-sensors": 14},
        blocks_relearn=False,
    )
    # fmt: on


def get_alarm_kinds(collection: Collection) -> tuple[AlarmKind, ...]:
    """The kinds that the sources of `collection` can raise."""
    return tuple(kind for kind in AlarmKind if collection in kind.definition.modbus_offsets)
