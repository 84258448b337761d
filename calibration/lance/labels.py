"""Reads a site's lance labels: mask images, or COCO JSON as CVAT exports it."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.path import Path as PolygonPath
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from core.errors import UserError
from drivers.images import read_image
from drivers.limits import check_image_size
from inference.tuyere.arrays import Floats, Mask

Label = Callable[[], Mask]
"""Draws one frame's mask when it is needed, so that thousands take no memory."""

_IGNORED_DIRECTORIES = {"coal", "images", "jpegimages", "segmentationobject", "__macosx"}


class _RunLengths(BaseModel):
    counts: list[NonNegativeInt]


class _Image(BaseModel):
    id: int
    file_name: str
    width: NonNegativeInt
    height: NonNegativeInt


class _Category(BaseModel):
    id: int
    name: str


class _Annotation(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    image_id: int
    category_id: int
    segmentation: list[list[float]] | _RunLengths = []


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_labels(path: Path, videos: Sequence[Path]) -> dict[Path, dict[int, Label]]:
    """Each video's labels by frame number, which is the last number in a label's file name."""
    found = list(_iter_named_labels(path))
    if not found:
        raise UserError(f"{path} holds no lance masks (PNG) and no lance polygons (COCO JSON).")
    label_videos = [_find_video(name, videos) for name, _ in found]
    if not any(label_videos):
        if len(videos) > 1:
            raise UserError(
                f"Cannot tell which video {found[0][0]} belongs to. Put each video's labels in a "
                f"directory named as the video, such as {videos[0].stem}."
            )
        label_videos = [videos[0]] * len(found)
    labels: dict[Path, dict[int, Label]] = {}
    for (name, label), video in zip(found, label_videos, strict=True):
        if video is None:
            continue
        numbers = re.findall(r"[0-9]{1,9}", name.stem.removeprefix(video.stem))
        if not numbers:
            raise UserError(f"{name} has no frame number. Name it as in frame_000150.png.")
        if labels.setdefault(video, {}).setdefault(int(numbers[-1]), label) is not label:
            raise UserError(
                f"{name} labels frame {int(numbers[-1])} again. Keep one label a frame."
            )
    return labels


def _find_video(name: Path, videos: Sequence[Path]) -> Path | None:
    """The video whose name starts the innermost part of `name`; the longest, if several do."""
    for part in reversed(name.parts):
        matches = [v for v in videos if re.match(re.escape(v.stem) + r"($|[\W_])", part, re.I)]
        if matches:
            return max(matches, key=lambda video: len(video.stem))
    return None


def _iter_named_labels(path: Path) -> Iterator[tuple[Path, Label]]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Give a directory of masks or a COCO JSON file.")
    if path.suffix.lower() == ".zip":
        raise UserError(f"{path} is an archive. Unzip it, and give the directory.")
    files = [
        file
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if not _IGNORED_DIRECTORIES & {part.lower() for part in file.relative_to(path).parts}
        and not file.name.startswith(".")
    ]
    documents = [file for file in files if file.suffix.lower() == ".json"]
    for file in documents:
        for name, label in _iter_coco_labels(file):
            yield file.relative_to(path.parent) / name.lstrip("/"), label
    if not documents:
        for file in files:
            if file.suffix.lower() in (".png", ".tif", ".tiff"):
                yield file.relative_to(path.parent), partial(_read_mask, file)


def _read_mask(path: Path) -> Mask:
    image = read_image(path)
    levels = image.reshape(*image.shape[:2], -1).max(axis=2)
    if np.mean(levels > 0) > 0.5:
        raise UserError(f"{path} marks over half the frame. A mask is black except for the lance.")
    colours: Floats = np.unique(image[levels > 0], axis=0)
    if image.ndim == 3 and np.count_nonzero(np.ptp(colours, axis=1)) > 1:
        raise UserError(f"{path} has several colours. Export the lance's label alone.")
    return np.asarray((levels > levels.max() // 2) * np.uint8(255))


def _iter_coco_labels(path: Path) -> Iterator[tuple[str, Label]]:
    try:
        coco = _Coco.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Export it again as COCO 1.0.") from error
    except ValidationError as error:
        fault = error.errors()[0]
        cause = f"{'.'.join(map(str, fault['loc'][:3]))} {fault['msg']}".strip()
        raise UserError(f"{path} is not COCO JSON ({cause}). Export it as COCO 1.0.") from error
    lances = {category.id for category in coco.categories if "lance" in category.name.lower()}
    if not lances and len(coco.categories) != 1:
        raise UserError(f'{path} has no category called "lance". Rename the lance\'s label.')
    lances = lances or {coco.categories[0].id}
    shapes: dict[int, list[_Annotation]] = {}
    for annotation in coco.annotations:
        if annotation.category_id in lances and annotation.segmentation:
            shapes.setdefault(annotation.image_id, []).append(annotation)
    # CVAT lists every frame of a task, so one without a shape is unlabelled, not empty.
    for image in coco.images:
        if image.id in shapes:
            check_image_size(path, image.width, image.height)
            yield image.file_name, partial(_rasterise_annotations, path, image, shapes[image.id])


def _rasterise_annotations(path: Path, image: _Image, annotations: Sequence[_Annotation]) -> Mask:
    mask = np.zeros((image.height, image.width), np.uint8)
    damaged = UserError(f"{path} has a damaged shape on {image.file_name}. Draw it again.")
    for shape in (annotation.segmentation for annotation in annotations):
        if isinstance(shape, _RunLengths):
            if sum(shape.counts) != mask.size:
                raise damaged
            runs = np.repeat(np.arange(len(shape.counts)) % 2, shape.counts)
            mask[runs.reshape(image.width, image.height).T > 0] = 255
            continue
        for polygon in shape:
            if len(polygon) < 6 or len(polygon) % 2 or max(map(abs, polygon)) > 10_000:
                raise damaged
            _fill_polygon(mask, np.reshape(polygon, (-1, 2)))
    return mask


def _fill_polygon(mask: Mask, corners: Floats) -> None:
    """Mark the pixels whose centres lie inside. OpenCV would add the outline, half a pixel wide."""
    left, top = corners.min(axis=0).clip(0).astype(int)
    right, bottom = corners.max(axis=0).clip(0).astype(int) + 1
    box = mask[top:bottom, left:right]
    centres = np.indices(box.shape).reshape(2, -1).T[:, ::-1] + (left + 0.5, top + 0.5)
    box[PolygonPath(corners).contains_points(centres).reshape(box.shape)] = 255
