import threading
import time
from contextlib import closing
from itertools import islice

import numpy as np
import pytest

pytest.importorskip("genicam")

from core.errors import SourceError
from core.sensor_settings import find_setting_mismatch
from drivers.genicam import camera
from drivers.genicam.camera import read_mono, read_prism
from drivers.genicam.settings import GenICamSettings
from simulators.gentl.controls import NIR, PRISM, TUYERES, VISIBLE, update_camera_controls
from simulators.gentl.scenes import decode_pattern_number, render_pattern
from simulators.tuyere.frames import generate_live_frames

LAYOUTS = pytest.mark.parametrize(
    "layout",
    [{"serial": PRISM}, {"serial": VISIBLE, "nir_serial": NIR}],
    ids=["two streams", "two devices"],
)


def open_camera(producer, serial=PRISM, on_drop=lambda _: None, **settings):
    read = read_prism if serial in (PRISM, VISIBLE) or "nir_serial" in settings else read_mono
    return closing(read(serial, GenICamSettings(producer=producer, **settings), on_drop))


def read_first_frame(producer, **settings):
    with open_camera(producer, **settings) as frames:
        return next(frames)


@pytest.mark.parametrize(
    ("tile", "depth", "padding"),
    [
        ("RG", "8", 0),
        ("GR", "10", 3),
        ("GB", "12", 0),
        ("BG", "10Packed", 0),
        ("RG", "10Packed", 4),
        ("RG", "12Packed", 1),
        ("GR", "10p", 7),
        ("GB", "12p", 0),
    ],
)
def test_counts_arrive_linear_in_every_format(producer, tile, depth, padding):
    update_camera_controls(producer, padding_bytes=padding)
    formats = {"pixel_format_visible": f"Bayer{tile}{depth}", "pixel_format_nir": f"Mono{depth}"}
    frame = read_first_frame(producer, **formats)
    assert depth.startswith(str(frame.bits))
    colour, mono = (image >> (12 - frame.bits) for image in render_pattern(0, frame.nir.shape))
    assert np.array_equal(frame.nir, mono)
    assert np.abs(frame.visible.astype(int) - colour)[6:-1, 1:-1].max() <= 1


@LAYOUTS
def test_settings_reach_each_sensor_and_are_read_back(producer, layout):
    frame = read_first_frame(
        producer,
        **layout,
        exposure_visible_ms=7.777,
        exposure_nir_ms=2.0,
        features={"Width": 100},
        features_nir={"Gain": 2},
    )
    assert (frame.exposure_visible_ms, frame.exposure_nir_ms) == (7.78, 2.0)
    assert (frame.gain_visible_db, frame.gain_nir_db) == pytest.approx((0, 6.02), abs=0.01)
    assert (frame.bits, frame.nir.shape[1]) == (12, 100)
    assert (frame.camera_c, frame.camera_serial) == (30, layout["serial"])


@LAYOUTS
@pytest.mark.parametrize(
    ("settings", "name"),
    [
        (
            {"features_visible": {"Gain": 2, "GainSelector": "DigitalRed"}},
            "visible.Gain[AnalogAll]",
        ),
        ({"features_visible": {"Gain[DigitalRed]": 1.01}}, "visible.Gain[DigitalRed]"),
        ({"features_visible": {"Gain[DigitalBlue]": 1.5}}, "visible.Gain[DigitalBlue]"),
        ({"features_visible": {"OffsetX": 1}}, "visible.OffsetX"),
        ({"pixel_format_visible": "BayerGR12"}, "visible.BayerPhase"),
    ],
)
def test_each_setting_that_changes_counts_is_a_mismatch(producer, layout, settings, name):
    calibrated = read_first_frame(producer, **layout)
    changed = read_first_frame(producer, **layout, **settings)
    assert not np.array_equal(changed.visible, calibrated.visible)
    assert find_setting_mismatch(changed.sensor_settings, calibrated.sensor_settings).name == name
    unchanged = read_first_frame(producer, **layout)
    assert find_setting_mismatch(unchanged.sensor_settings, calibrated.sensor_settings) is None


def test_the_master_gain_is_read_whichever_entry_is_selected(producer):
    frame = read_first_frame(producer, features_visible={"Gain": 2, "GainSelector": "DigitalRed"})
    assert frame.gain_visible_db == pytest.approx(6.02, abs=0.01)


@LAYOUTS
def test_the_black_level_is_recorded_under_either_name(producer, layout):
    name = "BlackLevelRaw" if "nir_serial" in layout else "BlackLevel"
    frame = read_first_frame(producer, **layout, features_nir={name: 16})
    assert frame.sensor_settings[f"nir.{name}[All]"] == frame.nir[0, 0] == 16
    assert frame.sensor_settings[f"visible.{name}[All]"] == 0


@LAYOUTS
def test_the_packet_size_is_set_on_each_stream_channel(producer, monkeypatch, layout):
    update_camera_controls(producer, mtu_bytes=1500)
    packets = {"GevSCPSPacketSize": 1476, "GevSCPD": 2000}
    assert read_first_frame(producer, **layout, features=packets).time_s == 0
    monkeypatch.setattr(camera, "FRAME_TIMEOUT_S", 0.4)
    with pytest.raises(SourceError, match="packet size"):
        read_first_frame(producer, **layout, frame_rate_hz=50, features_visible=packets)


@pytest.mark.parametrize("serial", TUYERES, ids=["SFNC", "Point Grey"])
def test_the_frame_rate_switch_is_enabled_under_either_name(producer, serial):
    with open_camera(producer, serial, frame_rate_hz=10) as frames:
        assert [frame.time_s for frame in islice(frames, 3)] == [0, 0.1, 0.2]


def test_exposure_changes_only_its_own_sensor(producer):
    update_camera_controls(producer, view="flat")
    default, short = read_first_frame(producer), read_first_frame(producer, exposure_nir_ms=2.3)
    assert short.nir.mean() / default.nir.mean() == pytest.approx(0.5, abs=0.02)
    assert short.visible.mean() / default.visible.mean() == pytest.approx(1, abs=0.01)


def test_a_rate_that_needs_the_new_exposures_is_reached(producer):
    timing = {"frame_rate_hz": 125, "exposure_visible_ms": 5, "exposure_nir_ms": 5}
    with open_camera(producer, **timing) as frames:
        assert [frame.time_s for frame in islice(frames, 3)] == [0, 0.008, 0.016]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": {"Gian": 2}}, "has no feature Gian"),
        ({"features": {"Gain": 99}}, "rejects Gain = 99.*16"),
        ({"features": {"Width": "wide"}}, "rejects Width = 'wide'"),
        ({"features": {"PayloadSize": 1}}, "read-only"),
        ({"features": {"GainAuto": "Continuous"}}, "GainAuto is on"),
        ({"features_nir": {"Gamma": 0.45}}, "Gamma is on"),
        ({"features_nir": {"Width": 100}}, "same Width"),
        ({"pixel_format_nir": "BayerRG12"}, "it offers Mono8"),
        ({"pixel_format_visible": "BayerRG8", "pixel_format_nir": "Mono12"}, "same depth"),
        ({"frame_rate_hz": 100}, "rejects AcquisitionFrameRate"),
        ({"serial": VISIBLE}, "set nir_serial"),
        ({"serial": NIR, "nir_serial": VISIBLE}, "needs a colour format"),
        ({"serial": VISIBLE, "nir_serial": "X"}, "serial X. Found: SIM-PRISM"),
    ],
)
def test_a_camera_that_cannot_measure_as_configured_is_rejected(producer, settings, message):
    with pytest.raises(SourceError, match=message):
        read_first_frame(producer, **settings)


@LAYOUTS
def test_losses_are_counted_and_never_mismatch_a_pair(producer, layout):
    update_camera_controls(producer, drop=0.05, corrupt=0.05)
    lost, numbers = [], []
    with open_camera(producer, **layout, on_drop=lost.append) as frames:
        for frame in islice(frames, 300):
            numbers.append(decode_pattern_number(frame.nir, 12))
            assert decode_pattern_number(frame.visible, 12) == numbers[-1]
            assert np.array_equal(frame.nir, render_pattern(numbers[-1], frame.nir.shape)[1])
            assert frame.time_s == numbers[-1] - numbers[0]
    assert sum(lost) == numbers[-1] + 1 - len(numbers) > 30


def test_a_tuyere_arrives_unchanged_at_15_fps(producer):
    update_camera_controls(producer, view="plant", seed=3, blocks_at_s=0.1)
    with open_camera(producer, TUYERES[0]) as frames:
        for actual, sent in zip(
            islice(frames, 5), generate_live_frames(3, blocks_at_s=0.1), strict=False
        ):
            assert actual.time_s == pytest.approx(sent.time_s, abs=1e-5)
            assert np.array_equal(actual.grey, sent.grey)


@pytest.mark.parametrize("serial", [PRISM, TUYERES[0]])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"fault": "unplug"}, "sent nothing"),
        ({"fault": "stall"}, "sent nothing"),
        ({"corrupt": 1}, "corrupt or unpaired"),
    ],
)
def test_a_fault_is_an_error_and_the_camera_reopens_as_configured(
    producer, monkeypatch, serial, fault, message
):
    settings = {"serial": serial, "frame_rate_hz": 50, "features": {"Height": 16}}
    with open_camera(producer, **settings) as frames:
        next(frames)
    monkeypatch.setattr(camera, "FRAME_TIMEOUT_S", 0.4)
    with open_camera(producer, **settings) as frames:
        next(frames)
        update_camera_controls(producer, **fault)
        with pytest.raises(SourceError, match=message):
            list(frames)
    update_camera_controls(producer, fault="none", corrupt=0)
    frame = read_first_frame(producer, **settings)
    assert len(frame.nir if serial == PRISM else frame.grey) == 16


def test_unsynchronised_sensors_give_an_error_and_no_pair(producer, monkeypatch):
    monkeypatch.setattr(camera, "FRAME_TIMEOUT_S", 0.4)
    with pytest.raises(SourceError, match="unpaired"):
        read_first_frame(producer, frame_rate_hz=50, features={"AcquisitionSyncMode": "AsyncMode"})


def test_a_slow_consumer_loses_frames_but_not_the_camera(producer, monkeypatch):
    monkeypatch.setattr(camera, "FRAME_TIMEOUT_S", 0.4)
    update_camera_controls(producer, paced=True)
    lost = []
    with open_camera(producer, TUYERES[0], lost.append, frame_rate_hz=50) as frames:
        next(frames)
        time.sleep(1)
        assert next(frames).time_s * 50 == pytest.approx(sum(lost) + 1)
    assert sum(lost) > 30


def test_a_rate_among_the_features_is_rejected_and_not_overruled():
    with pytest.raises(ValueError, match="frame_rate_hz"):
        GenICamSettings(features={"AcquisitionFrameRate": 5})


def test_a_camera_unplugged_before_opening_is_named(producer):
    update_camera_controls(producer, PRISM, fault="unplug")
    with pytest.raises(SourceError, match="no camera with the serial SIM-PRISM"):
        read_first_frame(producer)


def test_a_third_party_colour_camera_becomes_grey(viky_producer):
    features = {"Width": 128, "Height": 104, "ChunkModeActive": True}
    grey = read_first_frame(viky_producer, serial="2", pixel_format="RGBa8", features=features).grey
    assert grey.shape == (104, 128)
    assert np.ptp(grey) > 50


def test_a_third_party_camera_without_exposure_cannot_be_a_strand(viky_producer):
    with pytest.raises(SourceError, match="does not report its ExposureTime"):
        read_first_frame(viky_producer, serial="0", nir_serial="1")


def test_other_threads_run_while_a_third_party_camera_is_awaited(viky_producer):
    iteration_count = 0
    with open_camera(viky_producer, "0", frame_rate_hz=1) as frames:
        next(frames)
        waiter = threading.Thread(target=next, args=[frames])
        waiter.start()
        while waiter.is_alive():
            time.sleep(0.005)
            iteration_count += 1
    assert iteration_count > 5


def test_producers_are_found_on_the_path_despite_a_broken_one(viky_producer, tmp_path, monkeypatch):
    (tmp_path / "broken.cti").write_text("not a library")
    monkeypatch.setenv("GENICAM_GENTL64_PATH", f"{tmp_path}:{viky_producer.parent}")
    assert read_first_frame(None, serial="1").grey.shape == (400, 400)
    with pytest.raises(SourceError, match=r"Cannot use the producer .*broken\.cti"):
        read_first_frame(tmp_path / "broken.cti", serial="1")
    monkeypatch.delenv("GENICAM_GENTL64_PATH")
    with pytest.raises(SourceError, match="no GenTL producer"):
        read_first_frame(None, serial="1")


def test_harvesters_also_reads_our_producer(producer):
    from harvesters.core import Harvester

    def fetch():
        with Harvester() as harvester:
            harvester.add_file(str(producer))
            harvester.update()
            with harvester.create({"serial_number": TUYERES[1]}) as acquirer:
                nodes = acquirer.remote_device.node_map
                nodes.Gamma.value, nodes.GainAuto.value = 1.0, "Off"
                acquirer.start()
                with acquirer.fetch(timeout=30) as buffer:
                    image = buffer.payload.components[0]
                    images.append(image.data.reshape(image.height, image.width).copy())

    # On the main thread, harvesters would take over SIGINT.
    images = []
    thread = threading.Thread(target=fetch)
    thread.start()
    thread.join()
    assert np.array_equal(images[0], render_pattern(0, images[0].shape)[1] >> 4)
