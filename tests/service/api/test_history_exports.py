import asyncio
import codecs
import csv

import pytest

from core.quality import Sample
from service.live.status import StrandStatus
from service.store import history_table
from service.store.journal import append_audit_entry
from tests.service.api.history_app import open_app
from tests.service.protocols.fake_runtime import build_status

START_S = 1_800_000_000
RANGE = {"start": START_S, "end": START_S + 86_400}


def parse_csv(response):
    return list(
        csv.DictReader(response.raise_for_status().content.decode("utf-8-sig").splitlines())
    )


@pytest.mark.parametrize("step_s", [1, 7, 600])
def test_the_table_is_the_same_in_any_number_of_chunks(tmp_path, monkeypatch, step_s):
    async def export_twice():
        async with open_app(tmp_path) as (runtime, http):
            for second in (*range(100), *range(50_000, 50_100)):
                runtime.history.add_signal("水量", Sample(float(second)), START_S + second + 0.5)
            runtime.history.add_status("strands", build_status(StrandStatus, "S1"), START_S + 9000)
            await runtime.history.flush()
            query = {**RANGE, "step_s": step_s}
            monkeypatch.setattr(history_table, "CHUNK_SAMPLE_COUNT", 1_000_000)
            whole = await http.get("/v1/history/table.csv", params=query)
            monkeypatch.setattr(history_table, "CHUNK_SAMPLE_COUNT", 30)
            return whole, await http.get("/v1/history/table.csv", params=query)

    whole, chunked = asyncio.run(export_twice())
    assert whole.content == chunked.content
    assert chunked.content.startswith(codecs.BOM_UTF8 + "time,水量,S1.surface_k\n".encode())
    assert len(parse_csv(chunked)) == {1: 201, 7: 32, 600: 3}[step_s]


def test_a_reference_is_only_in_the_row_of_its_sample_time(tmp_path):
    async def export_table():
        async with open_app(tmp_path) as (runtime, http):
            sensor = runtime.plant.soft_sensors[0].model_copy(update={"reference_signal": "lab"})
            runtime.plant = runtime.plant.model_copy(update={"soft_sensors": (sensor,)})
            for second in range(4):
                runtime.history.add_signal("lab", Sample(1300.0), START_S + second)
                runtime.history.add_signal("flow", Sample(1.0), START_S + second)
            for second, value, source in [
                (1.2, 1290.0, "posted"),
                (1.2, 1300.0, "posted"),
                (2, 1.0, "camera"),
                (3, 2.0, "posted"),
                (3, None, "posted"),
            ]:
                runtime.history.add_reference("X", START_S + second, value, source)
            await runtime.history.flush()
            return await http.get("/v1/history/table.csv", params=RANGE)

    rows = parse_csv(asyncio.run(export_table()))
    assert list(rows[0]) == ["time", "flow", "X.reference"]
    assert [row["X.reference"] for row in rows] == ["", "1300.0", "", ""]


def test_the_table_stops_when_the_client_leaves(tmp_path, monkeypatch):
    monkeypatch.setattr(history_table, "CHUNK_SAMPLE_COUNT", 10)
    bodies = []

    async def disconnect_after_one_chunk():
        disconnected = asyncio.Event()

        async def receive():
            await disconnected.wait()
            return {"type": "http.disconnect"}

        async def send(message):
            if message.get("body"):
                bodies.append(message["body"])
                disconnected.set()

        async with open_app(tmp_path) as (runtime, _):
            for second in range(1000):
                runtime.history.add_signal("flow", Sample(1.0), START_S + second)
            await runtime.history.flush()
            scope = {
                "type": "http",
                "asgi": {"spec_version": "2.4"},
                "method": "GET",
                "path": "/v1/history/table.csv",
                "query_string": f"start={START_S}&end={START_S + 1000}".encode(),
                "headers": [(b"host", b"localhost")],
            }
            await runtime.app(scope, receive, send)

    asyncio.run(disconnect_after_one_chunk())
    assert len(bodies) == 1


def test_a_trend_has_its_columns_and_file_name(tmp_path):
    async def export_trend():
        async with open_app(tmp_path) as (runtime, http):
            runtime.history.add_status("strands", build_status(StrandStatus, "铸流1"), START_S)
            await runtime.history.flush()
            query = {"start": "2026-01-01T06:00", "end": "2026-01-01T07:00", "format": "csv"}
            recent = {"start": START_S, "end": START_S + 1, "format": "csv"}
            return [await http.get("/v1/history/strands/铸流1", params=q) for q in (query, recent)]

    empty, filled = asyncio.run(export_trend())
    assert empty.headers["content-disposition"].endswith(
        "''steelsight-%E9%93%B8%E6%B5%811-20260101T0600Z-20260101T0700Z.csv"
    )
    assert filled.content.startswith(
        b"time,surface_k,uncertainty_k,transmittance,scale_fraction,best_estimate_k,quality,reason,"
    )
    assert parse_csv(filled)[0]["regions_k.edge.left"] == "1280.0"


def test_alarm_search_matches_what_the_screen_shows_and_exports_for_excel(tmp_path):
    expected_sources = {
        "Lance blocked": ["T01"],
        "BLOCKED t01": ["T01"],
        "1052": ["S1"],
        "１０５２ °c": ["S1"],
        "ölschlauch": ["S1"],
        "喷嘴": ["S1"],
        "lance 1052": [],
        "%": [],
    }

    async def search_and_export():
        async with open_app(tmp_path) as (runtime, http):
            texts = {"message": "The surface is at 1052 °C", "comment": "ÖLSCHLAUCH 喷嘴"}
            hot = runtime.raise_alarm("S1", "temperature-high").model_copy(update=texts)
            await runtime.journal.save([runtime.raise_alarm("T01", "pci-blockage"), hot], [], {})
            for text, sources in expected_sources.items():
                alarms = (await http.get("/v1/history/alarms", params={"text": text})).json()
                assert [alarm["source"] for alarm in alarms] == sources, text
            append_audit_entry(tmp_path, "token-create", detail="ÖZLEM")
            for text, count in (("token create özlem", 1), ("revoke", 0)):
                assert len((await http.get(f"/v1/history/audit?text={text}")).json()) == count
            queries = ["", "&bom=false", "&source=T01", "&source=T01&bom=true"]
            return [await http.get(f"/v1/history/alarms?format=csv{query}") for query in queries]

    responses = asyncio.run(search_and_export())
    assert [r.content.startswith(codecs.BOM_UTF8) for r in responses] == [True, False, False, True]
    assert "ÖLSCHLAUCH 喷嘴" in [row["comment"] for row in parse_csv(responses[0])]
