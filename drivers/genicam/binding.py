"""The GenICam reference binding, which exists for x86-64 only, and its error translation."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from core.errors import SourceError

try:
    from genicam import genapi, gentl
except ImportError as error:
    raise SourceError(
        f"GenICam cameras need the genicam package, on x86-64, and it does not load: {error}."
    ) from error

__all__ = ["GENICAM_ERRORS", "describe_error", "genapi", "gentl", "translate_errors"]

GENICAM_ERRORS = (gentl.GenericException, genapi.GenericException)


def describe_error(error: Exception) -> str:
    """The binding's message, without the C++ source location."""
    text = re.split(r" : \w+Exception thrown|\(file |\(ID: ", str(error))[0]
    text = text.removeprefix("GenTL exception: ")
    return " ".join(text.split()).rstrip(".") or type(error).__name__


@contextmanager
def translate_errors(context: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except GENICAM_ERRORS as error:
        raise SourceError(f"{context}: {describe_error(error)}. {remedy}") from error
