"""The values of tuyeres, strands, billets and soft sensors, against a scripted service."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from service.billets.records import BilletRecord
from tests.service.dashboard.locators import get_button, get_position, get_property
from tests.service.dashboard.scripted_service import START_TIME, ScriptedService, build_history


def expect_properties(page, expected):
    for name, text in expected.items():
        expect(get_property(page, name)).to_have_text(text)


def test_the_ring_compares_each_tuyere_with_the_median(page, url):
    scripted = ScriptedService(page, f"{url}/#/furnace/C", tuyeres=list("ABC"))
    for source_id in "AB":
        scripted.update_status(source_id, brightness=0.5)
    lances = [{"blocked": False, "coal_area_px": 500}, {"blocked": True, "coal_area_px": 0}]
    scripted.update_status(
        "C", coal_area_px=500, brightness=0.6, lances=lances, obstructed_fraction=0.3
    )
    scripted.wait_for_text(".ring-summary", "Plume imbalance 28 %")
    expected = {
        "Plume / ring median": "50 %",
        "Brightness / ring median": "120 %",
        "Lance 1": "500 px",
    }
    expect_properties(page, expected | {"Lance 2": "✕ Blocked, 0 px", "Obstructed area": "30 %"})

    for mode, expected_ratio in [
        ("Plume / ring median", 0.5),
        ("Plume / own baseline", 1),
        ("Brightness / ring median", 1.2),
    ]:
        page.get_by_label("Bars of the ring").select_option(mode)
        scripted.advance_clock()
        lengths = page.locator(".bar").evaluate_all("bars => bars.map(b => b.height.baseVal.value)")
        assert lengths[2] / lengths[0] == pytest.approx(expected_ratio, abs=0.01)

    # A request that hangs must not leave the last comparison on screen.
    scripted.responses["furnace"] = lambda route: None
    scripted.wait_for_text(".ring-summary", "Plume imbalance —")
    expect_properties(page, {"Plume / ring median": "—", "Coal plume": "500 px"})


def test_a_strand_shows_its_extremes_and_when_its_level_was_verified(page, url):
    scripted = ScriptedService(page, f"{url}/#/strands", strands=["S1"])
    expect_properties(page, {"Level verified": "Never"})
    scripted.update_status(
        "S1",
        min_k=1203.15,
        max_k=1293.15,
        measured_fraction=0.9,
        verified_time=(START_TIME - timedelta(days=3)).isoformat(),
        regions_k={"<i>edge</i>": 1223.15},
        regions_min_k={"<i>edge</i>": 1203.15},
        regions_max_k={"<i>edge</i>": 1243.15},
        regions_measured_fraction={"<i>edge</i>": 0.5},
    )
    scripted.wait_for_text(".value-panel", "2031-05-06, 3 days ago")
    expected = {"Coldest spot": "930 °C", "Hottest spot": "1020 °C", "Measured area": "90 %"}
    expect_properties(page, expected | {"Region <i>edge</i>": "950 °C (930 to 970; 50 % measured)"})
    scripted.update_status("S1", quality="bad")
    scripted.wait_for_text("h2", "No reading")
    expect_properties(page, dict.fromkeys([*expected, "Region <i>edge</i>"], "—"))


def test_simulated_sources_are_marked(page, url):
    scripted = ScriptedService(page, f"{url}/#/cameras", tuyeres=["A", "B"])
    labels = page.locator(".simulated-label:visible")
    expect(labels).to_have_count(0)
    scripted.update_status("B", simulated=True)
    scripted.wait_for_text("header", "1 simulated")
    expect(page.locator(".tile", has=labels).locator("> b")).to_have_text(["B"])
    scripted.update_status("A", simulated=True)
    scripted.wait_for_text("header", "Simulated")
    expect(labels).to_have_count(1)


def test_a_billet_is_found_by_heat_and_its_map_is_read_by_touch(tablet, url):
    record = BilletRecord(
        id="S1-7",
        strand="S1",
        heat="<b>24071</b>",
        heats=("<b>24071</b>", "24072"),
        cut_time=START_TIME,
        length_mm=1000,
        mean_k=1273.15,
        min_k=1173.15,
        min_position_mm=750,
        outside_limits_mm=100,
        has_map=True,
        quality="uncertain",
        reason="90% of its length was measured",
        reason_codes=("billet-partly-measured",),
    ).model_dump(mode="json")
    rows_k = [[None, None]] * 10 + [[1273.15, 1273.15]] * 60 + [[1273.15, 1173.15]] * 30
    responses = {
        "billets": [record],
        "billets/S1-7": record,
        "billets/S1-7/map.json": {"row_pitch_mm": 10, "temperatures_k": rows_k},
    }
    scripted = ScriptedService(tablet, f"{url}/#/billets", strands=["S1"], responses=responses)
    tablet.get_by_label("Heat").fill("24071")
    scripted.advance_until(
        lambda: {"heat": "24071", "limit": "500"} in scripted.get_requests("GET", "billets")
    )
    scripted.wait_for_text("main tbody", "<b>24071</b>, 24072")
    expect(tablet.locator("main tbody").get_by_text("Uncertain")).to_be_in_viewport(ratio=1)
    assert "heat=24071" in tablet.get_by_role("link", name="Export CSV").get_attribute("href")

    tablet.get_by_role("link", name="2031-05-09 21:00:00").tap()
    scripted.wait_for_text("output", "Point at the map")
    expect_properties(tablet, {"Coldest spot": "900 °C at 750 mm", "Hottest spot": "—"})
    image = tablet.get_by_role("img", name="Temperature map")
    for x, y, expected in [
        (0.8, 0.75, "900.0 °C at "),
        (0.8, 0.25, "1000.0 °C"),
        (0.05, 0.5, "— at"),
    ]:
        image.tap(position=get_position(image, x, y))
        expect(tablet.locator("output")).to_contain_text(expected)


def test_a_soft_sensor_shows_references_residuals_and_its_correction(page, url):
    def build_reference(age_s, value, residual, status):
        time = (START_TIME - timedelta(seconds=age_s)).isoformat()
        return {
            "time": time,
            "value": value,
            "residual": residual,
            "source": "posted",
            "status": status,
        }

    # The sensor's unit is °F, in which a difference has no offset.
    values = {"prediction": 1832, "low": 1814, "high": 1850, "bias": 9}
    sensor = values | {"unit": "°F", "residual": -18, "reference_age_s": 300}
    models = {"running": "old", "candidate": "new", "previous": None, "comparison": None}
    responses = {
        "history/soft-sensors/exit": build_history(-600, 0, **values),
        "soft-sensors/exit/references": [
            build_reference(9000, 1832, 0, "accepted"),
            build_reference(300, 1814, -18, "accepted"),
            build_reference(100, 2012, 180, "outlier"),
        ],
        "soft-sensors/exit/models": models,
        "soft-sensors/exit/promote": {"running": "new", "previous": "old"},
    }
    scripted = ScriptedService(page, url, soft_sensors={"exit": sensor}, responses=responses)
    scripted.wait_for_text(".legend", "Outlier")
    expect_properties(
        page, {"Correction": "+5.0 °C", "Latest residual": "-10.0 °C", "Last verified": "5 min ago"}
    )
    expect(page.locator(".references tbody tr").first).to_contain_text(
        "1100 °C+100.0 °CPosted (outlier)"
    )
    for marker in page.locator(".line.marker").all():
        assert marker.get_attribute("d").count("M") == 1

    get_button(page, "Promote…").click()
    page.get_by_label("Reason").fill("Refitted")
    page.keyboard.press("Enter")
    scripted.advance_until(
        lambda: (
            scripted.get_requests("POST", "soft-sensors/exit/promote") == [{"comment": "Refitted"}]
        )
    )
