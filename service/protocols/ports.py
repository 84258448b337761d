"""The error for a port that a server cannot listen on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from core.errors import UserError
from service.plant.schema import Server


@contextmanager
def translate_bind_errors(table_name: str, server: Server, port: int) -> Iterator[None]:
    """`table_name` is the plant file's table that sets `port`."""
    remedy = f"Choose another port in [{table_name}]."
    # HTTP is not listening yet, so binding its port would succeed.
    if port == server.port:
        raise UserError(f"Port {port} is the one in [server]. {remedy}")
    try:
        yield
    except OSError as error:
        # asyncio's message repeats the address. Name resolution errors have a negative errno.
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise UserError(f"Cannot listen on {server.host}:{port}: {cause}. {remedy}") from error
