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
from tuner.records.measurement import Failure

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
        values |= new_members(inputs, name)
    return {name: Result.of(value) for name, value in values.items()}


def new_members(inputs: HeldInputs, container: str) -> dict[str, Any]:
    """The arrays and numbers that a call has put into one of the inputs' lists, dicts or objects."""
    changed = inputs.containers[container].changed(container)
    return {path: leaf for name, member in changed for path, leaf in _leaves(name, member)}


def is_length(name: str) -> bool:
    """Whether it names the length of a list. A tuple may stand for that list, and has none."""
    return name.startswith("len(")


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    for path, part in parts_of(name, value):
        plainer = _plainer(part)
        if plainer is not part:
            yield from _leaves(path, plainer)
        elif is_array(part) or is_numbers(part) or isinstance(part, str | bytes):
            yield path, part
        elif isinstance(part, list):
            yield f"len({path})", len(part)
        elif isinstance(part, Iterator):
            raise Failure("launch_error", f"{path} is an iterator, whose work is not done; return a list")
        elif hasattr(part, "__dlpack__") and not members_of(part):
            yield path, part


def _plainer(value: Any) -> Any:
    """The same in a form whose bytes are its values, or else `value` itself."""
    if isinstance(value, np.ma.MaskedArray):
        return {"values": value.filled(0), "mask": np.ma.getmaskarray(value)}
    if isinstance(value, np.ndarray) and value.dtype.names:
        return {name: np.asarray(value[name]) for name in value.dtype.names}
    if isinstance(value, np.ndarray) and value.dtype.hasobject:
        return value.tolist()
    if isinstance(value, set | frozenset):
        return " ".join(sorted(map(str, value)))
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return hex(value)
    return bytes(value) if isinstance(value, bytearray) else value


def _as_array(value: Any) -> np.ndarray:
    if isinstance(value, str | bytes):
        return np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
    if hasattr(value, "to_dense"):  # One of PyTorch's sparse tensors.
        value = value.to_dense()
    array = np.asarray(to_numpy(value))
    return array.astype(np.float64) if array.dtype.hasobject else array
