"""The callback through which long operations report progress."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Takes the current step's name and its completed fraction, from 0 to 1."""


def ignore_progress(step: str, fraction: float) -> None:
    """The `Progress` that shows nothing."""
