"""Texture objects, through ctypes. Each Python export has a copy, as it has of launching.py."""

import ctypes
from collections.abc import Sequence
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p

from tuner.backends.gpu import launching as _driver

_ARRAY, _LINEAR, _PITCHED = 0, 2, 3
_FROM_DEVICE, _TO_ARRAY = 2, 3


class _ArrayShape(ctypes.Structure):
    _fields_ = (("sizes", c_size_t * 3), ("format", c_uint), ("lanes", c_uint), ("flags", c_uint))


class _Resource(ctypes.Structure):
    _fields_ = (
        ("kind", c_uint),
        ("memory", c_void_p),
        ("format", c_uint),
        ("lanes", c_uint),
        ("sizes", c_size_t * 15),
    )


class _End(ctypes.Structure):
    _fields_ = (
        ("start", c_size_t * 4),
        ("kind", c_uint),
        ("host", c_void_p),
        ("device", c_void_p),
        ("array", c_void_p),
        ("reserved", c_void_p),
        ("pitch", c_size_t),
        ("height", c_size_t),
    )


class _Copy(ctypes.Structure):
    _fields_ = (("source", _End), ("target", _End), ("sizes", c_size_t * 3))


class TextureObjects:
    """Those of one row-major array's shape: one for each address, or one over a copy in a CUDA array.

    `codes` are whether it is such a copy, the numbers of an element, and the driver's numbers for their type,
    the address mode, the filter, the object's flags and the CUDA array's. Objects last until `close`, since a
    launch may still read one.
    """

    def __init__(self, shape: Sequence[int], item_bytes: int, codes: Sequence[int]) -> None:
        is_copy, lanes, self._format, address, filter, flags, layered = codes
        self._sizes, self._lanes = tuple(shape[: -1 if lanes > 1 else None])[::-1], lanes
        if layered and len(self._sizes) == 2:  # Layers always count as the depth.
            self._sizes = self._sizes[0], 0, self._sizes[1]
        self._row_bytes = self._sizes[0] * lanes * item_bytes
        self._reading = (c_uint * 26)(address, address, address, filter, flags)
        self._handles: dict[int | None, int] = {}
        self._array = c_void_p()
        if is_copy:
            wanted = _ArrayShape(self._sizes, self._format, lanes, layered)
            _driver.allocate(_driver.library().cuArray3DCreate_v2, byref(self._array), byref(wanted))

    def handle(self, address: int) -> int:
        memory = self._array.value or address
        if memory not in self._handles:
            if self._array:
                resource = _Resource(_ARRAY, memory)
            elif len(self._sizes) == 1:
                resource = _Resource(_LINEAR, memory, self._format, self._lanes, (self._row_bytes,))
            else:
                resource = _Resource(
                    _PITCHED, memory, self._format, self._lanes, (*self._sizes, self._row_bytes)
                )
            made = c_uint64()
            _driver.allocate(
                _driver.library().cuTexObjectCreate, byref(made), byref(resource), self._reading, None
            )
            self._handles[memory] = made.value
        return self._handles[memory]

    def fill(self, address: int, stream: int) -> int:
        """Queues the copy, if there is one."""
        if not self._array:
            return 0
        _, height, depth, *_ = (max(size, 1) for size in (*self._sizes, 1, 1))
        source = _End(kind=_FROM_DEVICE, device=address, pitch=self._row_bytes, height=height)
        copy = _Copy(source, _End(kind=_TO_ARRAY, array=self._array), (self._row_bytes, height, depth))
        return _driver.library().cuMemcpy3DAsync_v2(byref(copy), c_void_p(stream))

    def close(self) -> None:
        for handle in self._handles.values():
            _driver.library().cuTexObjectDestroy(c_uint64(handle))
        if self._array:
            _driver.library().cuArrayDestroy(self._array)
