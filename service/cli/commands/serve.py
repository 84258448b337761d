"""Run the service, and manage its access tokens and backups."""

from pathlib import Path
from typing import Annotated

import typer

from core.errors import UserError
from service.cli.app import PlantFile, app, token


@app.command("serve")
def serve_plant(plant_file: PlantFile) -> None:
    """Measure a plant and publish the readings."""
    from service.run import run_service

    run_service(plant_file)


@token.command("create")
def create_token(
    plant_file: PlantFile,
    name: Annotated[str, typer.Argument(help="The user name for the audit trail.")],
    role: Annotated[
        list[str] | None, typer.Option(help="viewer (the default), signal-writer or operator.")
    ] = None,
    expires: Annotated[
        str | None,
        typer.Option(help="A duration such as 90d or 12h, or a UTC date. The default is never."),
    ] = None,
) -> None:
    """Create a token and print it. It cannot be shown again."""
    from service.tokens import Role, Tokens, parse_expiry

    if unknown := set(role or ()) - set(Role):
        raise UserError(f"There is no role {min(unknown)!r}. Choose from: {', '.join(Role)}.")
    roles = map(Role, role or [Role.VIEWER])
    expiry = None if expires is None else parse_expiry(expires)
    typer.echo(Tokens(_read_data_directory(plant_file)).create(name, roles, expiry))


@token.command("list")
def list_tokens(plant_file: PlantFile) -> None:
    """Show each token's name, roles and expiry."""
    from service.tokens import Tokens, describe_expiry

    for user in Tokens(_read_data_directory(plant_file)).load_users().values():
        expiry = [describe_expiry(user)] if user.expires else []
        typer.echo("\t".join([user.name, ",".join(user.roles), *expiry]))


@token.command("revoke")
def revoke_token(plant_file: PlantFile, name: str) -> None:
    """Revoke a token. A running service rejects it at once."""
    from service.tokens import Tokens

    Tokens(_read_data_directory(plant_file)).revoke(name)


@app.command("backup")
def back_up_data(
    plant_file: PlantFile,
    out: Annotated[Path, typer.Option(help="A new directory, for `steelsight restore`.")],
) -> None:
    """Copy the data directory safely, also while the service runs."""
    from service.store.backup import create_backup

    create_backup(_read_data_directory(plant_file), out)
    typer.echo(f"Wrote {out}")


@app.command("restore")
def restore_data(
    plant_file: PlantFile,
    backup: Annotated[Path, typer.Argument(help="A directory that `steelsight backup` wrote.")],
    tokens: Annotated[
        bool,
        typer.Option("--tokens", help="On a new machine: also activate the backup's tokens."),
    ] = False,
) -> None:
    """Replace the data directory's contents with a backup. The current tokens are kept."""
    from service.store.backup import restore_backup

    data_directory = _read_data_directory(plant_file)
    replaced_directory = restore_backup(backup, data_directory, with_tokens=tokens)
    typer.echo(f"Restored {backup} to {data_directory}")
    if replaced_directory.exists():
        typer.echo(f"The previous contents are in {replaced_directory}. Delete it when satisfied.")
    if tokens:
        typer.echo("These tokens are valid again. Revoke any that was revoked after the backup:")
        list_tokens(plant_file)


def _read_data_directory(plant_file: Path) -> Path:
    from service.plant.load import load_server_settings

    return load_server_settings(plant_file).data_dir
