"""Locators and gestures common to the browser tests."""


def get_button(page, name):
    return page.get_by_role("main").get_by_role("button", name=name, exact=True)


def get_property(page, name):
    return page.locator(f".property-list div:has(dt:text-is('{name}')) dd")


def get_position(locator, x_fraction, y_fraction=0.5):
    """The `position` argument of a click, hover or tap."""
    box = locator.bounding_box()
    return {"x": x_fraction * box["width"], "y": y_fraction * box["height"]}


def save_download(page, locator):
    """Click `locator`, and return the download's file name and bytes."""
    with page.expect_download() as download:
        locator.click()
    return download.value.suggested_filename, download.value.path().read_bytes()
