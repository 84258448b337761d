"""Reload a furnace's plant file, and time each change. Needs mediamtx.

python -m benchmarks.reload [--streams 42] [--repeats 3]
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import onnx

from benchmarks.plant_load import format_tuyere_tables, serve_rtsp_cameras, write_tuyere_videos
from inference.loop import SHIPPED_MODELS
from tests.service.harness import Service, wait_until


def count_drops(service):
    return sum(r["frames_dropped"] for r in service.get("/v1/tuyeres") if r["id"] != "extra")


def list_blockage_ids(service):
    return {alarm["id"] for alarm in service.alarms(kind="pci-blockage", active=True)}


def time_change(service, tables, **expected):
    """Seconds until the reply, and until `extra` has a measured reading with these values."""
    service.write_plant_file(tables)
    started_at = time.monotonic()
    service.post("/v1/config/reload")
    reply_s = time.monotonic() - started_at
    if expected:
        service.wait_for_reading("/v1/tuyeres/extra", quality=lambda q: q != "bad", **expected)
    else:
        assert service.http.get("/v1/tuyeres/extra").status_code == 404
    return reply_s, time.monotonic() - started_at


def time_changes(service, tables, urls, model_path):
    extra = f'{tables}[[tuyere]]\nid = "extra"\nmodel = "{model_path}"\nsource = '
    times_s = {"Add a camera": time_change(service, f'{extra}"{urls[0]}"', id="extra")}
    changed = f'{extra}"{urls[0]}"\nthreshold_px = 77'
    times_s["Change a setting"] = time_change(service, changed, threshold_px=77)
    changed = f'{extra}"{urls[1]}"'
    times_s["Change its source"] = time_change(service, changed, id="extra")
    old_name = service.get("/v1/tuyeres/extra")["model"]
    model = onnx.load(model_path)
    model.doc_string += "."
    onnx.save(model, model_path)
    times_s["Swap its model"] = time_change(service, changed, model=lambda name: name != old_name)
    times_s["Remove it"] = time_change(service, tables)
    return times_s


def benchmark_reload(directory, options):
    videos = write_tuyere_videos(directory, count=1, seconds=10, blocks_at_s=-10)
    videos += write_tuyere_videos(directory, count=3, seconds=10)
    model_path = shutil.copy(SHIPPED_MODELS / "lance.onnx", directory / "site.onnx")
    with serve_rtsp_cameras(videos, options.streams + 2) as urls:
        tables = format_tuyere_tables(urls[:-2])
        with Service(directory, tables) as service:
            blocked_count = len(range(0, options.streams, len(videos)))
            wait_until(lambda: len(list_blockage_ids(service)) >= blocked_count, "the blockages")
            alarm_ids, drop_count = list_blockage_ids(service), count_drops(service)
            runs = [
                time_changes(service, tables, urls[-2:], model_path) for _ in range(options.repeats)
            ]
            time.sleep(2)
            print("| Change | Reply (s) | In effect (s) |")
            for name in runs[0]:
                reply_s, effect_s = (max(run[name][i] for run in runs) for i in (0, 1))
                print(f"| {name} | {reply_s:.2f} | {effect_s:.1f} |")
            print(f"Frames dropped by the other cameras: {count_drops(service) - drop_count}")
            print(f"Alarms lost: {len(alarm_ids - list_blockage_ids(service))} of {len(alarm_ids)}")
            print(f"Camera faults: {len(service.get('/v1/history/alarms', kind='camera-fault'))}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=42)
    parser.add_argument("--repeats", type=int, default=3)
    with tempfile.TemporaryDirectory() as scratch:
        benchmark_reload(Path(scratch), parser.parse_args())
