"""Launches and tensor maps, through ctypes. The driver is loaded at the first launch.

The tuner measures with this file, and each Python export has a copy, so it uses only the standard library.
"""

import ctypes
import math
import sys
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

_MAJOR = 75
_MINOR = 76
_RELAXED_CAPTURE = 2
_MAX_DYNAMIC_SHARED = 8
_LARGE_CLUSTERS = 14
_CLUSTER_DIMENSION = 4
_OVERLAP = 6
_COOPERATIVE = 2


class _Attribute(ctypes.Structure):
    """The driver's CUlaunchAttribute."""

    _fields_ = (("id", c_int), ("padding", c_int), ("value", c_uint * 16))


class _Config(ctypes.Structure):
    """The driver's CUlaunchConfig."""

    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("stream", c_void_p),
        ("attributes", ctypes.POINTER(_Attribute)),
        ("attribute_count", c_uint),
    )


class DriverError(RuntimeError):
    """A call of the CUDA driver has failed."""

    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status

    def __str__(self) -> str:
        name = ctypes.c_char_p()
        library().cuGetErrorName(self.status, byref(name))
        return f"CUDA error {self.status}: {(name.value or b'').decode()}"


@cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    loaded.cuInit(0)  # If it fails, so does the next call.
    return loaded


def check(status: int) -> None:
    if status:
        raise DriverError(status)


def _fetch(call: Callable[..., int], kind: Any, *arguments: Any) -> Any:
    result = kind()
    check(call(byref(result), *arguments))
    return result


def allocate(call: Callable[..., int], *arguments: Any) -> None:
    """While a graph is captured, the driver allocates only for a thread in the relaxed mode."""
    exchange = library().cuThreadExchangeStreamCaptureMode
    mode = c_uint(_RELAXED_CAPTURE)
    exchange(byref(mode))
    status = call(*arguments)
    exchange(byref(mode))
    check(status)


@cache
def architecture(device: int) -> int:
    major, minor = (
        _fetch(library().cuDeviceGetAttribute, c_int, key, device).value for key in (_MAJOR, _MINOR)
    )
    return 10 * major + minor


@cache
def context(device: int) -> c_void_p:
    """The primary context, which PyTorch, CuPy and the runtime API all use."""
    return _fetch(library().cuDevicePrimaryCtxRetain, c_void_p, device)


def in_context(device: int, steps: Sequence[Callable[[int], int]]) -> Callable[[int], None]:
    """For one thread. It takes a stream and runs the steps, switching contexts only if it must."""
    own = context(device)
    current = c_void_p()
    look = partial(library().cuCtxGetCurrent, byref(current))

    def run(stream: int) -> None:
        look()
        switches = current.value != own.value
        if switches:
            library().cuCtxPushCurrent_v2(own)
        try:
            for step in steps:
                status = step(stream)
                if status:
                    check(status)
        finally:
            if switches:
                library().cuCtxPopCurrent_v2(None)

    return run


@cache
def _module(device: int, cubin: str) -> c_void_p:
    return _fetch(library().cuModuleLoadData, c_void_p, Path(__file__).with_name(cubin).read_bytes())


def function_in(device: int, cubin: str, symbol: str) -> c_void_p:
    """A kernel of a cubin that lies beside this file."""
    return _fetch(library().cuModuleGetFunction, c_void_p, _module(device, cubin), symbol.encode())


def variable_in(device: int, cubin: str, symbol: str) -> int:
    """The address of a `__constant__` or `__device__` variable."""
    find = library().cuModuleGetGlobal_v2
    return _fetch(find, c_uint64, None, _module(device, cubin), symbol.encode()).value


def kernel_launch(
    function: c_void_p, sizes: Sequence[Any], overlap: bool, values: Sequence[Any], cooperative: bool = False
) -> Callable[[int], int]:
    """Takes a stream and launches with what `values`, which are ctypes objects, hold by then."""
    grid, block, cluster, shared_bytes = sizes
    config = _Config(grid, block, shared_bytes)
    # Launches may share a function, so its limit is only ever raised.
    if shared_bytes > _fetch(library().cuFuncGetAttribute, c_int, _MAX_DYNAMIC_SHARED, function).value:
        check(library().cuFuncSetAttribute(function, _MAX_DYNAMIC_SHARED, shared_bytes))
    attributes = []
    if overlap:
        attributes.append(_Attribute(_OVERLAP, 0, (1,)))
    if cooperative:
        attributes.append(_Attribute(_COOPERATIVE, 0, (1,)))
    if cluster != (1, 1, 1):
        check(library().cuFuncSetAttribute(function, _LARGE_CLUSTERS, 1))
        attributes.append(_Attribute(_CLUSTER_DIMENSION, 0, cluster))
    config.attributes = (_Attribute * len(attributes))(*attributes)
    config.attribute_count = len(attributes)
    pointers = (c_void_p * len(values))(*map(ctypes.addressof, values))
    call = partial(library().cuLaunchKernelEx, byref(config), function, pointers, None)

    def launch(stream: int) -> int:
        config.stream = stream
        return call()

    return launch


def _misreads_small_maps() -> bool:
    """Drivers up to CUDA 13.1 set bit 85 of a map over less than 128 KiB, which can make Blackwell fault."""
    is_blackwell = architecture(_fetch(library().cuCtxGetDevice, c_int).value) >= 100
    return is_blackwell and _fetch(library().cuDriverGetVersion, c_int).value <= 13010


def tensor_map(
    pointer: c_void_p,
    shape: Sequence[int],
    item_bytes: int,
    box: Sequence[int],
    codes: Sequence[int],
    steps: Sequence[int] = (),
    fills_with_nan: bool = False,
) -> tuple[Any, Callable[[int], int]]:
    """A CUtensorMap, and a step that points it at where `pointer` points by then.

    `codes` are the driver's number for the element type, the swizzle in bytes, and its number for the L2
    promotion. The array is row-major, unless `steps` gives its strides in elements. The driver takes the axes
    from the innermost on.
    """
    room = ctypes.create_string_buffer(256)
    encoded = (ctypes.c_char * 128).from_buffer(room, -ctypes.addressof(room) % 128)
    sizes = shape[::-1]
    rank = len(shape)
    element_type, swizzle_bytes, promotion = codes
    swizzle = (swizzle_bytes // 32).bit_length()
    strides = [item_bytes * math.prod(sizes[: axis + 1]) for axis in range(rank)]
    if steps:
        strides[:-1] = [item_bytes * step for step in steps[-2::-1]]
    wide = c_uint64 * rank
    narrow = c_uint * rank
    layout = wide(*sizes), wide(*strides), narrow(*box[::-1]), narrow(*[1] * rank)
    check(
        library().cuTensorMapEncodeTiled(
            encoded, element_type, rank, pointer, *layout, 0, swizzle, promotion, int(fills_with_nan)
        )
    )
    mends = math.prod(shape) * item_bytes < 128 << 10 and _misreads_small_maps()

    def mend() -> None:
        if mends:
            encoded[10] = bytes([encoded.raw[10] & ~0x20])

    mend()
    move = partial(library().cuTensorMapReplaceAddress, encoded, pointer)
    address = pointer.value

    def follow(stream: int) -> int:
        nonlocal address
        if address == pointer.value:
            return 0
        status = move()
        mend()
        address = None if status else pointer.value
        return status

    return encoded, follow


def zeroing(pointer: c_void_p, nbytes: int) -> Callable[[int], int]:
    return lambda stream: library().cuMemsetD8Async(pointer, 0, c_size_t(nbytes), c_void_p(stream))
