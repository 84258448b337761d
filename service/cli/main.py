"""The entry point: it reports a user error as one message, without a traceback."""

import importlib
import io
import pkgutil
import sys

from core.errors import UserError
from service.cli import commands
from service.cli.app import app

_TRAINING_MODULES = {"torch", "onnx", "onnxscript"}


def main(arguments: list[str] | None = None) -> None:
    # A terminal that is not UTF-8 must not turn "°C" or a user's text into a traceback.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        importlib.import_module(module.name)
    try:
        app(arguments, prog_name="steelsight")
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {prefix}{error.strerror or error}.")
    except ModuleNotFoundError as error:
        if error.name not in _TRAINING_MODULES:
            raise
        sys.exit("Error: training needs PyTorch. In the checkout, run: pip install '.[train]'")
