"""Formats the validation errors of a plant file."""

import difflib
import tomllib
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import BaseModel
from pydantic_core import ErrorDetails

_UNITS_BY_SUFFIX = {
    "_k": "kelvin",
    "_s": "seconds",
    "_ms": "milliseconds",
    "_days": "days",
    "_px": "pixels",
    "_mm": "millimetres",
    "_mb": "megabytes",
    "_hz": "hertz",
    "_db": "decibels",
}


def describe_syntax_error(error: tomllib.TOMLDecodeError) -> str:
    """Names a character that only looks like ASCII, as word processors and input methods type."""
    character = error.doc[error.pos : error.pos + 1]
    if character.isascii():
        return str(error)
    name = unicodedata.name(character, "unnamed character").lower()
    return f"{error}: the character there is U+{ord(character):04X}, {name}. Retype it in ASCII"


def format_error(details: ErrorDetails, tables: Mapping[str, Any], root: type[BaseModel]) -> str:
    """One line that names the table and the key. It omits the value, which may be a password."""
    location = list(details["loc"])
    if len(location) > 1 and isinstance(location[1], int):
        table = tables[str(location[0])][location[1]]
        name = table.get("id", table.get("name")) if isinstance(table, dict) else None
        location[:2] = [f"[[{location[0]}]] {name or f'number {location[1] + 1}'}"]
    elif len(location) > 1:
        location[0] = f"[{location[0]}]"

    problem = details["msg"].removeprefix("Value error, ")
    if details["type"] == "extra_forbidden":
        *table_location, key = details["loc"]
        problem = "unknown key in this table"
        problem += _suggest_key(str(key), _list_keys(root, table_location))
    elif details["type"] == "missing":
        problem = "this key is required"
    elif details["type"] == "tuple_type" and len(location) == 1:
        problem = f"write [[{location[0]}]], with two pairs of brackets"
    return ": ".join([*map(str, location), problem])


def _suggest_key(key: str, known_keys: Sequence[str]) -> str:
    matches = difflib.get_close_matches(key.lower(), known_keys, n=1, cutoff=0.7)
    if not matches:
        return ""
    unit = _UNITS_BY_SUFFIX.get("_" + matches[0].rpartition("_")[2])
    return f"; did you mean {matches[0]}{f', which is in {unit}' if unit else ''}?"


def _list_keys(root: type[BaseModel], location: Sequence[str | int]) -> list[str]:
    """The keys of the table at `location`, from the JSON schema."""
    root_schema = root.model_json_schema()

    def resolve(schema: Any) -> list[Any]:
        if not isinstance(schema, dict):
            return []
        if "$ref" in schema:
            return resolve(root_schema["$defs"][schema["$ref"].rpartition("/")[2]])
        return [leaf for option in schema.get("anyOf", ()) for leaf in resolve(option)] or [schema]

    schemas = [root_schema]
    for step in location:
        children = (
            s.get("items") or s.get("properties", {}).get(step) or s.get("additionalProperties")
            for s in schemas
        )
        schemas = [leaf for child in children for leaf in resolve(child)]
    return [key for schema in schemas for key in schema.get("properties", ())]
