"""The demo's strand and soft sensor, on a plant with no furnace."""

import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.service.harness import STEELSIGHT, Service


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    service = Service(tmp_path_factory.mktemp("caster"), "")
    service.command = [STEELSIGHT, *f"demo --tuyeres 0 --strands 1 --port {service.port}".split()]
    with service:
        yield service


def test_a_strand_shows_its_fields_profile_and_trend(page, demo):
    page.goto(demo.url)
    menu = ["Overview", "Strands", "Billets", "Soft sensors", "Cameras", "Trends", "Alarms"]
    menu += ["History", "Report", "Service"]
    expect(page.locator("header nav a")).to_have_text(menu)
    expect(page.locator(".linked-sensor")).to_contain_text(re.compile(r"\d{3,4} °C"))
    page.get_by_role("link", name="S1", exact=True).click()

    page.get_by_role("img", name="After dehazing").hover()
    expect(page.locator("output")).to_have_text([re.compile(r"\d{3,4}\.\d °C")] * 2)
    expect(page.locator(".colour-bar")).to_contain_text(re.compile(r"\d{3}"))
    polyline_pattern = re.compile(r"^M[\d. ]+L")
    profile, trend = (page.get_by_role("img", name=name) for name in ("Cross profile", "Trend"))
    expect(profile.locator(".line")).to_have_attribute("d", polyline_pattern)
    for kind in ("measured", "predicted"):
        expect(trend.locator(f".line.{kind}")).to_have_attribute("d", re.compile("L"))


def test_the_cursor_reads_the_pixel_under_it_in_either_unit(page, demo):
    rows, columns = np.indices((20, 50), dtype=np.float32)
    field_k = 1200 + rows + 2 * columns
    field_k[:, 0] = np.nan

    def serve_field(route):
        file = io.BytesIO()
        np.save(file, field_k - 30 * ("raw=true" in route.request.url))
        route.fulfill(body=file.getvalue())

    page.route("**/field.npy?*", serve_field)
    page.goto(f"{demo.url}/#/strands")
    dehazed_image = page.get_by_role("img", name="After dehazing")
    expect(dehazed_image).to_be_visible()

    def hover_pixel(row, column):
        box = dehazed_image.bounding_box()
        x, y = (column + 0.5) / 50 * box["width"], (row + 0.5) / 20 * box["height"]
        dehazed_image.hover(position={"x": x, "y": y})

    page.get_by_role("button", name="K", exact=True).click()
    hover_pixel(5, 40)
    expect(page.locator("output")).to_have_text(["1255.0 K", "1285.0 K"])
    dehazed_image.press("ArrowLeft")
    expect(page.locator("output")).to_have_text(["1253.0 K", "1283.0 K"])
    hover_pixel(5, 0)
    expect(page.locator("output")).to_have_text(["—", "—"])

    page.reload()
    expect(page.locator(".primary-value b")).to_contain_text(re.compile(r"1\d{3} K"))
    page.get_by_role("button", name="°C").click()
    hover_pixel(5, 40)
    expect(page.locator("output").last).to_have_text(re.compile(r"1011\.[89] °C"))
