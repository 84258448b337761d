"""Calibrate a prism camera."""

from pathlib import Path
from typing import Annotated

import typer

from core.errors import UserError
from service.cli.app import app, show_progress
from service.cli.commands.billet import Recording, read_frames


@app.command()
def calibrate(
    recording: Recording,
    out: Annotated[Path, typer.Option(help="The calibration to write, such as camera.npz.")],
    lens: Annotated[str, typer.Option(help="For the record, such as '35 mm'.")] = "",
    iris: Annotated[str, typer.Option(help="For the record, such as 'f/16'.")] = "",
    filter: Annotated[str, typer.Option(help="For the record, such as 'ND 2.0'.")] = "",
    region: Annotated[
        str,
        typer.Option(
            metavar="LEFT,TOP,RIGHT,BOTTOM",
            help="Steel frames: the mist-free part that the pyrometer sees, in fractions.",
        ),
    ] = "0,0,1,1",
    emissivity: Annotated[
        float, typer.Option(min=0.05, max=1, help="Steel frames: the strand's `emissivity`.")
    ] = 0.85,
    emissivity_ratio: Annotated[
        float, typer.Option(min=0.5, max=2, help="Steel frames: red over NIR emissivity.")
    ] = 1.0,
    reference_uncertainty_k: Annotated[
        float,
        typer.Option(min=0, max=50, help="Steel frames: the pyrometer's systematic error (95%)."),
    ] = 4.0,
) -> None:
    """Calibrate a prism camera from dark and flat frames, and a blackbody or hot steel."""
    from calibration.camera.fit import fit_camera
    from calibration.camera.steel import SteelOptions
    from inference.billet.camera import Optics
    from inference.billet.settings import Rectangle
    from service.reports.camera import write_camera_report

    try:
        edges = zip(("left", "top", "right", "bottom"), region.split(","), strict=True)
        steel_region = Rectangle.model_validate(dict(edges))
    except ValueError:
        raise UserError(
            f"--region {region} must be LEFT,TOP,RIGHT,BOTTOM in fractions of the image, such as "
            "0.4,0.7,0.6,0.9."
        ) from None
    steel_options = SteelOptions(
        steel_region, emissivity, emissivity_ratio, reference_uncertainty_k
    )
    with show_progress() as progress:
        camera = fit_camera(
            read_frames(recording, progress),
            Optics(lens=lens, iris=iris, filter=filter),
            steel_options,
        )
    camera.save(out)
    report = out.with_name(f"{out.stem}-report.html")
    write_camera_report(report, out.name, camera)
    low_k, high_k = camera.range_k
    typer.echo(
        f"Calibrated {low_k:.0f}–{high_k:.0f} K; the worst residual is "
        f"{camera.worst_residual_k:.2f} K. Wrote {out} and {report}."
    )
    if reference := camera.header.steel_reference:
        typer.echo(
            f"Without a blackbody, it is uncertain by {reference.level_uncertainty_k:.1f} K at "
            f"{reference.centre_k:.0f} K, and by {reference.slope_uncertainty:.0%} of the distance "
            "from there."
        )
