import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from tuner.cli import flags
from tuner.system.errors import InputError

CONTEXT = {"allow_interspersed_args": False}
"""All that follows the program's name is the program's."""


def command(
    program: Annotated[str, Argument(help="A Python file, or with -m a module.")],
    arguments: Annotated[list[str] | None, Argument(help="The program's own.")] = None,
    module: Annotated[bool, Option("-m", help="The program is a module.")] = False,
    storage: Annotated[
        str | None, Option(metavar="PATH|URL", help=f"Where winners are kept (by default {flags.STORAGE}).")
    ] = None,
    stored_only: Annotated[bool, Option("--stored-only", help="Tune nothing; use what is stored.")] = False,
    jobs: flags.Jobs = None,
) -> None:
    """Run a Python program, and tune every triton.autotune in it and in its libraries."""
    from tuner.triton_autotune.settings import publish

    if not (module or Path(program).exists()):
        raise InputError(f"{program}: no such file; for a module, write `tuner script -m {program}`")
    publish(storage, stored_only or None, jobs)
    words = [program, *(arguments or [])]
    if module:
        words.insert(0, "-m")
    # A new interpreter, so that the program finds the signals and modules that Python itself would give it.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "tuner.triton_autotune.script", *words])
