"""The `symglm` command: it reads flags, calls the public API and prints."""

import re
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import typer

from symglm.cli import commands
from symglm.cli.application import APPLICATION
from symglm.cli.flags import SHORT_FLAGS
from symglm.cli.terminal import prepare_streams, release_streams, tell
from symglm.errors import AccuracyError, InputError
from symglm.files.writing import DiskError

BAD_INPUT, INACCURATE, INTERNAL_ERROR, CANNOT_WRITE, INTERRUPTED, CLOSED_PIPE = 2, 3, 70, 74, 130, 141


@cache
def _command() -> Any:
    for module in iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return typer.main.get_command(APPLICATION)


def _shield_formulas(arguments: Sequence[str]) -> list[str]:
    """Put a space before `-z` and its like, so that they are not read as flags. Formulas ignore it."""
    return [
        f" {argument}" if re.match("-[^-]", argument) and not {argument, before} & SHORT_FLAGS else argument
        for before, argument in zip(["", *arguments], arguments, strict=False)
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    prepare_streams()
    status = 0
    try:
        _command().main(_shield_formulas(sys.argv[1:] if arguments is None else arguments), prog_name="symglm")
    except SystemExit as finished:
        # Typer exits with 1 on a closed pipe, which here would mean a disagreement.
        status = CLOSED_PIPE if isinstance(finished.__context__, BrokenPipeError) else int(finished.code or 0)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except (DiskError, OSError) as error:
        tell(f"Error: {error if isinstance(error, DiskError) else f'Reading or writing failed: {error}.'}")
        return CANNOT_WRITE
    except (InputError, AccuracyError) as error:
        tell(f"Error: {error}")
        return BAD_INPUT if isinstance(error, InputError) else INACCURATE
    except MemoryError:
        tell("Error: The memory ran out. Ask for fewer digits or a smaller size.")
        return INACCURATE
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        tell(f"Internal error: {type(error).__name__}: {error}")
        tell("This is a fault in symglm. `python -X dev -m symglm ...` shows where.")
        return INTERNAL_ERROR
    finally:
        release_streams()
    if status == INTERRUPTED:
        tell("Interrupted.")
    return status
