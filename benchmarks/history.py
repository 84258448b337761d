"""The size of a full plant's history, and the cost of its queries: python -m benchmarks.history

The readings are synthetic, with every stored field filled. It needs about 1 GB of scratch space.
"""

import asyncio
import random
import sqlite3
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from core.quality import Sample
from inference.tuyere.reading import LanceReading
from service.live.status import SoftSensorStatus, StrandStatus, TuyereStatus
from service.protocols.tags import TagLayout, build_tags
from service.store.history import History
from tests.service.harness import Service
from tests.service.protocols.fake_runtime import build_status

SOURCE_COUNTS = {TuyereStatus: 42, StrandStatus: 8, SoftSensorStatus: 8}
SIGNAL_COUNT = 10
READING_HOURS, SIGNAL_HOURS = 8, 72
BLOCK_S = 300


def build_full_status(status_type, source_id):
    tags = build_tags(TagLayout(status_type).include_regions(["edge", "centre"]))
    fields = {}
    for tag in tags:
        if tag.stored and tag.value_type is float and len(tag.path) == 1:
            fields[tag.name] = random.random()
        elif tag.stored and tag.path[0].startswith("regions"):
            fields.setdefault(tag.path[0], {})[tag.path[1]] = random.random()
    if status_type is TuyereStatus:
        values = {name: random.random() for name in LanceReading.model_fields}
        fields["lances"] = (LanceReading(**values | {"blocked": False}),)
    return build_status(status_type, source_id, **fields, model="model-name-1")


async def write_first_block(directory, end_s):
    """Through the real writer. Returns its CPU time for each second of the plant."""
    statuses = [
        build_full_status(status_type, f"{status_type.message_type}{index}")
        for status_type, count in SOURCE_COUNTS.items()
        for index in range(count)
    ]
    with closing(History(directory)) as history:
        await history.open()
        started_s = time.process_time()
        for time_s in range(end_s - BLOCK_S, end_s):
            for status in statuses:
                history.add_status(status.collection, status, time_s)
            for index in range(SIGNAL_COUNT):
                history.add_signal(f"signal{index}", Sample(random.random()), time_s)
            if time_s % 5 == 0:
                await history.flush()
        await history.flush()
        return (time.process_time() - started_s) / BLOCK_S


def repeat_block(path):
    """Copies the block back in time, in the order of a live run."""
    with closing(sqlite3.connect(path, autocommit=True)) as connection:
        connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        for table, hours in (("readings", READING_HOURS), ("samples", SIGNAL_HOURS)):
            connection.execute(f"CREATE TEMP TABLE {table}_block AS SELECT * FROM {table}")
            connection.execute(f"DELETE FROM {table}")
            names = [row[1] for row in connection.execute(f"PRAGMA table_info({table})")]
            columns = ", ".join("time_ms - ?" if name == "time_ms" else name for name in names)
            for offset_s in reversed(range(0, hours * 3600, BLOCK_S)):
                query = f"INSERT INTO {table} SELECT {columns} FROM {table}_block"
                connection.execute(query, (offset_s * 1000,))
            query = "SELECT sum(pgsize) FROM dbstat WHERE name = ?"
            (size,) = connection.execute(query, (table,)).fetchone()
            print(f"Table {table}: {size / hours * 24 / 1e6:.0f} MB a day")


def get_cpu_s(service):
    return sum(service.process.cpu_times()[:2])


def measure_exports(service, now_s):
    query = {"start": now_s - SIGNAL_HOURS * 3600}
    initial_bytes = peak_bytes = service.process.memory_info().rss
    cpu_s, slowest_trend_s = get_cpu_s(service), 0.0

    def download_table():
        with service.http.stream("GET", "/v1/history/table.csv", params=query) as response:
            return sum(map(len, response.raise_for_status().iter_bytes()))

    with ThreadPoolExecutor(2) as threads:
        downloads = [threads.submit(download_table) for _ in range(2)]
        while not all(download.done() for download in downloads):
            started_at = time.monotonic()
            service.get("/v1/history/tuyeres/tuyere0", fields="coal_area_px", step_s=60)
            slowest_trend_s = max(slowest_trend_s, time.monotonic() - started_at)
            peak_bytes = max(peak_bytes, service.process.memory_info().rss)
            time.sleep(0.5)
    print(
        f"Two exports of {downloads[0].result() / 1e6:.0f} MB: {get_cpu_s(service) - cpu_s:.0f} s "
        f"of CPU, memory {initial_bytes / 1e6:.0f} to {peak_bytes / 1e6:.0f} MB, "
        f"slowest trend {slowest_trend_s:.2f} s"
    )
    with service.http.stream("GET", "/v1/history/table.csv", params=query) as response:
        next(response.iter_bytes())
    cpu_s = get_cpu_s(service)
    time.sleep(5)
    print(f"CPU in the 5 s after a client left: {get_cpu_s(service) - cpu_s:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as name:
        directory, now_s = Path(name), int(time.time())
        print(f"Writing: {asyncio.run(write_first_block(directory / 'data', now_s)):.2%} of a core")
        repeat_block(directory / "data" / "history.db")
        with Service(directory, "") as service:
            service.http.timeout = 300
            trend = f"/v1/history/strands/strand0?start={now_s - READING_HOURS * 3600}"
            measure_exports(service, now_s)
            for path in (trend, f"{trend}&fields=surface_k", "/v1/reports/shift"):
                cpu_s = get_cpu_s(service)
                service.http.get(path).raise_for_status()
                print(f"{path}: {get_cpu_s(service) - cpu_s:.2f} s of CPU")


if __name__ == "__main__":
    main()
