"""Puts the tuner behind every `triton.autotune` of this process, and of those that it spawns."""

import atexit
import multiprocessing
import sys
from functools import cache
from types import ModuleType
from typing import Any

from tuner.system.imports import when_imported
from tuner.system.termination import BeforeSigterm


@cache
def take_over() -> None:
    # The program imports Triton itself, since it may first set variables that Triton reads then.
    when_imported("triton", _replace_run)
    atexit.register(_print_table)
    BeforeSigterm(_print_table)
    # Multiprocessing pickles these settings for each child that it spawns.
    multiprocessing.current_process()._config["tuner"] = _InChildren()  # type: ignore[attr-defined]


def _replace_run(triton: ModuleType) -> None:
    from tuner.backends.triton.internals import Autotuner
    from tuner.triton_autotune.autotuner import replace_run
    from tuner.triton_autotune.workers import WORKERS

    # The class, and not the decorator: libraries subclass it, and some kernels may exist already.
    replace_run(Autotuner)
    if not multiprocessing.parent_process():  # A child may only be loading data.
        WORKERS.start_if_nothing_is_stored(for_a_call=False)


class _InChildren:
    """Unpickling it, as a spawned child does first of all, puts the tuner in place there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _take_over_child, ()


def _take_over_child() -> _InChildren:
    take_over()
    return _InChildren()


def _print_table() -> None:
    from tuner.triton_autotune.outcomes import OUTCOMES, table

    if OUTCOMES or not multiprocessing.parent_process():
        print(table(OUTCOMES), file=sys.stderr, flush=True)
