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
    stored_only: Annotated[
        bool, Option("--stored-only", help="Tune nothing; use the nearest stored winner.")
    ] = False,
    winners: Annotated[
        Path | None, Option(metavar="FILE", help="Use the winners of `tuner export --format winners`.")
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Tune nothing; a key with no winner is an error.")
    ] = False,
    time: Annotated[
        str | None, Option(metavar="10m", help="Tune for this long at most, over all kernels.")
    ] = None,
    retune: Annotated[bool, Option("--retune", help="Tune again, whatever is stored.")] = False,
    jobs: flags.Jobs = None,
) -> None:
    """Run a Python program, and tune every triton.autotune in it and in its libraries."""
    from tuner.triton_autotune.settings import publish

    if not (module or Path(program).exists()):
        raise InputError(f"{program}: no such file; for a module, write `tuner script -m {program}`")
    publish(
        storage=storage,
        stored_only=stored_only or None,
        jobs=jobs,
        winners=winners,
        strict=strict or None,
        time_limit=time,
        retune=retune or None,
    )
    words = [program, *(arguments or [])]
    if module:
        words.insert(0, "-m")
    # A new interpreter, so that the program finds the signals and modules that Python itself would give it.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "tuner.triton_autotune.script", *words])
