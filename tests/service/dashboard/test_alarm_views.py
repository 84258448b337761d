"""The alarm list, footer, detail and history, against a scripted service."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect

from tests.service.dashboard.locators import get_button, get_property
from tests.service.dashboard.scripted_service import START_TIME, ScriptedService
from tests.service.faults import film_tuyere


def open_alarm(page, url, responses=None, **fields):
    scripted = ScriptedService(page, url, tuyeres=["A"], responses=responses)
    scripted.send_alarm("A", "pci-blockage", **fields)
    scripted.advance_clock()
    page.goto(f"{url}/#/alarm/A")
    scripted.wait_for_text("h2", "A: Lance blocked")
    return scripted


def test_the_footer_sorts_by_urgency_and_uses_the_defined_labels(page, url):
    scripted = ScriptedService(page, url, tuyeres=list("ABCDE"))
    scripted.send_alarm("A", "raceway-dark", state="acknowledged")
    scripted.send_alarm("B", "pci-low")
    scripted.send_alarm("C", "temperature-high", message="The surface is at 1100 °C (1373 K)")
    scripted.send_alarm("D", "pci-blockage", state="suppressed")
    scripted.wait_for_text("footer", "1 shelved or suppressed")
    assert page.locator("footer td b").all_text_contents() == ["C", "B", "A"]
    assert "is at 1100 °C (1373 K)" in page.locator("footer").inner_text()
    assert "C, Temperature high" in page.locator("[aria-live]").text_content()


def test_ended_alarms_do_not_displace_an_active_one_from_the_footer(page, url):
    scripted = ScriptedService(page, url, tuyeres=list("ABCD"))
    scripted.send_alarm("D", "pci-blockage")
    for source in "ABC":
        scripted.send_alarm(source, "raceway-dark", active=False, state="returned-unacknowledged")
    scripted.wait_for_text("footer", "1 more not shown")
    expect(page.locator("footer tbody tr").first).to_contain_text("DLance blocked")
    expect(page.locator("footer tbody tr").nth(2)).to_be_in_viewport(ratio=0.95)


def test_the_tone_repeats_until_the_alarm_is_acknowledged(page, url):
    scripted = ScriptedService(page, url, tuyeres=["A"])
    page.get_by_role("button", name="Sound off").click()
    page.evaluate("() => { OscillatorNode.prototype.stop = () => (window.beeps += 1) }")

    def count_beeps():
        scripted.advance_clock()
        page.evaluate("window.beeps = 0")
        scripted.advance_clock(4)
        return page.evaluate("window.beeps")

    assert not count_beeps()
    scripted.send_alarm("A", "pci-blockage")
    assert count_beeps()
    scripted.send_alarm("A", "pci-blockage", state="acknowledged")
    assert not count_beeps()


def test_a_clip_that_failed_in_an_outage_plays_afterwards(page, url, tmp_path):
    film_tuyere(tmp_path / "clip.mp4", 1)
    with page.allow_network_errors():
        scripted = open_alarm(page, url, {"alarms/A/clip.mp4": lambda r: r.abort()}, clip=True)
        scripted.wait_for_text(".clip-status", "Retrying")
        scripted.responses["alarms/A/clip.mp4"] = lambda r: r.fulfill(path=tmp_path / "clip.mp4")
        scripted.advance_until(lambda: page.locator("video").evaluate("video => video.videoWidth"))
    scripted.advance_until(page.locator("video").is_visible)


def test_a_deleted_clip_is_reported_as_deleted(page, url):
    with page.allow_network_errors():
        open_alarm(page, url, clip=True).wait_for_text(".clip-status", "has been deleted")


def test_an_alarm_that_no_longer_exists_is_not_shown_as_active(page, url):
    scripted = open_alarm(page, url)
    expect(get_property(page, "Ended")).to_contain_text("active for")
    # The service returns with another data directory.
    scripted.alarms.clear()
    with page.allow_network_errors():
        scripted.advance_clock(8, skipped_ids={"A"})
        scripted.wait_for_text("main", "There is no alarm “A”")
    expect(page.locator("footer")).to_contain_text("No alarms")


def test_an_unconfirmed_action_is_confirmed_once_it_has_taken_effect(page, url):
    scripted = open_alarm(page, url, {"alarms/A/shelve": lambda route: route.abort()})
    with page.allow_network_errors():
        get_button(page, "Shelve").click()
        scripted.wait_for_text("#notice", "Could not confirm the request to shelve")
    scripted.advance_clock(3)
    expect(page.locator("#notice")).to_contain_text("Could not confirm")
    until = START_TIME + timedelta(days=1)
    scripted.send_alarm("A", "pci-blockage", state="shelved", shelved_until=until)
    scripted.wait_for_text("#notice", "The request to shelve took effect")

    page.get_by_role("link", name="Alarms", exact=True).click()
    scripted.wait_for_text("main", "Shelved until 05-10 21:00")


@pytest.mark.parametrize(
    ("button", "action"),
    [
        ("Acknowledge", "ack"),
        ("Shelve", "shelve"),
        ("True alarm", "verdict"),
        ("Add comment", "comment"),
    ],
)
def test_a_double_click_or_a_repeated_key_sends_one_action(page, url, button, action):
    pending_routes = []
    scripted = open_alarm(page, url, {f"alarms/A/{action}": pending_routes.append})
    page.get_by_label("Comment").fill("Purged")
    get_button(page, button).dblclick()
    page.keyboard.press("Enter")
    scripted.advance_until(lambda: pending_routes)
    pending_routes[0].fulfill(json={})
    expect(page.get_by_label("Comment")).to_have_value("")
    # The second click of a double click can also come after the response.
    get_button(page, button).dispatch_event("click", {"detail": 2})
    scripted.advance_clock(2)
    assert len(pending_routes) == 1


def test_a_date_alone_is_a_whole_day_and_a_minute_includes_its_seconds(page, url):
    scripted = ScriptedService(page, f"{url}/#/history", tuyeres=["A"])

    def wait_for_request(**expected):
        def is_sent():
            requests = scripted.get_requests("GET", "history/alarms")
            return requests and expected.items() <= requests[-1].items()

        scripted.advance_until(is_sent)

    page.get_by_label("From time").fill("06:00")
    scripted.wait_for_text("[role=status]", "From needs a date")
    page.get_by_label("From time").fill("")
    for label in ("From date", "To date"):
        page.get_by_label(label).fill("2031-05-09")
    wait_for_request(start="2031-05-08T15:00:00.000Z", end="2031-05-09T14:59:59.999Z")
    page.get_by_label("To time").fill("06:58")
    page.get_by_label("Search").fill("Düse & 高炉?")
    wait_for_request(end="2031-05-08T21:58:59.999Z", text="Düse & 高炉?")

    scripted.requests.clear()
    scripted.reload_page()
    wait_for_request(end="2031-05-08T21:58:59.999Z", text="Düse & 高炉?")
    for name in ("Audit", "History"):
        page.get_by_role("link", name=name).click()
    expect(page.get_by_label("Search")).to_have_value("Düse & 高炉?")
