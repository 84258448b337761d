import csv

import cv2
import numpy as np
import pytest

from calibration.camera.fit import fit_camera
from simulators.billet.camera import Camera, generate_calibration_frames


@pytest.fixture(scope="module")
def site(steelsight, tmp_path_factory):
    directory = tmp_path_factory.mktemp("billet")
    steelsight("simulate", "blackbody", "--out", directory / "bench")
    steelsight("simulate", "billet", "--out", directory / "strand", "--seed", 3, "--frames", 45)
    steelsight("calibrate", directory / "bench", "--out", directory / "s1.npz", "--lens", "<35 mm>")
    return directory


def test_calibrate_writes_a_report(site):
    report = (site / "s1-report.html").read_text()
    assert "&lt;35 mm&gt;" in report
    assert "data:image/png" in report


def test_analyze_writes_fields_values_and_a_report(steelsight, site, tmp_path):
    steelsight(
        "analyze", "billet", site / "strand", "--calibration", site / "s1.npz", "--out", tmp_path
    )
    rows = list(csv.DictReader((tmp_path / "values.csv").read_text().splitlines()))
    assert list(rows[0])[:5] == ["name", "time_s", "surface_k", "uncertainty_k", "quality"]
    assert (len(rows), rows[0]["quality"], rows[-1]["quality"]) == (45, "uncertain", "good")
    field = cv2.imread(tmp_path / "field/000044.tif", cv2.IMREAD_UNCHANGED)
    truth = cv2.imread(site / "strand/truth/000044.tif", cv2.IMREAD_UNCHANGED)
    bare = cv2.imread(site / "strand/truth/000044-bare.png", cv2.IMREAD_GRAYSCALE) > 0
    assert field.dtype == np.float32
    assert np.sqrt(np.nanmean((field - truth)[bare] ** 2)) < 1.5
    assert float(rows[-1]["surface_k"]) == pytest.approx(truth[bare].mean(), abs=1)
    assert "still learning" in (tmp_path / "report.html").read_text()


def test_bad_input_is_refused_and_writes_nothing(steelsight, site, tmp_path):
    fit_camera(generate_calibration_frames(Camera(64, 64))).save(other := tmp_path / "other.npz")
    out, analyze = tmp_path / "out", ["analyze", "billet", site / "strand", "--calibration"]
    for arguments, expected_text in [
        ([*analyze, other], "frame size is 360×128, but 64×64"),
        ([*analyze, site / "s1.npz", "--emissivity", 85], "--emissivity is 85"),
        ([*analyze, site / "s1.npz", "--dehazing", "off", "--model", other], "uses none"),
        (["calibrate", site / "strand"], "has no kind"),
        (["train", "dehaze", site / "strand"], "--calibration"),
    ]:
        assert expected_text in steelsight(*arguments, "--out", out, fails=True).stderr
        assert not out.exists()


def test_train_dehaze_writes_a_model_that_analyze_runs(steelsight, site, tmp_path):
    pytest.importorskip("torch")
    footage, model = [site / "strand", "--calibration", site / "s1.npz"], tmp_path / "site.onnx"
    result = steelsight("train", "dehaze", *footage, "--out", model, "--steps", 1)
    assert "No verdict" in result.stdout
    steelsight("analyze", "billet", *footage, "--model", model, "--out", tmp_path / "out")
    assert ",site@" in (tmp_path / "out/values.csv").read_text()


def test_analyze_takes_a_strand_from_the_plant_file(steelsight, site, tmp_path):
    (plant := site / "plant.toml").write_text(
        '[[strand]]\nid = "S1"\nsource = "sim://billet"\ncalibration = "s1.npz"\n'
        "trim_k = 20\nregions.middle = { left = 0.4, right = 0.6 }\n"
    )
    arguments = ["analyze", "billet", site / "strand", "--plant", plant, "--out", tmp_path]
    assert "--plant and --id" in steelsight(*arguments, fails=True).stderr
    steelsight(*arguments, "--id", "S1", "--dehazing", "physics")
    row = list(csv.DictReader((tmp_path / "values.csv").read_text().splitlines()))[-1]
    assert (row["trim_k"], row["model"]) == ("20.0", "")
    assert float(row["min_k"]) < float(row["regions_k.middle"]) < float(row["max_k"])
