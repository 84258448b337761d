"""Inject faults into the running service, and time its response. Needs mediamtx and a C compiler.

python -m benchmarks.survival faults
python -m benchmarks.survival kills [--kills 100]
python -m benchmarks.survival soak [--minutes 30]
"""

import argparse
import itertools
import random
import tempfile
import time
from pathlib import Path

import numpy as np

from calibration.camera.fit import fit_camera
from simulators.billet.frames import generate_blackbody_frames
from tests.service.faults import FAULTS, FaultRig
from tests.service.kills import kill_repeatedly

STRAND = '\n[[strand]]\nid = "strand"\nsource = "sim://billet"\ncalibration = "camera.npz"\n'


def wait_for_blockages(service):
    for camera in ("rtsp", "genicam"):
        service.wait_for_reading(f"/v1/tuyeres/{camera}", quality="good", blocked=True)
    return {alarm["id"] for alarm in service.alarms(kind="pci-blockage", active=True)}


def time_fault(rig, fault):
    """Seconds from the fault to a bad reading and to its alarm, and from its end to a good one."""
    service = rig.service
    wait_for_blockages(service)
    started_at = time.monotonic()
    with fault(rig) as camera:
        path = f"/v1/tuyeres/{camera}"
        service.wait_for_reading(path, quality="bad")
        bad_s = time.monotonic() - started_at
        service.wait_for_alarm(source=camera, kind="camera-fault", active=True)
        alarm_s = time.monotonic() - started_at
    restored_at = time.monotonic()
    service.wait_for_reading(path, quality="good")
    return bad_s, alarm_s, time.monotonic() - restored_at


def benchmark_faults(directory, _):
    with FaultRig(directory) as rig:
        blockages = wait_for_blockages(rig.service)
        print(
            "| Fault | Bad after (s) | `camera-fault` after (s) | Good after the fault ends (s) |"
        )
        for fault in FAULTS:
            slowest = np.max([time_fault(rig, fault) for _ in range(3)], axis=0)
            name = fault.__name__.replace("_", " ")
            print(f"| {name} |", " | ".join(f"{s:.1f}" for s in slowest), "|", flush=True)
        print("The same blockage alarms are active:", blockages == wait_for_blockages(rig.service))
        print(
            "Dropped on another worker:",
            rig.service.get("/v1/tuyeres/unaffected")["frames_dropped"],
        )


def benchmark_kills(directory, options):
    print(kill_repeatedly(directory, kills=options.kills, rng=random.Random(1)))


def benchmark_soak(directory, options):
    """Cycles through the faults under client load, and samples the processes that never restart."""
    fit_camera(generate_blackbody_frames()).save(directory / "camera.npz")
    with FaultRig(directory, STRAND) as rig:
        service, samples = rig.service, []
        persistent_processes = {
            "service": service.process,
            "video worker": service.get_worker("unaffected"),
            "strand worker": service.get_worker("strand"),
        }
        end_at = time.monotonic() + options.minutes * 60
        for fault in itertools.cycle(FAULTS):
            time_fault(rig, fault)
            for alarm in service.alarms():
                service.post(f"/v1/alarms/{alarm['id']}/ack")
            for _ in range(10):
                for path in ("tuyeres/unaffected/picture.jpg", "strands/strand/field.png"):
                    service.http.get(f"/v1/{path}")
                service.get("/v1/history/tuyeres/unaffected", step_s=60)
                time.sleep(1)
            samples.append(
                [
                    (p.memory_info().rss / 1e6, p.num_threads(), p.num_fds())
                    for p in persistent_processes.values()
                ]
            )
            if time.monotonic() > end_at:
                break
        print(f"{len(samples)} faults; {len(service.process.children())} workers at the end")
        print("Medians of each quarter of the run: MB / threads / files")
        quarters = [np.median(part, axis=0) for part in np.array_split(np.array(samples), 4)]
        for index, name in enumerate(persistent_processes):
            cells = ("{:.1f} / {:.0f} / {:.0f}".format(*quarter[index]) for quarter in quarters)
            print(f"| {name} |", " | ".join(cells), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trial", choices=["faults", "kills", "soak"])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--minutes", type=float, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"faults": benchmark_faults, "kills": benchmark_kills, "soak": benchmark_soak}[
            arguments.trial
        ](Path(scratch), arguments)
