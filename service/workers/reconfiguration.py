"""The messages that change a running worker's cameras."""

from dataclasses import dataclass

from service.plant.cameras import Strand, Tuyere
from service.workers.messages import Assignment


@dataclass(frozen=True)
class ValidateCameras:
    """Construct each camera's monitor and discard it."""

    request_id: int
    cameras: list[Tuyere | Strand]


@dataclass(frozen=True)
class ValidationResponse:
    request_id: int
    errors: tuple[str, ...]


@dataclass(frozen=True)
class UpdateCameras:
    assignments: list[Assignment]
    """Each adds a camera, or replaces the one with its id."""
    removed_ids: list[str]


@dataclass(frozen=True)
class CamerasUpdated:
    """All later reports of these cameras come from their new pipelines."""

    camera_ids: list[str]
