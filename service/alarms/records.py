"""An alarm and an audit entry, as they are stored and published."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from inference.alarms import AlarmKind, Priority

Verdict = Literal["true", "false"]
EndReason = Literal[
    "measurement", "relearn", "override", "configuration", "source-removed", "source-renamed"
]
AlarmState = Literal[
    "unacknowledged",
    "acknowledged",
    "returned-unacknowledged",
    "shelved",
    "suppressed",
    "out-of-service",
    "normal",
]


class Record(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Alarm(Record):
    """One occurrence. A condition that clears and recurs creates a new alarm."""

    id: str
    source: str
    kind: AlarmKind
    priority: Priority
    message: str
    active: bool
    """The condition is active, regardless of `state`."""
    state: AlarmState
    raised: datetime
    cleared: datetime | None = None
    """Equal to `ended`, but null if a configuration change ended it: its cause may remain."""
    ended: datetime | None = None
    """When it stopped being active."""
    end_reason: EndReason | None = None
    ended_by: str | None = None
    """The user, unless a measurement ended it."""
    acknowledged: datetime | None = None
    acknowledged_by: str | None = None
    shelved_until: datetime | None = None
    verdict: Verdict | None = None
    """An operator's classification as a true or a false alarm."""
    comment: str = ""
    """The latest comment. The audit trail has all of them."""
    group: str | None = None
    """Equal for the camera faults, or the signal faults, that were raised together."""
    clip: bool = False
    """A clip has been saved."""

    @model_validator(mode="before")
    @classmethod
    def _fill_end_time(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Records of release 0.1.0 have only `cleared`."""
        return {"ended": fields.get("cleared"), **fields} if isinstance(fields, dict) else fields

    @property
    def listed(self) -> bool:
        """It is active, shelved, or ended but unacknowledged."""
        return self.active or self.state in ("returned-unacknowledged", "shelved")


class AuditEntry(Record):
    time: datetime
    user: str
    action: str
    source: str | None = None
    alarm: str | None = None
    detail: str = ""
