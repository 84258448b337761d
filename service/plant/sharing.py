"""Rules for cameras that name the same source."""

from collections.abc import Iterator, Sequence

from service.plant.cameras import Strand, Tuyere

type SourceKey = tuple[str | None, str]

# The keys that determine how a source is opened.
_SOURCE_FIELDS = {"source", "loop", "genicam", "fps", "ca_file"}


def get_source_key(camera: Tuyere | Strand) -> SourceKey:
    """Cameras with equal keys are crops of one source, which is opened and decoded once."""
    settings = f"{type(camera).__name__} {camera.model_dump(include=_SOURCE_FIELDS)}"
    return (None if camera.crop else camera.id, settings)


def find_indistinct_cameras(
    cameras: Sequence[Tuyere | Strand],
) -> Iterator[tuple[Tuyere | Strand, Tuyere | Strand]]:
    """Each camera that would measure the same pixels as an earlier one, with that one."""
    earlier_by_source: dict[str, list[Tuyere | Strand]] = {}
    for camera in cameras:
        earlier = earlier_by_source.setdefault(str(camera.source), [])
        for other in earlier:
            if not (camera.crop and other.crop) or camera.crop == other.crop:
                yield camera, other
                break
        earlier.append(camera)


def describe_indistinct_cameras(camera: Tuyere | Strand, other: Tuyere | Strand) -> str:
    return (
        f"{camera.id} and {other.id} have the same source, so both would measure the same image. "
        "Give each its own crop, or correct the source"
    )
