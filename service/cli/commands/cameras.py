"""Commissioning: list, check and record cameras."""

import math
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from core.errors import UserError
from service.cli.app import PlantFile, app, show_progress, simulate

CalibrationKind = Literal["dark", "flat", "blackbody", "steel"]
SimulatedScene = Literal["plant", "dark", "flat", "blackbody"]
SimulatedFault = Literal["none", "stall", "unplug"]


@app.command("cameras")
def list_cameras(
    producer: Annotated[
        Path | None,
        typer.Option(help="The vendor's .cti file. Default: each one on GENICAM_GENTL64_PATH."),
    ] = None,
) -> None:
    """List the GenICam cameras that can be reached."""
    from drivers.genicam.discovery import list_devices

    devices = list_devices(producer)
    if not devices:
        raise UserError("No camera responded. Check its power, its cable and its subnet.")
    rows = [("SOURCE", "VENDOR", "MODEL", "LINK", "STATE", "PRODUCER")]
    for device in devices:
        state = "free" if device.is_available else "in use or unreachable"
        source = f"genicam://{device.serial}"
        rows.append(
            (source, device.vendor, device.model, device.transport, state, device.producer.name)
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        typer.echo("  ".join(map(str.ljust, row, widths, strict=False)).rstrip())


@app.command("check")
def check_plant_file(plant_file: PlantFile) -> None:
    """Validate a plant file, and try each of its cameras and models."""
    from calibration.camera.demo import calibrate_simulator
    from service.diagnostics.finding import Level
    from service.diagnostics.plant import check_plant
    from service.plant.load import load_plant

    plant = load_plant(plant_file)
    typer.echo(f"{Level.OK:8} {plant_file} is valid.")
    levels: Counter[Level] = Counter()
    for finding in check_plant(plant, calibrate_simulator):
        levels[finding.level] += 1
        typer.echo(f"{finding.level:8} {finding.subject}: {finding.text}")
    if failed_count := levels[Level.FAILED]:
        raise UserError(
            f"{failed_count} of {levels.total()} checks failed. Fix the items marked FAILED."
        )
    typer.echo(f"Nothing failed. Warnings: {levels[Level.WARNING]}.")


@app.command("record")
def record_camera(
    plant_file: PlantFile,
    camera_id: Annotated[str, typer.Argument(metavar="ID", help="A strand or a tuyere.")],
    seconds: Annotated[float, typer.Option(min=0.001, max=3600, help="How long to record.")],
    out: Annotated[Path, typer.Option(help="A directory for a strand; an MP4 file for a tuyere.")],
    kind: Annotated[
        CalibrationKind | None,
        typer.Option(help="Label calibration frames, and add them to those in --out."),
    ] = None,
    temperature_k: Annotated[
        float | None,
        typer.Option(min=500, max=3000, help="The blackbody's or the steel's, in kelvin."),
    ] = None,
) -> None:
    """Record one camera: a strand without loss, a tuyere as video."""
    from service import recording
    from service.plant.load import load_plant

    if math.isnan(seconds + (temperature_k or 0)):
        raise UserError("--seconds and --temperature-k must be numbers.")
    plant = load_plant(plant_file)
    with show_progress() as progress:
        job = recording.RecordingJob(seconds, progress, kind, temperature_k)
        recording.record_camera(plant, camera_id, out, job)
    typer.echo(f"Frames recorded in {out}: {job.frame_count}. Lost: {job.dropped_count}.")


@simulate.command("camera")
def simulate_camera(
    out: Annotated[
        Path, typer.Option(help="The .cti file to build, or to reconfigure if it exists.")
    ],
    view: Annotated[SimulatedScene, typer.Option(help="The prism cameras' scene.")] = "plant",
    temperature_k: Annotated[
        float, typer.Option(min=900, max=1600, help="The blackbody's temperature.")
    ] = 1300,
    blocks_at: Annotated[
        float | None, typer.Option(min=0, help="Seconds after opening at which the lances block.")
    ] = None,
    fault: Annotated[
        SimulatedFault, typer.Option(help="The fault injected into every camera.")
    ] = "none",
    drop: Annotated[float, typer.Option(min=0, max=1, help="The fraction of buffers lost.")] = 0,
    corrupt: Annotated[float, typer.Option(min=0, max=1, help="The fraction corrupted.")] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The scenes' random seed.")] = 0,
) -> None:
    """Build a GenTL producer with simulated cameras, and print its path.

    Run it again with other options, and open cameras apply them immediately.
    """
    from simulators.gentl.build import build_producer
    from simulators.gentl.controls import update_camera_controls

    producer = build_producer(out)
    update_camera_controls(
        producer,
        view=view,
        temperature_k=temperature_k,
        blocks_at_s=blocks_at,
        fault=fault,
        drop=drop,
        corrupt=corrupt,
        seed=seed,
    )
    typer.echo(producer)
