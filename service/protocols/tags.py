"""The protocol-neutral tag list: a tag for each field of a status, and two for each alarm kind."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import Enum
from functools import lru_cache, partial
from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, Union, get_args, get_origin

from pydantic import BaseModel

from core.quality import Quality
from inference.alarms import AlarmKind, get_alarm_kinds
from inference.reading import Reading
from inference.soft_sensor.units import get_kelvin_scale
from inference.tuyere.reading import TuyereState
from service.field_values import FieldPath, format_path, get_member_specs, get_value
from service.live.status import Status
from service.protocols.snapshot import AlarmFlag, SourceSnapshot

DEFAULT_MEMBER_COUNT = 2
"""The members of a tuple of models that have tags, unless its field sets `max_length`."""


class TagValue(NamedTuple):
    value: Any
    """None if, and only if, the quality is bad."""
    quality: Quality


UNKNOWN_VALUE = TagValue(None, Quality.BAD)


@dataclass(frozen=True, kw_only=True)
class Tag:
    path: FieldPath
    """Relative to its source."""
    read: Callable[[SourceSnapshot], TagValue] = field(compare=False)
    value_type: type = str
    """`bool`, `int`, `float`, `datetime` or `str`."""
    is_array: bool = False
    choices: tuple[object, ...] = ()
    """The values of an enumeration, in definition order. None comes first, if it is allowed."""
    description: str = ""
    unit: str | None = None
    stored: bool = False
    modbus_offset: int | None = None
    alarm_kind: AlarmKind | None = None
    key_positions: tuple[int, ...] = ()
    """The positions in `path` of mapping keys and tuple indexes."""

    @property
    def name(self) -> str:
        return format_path(self.path)


@dataclass(frozen=True)
class TagLayout:
    """What determines a source's tags."""

    status_type: type[Status]
    unit: str | None = None
    """The source's declared unit. A float field has it unless its `FieldSpec` sets a unit."""
    mapping_keys: frozenset[tuple[str, str]] = frozenset()
    """Pairs of a mapping field's name and one of its keys."""

    def include_regions(self, region_names: Collection[str]) -> TagLayout:
        names = [name for name in _get_mapping_names(self.status_type) if "region" in name]
        keys = {(name, region) for name in names for region in region_names}
        return replace(self, mapping_keys=self.mapping_keys | keys)

    def include_status(self, status: Status) -> TagLayout:
        """Add the unit and keys that `status` has. A bad status removes none."""
        keys = {
            (name, str(key))
            for name in _get_mapping_names(self.status_type)
            for key in getattr(status, name) or ()
        }
        unit = getattr(status, "unit", None) or self.unit
        return TagLayout(self.status_type, unit, self.mapping_keys | keys)


@lru_cache(maxsize=1024)
def build_tags(layout: TagLayout) -> tuple[Tag, ...]:
    tags = [*_build_model_tags(layout.status_type, None, layout)]
    collection = layout.status_type.collection
    for kind in get_alarm_kinds(collection):
        flag_tag = Tag(
            path=("alarms", kind.value),
            read=partial(_read_alarm_flag, kind),
            value_type=bool,
            description="The alarm is active, whatever its state.",
            modbus_offset=kind.definition.modbus_offsets[collection],
            alarm_kind=kind,
        )
        state_tag = Tag(
            path=(*flag_tag.path, "state"),
            read=partial(_read_alarm_state, kind),
            description="The active alarm's state, or else normal.",
        )
        tags += [flag_tag, state_tag]
    return tuple(tags)


def _build_model_tags(
    model: type[BaseModel], parent: Tag | None, layout: TagLayout
) -> Iterator[Tag]:
    for name, spec in get_member_specs(model).items():
        if name == "alarm_conditions":
            continue
        field_info = model.model_fields[name]
        tag = Tag(
            path=(*parent.path, name) if parent else (name,),
            read=lambda _: UNKNOWN_VALUE,
            description=field_info.description or "",
            unit=spec.unit,
            stored=spec.stored and (parent is None or parent.stored),
            modbus_offset=_add_offsets(parent.modbus_offset if parent else 0, spec.modbus_offset),
            key_positions=parent.key_positions if parent else (),
        )
        lengths = (getattr(item, "max_length", None) for item in field_info.metadata)
        member_count = next(filter(None, lengths), DEFAULT_MEMBER_COUNT)
        yield from _expand_tag(tag, field_info.annotation, layout, member_count)


def _expand_tag(tag: Tag, annotation: Any, layout: TagLayout, member_count: int) -> Iterator[Tag]:
    """The tags of the scalars and arrays in a value of type `annotation`."""
    value_type = _unwrap_type(annotation)
    is_array = get_origin(value_type) in (tuple, list)
    element_type = _unwrap_type(get_args(value_type)[0]) if is_array else value_type
    member = replace(tag, key_positions=(*tag.key_positions, len(tag.path)))
    if _is_subclass(get_origin(value_type), Mapping):
        for key in sorted(key for name, key in layout.mapping_keys if (name,) == tag.path):
            key_tag = replace(member, path=(*tag.path, key), modbus_offset=None)
            yield from _expand_tag(key_tag, get_args(value_type)[1], layout, member_count)
    elif _is_subclass(element_type, BaseModel) and is_array:
        offsets = [spec.modbus_offset or 0 for spec in get_member_specs(element_type).values()]
        # A member's registers end with room for a float at its highest offset.
        stride = max(offsets) + 2
        for index in range(member_count):
            offset = _add_offsets(tag.modbus_offset, index * stride)
            index_tag = replace(member, path=(*tag.path, index), modbus_offset=offset)
            yield from _build_model_tags(element_type, index_tag, layout)
    elif _is_subclass(element_type, BaseModel):
        yield from _build_model_tags(element_type, tag, layout)
    else:
        takes_source_unit = element_type is float and tag.unit is None
        quality_source = _find_quality_source(layout.status_type, str(tag.path[0]))
        yield replace(
            tag,
            read=partial(_read_field, tag.path, quality_source),
            value_type=element_type if element_type in (bool, int, float, datetime) else str,
            is_array=is_array,
            choices=_get_choices(element_type, is_optional=NoneType in get_args(annotation)),
            unit=_normalise_unit(layout.unit) if takes_source_unit else tag.unit or None,
        )


def _add_offsets(base: int | None, offset: int | None) -> int | None:
    return None if base is None or offset is None else base + offset


def _unwrap_type(annotation: Any) -> Any:
    """The type of a field's value when it is not None."""
    if isinstance(annotation, TypeAliasType):
        return _unwrap_type(annotation.__value__)
    if get_origin(annotation) in (Union, Annotated):
        return _unwrap_type(next(arg for arg in get_args(annotation) if arg is not NoneType))
    return annotation


def _is_subclass(candidate: Any, base: type) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, base)


@lru_cache
def _get_mapping_names(status_type: type[Status]) -> tuple[str, ...]:
    return tuple(
        name
        for name in get_member_specs(status_type)
        if _is_subclass(
            get_origin(_unwrap_type(status_type.model_fields[name].annotation)), Mapping
        )
    )


def _get_choices(value_type: Any, *, is_optional: bool) -> tuple[object, ...]:
    if _is_subclass(value_type, Enum):
        return (None,) * is_optional + tuple(value_type)
    if get_origin(value_type) is Literal:
        return (None,) * is_optional + get_args(value_type)
    return ()


def _normalise_unit(unit: str | None) -> str | None:
    scale = get_kelvin_scale(unit)
    return next((u for u in ("K", "°C", "°F") if scale and get_kelvin_scale(u) == scale), unit)


def _find_quality_source(status_type: type[Status], name: str) -> str | None:
    """The field that holds the quality of the field `name`, or None if it is always good.

    A field `x_quality` is the quality of the other fields whose names start with `x_`.
    """
    specs = get_member_specs(status_type)
    for other in specs.keys() - {name}:
        if other.endswith("_quality") and name.startswith(other.removesuffix("quality")):
            return other
    return None if specs[name].kept_when_bad or name in Reading.model_fields else "quality"


def _read_field(path: FieldPath, quality_source: str | None, source: SourceSnapshot) -> TagValue:
    status = source.status
    value = get_value(status, path)
    quality = getattr(status, quality_source) if quality_source else Quality.GOOD
    if isinstance(value, TuyereState) and status.quality != Quality.GOOD:
        # A bad value is sent as null, and `dark` and `off` must be readable.
        quality = Quality.BAD if value == TuyereState.UNKNOWN else Quality.UNCERTAIN
    return UNKNOWN_VALUE if value is None or quality == Quality.BAD else TagValue(value, quality)


def _read_alarm_flag(kind: AlarmKind, source: SourceSnapshot) -> TagValue:
    if kind in source.active_alarms:
        return TagValue(True, Quality.GOOD)
    if source.get_alarm_flag(kind) != AlarmFlag.CLEAR:
        return UNKNOWN_VALUE
    is_good = source.status.quality == Quality.GOOD
    return TagValue(False, Quality.GOOD if is_good else Quality.UNCERTAIN)


def _read_alarm_state(kind: AlarmKind, source: SourceSnapshot) -> TagValue:
    is_active, quality = _read_alarm_flag(kind, source)
    if is_active is None:
        return UNKNOWN_VALUE
    return TagValue(source.active_alarms[kind].state if is_active else "normal", quality)
