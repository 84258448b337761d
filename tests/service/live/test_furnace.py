import pytest

from inference.tuyere.reading import TuyereReading
from tests.service.live.plant_harness import DARK, build_tuyere_table


def build_reading(coal_area_px, aperture_area_px=10_000, brightness=0.8):
    fields = {"coal_area_px": coal_area_px, "aperture_area_px": aperture_area_px}
    return TuyereReading(quality="good", blocked=False, brightness=brightness, **fields)


def get_furnace(harness, readings):
    harness.start(tuyere=[build_tuyere_table(id=f"T{n}") for n in range(len(readings))])
    for index, reading in enumerate(readings):
        harness.send_reading(f"T{index}", reading)
    return harness.get("/v1/furnace").json()


def test_plumes_are_compared_relative_to_their_apertures(harness):
    readings = [
        build_reading(1000),
        build_reading(4000, 40_000),
        build_reading(500, brightness=0.4),
    ]
    furnace = get_furnace(harness, readings)
    assert [tuyere["plume_ratio"] for tuyere in furnace["tuyeres"]] == [1, 1, 0.5]
    assert [tuyere["brightness_ratio"] for tuyere in furnace["tuyeres"]] == [1, 1, 0.5]
    assert furnace["imbalance"] == pytest.approx(2**0.5 / 5, abs=1e-4)
    assert (furnace["quality"], furnace["simulated"]) == ("good", True)


def test_unmeasured_tuyere_has_no_ratio_and_lowers_quality(harness):
    furnace = get_furnace(harness, [build_reading(1000), build_reading(1000), DARK])
    assert (furnace["quality"], furnace["measured_count"]) == ("uncertain", 2)
    assert (furnace["tuyeres"][2]["state"], furnace["tuyeres"][2]["plume_ratio"]) == ("dark", None)


def test_one_measured_tuyere_is_not_a_balanced_ring(harness):
    furnace = get_furnace(harness, [build_reading(1000), DARK])
    assert (furnace["quality"], furnace["imbalance"]) == ("bad", None)
    assert furnace["tuyeres"][0]["plume_ratio"] is None


def test_ring_without_any_plume_has_no_ratios(harness):
    furnace = get_furnace(harness, [build_reading(0), build_reading(0)])
    assert (furnace["imbalance"], furnace["tuyeres"][0]["plume_ratio"]) == (None, None)
