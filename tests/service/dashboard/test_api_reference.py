"""The /docs page, on a real service that requires tokens."""

import shutil

from playwright.sync_api import expect

from simulators.caster import Caster

TABLES = """
[[tuyere]]
id = "T1"
source = "missing.mp4"

[[soft_sensor]]
id = "exit"
model = "soft.npz"
"""


def test_it_takes_a_token_and_its_examples_succeed_without_leaving_data(
    page, serve, steelsight, caster_files, tmp_path
):
    shutil.copy(caster_files / "soft.npz", tmp_path)
    service = serve(TABLES, server="require_tokens = true")
    roles = ["--role", "operator", "--role", "signal-writer"]
    token = steelsight("token", "create", service.plant_file, "engineer", *roles).stdout.strip()
    service.http.headers["authorization"] = f"Bearer {token}"
    alarm_path = f"/v1/alarms/{service.wait_for_alarm(source='T1')['id']}"
    signals = Caster(0).get_state(0).signals

    page.goto(f"{service.url}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".modal-ux input").fill(token)
    page.get_by_role("button", name="Apply credentials").click()
    page.locator(".close-modal").click()

    paths = service.get("/openapi.json")["paths"]
    for path, source_id in [
        ("/v1/signals", None),
        ("/v1/soft-sensors/{id}/predict", "exit"),
        ("/v1/soft-sensors/{id}/references", "exit"),
        ("/v1/alarms/{id}/shelve", alarm_path.rsplit("/")[-1]),
        ("/v1/alarms/{id}/ack", alarm_path.rsplit("/")[-1]),
        ("/v1/tuyeres/{id}/{action}", "T1"),
    ]:
        service.post("/v1/signals", signals)
        block = page.locator(f"[id$='-{paths[path]['post']['operationId']}']")
        block.locator(".opblock-summary-control").click()
        block.get_by_role("button", name="Try it out").click()
        if source_id:
            block.get_by_placeholder("id", exact=True).fill(source_id)
        with page.expect_response(lambda response: response.request.method == "POST") as result:
            block.get_by_role("button", name="Execute").click()
        assert result.value.ok, (path, result.value.text())
        expect(block.locator(".live-responses-table")).to_contain_text("200")
        block.locator(".opblock-summary-control").click()

    assert {signal["name"] for signal in service.get("/v1/signals")} == signals.keys()
    assert service.get("/v1/soft-sensors/exit/references") == []
    assert service.get(alarm_path)["comment"] == ""
