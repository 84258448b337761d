"""Validated names in the plant file."""

from typing import Annotated

from pydantic import AfterValidator, Field


def _validate_id(text: str) -> str:
    # Ids appear in routes and in OPC UA node ids, where a slash or a dot would split them.
    if not (len(text) <= 64 and text.replace("-", "").replace("_", "").isalnum()):
        raise ValueError("must be 1 to 64 letters, digits, '-' or '_'")
    return text


Id = Annotated[str, AfterValidator(_validate_id)]
SignalName = Annotated[str, Field(min_length=1, max_length=200)]
