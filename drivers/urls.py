"""Classifies source URLs, and redacts their credentials for messages and logs."""

import re

from core.errors import SourceError

_STREAM_SCHEMES = ("rtsp://", "rtsps://", "http://", "https://")
# A colon before the authority's end, and an "@" after it.
_UNENCODED_PASSWORD = re.compile(r"\w+://[^/?#]*:[^/?#]*[/?#].*@", re.DOTALL)

# Greedy up to the last "@", since users type passwords that contain "@", "/" and spaces unescaped.
_CREDENTIALS = re.compile(r"(?<=://)(?:(?!://)[^\n])*@")
# Some cameras take the password in the query, or in the path: /user=admin&password=secret.
_PARAMETER = re.compile(r"(?i)((?:password|passwd|pass|pwd|pw|token|secret|auth|key)=)[^&\s]*")


def redact_credentials(text: str) -> str:
    """`text` with the user name, password and token of every URL in it replaced by ***."""
    if "://" not in text:
        return text
    return _PARAMETER.sub(r"\1***", _CREDENTIALS.sub("***@", text))


def is_stream_url(source: object) -> bool:
    """Whether `source` is the URL of an RTSP or MJPEG stream, as opposed to a file."""
    return isinstance(source, str) and source.lower().startswith(_STREAM_SCHEMES)


def validate_stream_url(url: str) -> None:
    """FFmpeg would take the user name for the host, and send it the rest of the password."""
    if _UNENCODED_PASSWORD.match(url):
        raise SourceError(
            "The URL's password contains an unencoded #, / or ?. Write them as %23, %2F and %3F, "
            "and any @ after the host as %40."
        )
