"""Validation of the files that the main process loads. `check` and `serve` share it.

A camera's calibration and network are validated by constructing its monitor, in a worker.
"""

import ssl
from collections.abc import Callable, Iterator
from functools import partial

from core.errors import UserError
from service.plant.limit_units import validate_limit_units
from service.plant.schema import Plant, Server


def find_plant_errors(plant: Plant) -> Iterator[tuple[str, UserError]]:
    """Each error, with the id or table that it concerns."""
    validators: list[tuple[str, Callable[[], object]]] = [
        ("[server]", partial(_validate_tls_files, plant.server)),
        *((strand.id, partial(validate_limit_units, strand)) for strand in plant.strands),
        *((sensor.id, sensor.load_model) for sensor in plant.soft_sensors),
        *((f"[{name}]", table.validate_files) for name, table in plant.protocol_tables.items()),
    ]
    for subject, validate in validators:
        try:
            validate()
        except UserError as error:
            yield subject, error


def validate_plant_files(plant: Plant) -> None:
    if messages := [str(error) for _, error in find_plant_errors(plant)]:
        raise UserError("\n".join(messages))


def _validate_tls_files(server: Server) -> None:
    if server.tls_certificate is None:
        return
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server.tls_certificate, server.tls_key, password=b"")
    except OSError as error:
        raise UserError(
            f"Cannot use {server.tls_certificate} with {server.tls_key}: {error.strerror}. "
            "Give a PEM certificate and its key, with no passphrase."
        ) from error
