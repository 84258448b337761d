"""`cameras`, `record` and `check`, used in the order that a new plant needs them."""

import shutil
import subprocess
from itertools import islice

import pytest

pytest.importorskip("genicam")

from benchmarks import drivers_trials
from calibration.camera.demo import calibrate_simulator
from calibration.camera.fit import fit_camera
from drivers.recording import read_recording, write_recording
from drivers.video import read_video, write_video
from service.cli.main import main
from service.diagnostics.finding import Level
from service.diagnostics.plant import check_plant
from service.plant.load import load_plant
from simulators.billet import frames as billet
from simulators.billet.mist import Mist
from simulators.billet.scene import Scene, render_frames
from simulators.gentl.build import build_producer
from simulators.gentl.controls import PRISM, update_camera_controls
from simulators.tuyere import frames as tuyere

PLANT = """
[[strand]]
id = "S1"
source = "genicam://SIM-PRISM"
calibration = "s1.npz"
genicam = { producer = "camera.cti" }

[[tuyere]]
id = "T01"
source = "genicam://SIM-TUYERE-1"
genicam = { producer = "camera.cti" }
"""


def run_cli(*arguments):
    """Run the command line in this process. Returns the error message, if any."""
    with pytest.raises(SystemExit) as exit_info:
        main(list(map(str, arguments)))
    return exit_info.value.code or None


@pytest.fixture
def producer(tmp_path, program):
    program("cc")
    (tmp_path / "plant.toml").write_text(PLANT)
    producer = build_producer(tmp_path / "camera.cti")
    update_camera_controls(producer, paced=False)
    return producer


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    fit_camera(billet.generate_blackbody_frames()).save(directory / "s1.npz")
    write_recording(directory / "billet", islice(billet.generate_live_frames(0), 1))
    write_video(directory / "tuyere.mp4", islice(tuyere.generate_live_frames(0), 35), fps=15)
    return directory


def collect_findings(directory, text):
    (directory / "plant.toml").write_text(text)
    return [
        (f.level, f.subject, f.text)
        for f in check_plant(load_plant(directory / "plant.toml"), calibrate_simulator)
    ]


def test_a_camera_is_found_calibrated_and_checked(steelsight, producer, tmp_path):
    plant, recording = tmp_path / "plant.toml", tmp_path / "bench"
    assert steelsight("simulate", "camera", "--out", producer).stdout == f"{producer}\n"
    assert "genicam://SIM-PRISM " in steelsight("cameras", "--producer", producer).stdout

    for kind, kelvin in [("dark", 0), ("flat", 0), *(("blackbody", k) for k in (1200, 1320, 1440))]:
        label = [kind, "--temperature-k", kelvin] if kelvin else [kind]
        assert not run_cli("simulate", "camera", "--out", producer, "--view", *label)
        assert not run_cli(
            "record", plant, "S1", "--seconds", 3, "--out", recording, "--kind", *label
        )
    frames = list(read_recording(recording))
    assert [frame.time_s for frame in frames] == list(range(15))
    assert [(f.kind, f.temperature_k) for f in frames[5:7]] == [("flat", None), ("blackbody", 1200)]
    assert "would be lost" in run_cli("record", plant, "S1", "--seconds", 1, "--out", recording)
    assert not run_cli("calibrate", recording, "--out", tmp_path / "s1.npz")

    update_camera_controls(producer, view="plant")
    report = steelsight("check", plant).stdout
    assert "T01: 240×192 px at 15 fps." in report
    assert "S1: One-band and ratio temperatures agree" in report

    update_camera_controls(producer, PRISM, fault="unplug")
    failed = steelsight("check", plant, fails=True)
    assert "FAILED   S1: There is no camera with the serial SIM-PRISM" in failed.stdout
    assert "ok       T01: Coal covers" in failed.stdout


def test_a_tuyere_is_recorded_from_a_camera_or_a_video(producer, tmp_path, files):
    plant = tmp_path / "plant.toml"
    plant.write_text(f'{PLANT}\n[[tuyere]]\nid = "T02"\nsource = "{files}/tuyere.mp4"')
    for camera in ("T01", "T02"):
        assert not run_cli("record", plant, camera, "--seconds", 1, "--out", tmp_path / "a.mp4")
        assert len(list(read_video(tmp_path / "a.mp4"))) == 15


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["S9"], "no camera S9. It has: T01, S1"),
        (["S1", "--kind", "blackbody"], "together"),
        (["S1", "--temperature-k", 1300], "together"),
        (["T01", "--kind", "dark"], "needs no calibration"),
        (["T01"], "Use --out take.mp4"),
        (["S1"], "no camera with the serial"),
    ],
)
def test_a_recording_that_fails_leaves_nothing(producer, tmp_path, arguments, message):
    update_camera_controls(producer, fault="unplug")
    before = set(tmp_path.iterdir())
    options = ["--seconds", 1, "--out", tmp_path / "take"]
    assert message in run_cli("record", tmp_path / "plant.toml", *arguments, *options)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize(
    ("emissivity", "level", "expected_text"),
    [(0.85, Level.OK, " agree"), (0.5, Level.WARNING, "too low an emissivity")],
)
def test_a_wrong_emissivity_separates_one_band_and_ratio_temperatures(
    files, emissivity, level, expected_text
):
    strand = 'id = "S1"\nsource = "billet"\ncalibration = "s1.npz"'
    findings = collect_findings(files, f"[[strand]]\n{strand}\nemissivity = {emissivity}")[-1]
    assert findings[0] == level
    assert expected_text in findings[2]


def test_each_failed_component_is_named_and_the_others_are_checked(files, find_free_port):
    shutil.copy(files / "s1.npz", files / "broken.onnx")
    findings = collect_findings(
        files,
        f"""
        tuyere = [
            {{ id = "T01", source = "rtsp://user:hunter2@127.0.0.1:{find_free_port()}/1" }},
            {{ id = "T02", source = "tuyere.mp4", model = "broken.onnx" }},
            {{ id = "T03", source = "tuyere.mp4" }},
        ]
        strand = [{{ id = "S1", source = "billet", calibration = "absent.npz" }}]
        soft_sensor = [{{ id = "exit", model = "broken.onnx" }}]
        signal = [{{ name = "speed", node = "ns=2;s=Speed" }}]
        opcua_source = {{ url = "opc.tcp://127.0.0.1:{find_free_port()}" }}
        """,
    )
    failed = {subject for level, subject, _ in findings if level == Level.FAILED}
    assert failed == {"lance model", "exit", "OPC UA", "T01", "T02", "S1"}
    assert [level for level, subject, _ in findings if subject == "T03"] == [Level.OK] * 2
    assert "hunter2" not in str(findings)


@pytest.mark.parametrize(("zone", "warns"), [("top", False), ("everywhere", True)])
def test_check_samples_a_strand_until_it_can_confirm_a_clear_zone(files, zone, warns):
    footage = islice(render_frames(Scene(mist=Mist(zone=zone), seed=2)), 30)
    write_recording(files / zone, (rendered.frame for rendered in footage))
    strand = f'[[strand]]\nid = "S1"\nsource = "{zone}"\ncalibration = "s1.npz"'
    warnings = [text for level, _, text in collect_findings(files, strand) if level != Level.OK]
    assert any("no clear zone" in text for text in warnings) == warns == bool(warnings)


def test_check_and_serve_refuse_the_same_soft_sensor_table(caster_files, tmp_path):
    table = f'id = "exit"\nmodel = "{caster_files}/soft.npz"\nsignals.sped = "S1.speed"'
    ((level, subject, text),) = collect_findings(tmp_path, f"[[soft_sensor]]\n{table}")
    assert (level, subject) == (Level.FAILED, "exit")
    assert "no input 'sped'" in text
    assert text in run_cli("serve", tmp_path / "plant.toml")


def test_a_producer_that_crashes_fails_only_its_camera(files, program):
    source = b"#include <unistd.h>\n__attribute__((constructor)) void load(void) { _exit(1); }"
    compile_command = [program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", files / "crash.cti"]
    subprocess.run(compile_command, input=source, check=True)
    camera = 'id = "T01"\nsource = "genicam://1"\ngenicam = { producer = "crash.cti" }'
    level, _, text = collect_findings(files, f"[[tuyere]]\n{camera}")[-1]
    assert (level, text.split(".")[0]) == (Level.FAILED, "The producer crashed")


def test_through_gentl_temperatures_are_as_good_and_a_blocked_lance_alarms(producer, tmp_path):
    errors_k = drivers_trials.measure_temperature_errors(producer, tmp_path / "recording", scenes=1)
    assert errors_k["GenTL"] == pytest.approx(errors_k["Bayer files"], abs=0.15)
    assert errors_k["GenTL"][1] < errors_k["full-colour files"][1] + 0.2
    assert 4 < drivers_trials.measure_alarm_time_s(producer, 0, blocks_at_s=8) - 8 < 7
