"""The page against a real service that is killed, is suspended, or requires tokens."""

import re

from playwright.sync_api import expect

TUYERE = '[[tuyere]]\nid = "T1"\nsource = "sim://tuyere"\n'


def expect_live(page):
    expect(page.get_by_role("heading", name="T1")).to_contain_text("Flowing")
    expect(page.get_by_role("img", name="Live image of T1")).to_be_visible()
    expect(page.locator("dd").first).to_have_text(re.compile(r"\d+ px"))
    expect(page.get_by_text("Connection lost")).to_have_count(0)


def expect_stale(page):
    expect(page.get_by_text("Connection lost")).to_be_visible()
    assert set(page.locator("dd").all_inner_texts()) == {"—"}
    assert "Stale" in page.get_by_role("heading", name="T1").inner_text()
    assert page.get_by_role("link", name="T1: Stale").is_visible()
    assert page.get_by_text("No image").is_visible()
    assert not page.locator("canvas").is_visible()
    assert "Alarms unknown" in page.locator("footer").inner_text()
    assert page.get_by_role("button", name="Relearn").is_disabled()
    assert page.title().startswith("NOT LIVE")


def test_the_page_goes_stale_when_the_service_is_killed_or_suspended_and_recovers(page, serve):
    service = serve(TUYERE)
    page.goto(service.url)
    expect_live(page)

    with page.allow_network_errors():
        service.kill()
        expect_stale(page)
        service.start()
        expect_live(page)

        # Its sockets stay open, so only the page's timeout can detect it.
        service.process.suspend()
        expect_stale(page)
        service.process.resume()
        expect_live(page)
    expect(page.locator(".interval.bad").first).to_be_visible()


def test_signing_in_as_a_viewer_and_as_an_operator(page, serve, steelsight):
    service = serve(TUYERE, server="require_tokens = true")

    def submit_token(token):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")

    def create_token(name, role):
        result = steelsight("token", "create", service.plant_file, name, "--role", role)
        return f" {result.stdout.strip()} "

    page.goto(service.url)
    with page.allow_network_errors():
        submit_token("wrong ✗")
        expect(page.get_by_text("The token is not valid")).to_be_visible()

    submit_token(create_token("Vera", "viewer"))
    expect_live(page)
    expect(page.get_by_text("Vera (view only)")).to_be_visible()
    expect(page.get_by_role("button", name="Relearn")).to_be_disabled()

    # An image request may be in flight when the cookie is deleted.
    with page.allow_network_errors():
        page.get_by_role("button", name="Sign out").click()
        submit_token(create_token("<b>Omar</b>", "operator"))
        expect(page.get_by_role("button", name="Relearn")).to_be_enabled()
    page.reload()
    expect(page.get_by_text("<b>Omar</b>")).to_be_visible()

    with page.allow_network_errors():
        steelsight("token", "revoke", service.plant_file, "<b>Omar</b>")
        expect(page.get_by_text("Signed out")).to_be_visible()
        expect(page.get_by_label("Token")).to_be_visible()
        page.goto("about:blank")
