"""Measures the time and memory of reading long exports, and of rejecting oversized tables.

python -m benchmarks.drivers_tables [--rows 1000000 10000000] [--layouts wincc unique] [--fit]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import openpyxl

TAGS = ("speed", "water", "tundish", "surface")
BLOCK_SCAN_COUNT = 50_000
READ_SCRIPT = """
import sys, pathlib
from drivers.tables.time_series import read_time_series
print(len(read_time_series(pathlib.Path(sys.argv[1]), target="surface").table), "aligned rows")
"""


def write_long_export(path, row_count, layout):
    """`wincc` has five columns and decimal commas. `unique` has a distinct time and value on
    every row, and status words among the values, which is the worst case for memory.
    """
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        is_wincc = layout == "wincc"
        file.write(
            "VarName;TimeString;VarValue;Validity;Time_ms\n" if is_wincc else "tag,time,value\n"
        )
        for start in range(0, row_count // len(TAGS), BLOCK_SCAN_COUNT):
            seconds = np.arange(start, min(start + BLOCK_SCAN_COUNT, row_count // len(TAGS)))
            values = rng.normal(0, 10, (len(seconds), len(TAGS))) + np.array([100, 300, 1540, 0])
            values[:, 3] = values[:, :3] @ [2, -0.5, 0.8] + rng.normal(0, 0.5, len(seconds))
            milliseconds = 1000 * seconds[:, None] + 7 * np.arange(len(TAGS)) * (not is_wincc)
            times = np.datetime_as_string(
                np.datetime64("2025-01-01", "ms") + milliseconds.ravel().astype("m8[ms]")
            )
            rows = zip(TAGS * len(seconds), times.tolist(), values.ravel().tolist(), strict=True)
            for index, (tag, time, value) in enumerate(rows):
                if is_wincc:
                    stamp = f"{time[8:10]}.{time[5:7]}.{time[:4]} {time[11:19]}"
                    serial = 45658e6 + (start + index // len(TAGS)) / 0.0864
                    numbers = f"{value:.2f};1;{serial:.4f}".replace(".", ",")
                    file.write(f'"{tag}";"{stamp}";{numbers}\n')
                else:
                    file.write(f"{tag},{time},{f'{value:.6f}' if index % 9973 else 'Bad'}\n")


def write_oversized_tables(directory):
    book = openpyxl.Workbook()
    book.active.append(TAGS)
    book.active["AZ1048576"] = 1
    book.save(directory / "distant-cell.xlsx")
    header = ",".join(f"tag{index}" for index in range(100_000))
    (directory / "100000-columns.csv").write_text(header + ("\n" + "1.5," * 99_999 + "1") * 50)
    with (directory / "2-gib.csv").open("w") as file:
        file.truncate(2 << 30)
    return [directory / name for name in ("distant-cell.xlsx", "100000-columns.csv", "2-gib.csv")]


def measure_process(label, *arguments):
    process = subprocess.Popen(
        arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    last_line = process.stdout.read().strip().splitlines()[-1]
    usage = os.wait4(process.pid, 0)[2]
    cpu_s, peak_mb = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{label}: {cpu_s:.1f} s CPU, {peak_mb:.0f} MB; {last_line[-110:]}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--layouts", nargs="*", default=["wincc", "unique"])
    parser.add_argument("--fit", action="store_true", help="run all of `soft-sensor fit`")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        command = [sys.executable, "-c", READ_SCRIPT]
        if options.fit:
            command = [Path(sys.executable).with_name("steelsight"), "soft-sensor", "fit"]
            command += ["--target", "surface", "--out", directory / "model.npz"]
        for path in write_oversized_tables(directory):
            measure_process(path.name, *command, path)
        for layout in options.layouts:
            for row_count in options.rows:
                write_long_export(directory / "long.csv", row_count, layout)
                measure_process(f"{layout}, {row_count:,} rows", *command, directory / "long.csv")


if __name__ == "__main__":
    main()
