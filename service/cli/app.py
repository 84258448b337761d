"""The command groups, which the modules in `commands` fill."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from core.progress import Progress

PlantFile = Annotated[Path, typer.Argument(metavar="PLANT.toml", help="The plant file.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


def _create_group(summary: str) -> typer.Typer:
    # Plain help: Rich's would double the start-up time.
    return typer.Typer(
        description=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


app = _create_group("Billet temperature through mist, coal injection alarms and soft sensors.")
analyze = _create_group("Run the service's measurements over a recording.")
evaluate = _create_group("Score the alarms on labelled recordings.")
simulate = _create_group("Write simulated footage or signals, with their truth.")
train = _create_group("Adapt a network to a site. Needs the `train` extra.")
soft_sensor = _create_group("Fit a soft sensor to a table, or predict with one.")
token = _create_group("Manage access tokens.")


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        typer.echo(f"steelsight {version('steelsight')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


app.add_typer(analyze, name="analyze")
app.add_typer(evaluate, name="evaluate")
app.add_typer(simulate, name="simulate")
app.add_typer(train, name="train")
app.add_typer(soft_sensor, name="soft-sensor")
app.add_typer(token, name="token")


@contextmanager
def show_progress() -> Iterator[Progress]:
    """A bar on a terminal; elsewhere, a line per step and per quarter."""
    if not sys.stderr.isatty():
        printed_marks: set[tuple[str, int]] = set()

        def print_line(step: str, fraction: float) -> None:
            if (mark := (step, int(fraction * 4))) not in printed_marks:
                printed_marks.add(mark)
                typer.echo(f"{step}: {fraction:.0%}", err=True)

        yield print_line
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as ProgressDisplay

    with ProgressDisplay(console=Console(stderr=True), transient=True) as display:
        task = display.add_task("", total=1)
        yield lambda step, fraction: display.update(
            task, description=escape(step), completed=fraction
        )
