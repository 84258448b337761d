"""The service's log: plain lines on a terminal, JSON lines for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime

from drivers.urls import redact_credentials


class _LogFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), redact_credentials(super().format(record))
        if sys.stderr.isatty():
            return f"{time} {level:<7} {message}"
        return json.dumps({"time": time, "level": level, "logger": record.name, "message": message})


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_LogFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # asyncua logs tracebacks for a lost connection, which the driver reports in one line.
    for logger_name in ("asyncua.client", "asyncua.common.subscription"):
        logging.getLogger(logger_name).setLevel(logging.CRITICAL)
    for logger_name in ("service", "drivers", "inference"):
        logging.getLogger(logger_name).setLevel(logging.INFO)
