"""What a call has left, as named arrays, wherever and in whatever library's form they lie."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.backends.function.arrays import (
    Place,
    dtype_of,
    in_a_row,
    is_array,
    is_numbers,
    members_of,
    parts_of,
    shape_of,
)
from tuner.backends.function.calling import BoundCall
from tuner.checking.foreign import to_numpy
from tuner.measure.function.inputs import Changes, HeldInputs, Memories

RESULT = "result"
"""The name of what a call returns."""


@dataclass(frozen=True)
class Result:
    """One array or number."""

    place: Place
    dtype: np.dtype
    shape: tuple[int, ...]
    is_array: bool

    @classmethod
    def of(cls, value: Any) -> "Result":
        array = value if is_array(value) else _as_array(value)
        return cls(
            in_a_row(array), dtype_of(array), shape_of(array), is_array(value) or hasattr(value, "__dlpack__")
        )

    def read(self, runtime: Memories) -> np.ndarray:
        if not self.place.nbytes:
            return np.empty(self.shape, self.dtype)
        return runtime.memory_of(self.place).read(self.place).view(self.dtype).reshape(self.shape)


def results_of(call: BoundCall, inputs: HeldInputs, changes: Changes) -> dict[str, Result]:
    """What it has returned, its inputs' gradients, and the inputs that it has changed."""
    values = dict(_leaves(RESULT, call.returned)) | call.gradients
    for storage in changes.storages:
        values |= storage.arrays
    for name in changes.containers:
        values |= _leaves(name, inputs.containers[name])
    return {name: Result.of(value) for name, value in values.items()}


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    for path, part in parts_of(name, value):
        is_leaf = is_array(part) or is_numbers(part) or isinstance(part, str | bytes)
        if is_leaf or (hasattr(part, "__dlpack__") and not members_of(part)):
            yield path, part


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, str | bytes):
        return np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
    if hasattr(value, "to_dense"):  # One of PyTorch's sparse tensors.
        value = value.to_dense()
    array = np.asarray(to_numpy(value))
    return array.astype(np.float64) if array.dtype.hasobject else array
