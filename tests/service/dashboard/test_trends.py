"""Reading, comparing and exporting trends, against a scripted service."""

import csv
import re

from playwright.sync_api import expect

from tests.service.dashboard.locators import get_button, get_position, save_download
from tests.service.dashboard.scripted_service import ScriptedService, build_history


def wait_for_line(scripted, selector, point_count):
    line = scripted.page.locator(selector)
    scripted.advance_until(
        lambda: line.count() and line.get_attribute("d").count("L") > point_count
    )
    return line


def test_a_trend_has_gaps_where_the_quality_was_bad_or_nothing_was_stored(page, url):
    values = {"coal_area_px": 900, "threshold_px": 250}
    history = [
        *build_history(-300, -260, **values),
        *build_history(-260, -240, quality="bad", **values),
        *build_history(-240, -200, **values),
        *build_history(-150, 0, **values),
    ]
    scripted = ScriptedService(page, url, tuyeres=["A"], responses={"history/tuyeres/A": history})
    line = wait_for_line(scripted, ".line.measured", 200)
    # The history also ends before the page's first live reading, sometimes by more than a step.
    segment_count = line.get_attribute("d").count("M")
    assert segment_count in (3, 4)
    assert page.locator(".interval.bad").count() == segment_count - 1

    scripted.update_status("A", quality="bad")
    scripted.advance_clock(2)
    scripted.update_status("A", quality="good")
    scripted.advance_clock(3)
    assert line.get_attribute("d").count("M") == segment_count + 1


def test_the_cursor_reads_a_dash_in_a_gap_and_before_the_first_reading(page, url):
    history = [*build_history(-400, -300, surface_k=1300), *build_history(-270, 0, surface_k=1320)]
    responses = {"history/strands/S1": history}
    scripted = ScriptedService(page, url, strands=["S1"], responses=responses)
    scripted.update_status("S1", low_limit_k=1200)
    wait_for_line(scripted, ".trend-panel .line.measured", 300)
    scripted.wait_for_text(".trend-panel .legend", "Low limit")
    plot = page.locator(".trend-panel .plot-background")
    elapsed_s = (scripted.now.minute * 60) + scripted.now.second

    def read_legend(time_s):
        box = plot.bounding_box()
        page.mouse.move(box["x"] + (1 + (time_s - elapsed_s) / 600) * box["width"], box["y"] + 20)
        return page.locator(".trend-panel .legend :is(.measured, .limit)").all_inner_texts()

    assert read_legend(-350) == ["Camera 1027", "Low limit 927"]
    assert read_legend(-100) == ["Camera 1047", "Low limit 927"]
    for time_s in (-550, -410, -290, -278):
        assert read_legend(time_s) == ["Camera —", "Low limit —"]


def test_a_two_point_line_has_no_value_outside_its_points(page, url):
    responses = {"history/strands/S1": build_history(-7200, -7198, surface_k=1300)}
    query = "id=S1&span=custom&from=2031-05-09&from_time=10:00&to=2031-05-09&to_time=20:00"
    scripted = ScriptedService(page, f"{url}/#/trends?{query}", strands=["S1"], responses=responses)
    wait_for_line(scripted, ".line.series", 0)
    plot = page.locator(".plot")
    plot.hover(position=get_position(plot, 0.3))
    expect(page.locator(".legend .series")).to_have_text("S1 —")


def test_strands_are_compared_on_one_scale_over_a_chosen_span(page, url):
    responses = {
        "history/strands/S1": build_history(-600, 0, surface_k=1273.15),
        "history/strands/S2": build_history(-600, 0, surface_k=1323.15),
    }
    scripted = ScriptedService(page, f"{url}/#/trends", strands=["S1", "S2"], responses=responses)
    page.get_by_label("Span").select_option("From, to…")
    scripted.wait_for_text("[role=status]", "Enter From and To")
    for label, text in (("From", "20:50"), ("To", "20:59")):
        page.get_by_label(f"{label} date").fill("2031-05-09")
        page.get_by_label(f"{label} time").fill(text)
    scripted.advance_until(lambda: page.locator(".line.series").count() == 2)
    scripted.advance_clock(2)
    request = scripted.get_requests("GET", "history/strands/S2")[-1]
    assert (request["start"], request["end"][:19]) == (
        "2031-05-09T11:50:00.000Z",
        "2031-05-09T11:59:59",
    )

    page.locator(".plot").hover()
    expect(page.locator(".legend .series")).to_have_text(
        [re.compile(r"S1 1000\b"), re.compile(r"S2 1050\b")]
    )
    cold_box, hot_box = (page.locator(f".line.series-{index}").bounding_box() for index in (0, 1))
    assert hot_box["y"] < cold_box["y"] - 100

    page.get_by_role("checkbox", name="S1").uncheck()
    scripted.advance_clock()
    scripted.reload_page()
    scripted.advance_until(lambda: page.locator(".legend .series").all_inner_texts() == ["S2"])
    expect(page.get_by_label("To time")).to_have_value("20:59")


def test_an_export_has_a_name_a_byte_order_mark_and_no_value_for_a_bad_reading(page, url):
    responses = {
        "history/strands/一流": build_history(-3, 0, surface_k=1273.15),
        "history/strands/-S2": [
            *build_history(-2, -1, surface_k=1323.15),
            *build_history(-1, 0, surface_k=1323.15, quality="bad"),
        ],
    }
    scripted = ScriptedService(
        page, f"{url}/#/trends", strands=["一流", "-S2"], responses=responses
    )
    name, content = save_download(page, get_button(page, "Export CSV"))
    assert name.endswith("_2031-05-09_2000_to_2031-05-09_2100.csv")
    assert content.startswith(b"\xef\xbb\xbf")
    header, *rows = csv.reader(content.decode("utf-8-sig").splitlines())
    assert header[2:5] == [
        "一流 Surface temperature (°C)",
        "一流 quality",
        "'-S2 Surface temperature (°C)",
    ]
    assert rows[0][:2] == ["2031-05-09T11:59:57.000Z", "2031-05-09 20:59:57"]
    assert [row[2:] for row in rows] == [
        ["1000", "good", "", ""],
        ["1000", "good", "1050", "good"],
        ["1000", "good", "", "bad"],
    ]

    page.goto(f"{url}/#/strands/-S2")
    scripted.advance_clock()
    name, content = save_download(page, get_button(page, "Export CSV"))
    assert name.startswith("steelsight-trend_-S2_")
    assert "Coldest spot (°C)" in content.decode()
