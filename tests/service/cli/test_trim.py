"""`steelsight trim`, against a recording and against stored history."""

import asyncio
import shutil
import tomllib
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import islice

import numpy as np
import pytest

from drivers.recording import write_recording
from inference.billet.camera import CameraCalibration
from inference.billet.monitor import BilletMonitor
from inference.billet.settings import Region
from inference.loop import InferenceLoop
from service.cli.main import main
from service.live.status import StrandStatus
from service.plant.load import load_plant
from service.store.history import History
from simulators.billet.scene import Scene, render_frames
from simulators.billet.steel import Steel

SPOT = Region(left=0.4, top=0.75, right=0.6, bottom=0.9)
PLANT = """# Caster 1
[[strand]]
id = "S1"
source = "genicam://1"  # the prism camera
calibration = "camera.npz"
regions.spot = { left = 0.4, top = 0.75, right = 0.6, bottom = 0.9 }

[strand.limits]
low_k = 1200
"""
START = datetime(2026, 7, 1, 8, tzinfo=UTC)


@pytest.fixture
def run_trim(tmp_path, capsys):
    (tmp_path / "plant.toml").write_text(PLANT)

    def run(log, *options):
        """The printed keys, or the error message."""
        (tmp_path / "log.csv").write_text("\n".join(log), "utf-8")
        arguments = [tmp_path / "plant.toml", "S1", "--reference", tmp_path / "log.csv", *options]
        with pytest.raises(SystemExit) as exit_info:
            main(["trim", *map(str, arguments)])
        return exit_info.value.code or tomllib.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def stored_history(tmp_path):
    """Two minutes with the spot at 1300 K before a trim of 3 K, which applies in the second."""

    async def store_readings():
        with closing(History(tmp_path / "data")) as history:
            await history.open()
            for second in range(120):
                trim_k = 0.0 if second < 60 else 3.0
                status = StrandStatus(
                    id="S1",
                    time=None,
                    age_s=0,
                    frames_processed=0,
                    frames_dropped=0,
                    period_s=1,
                    in_service=True,
                    suppressed=(),
                    quality="good",
                    surface_k=1310 + trim_k,
                    regions_k={"spot": 1300 + trim_k},
                    trim_k=trim_k,
                )
                history.add_status("strands", status, START.timestamp() + second)
            await history.flush()

    (tmp_path / "data").mkdir()
    asyncio.run(store_readings())


def format_local_log(header, value):
    times = (START + timedelta(hours=2, seconds=second) for second in range(120))
    return [header, *(f"{t:%Y-%m-%d %H:%M:%S},{value + (t.second % 5 - 2):g}" for t in times)]


def test_a_trim_from_a_recording_corrects_a_wrong_emissivity(run_trim, tmp_path, caster_files):
    shutil.copy(caster_files / "camera.npz", tmp_path)
    footage = list(islice(render_frames(Scene(Steel(emissivity=0.81), seed=4)), 70))
    write_recording(tmp_path / "footage", (rendered.frame for rendered in footage))
    spot, rng = SPOT.to_slices(footage[0].bare.shape), np.random.default_rng(0)
    log = ["time_s,pyrometer"] + [
        f"{r.frame.time_s},{r.temperature_k[spot][r.bare[spot]].mean() + rng.normal(0, 2):.1f}"
        for r in footage
    ]
    assert "needs --recording" in run_trim(log)
    keys = run_trim(log, "--region", "spot", "--recording", tmp_path / "footage", "--write")

    assert set(PLANT.splitlines()) < set((tmp_path / "plant.toml").read_text().splitlines())
    (strand,) = load_plant(tmp_path / "plant.toml").strands
    assert strand.trim_k == keys["trim_k"]
    calibration = CameraCalibration.load(strand.calibration)
    monitor = BilletMonitor(strand, calibration, InferenceLoop())
    for rendered in islice(render_frames(Scene(Steel(emissivity=0.81), seed=5)), 25):
        reading = monitor.process(rendered.frame)
    assert reading.surface_k == pytest.approx(rendered.surface_k, abs=1)
    assert reading.uncertainty_k <= 3


@pytest.mark.parametrize("header", ["time,pyrometer", "time,pyrometer (°C)"])
def test_a_trim_from_history_replaces_the_one_in_effect(run_trim, stored_history, tmp_path, header):
    log = format_local_log(header, 1306 - 273.15)
    keys = run_trim(log, "--region", "spot", "--timezone", "Europe/Berlin")
    assert keys["trim_k"] == pytest.approx(6, abs=0.05)
    assert keys["trim_time"] == START + timedelta(seconds=119)
    assert (tmp_path / "plant.toml").read_text() == PLANT


@pytest.mark.parametrize(
    ("header", "options", "expected_text"),
    [
        ("time,pyrometer", [], "--timezone"),
        ("time,pyrometer", ["--region", "edge"], "no region 'edge'. It has: spot"),
        ("time,pyrometer (°C)", ["--timezone", "Europe/Berlin"], "differ by +2"),
        ("time,pyrometer", ["--timezone", "Europe/Berlin", "--column", "pyro"], "pyro"),
    ],
)
def test_a_log_that_cannot_be_compared_is_refused(
    run_trim, stored_history, header, options, expected_text
):
    assert expected_text in run_trim(format_local_log(header, 1306), *options)
