"""Parses and validates a camera's `source`."""

import re
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from pydantic import Field

from core.errors import SourceError
from core.settings import Settings
from drivers.urls import is_stream_url, validate_stream_url

GENICAM_SCHEME = "genicam://"
SIMULATOR_SCHEME = "sim://"
_URL_LIKE = re.compile(r":/|:.*@")


class BilletSimulatorOptions(Settings):
    """The query of `sim://billet`."""

    seed: int = Field(default=0, ge=0)


class TuyereSimulatorOptions(Settings):
    """The query of `sim://tuyere`."""

    seed: int = Field(default=0, ge=0)
    blocks_at_s: float | None = Field(default=None, ge=0)
    blocked_for_s: float | None = Field(default=None, gt=0)
    repeat_s: float | None = Field(default=None, gt=0)


def parse_simulator_options[Options: (BilletSimulatorOptions, TuyereSimulatorOptions)](
    source: str, options_type: type[Options]
) -> Options:
    return options_type.model_validate(
        dict(parse_qsl(urlsplit(source).query, keep_blank_values=True))
    )


def parse_genicam_serial(source: str | Path) -> str | None:
    if isinstance(source, str) and source.startswith(GENICAM_SCHEME):
        return source.removeprefix(GENICAM_SCHEME)
    return None


def parse_tuyere_source(source: str | Path) -> str | Path:
    if str(source).partition("?")[0] == f"{SIMULATOR_SCHEME}tuyere":
        parse_simulator_options(str(source), TuyereSimulatorOptions)
        return source
    if is_stream_url(source):
        try:
            validate_stream_url(str(source))
        except SourceError as error:
            raise ValueError(str(error)) from None
        return source
    return _parse_camera_or_path(
        source, "a video file, rtsp://..., http://..., genicam://SERIAL or sim://tuyere"
    )


def parse_strand_source(source: str | Path) -> str | Path:
    if str(source).partition("?")[0] == f"{SIMULATOR_SCHEME}billet":
        parse_simulator_options(str(source), BilletSimulatorOptions)
        return source
    return _parse_camera_or_path(source, "a recording directory, genicam://SERIAL or sim://billet")


def _parse_camera_or_path(source: str | Path, accepted_forms: str) -> str | Path:
    if parse_genicam_serial(source):
        return source
    # The text is not quoted: a mistyped URL may hold a password.
    if not source or _URL_LIKE.search(str(source)):
        raise ValueError(f"must be {accepted_forms}")
    return Path(source)
