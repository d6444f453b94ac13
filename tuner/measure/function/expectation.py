"""What every call of a function must leave, and the comparison with that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from tuner.backends.function.arrays import Place
from tuner.backends.function.memory import POISON
from tuner.checking.comparison import describe, errors_of, is_right
from tuner.checking.right_values import RightValues
from tuner.measure.function.inputs import Changes, HeldInputs, Memories
from tuner.measure.function.results import RESULT, Result, is_length, new_members
from tuner.measure.inspector import Evidence
from tuner.records.buffers import Errors, Expected
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure

Suspects = dict[str, tuple[str, np.ndarray]]
"""For the name of some right values, that of the result which the CPU must compare with them, and its own."""


@dataclass
class Expectation:
    """The results of the reference, or else of the default.

    Args:
        source: Which of the two, in a message's words.
        free: The inputs that it does not take. A configuration may use them as it likes.
    """

    right: dict[str, RightValues]
    source: str
    free: Collection[str]
    inputs: HeldInputs
    runtime: Memories

    def __post_init__(self) -> None:
        self._on_gpu: dict[tuple[str, np.dtype], Place] = {}

    def counterparts(self, found: Mapping[str, Result], changes: Changes) -> dict[str, tuple[str, Result]]:
        """For each right result, the call's own. Raises Failure."""
        wanted = [name for name in self.right if name in found or not is_length(name)]
        pairs = {name: self._counterpart(name, found, changes) for name in wanted}
        compared = {own for own, _ in pairs.values()}
        owner_of = self.inputs.owner_of
        altered = [
            next(iter(storage.arrays))
            for storage in changes.storages
            if not any(name in compared or owner_of[name] in self.free for name in storage.arrays)
        ]
        for container in changes.containers:
            if owner_of[container] not in self.free:
                altered += sorted(new_members(self.inputs, container).keys() - compared)
        if altered:
            raise Failure("wrong_result", f"it alters the input {altered[0]}, which {self.source} does not")
        return pairs

    def _counterpart(self, name: str, found: Mapping[str, Result], changes: Changes) -> tuple[str, Result]:
        """A reference may return what the function writes into an input: by that input's name, or alone."""
        shape = self.right[name].values.shape
        names = [name, name.removeprefix(f"{RESULT}['").removesuffix("']")]
        alike = [n for storage in changes.storages for n in storage.arrays if found[n].shape == shape]
        if name == RESULT and len(alike) == 1:
            names += alike
        for own in names:
            if own in found or own in self.inputs.arrays:
                result = found.get(own) or Result.of(self.inputs.arrays[own])
                break
        else:
            has = ", ".join(found) or "nothing"
            raise Failure("wrong_result", f"it gives no {name}, which {self.source} does; it gives {has}")
        if not _is_alike(result.shape, shape):
            message = f"{own} has the shape {list(result.shape)}, and that of {self.source} {list(shape)}"
            raise Failure("wrong_result", message)
        if (result.dtype.kind == "c") != (self.right[name].values.dtype.kind == "c"):
            raise Failure("wrong_result", f"only one of {own} and that of {self.source} is complex")
        return own, result

    def suspects(self, pairs: Mapping[str, tuple[str, Result]], evidence: Evidence) -> Suspects:
        """The GPU's sums can only acquit. What they do not is copied, since later calls may overwrite it."""
        suspects = {}
        for name, (own, result) in pairs.items():
            if not result.place.nbytes:
                continue
            errors = None if evidence.validate else self._errors_on_gpu(name, result)
            if errors and is_right(errors, self._expected(name, result.dtype, evidence)):
                evidence.errors.setdefault(own, errors)
            else:
                suspects[name] = own, result.read(self.runtime)
        return suspects

    def compare(self, suspects: Suspects, evidence: Evidence) -> None:
        """Raises Failure."""
        for name, (own, values) in suspects.items():
            expected = self._expected(name, values.dtype, evidence)
            values = np.atleast_1d(values)
            if is_exact(values.dtype) and not is_exact(expected.values.dtype):
                values = values.astype(np.float64)
            errors = errors_of(values, expected)
            if not is_right(errors, expected):
                reason, log = describe(own, values, expected, errors, POISON, self.source)
                sizes = (errors.largest, errors.norm) if errors.largest else None
                raise Failure("wrong_result", reason, log=log, errors=sizes)
            evidence.errors.setdefault(own, errors)

    def _expected(self, name: str, dtype: np.dtype, evidence: Evidence) -> Expected:
        expected = self.right[name].expected(dtype)
        return replace(expected, judges_whole=False) if evidence.lenient else expected

    def _errors_on_gpu(self, name: str, result: Result) -> Errors | None:
        if not result.place.on_gpu:
            return None
        from tuner.backends.function.gpu import GpuCalls
        from tuner.backends.gpu.context import real_type

        gpu = self.runtime.memory_of(result.place)
        assert isinstance(gpu, GpuCalls)
        expected = self.right[name].expected(result.dtype)
        values = expected.values
        if is_exact(result.dtype):
            values = values.astype(result.dtype)
            if not (is_exact(expected.values.dtype) and np.array_equal(values, expected.values)):
                return None
        key = name, values.dtype
        if key not in self._on_gpu:
            self._on_gpu[key] = gpu.hold(values)
        if is_exact(result.dtype):
            return Errors(finite=len(values)) if gpu.are_equal(result.place, self._on_gpu[key]) else None
        return gpu.errors(result.place, real_type(result.dtype), self._on_gpu[key], expected)


def _is_alike(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """One of them may keep the axes that the other has reduced."""
    if len(one) == len(other):
        return one == other
    return [size for size in one if size != 1] == [size for size in other if size != 1]
