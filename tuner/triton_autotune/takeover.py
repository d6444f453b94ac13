"""Puts the tuner behind every `triton.autotune` of this process, and of those that it spawns."""

import atexit
import multiprocessing
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_MODULE = "triton.runtime.autotuner"


@cache
def take_over() -> None:
    if _MODULE in sys.modules:
        _replace_run(sys.modules[_MODULE])
    else:  # The program imports Triton itself, since it may first set variables that Triton reads then.
        sys.meta_path.insert(0, _Finder())
    atexit.register(_print_table)
    # Multiprocessing pickles these settings for each child that it spawns.
    multiprocessing.current_process()._config["tuner"] = _InChildren()  # type: ignore[attr-defined]


def _replace_run(module: ModuleType) -> None:
    from tuner.triton_autotune.autotuner import run

    # The class, and not the decorator: libraries subclass it, and some kernels may exist already.
    module.Autotuner.run = run


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if spec := PathFinder.find_spec(name, path) if name == _MODULE else None:
            spec.loader = _Loader(name, str(spec.origin))
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _replace_run(module)


class _InChildren:
    def __reduce__(self) -> tuple[Any, ...]:
        return _take_over_child, ()


def _take_over_child() -> _InChildren:
    take_over()
    return _InChildren()


def _print_table() -> None:
    from tuner.triton_autotune.outcomes import OUTCOMES, table

    if OUTCOMES or not multiprocessing.parent_process():
        print(table(OUTCOMES), file=sys.stderr)
