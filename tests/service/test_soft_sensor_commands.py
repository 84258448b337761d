import numpy as np
import pandas as pd
import pytest

from inference.soft_sensor.model import SoftSensorModel


@pytest.fixture(scope="module")
def fitted(steelsight, tmp_path_factory):
    directory = tmp_path_factory.mktemp("soft-sensor")
    steelsight(
        "simulate", "caster", "--out", directory / "all.csv", "--rows", 2000, "--period-s", 10
    )
    frame = pd.read_csv(directory / "all.csv").rename(columns={"tundish_k": "<b>钢水</b> $_$"})
    frame[:1400].to_csv(directory / "past.csv", index=False)
    result = steelsight(
        *("soft-sensor", "fit", directory / "past.csv", "--target", "surface_k"),
        *("--unit", "K", "--out", directory / "exit.npz"),
    )
    return directory, frame[1400:].reset_index(drop=True), result


def test_fit_writes_a_model_and_a_report(fitted):
    directory, _, result = fitted
    model = SoftSensorModel.load(directory / "exit.npz")
    assert (len(model.inputs), model.unit, model.period_s) == (12, "K", 10)
    assert "Validation RMSE" in result.stdout
    assert "Warning" not in result.stdout + result.stderr
    report = (directory / "exit.report.html").read_text()
    assert all(words in report for words in ("A linear model", "The mean", "&lt;b&gt;钢水"))


def test_predict_follows_a_modified_table_row_by_row(steelsight, fitted):
    directory, future, _ = fitted
    modified = future.drop(columns="surface_k").astype({"speed_m_min": object})
    modified["time"] = pd.to_datetime(modified.time).dt.strftime("%d.%m.%Y %H:%M:%S")
    modified.loc[300, "speed_m_min"] = "I/O Timeout"
    text = modified[::-1].to_csv(index=False, sep=";", decimal=",")
    (directory / "future.csv").write_text(f"Caster 2\n\n{text}")
    steelsight(
        "soft-sensor",
        "predict",
        directory / "exit.npz",
        directory / "future.csv",
        "--out",
        directory / "o.csv",
    )

    rows = pd.read_csv(directory / "o.csv")[::-1].reset_index(drop=True)
    assert list(rows.columns[:4]) == ["prediction", "low", "high", "quality"]
    assert rows.time.tolist() == modified.time.tolist()
    assert rows.quality[0] == "uncertain"
    assert (rows.quality[300], rows.reason[300]) == ("bad", "missing: speed_m_min")
    assert rows.prediction.isna().sum() == 1
    assert (rows.quality == "good").any()
    assert np.sqrt(((rows.prediction - future.surface_k) ** 2).mean()) < 4


def test_faults_give_a_message_and_write_nothing(steelsight, fitted):
    directory = fitted[0]
    table, out = directory / "past.csv", directory / "never"
    before = table.read_bytes()
    for cause, arguments in {
        "no column 'surface'": ("fit", table, "--target", "surface", "--out", out),
        "overwrite": ("predict", directory / "exit.npz", table, "--out", table),
        "not a soft-sensor model": ("predict", table, table, "--out", out),
    }.items():
        assert cause in steelsight("soft-sensor", *arguments, fails=True).stderr
    assert not out.exists()
    assert table.read_bytes() == before


def test_a_unit_that_contradicts_the_fitted_table_is_refused(steelsight, tmp_path):
    def write_table(name, units):
        rows = (f"{n % 7},{n % 11},{900 + 3 * (n % 7) - n % 11}" for n in range(80))
        (tmp_path / name).write_text("\n".join(["flow,water,exit", *units, *rows]))
        return tmp_path / name

    model, out = tmp_path / "exit.npz", tmp_path / "out.csv"
    fit = ("soft-sensor", "fit", write_table("past.csv", ["l/min,°C,°C"]), "--target", "exit")
    failure = steelsight(*fit, "--out", model, "--unit", "K", fails=True)
    assert "gives exit in °C, but --unit says K" in failure.stderr
    steelsight(*fit, "--out", model, "--unit", "degC")

    predict = ("soft-sensor", "predict", model, "--out", out)
    failure = steelsight(*predict, write_table("other.csv", ["l/min,°F,"]), fails=True)
    assert "gives water in °F, but the model was fitted to °C" in failure.stderr
    assert not out.exists()
    for units in ([], ["L/min,deg C,K"]):
        assert "80 good" in steelsight(*predict, write_table("same.csv", units)).stdout
