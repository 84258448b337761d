"""The service on a simulated plant."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from service.cli.app import app


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8080,
    tuyeres: Annotated[int, typer.Option(min=0, max=128)] = 6,
    strands: Annotated[int, typer.Option(min=0, max=16)] = 2,
    host: Annotated[str, typer.Option(help="A non-loopback address prints a token.")] = "127.0.0.1",
) -> None:
    """Run a simulated plant. It needs no files, and keeps none."""
    import tomlkit

    from calibration.camera.demo import calibrate_simulator
    from calibration.soft_sensor.demo import fit_demo_model
    from service.demo import (
        CALIBRATION_FILE,
        SOFT_SENSOR_FILE,
        create_demo_tables,
        post_simulated_signals,
    )
    from service.run import run_service

    with tempfile.TemporaryDirectory(prefix="steelsight-demo-") as name:
        directory = Path(name)
        tables = create_demo_tables(host=host, port=port, tuyeres=tuyeres, strands=strands)
        plant_file = directory / "plant.toml"
        plant_file.write_text(tomlkit.dumps(tables), "utf-8")
        if strands:
            typer.echo("Calibrating the simulated camera and fitting the soft sensor...", err=True)
            calibrate_simulator().save(directory / CALIBRATION_FILE)
            fit_demo_model().save(directory / SOFT_SENSOR_FILE)
        browser_host = "127.0.0.1" if host in ("0.0.0.0", "::") else host
        typer.echo(f"Open http://{browser_host}:{port} in a moment. Ctrl-C stops it.", err=True)
        typer.echo(f"To try a reload, edit {plant_file}.", err=True)
        # Closing the terminal ends the demo.
        run_service(plant_file, post_simulated_signals, reload_on_sighup=False)
