"""Warnings that a client can trigger at any rate, without flooding the log."""

import logging
import time

INTERVAL_S = 60.0
MAX_DISTINCT_MESSAGES = 20


class ThrottledLog:
    """Each distinct message is logged once per interval, and the omitted ones are counted."""

    def __init__(self, logger: logging.Logger) -> None:
        self._logger = logger
        self._logged_messages: set[str] = set()
        self._interval_ends_at = 0.0
        self._omitted_count = 0

    def log_warning(self, message: str, detail: str = "") -> None:
        """`detail` does not make a message distinct."""
        if time.monotonic() >= self._interval_ends_at:
            self._interval_ends_at = time.monotonic() + INTERVAL_S
            self._logged_messages.clear()
        if message in self._logged_messages or len(self._logged_messages) >= MAX_DISTINCT_MESSAGES:
            self._omitted_count += 1
            return
        self._logged_messages.add(message)
        omitted = f"{self._omitted_count} earlier warnings omitted" if self._omitted_count else ""
        self._omitted_count = 0
        notes = "; ".join(filter(None, (detail, omitted)))
        self._logger.warning("%s", f"{message} ({notes})" if notes else message)
