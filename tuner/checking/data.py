"""A workload's input arrays, and its reference. Both run in the main process."""

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import takewhile
from typing import Any

import numpy as np

from tuner.checking.calling import call_by_name, code_digest, read_only
from tuner.checking.foreign import on_numpy
from tuner.checking.given import Given
from tuner.checking.oracle import Arrays
from tuner.checking.patterns import VALUES_AT_ONCE
from tuner.problem.functions import NamedFunction, users_code
from tuner.problem.spec.arguments import Array
from tuner.problem.spec.problem import SpecProblem
from tuner.records.dtypes import is_exact
from tuner.system.digest import digest
from tuner.system.errors import InputError, MachineError, did_you_mean
from tuner.system.pieces import pieces

_COPIES = 3


class Data:
    """The contents of a spec's arrays for one workload, and the reference's outputs for them."""

    def __init__(self, problem: SpecProblem, given: Given | None = None) -> None:
        given = given or Given()
        self.problem = problem
        self._inputs = given.inputs
        self._reference = given.reference
        self.given_check = given.check
        self.has_check = bool(given.check or problem.kernel.check)
        self._check_identity = code_digest(given.check) if given.check else None
        self._document = problem.kernel.document
        self.has_reference = bool(given.reference or problem.kernel.reference)
        for name in self._inputs.keys() - problem.arrays.keys():
            raise InputError(f"inputs: unknown array '{name}'{did_you_mean(name, problem.arrays)}")
        _require_memory(sum(array.nbytes for array in problem.arrays.values()))
        for array in problem.arrays.values():
            init = array.argument.init
            if init and not re.fullmatch(r"random|zeros|ones|.+\.npy|.+\.py:\w+", init):
                message = f"expected random, zeros, ones, file.npy or file.py:function, not '{init}'"
                raise self._document.error(message, *array.keys, "init")
            if array.varies and array.argument.name in self._inputs:
                raise InputError(f"inputs: the shape of '{array.argument.name}' changes with the parameters")
            if array.varies and array.argument.role == "output" and not self.has_check:
                message = "an output whose shape uses parameters needs a `check`, or the role scratch"
                raise self._document.error(message, *array.keys, "shape")
        self.compared = [
            name
            for name, a in problem.arrays.items()
            if a.argument.role in ("output", "inout") and not a.varies
        ]
        """The outputs that all configurations must agree on, unless the user's check is all there is."""
        if self.has_check and not self.has_reference:
            self.compared = []
        self.generated = {
            name: array
            for name, array in problem.arrays.items()
            if self._has_data(array) and name not in self._inputs and array.argument.init in (None, "random")
        }
        """The arrays whose contents are the tuner's to choose."""

    def identity(self) -> dict[str, str]:
        """Digests of what came from Python. A callable has no file, so it is known by its results."""
        parts = {f"input {name}": _digest(self.initial[name]) for name in self._inputs}
        if self._reference:
            parts["reference"] = digest([_digest(values) for values in self.reference_outputs.values()])
        if self._check_identity:
            parts["check"] = self._check_identity
        return parts

    def release(self) -> None:
        """Frees the arrays; they are made again when needed."""
        for name in ("initial", "reference_outputs"):
            vars(self).pop(name, None)

    @cached_property
    def initial(self) -> Arrays:
        """The data that is timed."""
        initial: Arrays = {}
        for name, array in self.problem.arrays.items():
            if self._has_data(array):
                initial[name] = self._made(array, initial, random_for(name))
        return initial

    def other(self, label: str, chosen: Mapping[str, np.ndarray]) -> Arrays:
        """Other data, with the `chosen` arrays. The user's own stay, and `init` functions run again."""
        arrays = dict(self.initial)
        for name, array in self.problem.arrays.items():
            if name in chosen:
                arrays[name] = chosen[name].astype(array.dtype, copy=False).reshape(array.shape)
            elif name in self.generated or (
                name not in self._inputs and ".py:" in (array.argument.init or "")
            ):
                earlier = {other: arrays[other] for other in takewhile(name.__ne__, arrays)}
                arrays[name] = self._made(array, earlier, random_for(name, label))
        return arrays

    def bounds(self, array: Array) -> tuple[Any, Any] | None:
        if not array.argument.range:
            return None
        low, high = (self.problem.evaluate(bound, *array.keys, "range") for bound in array.argument.range)
        return low, high

    def range_of(self, array: Array) -> tuple[Any, Any]:
        """Its bounds, else the usual ones."""
        dtype = array.dtype
        return self.bounds(array) or ((0, 2 if dtype.kind == "b" else 100) if is_exact(dtype) else (-1, 1))

    def users_own(self, function: NamedFunction) -> Arrays:
        """The arrays that a function under `datasets` returns, each by its name."""
        problem = self.problem
        offered = {**problem.variables, **problem.scalars(problem.first), "rng": random_for(function.name)}
        making = on_numpy(function.load())
        with users_code(function.where):
            returned = call_by_name(making, offered, {})
        if not isinstance(returned, Mapping) or not returned:
            raise InputError(f"{function.where}: it must return a dict of input arrays by their names")
        for name in returned.keys() - self.initial.keys():
            raise InputError(
                f"{function.where}: unknown input '{name}'{did_you_mean(str(name), self.initial)}"
            )
        return {
            name: _conformed(values, problem.arrays[name], function.where)
            for name, values in returned.items()
        }

    def is_start_of(self, larger: "Data", name: str) -> bool:
        """Whether the first bytes of the other's array would do as this one."""
        own, other = self.problem.arrays[name], larger.problem.arrays[name]
        if own.nbytes > other.nbytes or self.bounds(own) != larger.bounds(other):
            return False
        if self._is_fixed(own):
            return own.shape == other.shape
        return ".py:" not in (own.argument.init or "")

    def _is_fixed(self, array: Array) -> bool:
        """Whether its values are the caller's or a file's, whatever the workload."""
        return array.argument.name in self._inputs or (array.argument.init or "").endswith(".npy")

    def _has_data(self, array: Array) -> bool:
        argument = array.argument
        return bool(argument.name in self._inputs or argument.init or argument.role in ("input", "inout"))

    def _made(self, array: Array, earlier: Arrays, random: np.random.Generator) -> np.ndarray:
        name = array.argument.name
        where = f"inputs: {name}" if name in self._inputs else self._where(array, "init")
        values = self._make(array, earlier, random)
        is_visited = self.problem.visitor is not None
        if is_visited and self._is_fixed(array) and np.size(values) != math.prod(array.shape):
            values = np.resize(values, array.shape)
        return _conformed(values, array, where).astype(array.dtype, order="C")

    def _where(self, array: Array, key: str) -> str:
        return self._document.where(*array.keys, key)

    def _make(self, array: Array, earlier: Arrays, random: np.random.Generator) -> Any:
        name = array.argument.name
        init = array.argument.init or "random"
        if name in self._inputs:
            return self._inputs[name]
        if init in ("zeros", "ones"):
            return np.full(array.shape, init == "ones", array.dtype)
        if init == "random":
            return self._random(array, random)
        if init.endswith(".npy"):
            path = self._document.file(init, *array.keys, "init")
            try:
                with path.open("rb") as file:
                    loaded = np.lib.format.read_array(file)
            except (OSError, ValueError, EOFError) as error:
                raise InputError(f"{self._where(array, 'init')}: {path.name} is no array: {error}") from error
            # NumPy saves BF16 and FP8 as bare bytes.
            is_bare = loaded.dtype == np.dtype(f"V{array.dtype.itemsize}")
            return loaded.view(array.dtype) if is_bare else loaded
        function = self._document.function(init, *array.keys, "init")
        scalars = self.problem.scalars(self.problem.first)
        offered = {
            **self.problem.variables,
            **scalars,
            # So that one array can be another's packed or tiled form.
            **{other: read_only(values) for other, values in earlier.items()},
            "shape": array.shape,
            "dtype": array.dtype,
            "rng": random,
        }
        making = on_numpy(function.load())
        with users_code(function.where):
            return call_by_name(making, offered, {})

    def _random(self, array: Array, random: np.random.Generator) -> np.ndarray:
        dtype = array.dtype
        low, high = self.range_of(array)
        try:
            if not low < high:
                raise ValueError("the first bound must be the lower")
            if is_exact(dtype):
                return random.integers(low, high, array.shape, dtype)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self._where(array, 'range')}: {error}") from error
        if dtype.kind == "c":
            return random.uniform(low, high, (*array.shape, 2)).view(np.complex128)[..., 0]
        values = np.empty(math.prod(array.shape), dtype)
        drawn = np.float64 if dtype.itemsize == 8 else np.float32
        for piece in pieces(len(values), VALUES_AT_ONCE):
            values[piece] = random.random(piece.stop - piece.start, drawn) * (high - low) + low
        return values.reshape(array.shape)

    @cached_property
    def reference_outputs(self) -> Arrays:
        """On the data that is timed."""
        outputs = self.reference(self.initial)
        for name, values in outputs.items():
            if values.flat[0] != values.flat[0] and (values != values).all():
                raise InputError(
                    f"{self._place}: its '{name}' is all NaN, which a kernel that does nothing matches"
                )
        return outputs

    def reference(self, initial: Arrays) -> Arrays:
        problem = self.problem
        names = self.compared
        where = self._place
        inputs = [name for name, array in problem.arrays.items() if array.argument.role in ("input", "inout")]
        given = {name: initial[name].copy() for name in inputs} | problem.scalars(problem.first)
        with users_code(where):
            returned = call_by_name(self._function, problem.variables, given)
        if len(names) == 1 and isinstance(returned, np.ndarray | np.number):
            returned = {names[0]: returned}
        if self.has_check and isinstance(returned, Mapping) and returned.keys() <= set(names):
            names = [name for name in names if name in returned] or names  # The check judges the others.
        if not isinstance(returned, Mapping) or not returned.keys() >= set(names):
            found = f"the keys {list(returned)}" if isinstance(returned, Mapping) else type(returned).__name__
            hint = "" if self.has_check else "; a `check` may judge those that it leaves out"
            raise InputError(
                f"{where}: it must return a dict with the keys {names}, and returned {found}{hint}"
            )
        return {name: _conformed(returned[name], problem.arrays[name], where) for name in names}

    @property
    def _place(self) -> str:
        named = self.problem.kernel.reference
        return named.where if named and not self._reference else "reference"

    @cached_property
    def _function(self) -> Callable[..., Any]:
        named = self.problem.kernel.reference
        function = self._reference or (named and on_numpy(named.load()))
        assert function
        return function


def random_for(*words: str) -> np.random.Generator:
    return np.random.default_rng(int(digest(*words), 16))


def _require_memory(nbytes: int) -> None:
    """The system would sooner kill the run than refuse it the memory."""
    installed = (
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else math.inf
    )
    if _COPIES * nbytes > installed:
        raise MachineError(
            f"the arrays take {nbytes / 1e9:,.1f} GB, and checking needs {_COPIES} copies, "
            f"but this machine has {installed / 1e9:,.1f} GB of memory; choose a smaller workload"
        )


def _conformed(values: Any, array: Array, where: str) -> np.ndarray:
    with users_code(where):
        values = np.asarray(values)
    name = array.argument.name
    if not np.can_cast(values.dtype, np.complex128 if array.dtype.kind == "c" else np.float64):
        raise InputError(f"{where}: '{name}' must be {array.dtype.name}, and is {values.dtype}")
    # A flat array may stand for a shaped one, but a transposed one is a mistake.
    flat = min(values.squeeze().ndim, sum(size > 1 for size in array.shape)) <= 1
    if values.shape != array.shape and not (flat and values.size * array.dtype.itemsize == array.nbytes):
        raise InputError(f"{where}: '{name}' must have the shape {array.shape}, and has {values.shape}")
    return values.reshape(array.shape)


def _digest(array: np.ndarray) -> str:
    return digest(array.dtype.name, array.tobytes())
