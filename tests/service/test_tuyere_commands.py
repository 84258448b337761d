import csv
import shutil
from pathlib import Path

import pytest
from pydantic import ValidationError

from core.errors import UserError
from drivers.images import read_image
from inference.tuyere.settings import TuyereSettings
from service.reports.tuyere_labels import read_event_labels
from service.reports.tuyere_output import AnalysisOptions, analyze_video


def read_rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def video(steelsight, tmp_path_factory):
    path = tmp_path_factory.mktemp("tuyere") / "<b>.mp4"
    options = ["--seconds", 12, "--blocks-at-s", 5, "--masks", path.parent / "truth"]
    steelsight("simulate", "tuyere", "--out", path, *options)
    return path


def test_analyze_writes_values_alarms_masks_and_a_report(steelsight, video, tmp_path):
    steelsight("analyze", "tuyere", video, "--out", tmp_path, "--masks")
    values, (alarm,) = read_rows(tmp_path / "values.csv"), read_rows(tmp_path / "alarms.csv")
    assert list(values[0])[:4] == ["time_s", "coal_area_px", "threshold_px", "quality"]
    assert len(values) == 12
    truth = [
        float(row["coal_area_px"]) for row in read_rows(video.with_suffix(".truth.csv"))[45:60]
    ]
    assert float(values[3]["coal_area_px"]) == pytest.approx(sum(truth) / 15, rel=0.25)
    assert (alarm["kind"], alarm["cleared_s"]) == ("pci-blockage", "")
    assert 9 < float(alarm["raised_s"]) <= 11.5
    assert len(list((tmp_path / "coal").iterdir())) == 180
    lance = read_image(tmp_path / "lance/000179.png")
    assert set(lance.ravel()) == {0, 255}
    assert (lance == read_image(video.parent / "truth/<b>/000179.png")).mean() > 0.995
    report = (tmp_path / "report.html").read_text()
    assert report.count("<img") == 2
    assert "<b>" not in report


def test_bad_input_is_explained_and_leaves_nothing(steelsight, video, tmp_path):
    out, text = tmp_path / "out", video.with_suffix(".truth.csv")
    for arguments, message in [
        (["analyze", "tuyere", tmp_path / "none.mp4"], "does not exist"),
        (["analyze", "tuyere", video, "--model", text], "not an ONNX model"),
        (["train", "lance"], "at least one video"),
    ]:
        assert message in steelsight(*arguments, "--out", out, fails=True).stderr
        assert not out.exists()


def test_train_scores_both_models_and_writes_one_that_runs(steelsight, video, tmp_path):
    model = tmp_path / "site.onnx"
    result = steelsight("train", "lance", video, "--out", model, "--steps", 5)
    assert "model-labelled" in result.stdout
    ious = [float(line.split()[1]) for line in result.stdout.splitlines() if line[:4] in "old new "]
    assert len(ious) == 2
    assert min(ious) > 0.7
    result = steelsight("analyze", "tuyere", video, "--out", tmp_path / "out", "--model", model)
    assert "pci-blockage" in result.stdout


CASES = Path(__file__).parents[1] / "drivers/cases"
MOSAIC = Path(__file__).parent / "tuyere_cases/mosaic.mp4"


@pytest.mark.parametrize(
    ("name", "fps", "has_warning"),
    [
        ("anamorphic-half-sar.mp4", None, False),
        ("clamped-dts.mp4", None, True),
        ("cut-end.ts", None, True),
        ("raw-no-timing.h264", 15, False),
        ("timestamp-reset.ts", None, True),
    ],
)
def test_recorder_exports_give_one_blockage(name, fps, has_warning):
    analysis = analyze_video(CASES / name, AnalysisOptions(TuyereSettings(), fps=fps))
    assert [(a.kind, round(a.raised_s)) for a in analysis.alarms] == [("pci-blockage", 25)]
    assert bool(analysis.warnings) == has_warning


def test_a_mosaic_is_refused_unless_cropped(steelsight, tmp_path):
    command = ["analyze", "tuyere", MOSAIC, "--out", tmp_path / "out"]
    assert "--crop" in steelsight(*command, fails=True).stderr
    assert not (tmp_path / "out").exists()
    assert "pci-blockage at 2" in steelsight(*command, "--crop", "0.5,0.5,1,1").stdout
    plant = tmp_path / "plant.toml"
    plant.write_text(f"[[tuyere]]\nid = 'T1'\nsource = '{MOSAIC}'\ncrop = [0, 0, 240, 192]")
    assert "Alarms: 0" in steelsight(*command, "--plant", plant, "--id", "T1").stdout


@pytest.mark.parametrize("crop", [[0, 0, 1], [0.6, 0, 0.5, 1], [0.5, 0, 240, 192], [0, 0, 240, 1]])
def test_an_invalid_crop_is_refused(crop):
    with pytest.raises(ValidationError):
        TuyereSettings(crop=crop)


def test_evaluate_counts_hits_misses_and_false_alarms(steelsight, video, tmp_path):
    shutil.copy(video, tmp_path / "normal.mp4")
    rows = [f"{video},pci-blockage,5,12", f"{video},Lance fault,4,", "normal.mp4,,,"]
    (tmp_path / "labels.csv").write_text("\n".join(["video,kind,start_s,end_s", *rows]))
    steelsight("evaluate", "tuyere", tmp_path / "labels.csv", "--out", tmp_path / "out")
    summary = {row["kind"]: row for row in read_rows(tmp_path / "out/summary.csv")}
    blockage = summary["pci-blockage"]
    assert (blockage["detected"], blockage["missed"], blockage["false_alarms"]) == ("1", "0", "1")
    assert 4 < float(blockage["median_delay_s"]) < 6.5
    assert float(blockage["false_alarms_per_hour"]) == pytest.approx(150, rel=0.02)
    assert summary["lance-fault"]["missed"] == "1"
    report = (tmp_path / "out/report.html").read_text()
    assert report.count("<img") == 2
    assert "<b>" not in report


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("none.mp4,,,", "line 2: no video"),
        ("a.mp4,slag,1,2", "not an alarm kind"),
        ("a.mp4,pci-low,9,2", "no later than end_s"),
        ("a.mp4,pci-low,soon,", "Put a number"),
    ],
)
def test_invalid_labels_are_explained(tmp_path, row, message):
    (tmp_path / "a.mp4").touch()
    (tmp_path / "labels.csv").write_text(f"video,kind,start_s,end_s\n{row}\n")
    with pytest.raises(UserError, match=message):
        read_event_labels(tmp_path / "labels.csv")
