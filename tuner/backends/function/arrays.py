"""The arrays of NumPy, PyTorch and CuPy within a function's inputs and results, and where their bytes lie."""

import ctypes
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from enum import Enum
from numbers import Number
from types import ModuleType
from typing import Any

import numpy as np

from tuner.records.dtypes import DTYPES
from tuner.system.dlpack import library_of

_DEEPEST = 16


@dataclass(frozen=True)
class Place:
    """Bytes in a row, on the host or on the GPU."""

    address: int
    nbytes: int
    on_gpu: bool
    owner: Any = field(compare=False, repr=False)
    """It keeps them alive."""
    is_writable: bool = True

    @classmethod
    def of_bytes(cls, values: np.ndarray) -> "Place":
        return cls(values.ctypes.data, values.nbytes, False, values)

    def holds(self, other: "Place") -> bool:
        return self.on_gpu == other.on_gpu and self.address <= other.address < self.address + self.nbytes

    def on_host(self) -> np.ndarray:
        """A view, which lasts as long as the owner does."""
        memory: Any = (ctypes.c_char * self.nbytes).from_address(self.address)
        return np.frombuffer(memory, np.uint8)


def is_array(value: Any) -> bool:
    """Whether it is an array whose bytes can be reached."""
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    library = library_of(type(value))
    if library == "torch" and hasattr(value, "untyped_storage"):
        is_wrapper = hasattr(value, "__tensor_flatten__")
        return str(value.layout) == "torch.strided" and not (value.is_meta or value.is_nested or is_wrapper)
    return library == "cupy" and hasattr(value, "__cuda_array_interface__")


def dtype_of(array: Any) -> np.dtype:
    """A type that the checks do not know is compared as whole numbers, or as bytes."""
    name = str(array.dtype).removeprefix("torch.")
    itemsize = array.dtype.itemsize
    return DTYPES[name] if name in DTYPES else np.dtype(f"u{itemsize if itemsize in (2, 4, 8) else 1}")


def shape_of(array: Any) -> tuple[int, ...]:
    """In elements of `dtype_of`."""
    parts = array.dtype.itemsize // dtype_of(array).itemsize
    return tuple(array.shape) if parts == 1 else (*array.shape, parts)


def storage_of(array: Any) -> Place:
    """All the memory that it is a view of."""
    library = library_of(type(array))
    if library == "torch":
        storage = array.untyped_storage()
        return Place(storage.data_ptr(), storage.nbytes(), array.is_cuda, storage)
    if library == "cupy":
        return Place(array.data.mem.ptr, array.data.mem.size, True, array.data.mem)
    whole = array
    base = array.base
    while base is not None:  # The base of a strided view is an object of NumPy's own.
        whole = base if isinstance(base, np.ndarray) else whole
        base = getattr(base, "base", None)
    start, end = np.lib.array_utils.byte_bounds(whole)
    return Place(start, end - start if whole.size else 0, False, whole, whole.flags.writeable)


def in_a_row(array: Any) -> Place:
    """Its elements, row by row: the array itself if they lie so, else a copy."""
    library = library_of(type(array))
    if library == "torch":
        array = array.detach().resolve_conj().resolve_neg().contiguous()
        return Place(array.data_ptr(), array.nbytes, array.is_cuda, array)
    if not array.flags.c_contiguous:
        array = array.copy(order="C")
    if library == "cupy":
        return Place(array.data.ptr, array.nbytes, True, array)
    return Place(array.ctypes.data, array.nbytes, False, array, array.flags.writeable)


def parts_of(name: str, value: Any, above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """It and all within it, each with a name such as `result[0]` or `model.weight`."""
    if id(value) in above or len(above) > _DEEPEST:
        return
    yield name, value
    for suffix, member in members_of(value):
        yield from parts_of(name + suffix, member, (*above, id(value)))


def members_of(value: Any) -> list[tuple[str, Any]]:
    """Nothing for an array, or for a list of numbers, which counts as one."""
    if isinstance(value, Mapping):
        return [(key_text(key, position), member) for position, (key, member) in enumerate(value.items())]
    if isinstance(value, list | tuple | deque):
        return [] if is_numbers(value) else [(f"[{index}]", member) for index, member in enumerate(value)]
    if is_module(value):
        attributes = {n: member for n, member in vars(value).items() if n[0] != "_" or is_array(member)}
        members = {**attributes, **value._parameters, **value._buffers, **value._modules}
        return [(f".{name}", member) for name, member in members.items()]
    if not is_plain_object(value):
        return []
    if is_dataclass(value):
        return [(f".{member.name}", getattr(value, member.name, None)) for member in fields(value)]
    slots = [name for name in getattr(type(value), "__slots__", ()) if not name.startswith("__")]
    members = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    return [(f".{name}", member) for name, member in members.items()]


def key_text(key: Any, position: int) -> str:
    """A key such as an optimiser's tensor has no text that stays the same."""
    return f"[{key!r}]" if isinstance(key, str | int | float | tuple | Enum | None) else f"[#{position}]"


def is_module(value: Any) -> bool:
    """Whether it is a `torch.nn.Module`."""
    return hasattr(type(value), "state_dict") and isinstance(getattr(value, "_buffers", None), dict)


def is_plain_object(value: Any) -> bool:
    """Whether its attributes are what it holds. Not so for an array or for code."""
    if is_array(value) or (hasattr(value, "__dlpack__") and not hasattr(value, "__tensor_flatten__")):
        return False
    is_function = callable(value) and hasattr(value, "__code__")
    return not (is_function or isinstance(value, ModuleType | Enum | type))


def extent_of(array: Any) -> tuple[int, int]:
    """The address of its first byte, and that after its last."""
    itemsize = array.dtype.itemsize
    library = library_of(type(array))
    if library == "torch":
        start = array.data_ptr()
        strides = [stride * itemsize for stride in array.stride()]
    else:
        start = array.data.ptr if library else array.ctypes.data
        strides = array.strides
    spans = [(size - 1) * stride for size, stride in zip(array.shape, strides, strict=True)]
    return start + sum(min(span, 0) for span in spans), start + sum(max(span, 0) for span in spans) + itemsize


def is_numbers(value: Any) -> bool:
    """Whether it is a number, or a long list of them. A short one may well mix kinds and scales."""
    if isinstance(value, list | tuple):
        return len(value) > 8 and all(isinstance(item, Number | np.generic) for item in value)
    return isinstance(value, int | float | complex | np.generic) and not isinstance(value, str | bytes)
