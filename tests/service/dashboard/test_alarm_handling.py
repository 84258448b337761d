"""Alarm handling in the browser, against a real service with video file sources."""

import csv
import re

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.locators import get_button, get_property, save_download
from tests.service.faults import film_tuyere
from tests.service.harness import Service, wait_until

TABLES = """
[[tuyere]]
id = "T1"
source = "sim://tuyere?seed=1&blocks_at_s=4"

[[tuyere]]
id = "T2"
source = "flowing.mp4"
loop = true

[[tuyere]]
id = "T3"
source = "flowing.mp4"

[[tuyere]]
id = "T4"
source = "flowing.mp4"
"""
MARKUP = "=<img src=x onerror=alert(1)> purged, DÜSE 高炉"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """T1's lance blocks, and the videos of T3 and T4 end together."""
    directory = tmp_path_factory.mktemp("furnace")
    film_tuyere(directory / "flowing.mp4", 4)
    with Service(directory, TABLES, server="video_workers = 1") as service:
        yield service


def click_button(page, name):
    get_button(page, name).click()


def confirm_action(page, button, reason):
    click_button(page, button)
    page.get_by_label("Reason").fill(reason)
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.keyboard.press("Enter")


def test_a_blockage_from_alarm_through_clip_to_acknowledgement(page, service):
    page.goto(service.url)
    row = page.locator("footer tr", has_text="Lance blocked")
    expect(row).to_contain_text("Unacknowledged")
    expect(page).to_have_title(re.compile("new alarm"))
    marker = page.get_by_role("link", name=re.compile("^T1: Blocked"))
    expect(marker).to_contain_text("✕")
    expect(marker.get_by_role("img", name="high priority")).to_be_visible()

    row.get_by_role("link", name="Open").click()
    expect(page.get_by_role("img", name="Live image of T1")).to_be_visible()
    video = page.locator("video")
    wait_until(
        lambda: video.evaluate("v => v.currentTime > 0.2 && v.videoWidth"), "the clip to play"
    )
    assert video.evaluate("v => v.duration") > 5

    page.get_by_label("Comment").fill(MARKUP)
    click_button(page, "Acknowledge")
    expect(get_property(page, "State")).to_have_text("Acknowledged")
    expect(page.locator(".audit tr", has_text="Acknowledge")).to_contain_text(MARKUP)
    click_button(page, "True alarm")
    expect(page.get_by_role("button", name="True alarm")).to_have_attribute("aria-pressed", "true")
    assert service.alarms(source="T1", state="acknowledged", verdict="true", comment=MARKUP)

    page.get_by_label("Shelve duration").select_option("for 15 minutes")
    click_button(page, "Shelve")
    expect(row).to_have_count(0)
    expect(page.locator("footer")).to_contain_text("1 shelved or suppressed")
    # Shelving silences the alarm, but the lance is still blocked.
    expect(page.get_by_role("heading", name="T1 now")).to_contain_text("Blocked")
    assert service.get("/v1/history/audit", source="T1")[0]["detail"] == "for 900 s"
    click_button(page, "Unshelve")
    expect(row).to_contain_text("Acknowledged")

    page.get_by_role("link", name="History").click()
    page.get_by_label("Search").fill("no such words")
    expect(page.get_by_role("status")).to_have_text("0 alarms")
    with page.expect_response(lambda response: "lance+BLOCKED" in response.url):
        page.get_by_label("Search").fill("lance BLOCKED düse 高炉")
    expect(page.locator("main tbody tr")).to_contain_text([MARKUP])
    name, content = save_download(page, page.get_by_role("link", name="Export CSV"))
    assert re.fullmatch(r"steelsight-alarms.*\.csv", name)
    assert content.startswith(b"\xef\xbb\xbf")
    (exported,) = csv.DictReader(content.decode("utf-8-sig").splitlines())
    assert (exported["kind"], exported["comment"]) == ("pci-blockage", f"'{MARKUP}")


def test_simultaneous_camera_faults_share_a_row_and_an_acknowledgement(page, service):
    page.goto(f"{service.url}/#/alarms")
    row = page.locator("main tr", has_text="Simultaneous fault: T3, T4")
    expect(row).to_contain_text("2 sources")
    row.get_by_role("button", name="Acknowledge").click()
    for source in ("T3", "T4"):
        service.wait_for_alarm(source=source, kind="camera-fault", state="acknowledged")
    expect(row.get_by_role("cell", name="Acknowledged", exact=True)).to_be_visible()

    page.goto(f"{service.url}/#/furnace/T3")
    expect(page.get_by_text("No image")).to_be_visible()
    expect(get_property(page, "Coal plume")).to_have_text("—")


def test_an_acknowledged_alarm_is_not_new_after_a_time_out_of_service(page, service):
    alarm = service.wait_for_alarm(source="T1", kind="pci-blockage")
    service.post(f"/v1/alarms/{alarm['id']}/ack")
    page.goto(f"{service.url}/#/furnace/T1")
    for button, state in [
        ("Take out of service…", "Out of service"),
        ("Return to service…", "Blocked"),
    ]:
        confirm_action(page, button, "Camera cleaned")
        expect(page.get_by_role("heading", name="T1")).to_contain_text(state)
    row = page.locator("footer tr", has_text="Lance blocked")
    expect(row.get_by_role("cell", name="Acknowledged", exact=True)).to_be_visible()
    assert [listed["id"] for listed in service.alarms(source="T1", kind="pci-blockage")] == [
        alarm["id"]
    ]


def test_relearning_a_blocked_tuyere_needs_an_override_with_a_reason(page, service):
    alarm = service.wait_for_alarm(source="T1", kind="pci-blockage")
    page.goto(f"{service.url}/#/furnace/T1")
    with page.allow_network_errors():
        confirm_action(page, "Relearn…", "")
        dialog = page.get_by_role("dialog", name="Override")
        expect(dialog).to_contain_text("T1 has an active alarm: Lance blocked")
    page.keyboard.press("Enter")
    expect(dialog).to_be_visible()
    assert service.get(f"/v1/alarms/{alarm['id']}")["active"]

    dialog.get_by_label("Reason").fill("Lance withdrawn")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("T1 has discarded its baseline")
    expect(get_property(page, "Relearned")).to_be_visible()
    page.goto(f"{service.url}/#/alarm/{alarm['id']}")
    expect(get_property(page, "Ended by")).to_have_text("Override (local)")


def test_maintenance_is_confirmed_and_audited(page, service):
    page.goto(f"{service.url}/#/furnace/T2")
    click_button(page, "Relearn…")
    page.get_by_role("button", name="Cancel").click()
    for button, state in [
        ("Take out of service…", "Out of service"),
        ("Relearn…", "Out of service"),
        ("Return to service…", "Flowing"),
    ]:
        confirm_action(page, button, "Lance change")
        expect(page.get_by_role("heading", name="T2")).to_contain_text(state)

    for name in ("History", "Audit trail"):
        page.get_by_role("link", name=name).click()
    page.get_by_role("search").get_by_label("Source").select_option("T2")
    expected_actions = ["In service", "Relearn", "Out of service"]
    expect(page.locator("main tbody tr")).to_have_text(
        [re.compile(f"localT2{action}Lance change") for action in expected_actions]
    )


def test_the_shift_report_is_shown_exported_and_printed(page, service):
    service.wait_for_alarm(source="T3", kind="camera-fault")
    page.goto(f"{service.url}/#/report")
    report = page.frame_locator("iframe").locator("body")
    expect(report).to_contain_text("Camera fault")
    name, content = save_download(page, page.get_by_role("link", name="Export CSV"))
    assert re.fullmatch(r"steelsight-shift.*\.csv", name)
    assert b"T3" in content
    report.evaluate("() => { window.print = () => (document.body.id = 'printed') }")
    click_button(page, "Print")
    expect(report).to_have_id("printed")

    with page.allow_network_errors():
        page.get_by_label("From date").fill("2001-01-01")
        expect(page.get_by_role("status")).to_contain_text("days")
    expect(page.locator("iframe")).to_be_hidden()
    click_button(page, "Last 12 h")
    expect(report.get_by_text("Camera fault").first).to_be_visible()


def test_both_page_urls_have_the_content_security_policy(service):
    for path in ("/", "/dashboard/index.html"):
        assert "default-src 'self'" in service.http.get(path).headers["content-security-policy"]
