"""The ctypes values whose addresses a launch is given, and the steps that fill them."""

import ctypes
import math
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from threading import get_ident
from typing import Any

from tuner.backends.gpu import launching as _driver
from tuner.backends.gpu import textures as _textures

Queueing = Callable[[int], int]
"""Takes a stream, and gives the driver's status."""


class _Half(ctypes.Structure):
    _fields_ = (("bits", ctypes.c_uint16),)
    fraction_bits = 10

    def _round(self, number: float) -> None:
        fraction = self.fraction_bits
        bias, infinity = (1 << 14 - fraction) - 1, 0x8000 - (1 << fraction)
        bits = infinity + (math.isnan(number) << fraction - 1)
        if math.isfinite(number):
            exponent = max(math.frexp(number)[1] - 1 if number else -bias, 1 - bias)
            steps = round(math.ldexp(abs(number), fraction - exponent))
            bits = min(steps + (exponent + bias - 1 << fraction), infinity)
        self.bits = bits | (math.copysign(1, number) < 0) << 15

    value = property(fset=_round)


class _BFloat16(_Half):
    fraction_bits = 7


FLOATS = {"float16": _Half, "bfloat16": _BFloat16, "float32": ctypes.c_float, "float64": ctypes.c_double}


def scalar_type(dtype: str) -> Any:
    return FLOATS.get(dtype) or getattr(ctypes, f"c_{dtype}")


def pack(slots: dict[str, Any], size: int, room: int, parts: Sequence[tuple[int, str]]) -> Any:
    """The bytes of a struct. Its slots move into it, so that setting one sets the struct's field."""
    packed = (ctypes.c_char * size).from_buffer(ctypes.create_string_buffer(room))
    for offset, name in parts:
        ctypes.memmove(byref(packed, offset), byref(slots[name]), ctypes.sizeof(slots[name]))
        slots[name] = type(slots[name]).from_buffer(packed, offset)
    return packed


@cache
def _texture_objects(device: int, name: str, *form: Any) -> _textures.TextureObjects:
    return _textures.TextureObjects(*form)


def texturing(handle: c_uint64, pointer: c_void_p, device: int, name: str, *form: Any) -> Queueing:
    """Points `handle` at a texture of the array, whose `form` is what `TextureObjects` takes."""
    objects = _texture_objects(device, name, *form)

    def step(stream: int) -> int:
        handle.value = objects.handle(pointer.value or 0)
        return objects.fill(pointer.value or 0, stream)

    return step


_workspaces: dict[tuple[Any, ...], tuple[int, int]] = {}
"""Each one's address and bytes. None is freed, since a launch or a graph may still use it."""


def lending(pointer: c_void_p, device: int, name: str, nbytes: int) -> Queueing:
    """Points `pointer` at a workspace. Each thread, stream and graph has its own, as they may run at once."""
    driver, capturing, graph = _driver.library(), c_int(), c_uint64()
    answers = byref(capturing), byref(graph), None, None, None

    def step(stream: int) -> int:
        if status := driver.cuStreamGetCaptureInfo_v2(c_void_p(stream), *answers):
            return status
        key = device, name, get_ident(), stream, graph.value if capturing else None
        pointer.value, room = _workspaces.get(key, (0, 0))
        if room < nbytes:
            room = max(nbytes, 2 * room)  # So that what is outgrown never adds up to more than this.
            _driver.allocate(driver.cuMemAlloc_v2, byref(pointer), c_size_t(room))
            _workspaces[key] = pointer.value or 0, room
        return 0

    return step


def copying(target: c_void_p, source: c_void_p, nbytes: int) -> Queueing:
    copy = _driver.library().cuMemcpyDtoDAsync_v2
    return lambda stream: copy(target, source, c_size_t(nbytes), c_void_p(stream))


def writing(address: int, slot: Any) -> Queueing:
    """A graph would read the slot when it is replayed, so there the bytes are written one by one."""
    driver, capturing = _driver.library(), c_int()

    def step(stream: int) -> int:
        queue, data = c_void_p(stream), bytes(slot)
        if status := driver.cuStreamIsCapturing(queue, byref(capturing)):
            return status
        if not capturing:
            return driver.cuMemcpyHtoDAsync_v2(c_void_p(address), data, c_size_t(len(data)), queue)
        return max(
            driver.cuMemsetD8Async(c_void_p(address + offset), byte, c_size_t(1), queue)
            for offset, byte in enumerate(data)
        )

    return step
