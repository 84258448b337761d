"""Commands for the billet's prism camera."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from core.errors import UserError
from core.progress import Progress
from service.cli.app import Seed, analyze, show_progress, simulate, train

if TYPE_CHECKING:
    from core.frames import PrismFrame
    from inference.billet.settings import BilletSettings


class Travel(StrEnum):
    DOWN = "down"
    UP = "up"
    LEFT = "left"
    RIGHT = "right"


class Thermometry(StrEnum):
    ONE_BAND = "one-band"
    TWO_COLOUR = "two-colour"
    FOUR_BAND = "four-band"


class Dehazing(StrEnum):
    NETWORK = "network"
    FILTER = "filter"
    PHYSICS = "physics"
    OFF = "off"


Recording = Annotated[Path, typer.Argument(help="A directory with frames.csv, visible/ and nir/.")]
Emissivity = Annotated[float, typer.Option(help="The steel's, in the NIR band.")]
Ratio = Annotated[
    float | None,
    typer.Option(help="Red over NIR emissivity. Estimated from a clear zone if omitted."),
]
_TRAVEL_HELP = "The steel's direction of travel in the image."
Direction = Annotated[Travel, typer.Option(help=_TRAVEL_HELP)]
Model = Annotated[Path | None, typer.Option(help="A dehazing model in place of the shipped one.")]
OutputDirectory = Annotated[Path, typer.Option(help="The directory to write.")]


@analyze.command("billet")
def analyze_billet(
    recording: Recording,
    out: OutputDirectory,
    calibration: Annotated[
        Path | None, typer.Option(help="The camera's, from `steelsight calibrate`.")
    ] = None,
    plant: Annotated[
        Path | None, typer.Option(help="Take the settings of a strand in this plant file.")
    ] = None,
    strand_id: Annotated[str | None, typer.Option("--id", help="That strand's id.")] = None,
    emissivity: Annotated[
        float | None, typer.Option(help="The steel's, in the NIR band.", show_default="0.85")
    ] = None,
    emissivity_uncertainty: Annotated[
        float | None, typer.Option(help="Its 95% half-width.", show_default="0.05")
    ] = None,
    model: Model = None,
    emissivity_ratio: Ratio = None,
    travel: Annotated[Travel | None, typer.Option(help=_TRAVEL_HELP, show_default="down")] = None,
    trim_k: Annotated[float | None, typer.Option(help="Added to every temperature.")] = None,
    thermometry: Annotated[
        Thermometry | None, typer.Option(help="The method.", show_default="one-band")
    ] = None,
    dehazing: Annotated[
        Dehazing | None, typer.Option(help="The method.", show_default="network")
    ] = None,
) -> None:
    """Measure the billet's temperature field in every frame of a recording.

    An option overrides the plant file's key of the same name.
    """
    from inference.billet.camera import CameraCalibration
    from inference.billet.monitor import BilletMonitor
    from inference.billet.settings import BilletSettings
    from inference.loop import InferenceLoop
    from service.reports.billet import write_analysis

    if (plant is None) != (strand_id is None):
        raise UserError("Give --plant and --id together.")
    configured: dict[str, object] = {}
    if plant and strand_id:
        from service.plant.cameras import Strand
        from service.plant.load import load_camera

        strand = load_camera(plant, strand_id, Strand)
        configured = strand.model_dump(include=set(BilletSettings.model_fields))
        calibration = calibration or strand.calibration
        model = model or (strand.model if dehazing in (None, Dehazing.NETWORK) else None)
        if emissivity not in (None, strand.emissivity) or trim_k not in (None, strand.trim_k):
            # The reference verified the plant file's values, not these.
            configured |= {"trim_uncertainty_k": None, "trim_time": None}
    if calibration is None:
        raise UserError("Give --calibration, or --plant and --id.")
    options = {
        "emissivity": emissivity,
        "emissivity_uncertainty": emissivity_uncertainty,
        "emissivity_ratio": emissivity_ratio,
        "travel": travel and travel.value,
        "trim_k": trim_k,
        "thermometry": thermometry and thermometry.value,
        "dehazing": dehazing and dehazing.value,
    }
    settings = _validate_settings(
        **configured | {key: value for key, value in options.items() if value is not None}
    )
    camera = CameraCalibration.load(calibration)
    monitor = BilletMonitor(settings, camera, InferenceLoop(), model=model)
    with show_progress() as progress:
        frames = camera.validate_frames(read_frames(recording, progress))
        summary = write_analysis(out, frames, monitor)
    typer.echo(f"{summary} Wrote {out}.")


@train.command("dehaze")
def train_dehaze(
    out: Annotated[Path, typer.Option(help="The model to write, such as dehaze.onnx.")],
    recordings: Annotated[list[Path] | None, typer.Argument(help="The site's footage.")] = None,
    calibration: Annotated[Path | None, typer.Option(help="The camera's.")] = None,
    emissivity: Emissivity = 0.85,
    emissivity_ratio: Ratio = None,
    travel: Direction = Travel.DOWN,
    model: Annotated[Path | None, typer.Option(help="The model to start from.")] = None,
    simulated: Annotated[
        bool,
        typer.Option(
            "--simulated", help="Train on simulated scenes: from scratch, or from --model."
        ),
    ] = False,
    steps: Annotated[int | None, typer.Option(min=1, help="Training steps.")] = None,
    seed: Seed = 0,
) -> None:
    """Adapt the dehazing network to footage that shows both mist and a clear zone."""
    if out.is_dir():
        raise UserError(f"{out} is a directory. Give the name of a file.")
    if simulated and not (recordings or calibration):
        return _train_on_simulation(out, model, steps, seed)
    if simulated or not (recordings and calibration):
        raise UserError("Give one or more recordings and --calibration, or else --simulated.")

    from calibration.dehaze.adaptation import adapt_network
    from inference.billet.camera import CameraCalibration

    settings = _validate_settings(
        emissivity=emissivity, emissivity_ratio=emissivity_ratio, travel=travel.value
    )
    camera = CameraCalibration.load(calibration)
    with show_progress() as progress:
        footage = [read_frames(recording, progress) for recording in recordings]
        result = adapt_network(
            footage,
            camera,
            settings,
            out,
            initial_model=model,
            steps=steps,
            seed=seed,
            progress=progress,
        )
    typer.echo(
        f"Trained on {result.frames} frames, and wrote {out}. On later footage, misty steel "
        f"differs from the same steel in the clear zone by {result.old_k:.2f} K with the old "
        f"model and {result.new_k:.2f} K with the new. No verdict: that difference excludes "
        "steady errors, so it can fall while the true error does not. Keep the old model unless "
        "a pyrometer aimed under the mist favours the new one."
    )


def _train_on_simulation(out: Path, model: Path | None, steps: int | None, seed: int) -> None:
    from calibration.dehaze.simulated import train_on_simulation

    with show_progress() as progress:
        train_on_simulation(out, initial_model=model, steps=steps, seed=seed, progress=progress)
    typer.echo(f"Wrote {out}.")


@simulate.command("billet")
def simulate_billet(
    out: OutputDirectory,
    seed: Seed = 0,
    frames: Annotated[int, typer.Option(min=1, max=100_000, help="One a second.")] = 60,
    temperature_k: Annotated[float, typer.Option(help="The mean, from 1100 to 1500.")] = 1320.0,
    depth: Annotated[float, typer.Option(help="The mist's optical depth, from 0 to 5.")] = 0.27,
) -> None:
    """Write a recording of a billet under mist, with its truth in truth/."""
    from simulators.billet.files import write_simulation
    from simulators.billet.mist import Mist
    from simulators.billet.scene import Scene
    from simulators.billet.steel import Steel

    if not (1100 <= temperature_k <= 1500 and 0 <= depth <= 5):
        raise UserError("Give a --temperature-k from 1100 to 1500, and a --depth from 0 to 5.")
    scene = Scene(Steel(temperature_k=temperature_k), Mist(depth=depth), seed=seed)
    with show_progress() as progress:
        write_simulation(out, scene, frames, progress)
    typer.echo(f"Wrote {frames} frames to {out}. `simulate blackbody` records the same camera.")


@simulate.command("blackbody")
def simulate_blackbody(out: OutputDirectory, seed: Seed = 0) -> None:
    """Write the calibration recording of the simulated prism camera."""
    from drivers.recording import write_recording
    from simulators.billet.frames import generate_blackbody_frames

    write_recording(out, generate_blackbody_frames(seed))
    typer.echo(f"Wrote {out}.")


def read_frames(recording: Path, progress: Progress) -> Iterator[PrismFrame]:
    from drivers.recording import count_recording_frames, read_recording

    frame_count = count_recording_frames(recording)
    for index, frame in enumerate(read_recording(recording)):
        yield frame
        progress(f"Reading {recording.name}", (index + 1) / frame_count)


def _validate_settings(**options: object) -> BilletSettings:
    from pydantic import ValidationError

    from inference.billet.settings import BilletSettings

    try:
        return BilletSettings.model_validate(options)
    except ValidationError as error:
        first = error.errors()[0]
        option = str(first["loc"][0]).replace("_", "-")
        raise UserError(f"--{option} is {first['input']}. {first['msg']}.") from error
