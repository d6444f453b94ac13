"""Calls a function, its inputs and its reference with what each of them asks for by name."""

import inspect
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tuner.backends.function import libraries
from tuner.backends.function.arrays import is_array, parts_of
from tuner.problem.functions import describe_error, users_code, users_frames
from tuner.records.measurement import Failure, Status
from tuner.records.values import Configuration, Value, Workload
from tuner.system.dlpack import library_of
from tuner.system.errors import InputError, did_you_mean

_REASON_LENGTH = 300
_LOG_LENGTH = 4000


class Signature:
    """The names that one of the user's functions takes."""

    def __init__(self, function: Callable[..., Any], where: str) -> None:
        self.where = where
        if library_of(type(function)) == "torch":  # A module takes anything, and passes it on to this.
            function = getattr(function, "forward", function)
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError) as error:
            raise InputError(
                f"{where}: its arguments have no names; call it from a function of yours"
            ) from error
        named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.names = [parameter.name for parameter in named]
        self.defaults = {p.name: p.default for p in named if p.default is not p.empty}
        self.is_opaque = not named and any(p.kind is p.VAR_POSITIONAL for p in parameters)
        """A decorator without `functools.wraps` hides the names."""
        self.takes_more = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)

    def chosen(
        self, offered: Mapping[str, Any], more: Mapping[str, Any], optional: Collection[str] = ()
    ) -> dict[str, Any]:
        """Its arguments. `**kwargs` gets `more`. An `optional` one that is needed and not offered is None."""
        known = {**offered, **more}
        arguments = dict(more) if self.takes_more else {}
        for name in self.names:
            if name in known or (name in optional and name not in self.defaults):
                arguments[name] = known.get(name)
            elif name not in self.defaults:
                raise InputError(
                    f"{self.where}: it asks for '{name}', which nothing gives{did_you_mean(name, known)}"
                )
        return arguments


def make_inputs(maker: Any, variables: Workload, where: str) -> dict[str, Any]:
    """`maker` is the user's function, the inputs themselves, or None."""
    inputs = maker or {}
    if callable(maker):
        arguments = Signature(maker, where).chosen({"rng": np.random.default_rng(0)}, variables)
        libraries.seed()
        with users_code(where):
            inputs = maker(**arguments)
    if not (isinstance(inputs, Mapping) and all(isinstance(name, str) for name in inputs)):
        raise InputError(f"{where}: expected a dict of the arguments by name, not {type(inputs).__name__}")
    return {name: np.array(value) if _writes_to_a_file(value) else value for name, value in inputs.items()}


def _writes_to_a_file(value: Any) -> bool:
    return isinstance(value, np.memmap) and value.mode in ("r+", "w+")


class BoundCall:
    """A function with all its arguments. Calling it raises Failure for whatever the function raises.

    Args:
        parameters: Those that any configuration has.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        where: str,
        inputs: Mapping[str, Any],
        variables: Workload,
        configuration: Mapping[str, Value],
        parameters: Collection[str],
    ) -> None:
        for name in inputs.keys() & set(parameters):
            raise InputError(f"{name} is both one of the inputs and a parameter")
        self.name = str(getattr(function, "__name__", type(function).__name__))
        self.signature = Signature(function, where)
        more = {**inputs, **configuration} if self.signature.is_opaque else configuration
        self.arguments = self.signature.chosen({**variables, **inputs}, more, parameters)
        self.configuration = Configuration(configuration)
        self.first_call_s = 0.0
        """How much longer than the others its next call may take, since it compiles."""
        self.can_be_captured = True
        self.is_in_graph = False
        """Whether what it has returned is written by a graph."""
        self._function = function
        parts = (part for name, value in inputs.items() for part in parts_of(name, value))
        self._learning = {
            name: part
            for name, part in parts
            if is_array(part) and getattr(part, "requires_grad", False) and part.is_leaf
        }
        self.returned: Any = None
        self.gradients: dict[str, Any] = {}
        """What the latest call has returned, and what it has left in the inputs' `grad`."""

    def require_use_of(self, parameters: Collection[str]) -> None:
        signature = self.signature
        for name in parameters:
            if name not in signature.names and not signature.takes_more:
                hint = did_you_mean(name, signature.names)
                raise InputError(f"{signature.where}: {self.name} does not take the parameter '{name}'{hint}")

    def forget(self) -> None:
        """Frees the latest results, whose memory the next call can then use."""
        self.returned = None
        self.is_in_graph = False
        self.gradients = {}

    def __call__(self) -> None:
        self.forget()
        failure = None
        try:
            self.returned = self._function(**self.arguments)
            if isinstance(self.returned, Iterator):
                self.returned = list(self.returned)
        except (Exception, SystemExit) as error:  # noqa: BLE001
            failure = _failure_of(error)
        for name, tensor in self._learning.items():
            if tensor.grad is not None:
                self.gradients[f"{name}.grad"] = tensor.grad
                tensor.grad = None
        if failure:  # Out here, it keeps no frame of the function's, and so none of its arrays.
            raise failure


def _failure_of(error: BaseException) -> Failure:
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    status: Status = "compile_error" if "Compil" in kinds or "PTXAS" in kinds else "launch_error"
    reason = " ".join(describe_error(error).split())
    if len(reason) > _REASON_LENGTH:  # A compiler quotes the source first, and gives its reason last.
        reason = f"{reason[: _REASON_LENGTH // 3]} … {reason[-2 * _REASON_LENGTH // 3 :]}"
    lines = [f"{Path(frame.filename).name}:{frame.lineno}: {frame.line}" for frame in users_frames(error)]
    cause = error.__cause__ or error.__context__
    for raised in filter(None, [cause, error]):
        lines += traceback.format_exception_only(raised)
    return Failure(status, reason, log="\n".join(line.rstrip() for line in lines)[-_LOG_LENGTH:])
