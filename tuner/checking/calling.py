"""Calls users' functions with what they ask for."""

import inspect
import threading
from collections.abc import Callable, Mapping
from functools import partial
from types import CodeType
from typing import Any

import numpy as np

from tuner.system.blas import all_threads
from tuner.system.digest import digest

_one_at_a_time = threading.RLock()  # They need not be thread-safe.


def asked_for(function: Callable[..., Any]) -> set[str] | None:
    """None if it has `**kwargs`."""
    parameters = inspect.signature(function).parameters.values()
    return None if any(p.kind is p.VAR_KEYWORD for p in parameters) else {p.name for p in parameters}


def call_by_name(function: Callable[..., Any], offered: Mapping[str, Any], given: Mapping[str, Any]) -> Any:
    """Passes by name whatever the function asks for; `**kwargs` gets all of `given`."""
    parameters = inspect.signature(function).parameters
    named = {name: value for name, value in {**offered, **given}.items() if name in parameters}
    with _one_at_a_time, all_threads():
        return function(**({**(given or offered), **named} if asked_for(function) is None else named))


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def code_digest(function: Any) -> str:
    """Of a callable that has no file: its code, and the plain values that it has captured."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return digest(code_digest(function.func), _plain([*function.args, *function.keywords.values()]))
    if not inspect.isroutine(function):
        function = type(function).__call__
    if not hasattr(function, "__code__"):
        return digest(function.__qualname__)
    captured = inspect.getclosurevars(function)
    values = [*(function.__defaults__ or ()), *captured.nonlocals.values(), *captured.globals.values()]
    return digest(_plain([function.__code__, *values]))


def _plain(values: list[Any]) -> list[Any]:
    return [
        [value.co_code.hex(), value.co_names, _plain([*value.co_consts])]
        if isinstance(value, CodeType)
        else value
        for value in values
        if isinstance(value, CodeType | int | float | str)
    ]
