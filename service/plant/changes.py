"""The difference between the running plant and the plant file."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict

from service.plant.cameras import Strand, Tuyere
from service.plant.schema import Plant
from service.plant.soft_sensor import SoftSensor

_SOURCE_TABLES = ("tuyeres", "strands", "soft_sensors")

type SourceSettings = Tuyere | Strand | SoftSensor


class PlantChanges(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )

    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    """The ids whose table, model file or calibration file changed."""
    removed: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    """The other keys and tables that changed, and that a reload applies."""
    restart_required: tuple[str, ...] = ()
    """The changed keys that keep their running values until a restart."""

    def describe(self) -> str:
        parts = (f"{name.replace('_', ' ')}: {', '.join(ids)}" for name, ids in self if ids)
        return "; ".join(parts) or "no changes"


@dataclass(frozen=True)
class PlantSnapshot:
    """A plant, and the contents of the models and calibrations that it names."""

    path: Path
    plant: Plant
    digests: Mapping[str, tuple[str | None, ...]]
    """By source id."""

    @classmethod
    def capture(cls, path: Path, plant: Plant) -> Self:
        """Reads each file that is new or modified, so it may block."""
        return cls(
            path,
            plant,
            {
                source_id: tuple(map(get_file_digest, _list_files(settings)))
                for source_id, settings in index_sources(plant).items()
            },
        )


def index_sources(plant: Plant) -> dict[str, SourceSettings]:
    sources: list[SourceSettings] = [*plant.cameras, *plant.soft_sensors]
    return {settings.id: settings for settings in sources}


def compare_plants(running: PlantSnapshot, edited: PlantSnapshot) -> tuple[Plant, PlantChanges]:
    """The plant that a reload would run, and how `edited` differs from `running`."""
    old, new = index_sources(running.plant), index_sources(edited.plant)
    # An id that moves to another kind of table is a different source.
    kept_ids = [key for key in new if type(old.get(key)) is type(new[key])]
    settings, restart_required, retained = [], [], {}
    for name, table in edited.plant:
        running_table = getattr(running.plant, name)
        if name in _SOURCE_TABLES or table == running_table:
            continue
        label = Plant.model_fields[name].alias or name
        if name in ("signals", "opcua_source"):
            settings.append(label)
        elif table is None or running_table is None:
            restart_required.append(label)
            retained[name] = running_table
        else:
            keys = [key for key, value in table if value != getattr(running_table, key)]
            applied = {key: getattr(table, key) for key in keys if key in table.reloadable_keys}
            settings += [f"{label}.{key}" for key in applied]
            restart_required += [f"{label}.{key}" for key in keys if key not in applied]
            retained[name] = running_table.model_copy(update=applied)
    changes = PlantChanges(
        added=tuple(key for key in new if key not in kept_ids),
        changed=tuple(
            key
            for key in kept_ids
            if (old[key], running.digests[key]) != (new[key], edited.digests[key])
        ),
        removed=tuple(key for key in old if key not in kept_ids),
        settings=tuple(settings),
        restart_required=tuple(restart_required),
    )
    return edited.plant.model_copy(update=retained), changes


def get_file_digest(path: Path) -> str | None:
    """None if the file is unreadable. A file is hashed again only if its metadata changed."""
    try:
        stat = path.stat()
        return _hash_file(path, (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    except OSError:
        return None


@lru_cache(maxsize=2048)
def _hash_file(path: Path, _metadata: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _list_files(settings: SourceSettings) -> list[Path]:
    paths = [settings.model, settings.calibration if isinstance(settings, Strand) else None]
    return [path for path in paths if path is not None]
