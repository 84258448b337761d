import json
from pathlib import Path

import numpy as np
import pytest

from calibration.lance.labels import read_labels
from calibration.lance.site import extract_site_examples
from core.errors import UserError
from core.progress import ignore_progress
from drivers.images import write_png
from service.reports.tuyere_simulation import write_simulation
from simulators.tuyere.events import Events
from simulators.tuyere.scene import create_ordinary_scene

VIDEOS = [Path("t1.mp4"), Path("t1-night.mp4")]
BOX = np.zeros((20, 30), np.uint8)
BOX[4:10, 5:25] = 255


def create_coco(segmentation, category="Lance"):
    images = [
        {"id": n, "file_name": f"frame_{n:06}.PNG", "width": 30, "height": 20} for n in (7, 8)
    ]
    return {
        "images": images,
        "categories": [{"id": 1, "name": category}, {"id": 2, "name": "coal"}],
        "annotations": [
            {"image_id": 7, "category_id": 1, "segmentation": segmentation},
            {"image_id": 7, "category_id": 2, "segmentation": [[0, 12, 9, 12, 9, 19]]},
        ],
    }


def save_mask(path, image=BOX):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_png(path, image)


@pytest.mark.parametrize(
    "segmentation",
    [[[5, 4, 25, 4, 25, 10, 5, 10]], {"counts": [104, *[6, 14] * 19, 6, 110], "size": [20, 30]}],
    ids=["polygon", "runs"],
)
def test_coco_shapes_become_masks(tmp_path, segmentation):
    (tmp_path / "labels.json").write_text(
        json.dumps(create_coco(segmentation)), encoding="utf-8-sig"
    )
    labels = read_labels(tmp_path / "labels.json", VIDEOS[:1])[VIDEOS[0]]
    assert list(labels) == [7]
    assert np.array_equal(labels[7](), BOX)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "not COCO JSON"),
        (json.dumps(create_coco([[5, 4, 25, 4, 25, 10]], "pipe")), "no category called"),
        (json.dumps(create_coco([[5, 4, 25]])), "damaged shape"),
        (json.dumps(create_coco({"counts": [10**12]})), "damaged shape"),
        (json.dumps(create_coco([])), "no lance"),
    ],
)
def test_bad_coco_is_explained(tmp_path, text, message):
    (tmp_path / "labels.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_labels(tmp_path, VIDEOS[:1])[VIDEOS[0]][7]()


def test_masks_find_their_video_by_name(tmp_path):
    save_mask(tmp_path / "t1/lance/000003.png", BOX // 255)
    save_mask(tmp_path / "t1/coal/000003.png")
    save_mask(tmp_path / "t1-night-lance-000150.png", np.dstack([BOX, BOX // 3, BOX * 0]))
    save_mask(tmp_path / "t12/000001.png")
    labels = read_labels(tmp_path, VIDEOS)
    assert [list(labels[video]) for video in VIDEOS] == [[3], [150]]
    assert np.array_equal(labels[VIDEOS[0]][3](), BOX)
    assert np.array_equal(labels[VIDEOS[1]][150](), BOX)


def test_unnamed_masks_are_ambiguous_between_videos(tmp_path):
    save_mask(tmp_path / "frame_000001.png")
    with pytest.raises(UserError, match="which video"):
        read_labels(tmp_path, VIDEOS)


def test_what_stays_still_is_the_true_lance(tmp_path):
    video, masks = tmp_path / "a.mp4", tmp_path / "masks"
    write_simulation(video, create_ordinary_scene(3), Events(), 3, masks=masks)
    truth = extract_site_examples([video], masks, ignore_progress)[video][-1].lance > 127
    (example,) = extract_site_examples([video], None, ignore_progress)[video]
    found = example.lance > 0
    assert (found & truth).sum() / ((found | truth) & example.labelled).sum() > 0.75
    save_mask(masks / "a/000020.png")
    with pytest.raises(UserError, match="30×20"):
        extract_site_examples([video], masks, ignore_progress)
