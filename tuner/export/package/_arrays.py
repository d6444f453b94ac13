"""An array's address and layout. DLPack takes microseconds, so PyTorch and CuPy are asked directly."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from tuner.system import dlpack as _dlpack

Layout = tuple[tuple[int, ...], Any, int, bool]
"""Shape, type, GPU (-1 for none), and whether it is contiguous and row-major."""


def _from_torch(array: Any) -> tuple[int, Layout]:
    if array.is_conj() or array.is_neg():
        raise ValueError(
            "a tensor is conjugated or negated lazily, so its memory holds other values; "
            "pass its resolve_conj().resolve_neg()"
        )
    return array.data_ptr(), (array.shape, array.dtype, array.get_device(), array.is_contiguous())


def _from_cupy(array: Any) -> tuple[int, Layout]:
    data = array.data
    return data.ptr, (array.shape, array.dtype, data.device_id, array.flags.c_contiguous)


def from_dlpack(array: Any, first: type = object, stream: int | None = None) -> tuple[int, Layout]:
    """The launch's stream then waits for the array. By default it is that of the first array's library."""
    if _dlpack.library_of(array.__class__) == "torch":
        _from_torch(array := array.detach())
    if (device := _dlpack.gpu_of(array)) < 0:
        stream = None
    elif stream is None:
        stream = current_stream(first)(device)
    tensor = _dlpack.read(array, stream)
    steps = zip(tensor.shape, tensor.strides, _dlpack.row_major(tensor.shape), strict=True)
    contiguous = all(size == 1 or stride == dense for size, stride, dense in steps)
    return tensor.address, (tensor.shape, tensor.dtype, device, contiguous)


@cache
def direct_reader(kind: type, first: type) -> Callable[[Any], tuple[int, Layout]] | None:
    """None if its library may be working on another stream than that of the launch's first array."""
    if not hasattr(kind, "__dlpack__"):
        raise TypeError(f"expected an array that supports DLPack, not {kind.__name__}")
    library = _dlpack.library_of(kind)
    if library != _dlpack.library_of(first):
        return None
    return {"torch": _from_torch, "cupy": _from_cupy}.get(library)


@cache
def current_stream(kind: type) -> Callable[[int], int]:
    """Takes a GPU's number, and gives the stream on which this kind of array is being worked."""
    if (library := _dlpack.library_of(kind)) == "torch":
        # What torch.cuda.current_stream() wraps, and PyTorch's own compiled code calls.
        return sys.modules["torch"]._C._cuda_getCurrentRawStream
    if library == "cupy":
        return lambda device: sys.modules["cupy"].cuda.get_current_stream(device).ptr
    return lambda device: 0
