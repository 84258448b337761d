"""The views, against a scripted service and with a fake browser clock."""

import itertools
import math
import re

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.scripted_service import ScriptedService


def generate_ids(count):
    return [f"BF2-T{n:02}" for n in range(1, count + 1)]


def get_marker_label(page, name):
    return page.locator(f".tuyere[aria-label^='{name}:']").get_attribute("aria-label")


@pytest.mark.parametrize("count", [1, 42, 64])
def test_every_tuyere_has_a_separate_marker_and_an_untruncated_label(page, url, count):
    ScriptedService(page, url, tuyeres=generate_ids(count))
    tuyeres = page.locator(".tuyere")
    assert tuyeres.last.inner_text().strip() == f"T{count:02}"
    boxes = tuyeres.evaluate_all(
        "nodes => nodes.map(node => node.getBoundingClientRect().toJSON())"
    )
    viewport = page.locator("main").bounding_box()
    assert len(boxes) == count
    for box in boxes:
        assert box["width"] > 30
        assert viewport["y"] < box["top"] < box["bottom"] < viewport["y"] + viewport["height"]
    for left, right in itertools.combinations(boxes, 2):
        assert math.dist((left["x"], left["y"]), (right["x"], right["y"])) >= left["height"]
    names_fit = "names => names.every(name => name.scrollWidth <= name.clientWidth)"
    assert page.locator(".tuyere .name").evaluate_all(names_fit)


def test_arrow_keys_move_the_focus_within_the_ring(page, url):
    ScriptedService(page, url, tuyeres=["A", "B", "Süd"])
    page.get_by_label("Bars of the ring").focus()
    for key in ("Tab", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("heading", name="Süd")).to_be_visible()


def test_each_state_has_its_own_label_and_symbol(page, url):
    states = {
        "Flowing": {},
        "Blocked": {"state": "blocked"},
        "Dark": {"state": "dark", "quality": "bad"},
        "Stopped": {"state": "off", "quality": "uncertain"},
        "Uncertain": {"quality": "uncertain"},
        "No reading": {"state": "unknown", "quality": "bad"},
        "Out of service": {"state": "off", "quality": "bad", "in_service": False},
    }
    scripted = ScriptedService(page, url, tuyeres=list("ABCDEFG"))
    for name, fields in zip("ABCDEFG", states.values(), strict=True):
        scripted.update_status(name, **fields)
    scripted.advance_until(lambda: "Out of service" in get_marker_label(page, "G"))
    assert [get_marker_label(page, name)[3:] for name in "ABCDEFG"] == list(states)
    assert len(set(page.locator(".symbol").all_inner_texts())) == len(states)
    assert page.locator(".ring-summary b").inner_text() == "1 of 7"


def test_a_source_without_updates_becomes_stale(page, url):
    scripted = ScriptedService(page, url, tuyeres=["A", "B"])
    scripted.advance_clock(2, skipped_ids={"B"})
    assert get_marker_label(page, "B") == "B: Flowing"
    scripted.advance_clock(2, skipped_ids={"B"})
    assert [get_marker_label(page, name) for name in "AB"] == ["A: Flowing", "B: Stale"]
    # The service's time, in the browser's zone.
    assert page.locator(".connection-status").inner_text().startswith("Live 21:0")


def test_delayed_readings_are_stale(page, url):
    scripted = ScriptedService(page, url, tuyeres=["A"])
    scripted.advance_clock(2, delay_s=10)
    assert get_marker_label(page, "A") == "A: Stale"


def test_images_are_fetched_only_while_visible(page, url):
    scripted = ScriptedService(page, f"{url}/#/cameras", tuyeres=generate_ids(66))

    def collect_image_requests():
        scripted.advance_clock(2)
        page.wait_for_timeout(300)
        scripted.image_requests.clear()
        scripted.advance_clock(4)
        page.wait_for_timeout(300)
        return set(scripted.image_requests)

    scripted.advance_until(lambda: "BF2-T44" in scripted.image_requests)
    assert "BF2-T66" not in scripted.image_requests
    page.get_by_role("link", name="Alarms", exact=True).click()
    assert not collect_image_requests()
    page.get_by_role("link", name="Furnace").click()
    scripted.advance_until(lambda: scripted.image_requests)
    assert set(scripted.image_requests) == {"BF2-T01"}
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true}) && null")
    assert not collect_image_requests()


def test_a_plant_of_only_soft_sensors_keeps_their_own_units(page, url):
    sensors = {
        "butane": {"prediction": 0.2345, "low": 0.21, "high": 0.26, "unit": "<i>mol</i>"},
        "exit": {"prediction": 1832, "low": 1814, "high": 1850, "unit": "deg F"},
        "idle": {"quality": "bad", "reason": "speed is stale"},
    }
    ScriptedService(page, url, soft_sensors=sensors)
    assert page.locator("header nav a").first.inner_text() == "Soft sensors"
    assert page.locator(".primary-value b").all_inner_texts() == ["0.23 <i>mol</i>", "1000 °C", "—"]
    assert page.get_by_text("Speed is stale").is_visible()


def test_one_list_has_everything_that_needs_attention_with_its_reason(page, url):
    scripted = ScriptedService(page, url, tuyeres=list("ABC"), strands=["S1", "S2"])
    expect(page.get_by_role("link", name="attention")).to_have_count(0)
    scripted.update_status("S1", quality="uncertain", reason="the window is fouled")
    scripted.update_status("A", quality="bad", in_service=False, reason="out of service")
    scripted.update_status("B", state="blocked")
    scripted.send_alarm("B", "pci-blockage", state="shelved", shelved_until=scripted.now)
    problem = {"source": None, "code": "storage", "message": "the disk is full"}
    scripted.health["problem_details"] = [problem]
    scripted.wait_for_text("header", "Attention: 4")
    page.get_by_role("link", name="attention").click()
    expect(page.locator(".attention tbody tr")).to_have_text(
        [
            re.compile("Service.*The disk is full"),
            re.compile(r"B.*Blocked.*Lance blocked \(shelved\)"),
            re.compile("S1.*Uncertain.*The window is fouled"),
            re.compile("A.*Out of service"),
        ]
    )

    page.get_by_role("link", name="Cameras").click()
    expect(page.locator(".tile > b")).to_have_text(["S1", "S2", "A", "B", "C"])
    expect(page.locator(".tile").first).to_contain_text("~ 1000 °C")
    scripted.advance_until(page.get_by_role("img", name="Live image of S2").is_visible)


@pytest.mark.parametrize("device", ["page", "tablet"])
def test_long_ids_keep_their_number(request, browser, device, url):
    page = request.getfixturevalue(device)
    ids = ["BlastFurnace2_North_Tuyere_07_cam1", "BlastFurnace2_South_Tuyere_22_cam1", "Spare-31"]
    scripted = ScriptedService(page, url, tuyeres=ids)
    assert page.locator(".tuyere .name").all_inner_texts() == ["07", "22", "31"]
    scripted.send_alarm(ids[1], "pci-blockage")
    page.get_by_role("link", name="Cameras").click()
    scripted.wait_for_text("footer", "Lance blocked")
    for number in (page.locator("footer .key"), page.locator(".tile .key").nth(1)):
        expect(number).to_have_text("22")
        expect(number).to_be_in_viewport(ratio=0.99)


def test_an_unknown_address_shows_no_other_source(page, url):
    scripted = ScriptedService(page, url, tuyeres=["A"], strands=["S1"])
    for route, text in [
        ("furnace/B", "There is no tuyere “B”"),
        ("strands/A", "There is no strand “A”"),
        ("layout/%E0%A4%A", "There is no camera"),
        ("soft-sensors/exit", "There is no view"),
        ("trends/constructor", "There is no trend"),
        ("alarm", "Current alarms"),
    ]:
        page.goto(f"{url}/#/{route}")
        scripted.wait_for_text("main", text)
        assert not page.locator(".property-list").count()


def test_only_a_critical_alarm_takes_precedence_over_a_bad_reading(page, url):
    scripted = ScriptedService(page, url, tuyeres=["A", "B"])
    for source_id, kind in (("A", "camera-fault"), ("B", "tuyere-obstructed")):
        scripted.update_status(source_id, quality="bad", state="unknown")
        scripted.send_alarm(source_id, kind)
    scripted.wait_for_text(".ring-summary", "! Tuyere obstructed: B")
    expect(page.locator(".ring-summary li").last).to_have_text("? No reading: A")
