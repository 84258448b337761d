"""Training examples from a site's videos, with its labels or model-labelled."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from calibration.lance.examples import Example, create_example
from calibration.lance.labels import Label, read_labels
from core.errors import UserError
from core.progress import Progress
from drivers.video import get_video_info, read_video
from inference.loop import InferenceLoop, run_steps
from inference.tuyere.aperture import find_aperture
from inference.tuyere.arrays import Image, Mask
from inference.tuyere.binarise import segment_dark_pixels
from inference.tuyere.ellipse import Ellipse
from inference.tuyere.lance import summarise_frames
from inference.tuyere.scene_model import SceneSegmenter, summarise_window
from inference.tuyere.view import GRID_RADIUS, ApertureRectifier, RectifiedFrame

_MAX_EXAMPLES_PER_VIDEO = 200
_STATIC_DURATION_S = 3.0


def extract_site_examples(
    videos: Sequence[Path], labels: Path | None, progress: Progress
) -> dict[Path, list[Example]]:
    """In time order, for each video that gave any."""
    lengths = {video: get_video_info(video).frame_count or 1 for video in videos}
    site_labels = read_labels(labels, list(lengths)) if labels else None
    by_video = {}
    for index, (video, frames) in enumerate(lengths.items()):
        progress("Reading videos", index / len(lengths))
        if site_labels is not None and video not in site_labels:
            raise UserError(f"{labels} has no label for {video.name}. Label it or leave it out.")
        found = (
            _iter_labelled_examples(video, site_labels[video])
            if site_labels
            else _iter_model_labelled_examples(video, frames)
        )
        if examples := list(found):
            by_video[video] = examples
    if not by_video:
        raise UserError(
            "No lance was found in the videos. Give at least 10 s of a lit raceway"
            + (", labelled." if labels else ", or give --labels.")
        )
    return by_video


def _iter_labelled_examples(video: Path, labels: dict[int, Label]) -> Iterator[Example]:
    stride = max(1, round(_get_fps(video) / 7))
    recent: deque[Image] = deque(maxlen=6 * stride + 1)
    aperture: Ellipse | None = None
    last = max(labels)
    for index, frame in enumerate(read_video(video)):
        recent.append(frame.grey)
        if index in labels:
            mask = labels[index]()
            if mask.shape != frame.grey.shape:
                raise UserError(
                    f"The label of frame {index} is {_format_size(mask)}, but {video.name} is "
                    f"{_format_size(frame.grey)}. Label frames at their own size."
                )
            if aperture := find_aperture(frame.grey, aperture):
                frames = [grey for grey in recent if grey.shape == mask.shape]
                yield create_example(frames[::-stride][::-1], mask, aperture)
        if index == last:
            return
    raise UserError(f"A label names frame {last}, past the end of {video.name}. Count from 0.")


def _get_fps(video: Path) -> float:
    if (fps := get_video_info(video).fps) is None:
        raise UserError(f"{video} states no frame rate. Export it as MP4.")
    return fps


def _format_size(image: Image) -> str:
    return f"{image.shape[1]}×{image.shape[0]}"


def _iter_model_labelled_examples(video: Path, frame_count: int) -> Iterator[Example]:
    fps = _get_fps(video)
    stride, length = max(1, round(fps / 7)), max(7, round(_STATIC_DURATION_S * fps))
    period = max(length, frame_count // _MAX_EXAMPLES_PER_VIDEO)
    rectifier: ApertureRectifier | None = None
    rectified_frames: list[RectifiedFrame] = []
    segmenter = SceneSegmenter(InferenceLoop())
    for index, frame in enumerate(read_video(video)):
        phase = index % period
        if phase == 0:
            aperture = find_aperture(frame.grey, rectifier.aperture if rectifier else None)
            rectifier, rectified_frames = (
                ApertureRectifier(aperture, frame.grey.shape) if aperture else None,
                [],
            )
            if rectifier:
                rectifier.select_filters(frame.grey)
        if rectifier is None or phase >= length or frame.grey.shape != rectifier.frame_shape:
            continue
        if phase % stride == 0:
            rectified_frames.append(rectifier.rectify(frame.grey))
        if phase == length - 1:
            lance, ignored = _find_static_lance(rectified_frames, rectifier, segmenter)
            if lance.any():
                yield Example(
                    summarise_frames([rectified.stabilised for rectified in rectified_frames[-7:]]),
                    lance,
                    ignored,
                )


def _find_static_lance(
    rectified_frames: Sequence[RectifiedFrame],
    rectifier: ApertureRectifier,
    segmenter: SceneSegmenter,
) -> tuple[Mask, Mask]:
    """The lance: a still, dark, slender thing that comes in from the rim.

    Also where that cannot be said: whatever else never let light through may hide more lance.
    """
    inside = rectifier.inside
    _, _, brightest = summarise_frames([rectified.stabilised for rectified in rectified_frames])
    always_dark: Mask = segment_dark_pixels(brightest, inside) & inside
    scene = run_steps(
        segmenter.segment(summarise_window(rectified_frames[-7:], rectifier.in_frame))
    )
    still = always_dark * (cv2.resize(scene.plume, inside.shape) < 0.5)
    count, parts = cv2.connectedComponents(cv2.morphologyEx(still, cv2.MORPH_OPEN, np.ones((3, 3))))
    from_rim = cv2.distanceTransform(inside, cv2.DIST_L2, 3)
    lance: Mask = np.zeros_like(inside)
    for part in (parts == number for number in range(1, count)):
        width = 2 * cv2.distanceTransform(part.astype(np.uint8), cv2.DIST_L2, 3).max()
        depth, contact = from_rim[part].max(), np.count_nonzero(from_rim[part] < 1.5)
        if width < 0.5 * GRID_RADIUS and contact > 0 and depth > max(0.6 * contact, 6):
            lance[part] = 255
    beyond_rim = cv2.subtract(cv2.dilate(cv2.add(always_dark, lance), np.ones((5, 5))), inside)
    hidden = cv2.dilate(cv2.subtract(always_dark, lance), np.ones((3, 3)))
    return lance, cv2.subtract(cv2.add(hidden, beyond_rim), lance)
