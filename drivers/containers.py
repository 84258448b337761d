"""Opens video files and network streams, and translates FFmpeg's errors."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.container import InputContainer

from core.errors import SourceError
from drivers.limits import MAX_PIXELS, check_video_size
from drivers.urls import is_stream_url, redact_credentials, validate_stream_url

OPEN_TIMEOUT_S = 4.0
READ_TIMEOUT_S = 2.0
"""Maximum interval without stream data. FFmpeg can block for twice this."""

_STREAM_OPTIONS = {
    "timeout": str(round(READ_TIMEOUT_S * 1e6)),
    "tls_verify": "1",
    # By default FFmpeg probes a stream for 2 s, although the first keyframe has all parameters.
    "probesize": "32",
    "analyzeduration": "1",
    "fpsprobesize": "0",
}
_RTSP_OPTIONS = {"rtsp_transport": "tcp", "allowed_media_types": "video"}
# FFmpeg would send the camera's password through a proxy named in the environment.
_HTTP_OPTIONS = {"protocol_whitelist": "http,https,tcp,tls", "http_proxy": "none"}
# A playlist must not reach the network, and "%d" in a name is no pattern.
_FILE_OPTIONS = {"protocol_whitelist": "file", "pattern_type": "none"}
_TEXT_FORMATS = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would render these as ASCII art.


class LoginError(SourceError):
    """The camera responded with 401 or 403. Repeated attempts can lock its account."""


@contextmanager
def open_video_stream(
    source: str | Path, ca_file: Path | None = None
) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    name = redact_credentials(str(source))
    is_live = is_stream_url(source)
    with (
        _open_url(str(source), ca_file) if is_live else _open_file(Path(source), name) as container
    ):
        videos = container.streams.video
        if not videos or not videos[0].codec_context or container.format.name in _TEXT_FORMATS:
            raise SourceError(f"{name} is corrupt or has no video. Use H.264, H.265 or MJPEG.")
        stream = videos[0]
        check_video_size(name, stream.codec_context.width, stream.codec_context.height)
        yield container, stream


def describe_error(error: av.FFmpegError) -> str:
    if isinstance(error, av.error.ExitError | TimeoutError):
        return "no response before the timeout"
    return redact_credentials(error.strerror or "unknown error")


def _open_file(path: Path, name: str) -> InputContainer:
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise SourceError(f"{name} {problem}. Give the path of a video.")
    try:
        return av.open(f"file:{path}", "r", options=_add_decoder_limits(_FILE_OPTIONS))
    except PermissionError as error:
        raise SourceError(f"Cannot open {name}: permission denied.") from error
    except av.FFmpegError as error:
        raise SourceError(
            f"{name} is corrupt, truncated or not a video. Copy or export it again."
        ) from error


def _open_url(url: str, ca_file: Path | None) -> InputContainer:
    validate_stream_url(url)
    scheme, rest = url.split(":", 1)
    scheme = scheme.lower()
    is_http = scheme.startswith("http")
    options = _STREAM_OPTIONS | (_HTTP_OPTIONS if is_http else _RTSP_OPTIONS)
    if ca_file is not None:
        if not ca_file.is_file():
            raise SourceError(f"ca_file {ca_file} is not a file. Give the CA's PEM certificate.")
        options["ca_file"] = str(ca_file)
    try:
        return av.open(
            f"{scheme}:{rest}",
            "r",
            format="mpjpeg" if is_http else None,
            options=_add_decoder_limits(options),
            timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S),
        )
    except av.FFmpegError as error:
        translated = _translate_open_error(error, redact_credentials(url), scheme)
    # Outside the handler: PyAV's exception holds the password, so it must not be chained.
    raise translated


def _add_decoder_limits(options: dict[str, str]) -> dict[str, str]:
    # Over the limit, so that the error for an oversized frame can state its size.
    return options | {"max_pixels": str(4 * MAX_PIXELS), "threads": "1"}


def _translate_open_error(error: av.FFmpegError, name: str, scheme: str) -> SourceError:
    prefix = f"Cannot open {name}"
    cause, remedy = describe_error(error), "Check the address, camera and network."
    if isinstance(error, av.error.HTTPUnauthorizedError | av.error.HTTPForbiddenError):
        return LoginError(f"{prefix}: {cause}. Check the user name and password.")
    if isinstance(error, av.error.HTTPNotFoundError):
        remedy = "Check the path, and that the camera is publishing."
    elif error.errno == errno.EPROTONOSUPPORT:
        cause = "the camera offers RTP only over UDP"
        remedy = "Enable RTP over RTSP (TCP) in its settings, or relay it through an RTSP server."
    elif error.errno == errno.EIO and scheme.endswith("s"):
        cause = "the TLS handshake failed"
        remedy = (
            "Set ca_file to the certificate that signs the camera's, "
            "and check that the camera's certificate names this host."
        )
    elif isinstance(error, av.InvalidDataError | av.error.EOFError) or (
        error.errno == errno.EIO and scheme == "http"
    ):
        if scheme.startswith("http"):
            cause, remedy = "it is not a multipart MJPEG stream", "Use the camera's MJPEG path."
        else:
            cause = "no valid response for RTSP over TCP"
    return SourceError(f"{prefix}: {cause}. {remedy}")
