"""Show what the PLC protocols publish."""

import sys
from typing import Annotated

import typer

from core.errors import UserError
from service.cli.app import PlantFile, app

_HEADER = ("address", "type", "name", "meaning")


@app.command("modbus-map")
def print_modbus_map(
    plant_file: PlantFile,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a PLC's tag import.")] = False,
) -> None:
    """Print the Modbus register map."""
    from service.csv_export import write_rows
    from service.plant.load import load_plant
    from service.protocols.registers import RegisterMap

    plant = load_plant(plant_file)
    if plant.modbus is None:
        raise UserError(f"{plant_file} does not serve Modbus. Add a [modbus] table to it.")
    register_map = RegisterMap(plant, plant.modbus)
    for warning in register_map.warnings:
        typer.echo(warning, err=True)
    rows = [
        (entry.address, entry.field.encoding.type, entry.name, entry.field.encoding.legend)
        for entry in register_map.list_entries()
    ]
    rows += [
        (
            item.address,
            item.type,
            f"signals.{name}",
            f"write with function 6 or 16; scale {item.scale:g}",
        )
        for name, item in plant.modbus.inputs.items()
    ]
    rows.sort()
    if csv:
        write_rows(sys.stdout, _HEADER, rows)
        return
    typer.echo(
        f"Port {plant.modbus.port}, unit 1, function 3 or 4. Addresses count from 0. "
        f"Floats take two registers, in {plant.modbus.word_order} order.\n"
    )
    width = max(len(name) for _, _, name, _ in rows)
    for address, value_type, name, meaning in (_HEADER, *rows):
        typer.echo(f"{address:>7}  {value_type:<7}  {name:<{width}}  {meaning}")
