"""The page at 768x1024 with a touch screen, against a scripted service."""

import io

import numpy as np
from playwright.sync_api import expect

from tests.service.dashboard.locators import get_position
from tests.service.dashboard.scripted_service import START_TIME, ScriptedService, build_history

MESSAGE = "The surface is at 1100 °C (1373 K), above its limit of 1050 °C (1323 K)"
MIN_TARGET_PX = 44


def test_a_tap_reads_a_field_and_a_trend_until_a_tap_elsewhere(tablet, url):
    file = io.BytesIO()
    np.save(file, np.repeat([[1273.15, 1323.15]], 2, axis=0).astype(np.float32))
    responses = {
        "strands/S1/field.npy": lambda route: route.fulfill(body=file.getvalue()),
        "history/strands/S1": build_history(-600, 0, surface_k=1293.15),
    }
    scripted = ScriptedService(tablet, url, strands=["S1"], responses=responses)
    field = tablet.get_by_role("img", name="After dehazing")
    scripted.advance_until(field.is_visible)
    field.tap(position=get_position(field, 0.75))
    scripted.wait_for_text("output", "1050.0 °C 1050.0 °C")
    other_field = tablet.get_by_role("img", name="Before dehazing")
    other_field.tap(position=get_position(other_field, 0.25))
    scripted.wait_for_text("output", "1000.0 °C 1000.0 °C")

    plot = tablet.locator(".trend-panel .plot")
    plot.tap()
    scripted.wait_for_text(".trend-panel .legend", "Camera 1020")
    expect(tablet.locator("output")).to_have_text(["", ""])
    tablet.get_by_role("heading", name="Trend").tap()
    expect(tablet.locator(".trend-panel .legend .measured")).to_have_text("Camera")


def test_a_failed_action_is_reported_on_screen(tablet, url):
    scripted = ScriptedService(tablet, f"{url}/#/strands", strands=["S1"])
    scripted.send_alarm("S1", "temperature-high")
    scripted.advance_clock()
    with tablet.allow_network_errors():
        tablet.get_by_role("button", name="Acknowledge").tap()
        expect(tablet.locator("#notice")).to_contain_text("Could not acknowledge.")
    expect(tablet.locator("#notice")).to_be_in_viewport(ratio=1)
    expect(tablet.locator("footer")).to_contain_text("Unacknowledged")


def test_alarm_rows_have_a_time_and_text_has_room(tablet, url):
    scripted = ScriptedService(tablet, f"{url}/#/alarms", strands=["S1"])
    scripted.send_alarm("S1", "temperature-high", message=MESSAGE, raised=START_TIME)
    scripted.wait_for_text("main tbody", MESSAGE)
    expect(tablet.locator("main").get_by_text("21:00:00")).to_be_visible()

    stored_alarm = scripted.alarms["S1"] | {"comment": "Nozzle 4 was clogged and has been replaced"}
    scripted.responses["history/alarms"] = [stored_alarm]
    tablet.get_by_role("link", name="History").tap()
    scripted.wait_for_text("main tbody", MESSAGE)
    expect(tablet.locator("footer").get_by_text("21:00:00")).to_be_visible()
    for text in (MESSAGE, "Nozzle 4"):
        assert tablet.locator("main td", has_text=text).bounding_box()["height"] < 45


def test_every_view_fits_the_width_and_has_touch_sized_controls(tablet, url):
    sensors = {"exit": {"prediction": 1300, "low": 1290, "high": 1310, "unit": "K"}}
    responses = {
        "billets": [],
        "strands/S1/layout": {"regions": {}, "travel": "down"},
        "reports/shift": lambda route: route.fulfill(body="", content_type="text/html"),
    }
    scripted = ScriptedService(
        tablet, url, tuyeres=["T1"], strands=["S1"], soft_sensors=sensors, responses=responses
    )
    scripted.send_alarm("T1", "pci-blockage", message=MESSAGE)
    routes = tablet.locator("header nav a").evaluate_all("links => links.map(link => link.hash)")
    assert len(routes) == 11
    for route in [*routes, "#/audit", "#/alarm/T1", "#/layout/S1"]:
        tablet.goto(f"{url}/{route}")
        scripted.advance_clock(2)
        controls = tablet.locator(":is(button, .button, select, header nav a):visible")
        heights = controls.evaluate_all("nodes => nodes.map(node => node.offsetHeight)")
        assert min(heights) >= MIN_TARGET_PX, route
        overflows = "nodes => nodes.some(node => node.scrollWidth > node.clientWidth)"
        assert not tablet.locator("html, main").evaluate_all(overflows), route
