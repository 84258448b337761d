"""The layout editor's lines, checked by the plant file's own models."""

import tomllib

import pytest
from playwright.sync_api import expect

from inference.billet.settings import BilletSettings
from inference.tuyere.settings import TuyereSettings
from tests.service.dashboard.locators import get_button
from tests.service.dashboard.scripted_service import ScriptedService


def open_editor(page, url, collection, layout):
    options = {collection: ["C1"], "responses": {f"{collection}/C1/layout": layout}}
    scripted = ScriptedService(page, f"{url}/#/layout/C1", **options)
    scripted.advance_until(page.get_by_role("img", name="Live image of C1").is_visible)
    return scripted


def drag_pointer(page, start, end, *, touch=False):
    surface = page.get_by_label("Drawing surface")
    surface.scroll_into_view_if_needed()
    box = surface.bounding_box()
    start_px, end_px = (
        {"x": box["x"] + x * box["width"], "y": box["y"] + y * box["height"]}
        for x, y in (start, end)
    )
    if touch:
        session = page.context.new_cdp_session(page)
        events = [("touchStart", [start_px]), ("touchMove", [end_px]), ("touchEnd", [])]
        for event_type, points in events:
            session.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": points})
    else:
        page.mouse.move(**start_px)
        page.mouse.down()
        page.mouse.move(**end_px)
        page.mouse.up()


def read_settings(scripted, model):
    scripted.advance_clock()
    return model(**tomllib.loads(scripted.page.get_by_label("Plant file lines").input_value()))


def get_edges(rectangle):
    return [rectangle.left, rectangle.top, rectangle.right, rectangle.bottom]


def test_a_strands_crop_geometry_and_regions_become_valid_lines(page, url):
    whole_frame = {"left": 0, "top": 0, "right": 1, "bottom": 1}
    regions = {"top": whole_frame | {"bottom": 0.5}, "edge": whole_frame | {"across_mm": [0, 20]}}
    scripted = open_editor(page, url, "strands", {"regions": regions, "travel": "up"})
    expect(page.get_by_role("status")).to_contain_text("edge is in millimetres")
    drag_pointer(page, (0.9, 0.8), (0.1, 0.2))

    get_button(page, "Geometry").click()
    drag_pointer(page, (0.2, 0.3), (0.7, 0.7))
    drag_pointer(page, (0.7, 0.7), (0.25, 0.35))
    scripted.wait_for_text("[role=status]", "convex")
    drag_pointer(page, (0.25, 0.35), (0.8, 0.75))
    scripted.wait_for_text("[role=status]", "width and length")
    page.get_by_label("Width").fill("150")
    page.get_by_label("Length").fill("400.5")

    name = 'Düse "4" <b>'
    page.get_by_label("New region").fill(name)
    page.keyboard.press("Enter")
    drag_pointer(page, (0.4, 0.4), (0.6, 0.5))
    page.get_by_label("Corner 2", exact=True).press("Shift+ArrowRight")

    settings = read_settings(scripted, BilletSettings)
    assert get_edges(settings.crop) == pytest.approx([0.1, 0.2, 0.9, 0.8], abs=0.005)
    # The steel travels up, so the upstream corners are the lower ones.
    coordinates = [value for corner in settings.geometry.corners for value in corner]
    assert coordinates == pytest.approx([0.8, 0.75, 0.2, 0.7, 0.2, 0.3, 0.7, 0.3], abs=0.005)
    assert (settings.geometry.width_mm, settings.geometry.length_mm) == (150, 400.5)
    assert get_edges(settings.regions[name]) == pytest.approx([0.4, 0.4, 0.62, 0.5], abs=0.005)
    assert (settings.regions["top"].bottom, settings.regions["edge"].across_mm) == (0.5, (0, 20))

    get_button(page, f"Remove {name}").click()
    assert read_settings(scripted, BilletSettings).regions.keys() == {"top", "edge"}


def test_a_tuyeres_crop_in_pixels_is_redrawn_by_touch(tablet, url):
    crop = {"left": 160, "top": 0, "right": 320, "bottom": 120}
    scripted = open_editor(tablet, url, "tuyeres", {"crop": crop})
    tablet.get_by_label("Drawing surface").tap(position={"x": 50, "y": 200})
    assert get_edges(read_settings(scripted, TuyereSettings).crop) == [0.5, 0, 1, 0.5]
    drag_pointer(tablet, (0.1, 0.3), (0.4, 0.9), touch=True)
    edges = get_edges(read_settings(scripted, TuyereSettings).crop)
    assert edges == pytest.approx([0.1, 0.3, 0.4, 0.9], abs=0.005)
