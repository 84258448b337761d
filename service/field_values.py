"""The scalar values of a reading, addressed by path."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel

from inference.fields import FieldSpec, get_field_specs
from inference.reading import Reading

type FieldPath = tuple[str | int, ...]
"""Field names, mapping keys and tuple indexes, such as `("lances", 0, "blocked")`."""
type Scalar = bool | int | float | str


def format_path(path: FieldPath) -> str:
    return ".".join(map(str, path))


@cache
def get_member_specs(model: type[BaseModel]) -> Mapping[str, FieldSpec]:
    """Every serialised field. One without a spec is stored only if `model` is a nested one."""
    specs, default = get_field_specs(model), FieldSpec(stored=not issubclass(model, Reading))
    return {
        name: specs.get(name, default)
        for name, field in model.model_fields.items()
        if not field.exclude
    }


def iterate_stored_values(
    value: object, path: FieldPath = ()
) -> Iterator[tuple[FieldPath, Scalar]]:
    """The known scalars in the stored fields of the model `value`, at any depth."""
    match value:
        case bool() | int() | float() | str():
            yield path, value
        case BaseModel():
            for name in _get_stored_names(type(value)):
                yield from iterate_stored_values(getattr(value, name), (*path, name))
        case Mapping():
            for key, member in value.items():
                yield from iterate_stored_values(member, (*path, str(key)))
        case tuple() | list():
            for index, member in enumerate(value):
                yield from iterate_stored_values(member, (*path, index))


def get_value(model: BaseModel, path: FieldPath) -> object:
    """The value at `path`, or None if it or a container above it is missing."""
    value: Any = model
    for key in path:
        if isinstance(key, int):
            value = value[key] if key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else getattr(value, key)
        if value is None:
            break
    return value


def nest_values(values: Mapping[FieldPath, object]) -> dict[str, object]:
    """Rebuild the containers that the paths describe, as in a reading's JSON."""
    root: dict[str, object] = {}
    for path, value in values.items():
        container: Any = root
        for depth, key in enumerate(path, start=1):
            if isinstance(key, int):
                container.extend([None] * (key + 1 - len(container)))
            if depth == len(path):
                container[key] = value
                continue
            child_type = list if isinstance(path[depth], int) else dict
            child = container[key] if isinstance(key, int) else container.get(key)
            if not isinstance(child, child_type):
                child = container[key] = child_type()
            container = child
    return root


@cache
def _get_stored_names(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(name for name, spec in get_member_specs(model).items() if spec.stored)
