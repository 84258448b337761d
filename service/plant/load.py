"""Loads and validates a plant file."""

import os
import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from core.errors import UserError
from service.plant.cameras import Strand, Tuyere
from service.plant.errors import describe_syntax_error, format_error
from service.plant.schema import Plant, Server

MAX_FILE_BYTES = 1 << 20
_VARIABLE_PATTERN = re.compile(r"\$\{(\w+)\}")

type Tables = dict[str, Any]


def load_plant(path: Path) -> Plant:
    """Paths are made absolute, and `${NAME}` is replaced from the environment."""
    return parse_plant(_read_tables(path), path)


def load_server_settings(path: Path) -> Server:
    """Only `[server]`, so the other tables' environment variables need not be set."""
    return parse_plant({"server": _read_tables(path).get("server", {})}, path).server


def load_camera[CameraType: (Tuyere, Strand)](
    path: Path, camera_id: str, camera_type: type[CameraType]
) -> CameraType:
    """One camera's table, for offline analysis. A password in its `source` need not be set."""
    table_name = "tuyere" if issubclass(camera_type, Tuyere) else "strand"
    tables = _read_tables(path).get(table_name, [])
    if not (isinstance(tables, list) and all(isinstance(table, dict) for table in tables)):
        raise UserError(f"{path} is invalid: write [[{table_name}]], with two pairs of brackets.")
    matches = [table for table in tables if table.get("id") == camera_id]
    if not matches:
        ids = ", ".join(str(table.get("id")) for table in tables) or "none"
        raise UserError(f"{path} has no {table_name} with the id {camera_id!r}. It has: {ids}.")
    for table in matches:
        if isinstance(source := table.get("source"), str) and "://" in source:
            table["source"] = _VARIABLE_PATTERN.sub(lambda m: os.environ.get(m[1], m[1]), source)
    camera = parse_plant({table_name: matches}, path).cameras[0]
    assert isinstance(camera, camera_type)
    return camera


def parse_plant(tables: Tables, path: Path) -> Plant:
    """Relative paths are resolved against the directory of `path`, which errors also name."""
    try:
        plant = Plant.model_validate(_expand_variables(tables))
    except ValidationError as error:
        lines = dict.fromkeys(
            format_error(details, tables, Plant) for details in error.errors()[:20]
        )
        raise UserError("\n  ".join([f"{path} is invalid:", *lines])) from None
    resolved: Plant = _resolve_paths(plant, path.absolute().parent)
    return resolved


def _read_tables(path: Path) -> Tables:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise UserError(f"{path} is over 1 MiB, so it is not a plant file.")
        tables = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read the plant file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {describe_syntax_error(error)}.") from None
    except RecursionError:
        raise UserError(f"{path} is nested too deeply to be a plant file.") from None
    if not tables:
        raise UserError(f"{path} is empty. Add a [[tuyere]], [[strand]] or [[soft_sensor]].")
    return tables


def _expand_variables(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand_variables(item) for item in value]
    return _VARIABLE_PATTERN.sub(_get_variable, value) if isinstance(value, str) else value


def _get_variable(match: re.Match[str]) -> str:
    if match[1] not in os.environ:
        raise UserError(f"The plant file uses {match[0]}. Set {match[1]} in the environment.")
    return os.environ[match[1]]


def _resolve_paths(value: Any, directory: Path) -> Any:
    if isinstance(value, BaseModel):
        return value.model_copy(
            update={name: _resolve_paths(item, directory) for name, item in value}
        )
    if type(value) is tuple:
        return tuple(_resolve_paths(item, directory) for item in value)
    return directory / os.path.expanduser(value) if isinstance(value, Path) else value  # noqa: PTH111
