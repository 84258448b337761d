"""Writes MP4 clips from buffered packets or frames."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import dropwhile, groupby, pairwise
from pathlib import Path
from statistics import median

import av
import cv2
import numpy as np

from core.errors import UserError
from core.frames import Frame
from drivers.h264 import get_parameter_sets, to_annex_b
from drivers.packets import Packet
from drivers.video import TICKS_PER_S, open_mp4_writer, write_video

_BROWSER_PIXEL_FORMATS = {"yuv420p", "yuvj420p"}


def write_clip(path: Path, items: Sequence[Packet] | Sequence[Frame]) -> None:
    """Write an MP4 that browsers play, from the first keyframe of `items` on.

    Valid H.264 from one connection is remuxed; all other input is encoded. The packets and their
    decoder are not modified, so any thread may call this.
    """
    period_s = _compute_frame_period_s([item.time_s for item in items])
    frames: Iterator[Frame] = (item for item in items if isinstance(item, Frame))
    packets = [item for item in items if isinstance(item, Packet)]
    if packets:
        packets = list(dropwhile(lambda packet: not packet.keyframe, packets))
        if not packets:
            raise UserError(f"There is no keyframe to start {path} from.")
        if shape := _get_remuxable_shape(packets):
            _remux_packets(path, packets, shape, period_s)
            return
        frames = _decode_packets(packets)
    write_video(path, _concatenate_frames(frames, period_s), fps=1 / period_s, crf=18)


def _compute_frame_period_s(times_s: list[float]) -> float:
    return median([b - a for a, b in pairwise(times_s) if b > a] or [1 / 15])


def _decode_packets(packets: list[Packet]) -> Iterator[Frame]:
    for source_decoder, connection in groupby(packets, lambda packet: packet.decoder):
        decoder, connection_packets = source_decoder.clone(), list(connection)
        for packet in connection_packets:
            yield from decoder.decode(packet, flush=packet is connection_packets[-1])


def _concatenate_frames(frames: Iterator[Frame], period_s: float) -> Iterator[Frame]:
    """Normalise timestamps and frame size, both of which a reconnection may change."""
    previous: Frame | None = None
    offset_s = 0.0
    for frame in frames:
        grey = frame.grey
        if previous is not None:
            if frame.time_s + offset_s <= previous.time_s:
                offset_s = previous.time_s + period_s - frame.time_s
            if grey.shape != previous.grey.shape:
                grey = np.asarray(cv2.resize(grey, previous.grey.shape[::-1]), np.uint8)
        previous = replace(frame, time_s=frame.time_s + offset_s, grey=grey)
        yield previous


def _get_remuxable_shape(packets: list[Packet]) -> tuple[int, ...] | None:
    """The frame shape if every packet decodes to a browser-compatible frame, else None."""
    source_decoder = packets[0].decoder
    is_h264 = source_decoder.codec == "h264" and source_decoder.has_pts
    if not is_h264 or any(packet.decoder is not source_decoder for packet in packets):
        return None
    decoder = source_decoder.clone()
    shapes = [
        frame.grey.shape
        for packet in packets
        for frame in decoder.decode(packet, flush=packet is packets[-1])
    ]
    # A remuxed clip would lose the container's aspect ratio and rotation.
    is_complete = (
        len(shapes) == len(packets) and len(set(shapes)) == 1 and not decoder.is_transformed
    )
    return shapes[0] if is_complete and decoder.pixel_format in _BROWSER_PIXEL_FORMATS else None


def _remux_packets(
    path: Path, packets: list[Packet], shape: tuple[int, ...], period_s: float
) -> None:
    source_decoder = packets[0].decoder
    presentation_ticks = np.array([packet.data.pts for packet in packets], float)
    presentation_ticks = np.rint(
        (presentation_ticks - presentation_ticks.min()) * source_decoder.tick_s * TICKS_PER_S
    )
    # RTSP carries no decoding times. Synthesise increasing DTS values that never exceed the PTS.
    indices = np.arange(len(packets))
    decoding_ticks = np.maximum.accumulate(np.sort(presentation_ticks) - indices) + indices
    decoding_ticks -= (decoding_ticks - presentation_ticks).max()
    with open_mp4_writer(path) as container:
        stream = container.add_mux_stream("h264", width=shape[1], height=shape[0])
        stream.time_base = Fraction(1, TICKS_PER_S)
        header = get_parameter_sets(source_decoder.extradata)
        for packet, pts, dts in zip(packets, presentation_ticks, decoding_ticks, strict=True):
            output_packet = av.Packet(
                header + to_annex_b(bytes(packet.data), source_decoder.extradata)
            )
            header = b""
            output_packet.stream = stream
            output_packet.time_base = Fraction(1, TICKS_PER_S)
            output_packet.pts, output_packet.dts, output_packet.duration = (
                int(pts),
                int(dts),
                round(period_s * TICKS_PER_S),
            )
            output_packet.is_keyframe = packet.keyframe
            container.mux(output_packet)
