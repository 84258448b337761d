from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.service.harness import Service

CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
# Bounds a hung test; it is not a performance assertion.
TIMEOUT_MS = 90_000


# Module scope: Playwright occupies this thread's event loop, which other tests need.
@pytest.fixture(scope="module")
def browser(program):
    chromium = program("chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        instance = playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)
        yield instance
        instance.close()


@pytest.fixture(scope="package")
def url(tmp_path_factory):
    """A service without sources, which serves the page to the tests that script the API."""
    with Service(tmp_path_factory.mktemp("pages"), "") as service:
        yield service.url


# Both depend on `serve`, so that the page closes before the service that it polls is stopped.
@pytest.fixture
def page(browser, serve):
    with _open_page(browser, viewport={"width": 1366, "height": 768}) as page:
        yield page


@pytest.fixture
def tablet(browser, serve):
    with _open_page(browser, viewport={"width": 768, "height": 1024}, has_touch=True) as page:
        yield page


@contextmanager
def _open_page(browser, **options):
    """A page that must log no error and send no request to another host.

    Chromium logs each failed request; `with page.allow_network_errors():` permits only those.
    """
    context = browser.new_context(timezone_id="Asia/Tokyo", **options)
    context.set_default_timeout(TIMEOUT_MS)
    page = context.new_page()
    errors, allowed_prefixes, requested_urls = [], [], []

    def record_console_error(message):
        if message.type == "error" and not message.text.startswith(tuple(allowed_prefixes)):
            errors.append(f"{message.text} ({message.location['url']})")

    @contextmanager
    def allow_network_errors():
        allowed_prefixes[:] = ["Failed to load resource", "WebSocket connection to"]
        yield
        allowed_prefixes.clear()

    page.allow_network_errors = allow_network_errors
    page.on("console", record_console_error)
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requested_urls.append(request.url))
    yield page
    context.close()
    assert not errors
    assert {urlsplit(url).hostname for url in requested_urls} <= {"127.0.0.1", None}
