"""Reloading the plant file of a real service while the page is open."""

import re

from playwright.sync_api import expect

from tests.service.dashboard.locators import get_button, get_property
from tests.service.faults import film_tuyere


def build_tables(*ids, keys=""):
    return "".join(
        f'[[tuyere]]\nid = "{id}"\nsource = "{id}.mp4"\nloop = true\n{keys}\n' for id in ids
    )


def test_the_page_reloads_the_plant_file_and_follows_its_sources(page, serve, tmp_path):
    film_tuyere(tmp_path / "T1.mp4", 2)
    for name in ("T2", "T3"):
        (tmp_path / f"{name}.mp4").hardlink_to(tmp_path / "T1.mp4")
    service = serve(build_tables("T2", "T3"))
    page.goto(f"{service.url}/#/service")
    expect(page.get_by_text("The file matches")).to_be_visible()

    def confirm_reload():
        get_button(page, "Reload…").click()
        page.get_by_role("button", name="Reload the plant file").click()

    service.write_plant_file(build_tables("T2", keys="lop = 1"))
    with page.allow_network_errors():
        confirm_reload()
        expect(page.locator("#notice")).to_contain_text(re.compile("Could not reload.*lop", re.S))
    expect(page.locator(".attention")).to_contain_text("is invalid")

    service.write_plant_file(build_tables("T1", "T2"))
    confirm_reload()
    expect(get_property(page, "Added")).to_have_text("T1")
    expect(get_property(page, "Removed")).to_have_text("T3")
    expect(page.get_by_text("The file matches")).to_be_visible()

    page.goto(f"{service.url}/#/furnace/T2")
    expect(page.locator(".tuyere .name")).to_have_text(["T1", "T2"])
    # Another client reloads, and an image request for T2 may be in flight.
    service.write_plant_file(build_tables("T3", "T1", keys="crop = { right = 0.9 }"))
    with page.allow_network_errors():
        service.post("/v1/config/reload")
        expect(page.locator(".tuyere .name")).to_have_text(["T3", "T1"])
        expect(page.get_by_text("There is no tuyere “T2”")).to_be_visible()
        page.goto(f"{service.url}/#/layout/T3")
        expect(page.get_by_role("img", name="Live image of T3")).to_be_visible()
    lines = page.get_by_label("Plant file lines")
    expect(lines).to_have_value("crop = { left = 0, top = 0, right = 0.9, bottom = 1 }")
