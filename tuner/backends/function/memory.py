"""What checking does with an array's bytes, and how it does that on the host."""

import ctypes
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import ml_dtypes
import numpy as np

from tuner.backends.function.arrays import Place
from tuner.records.dtypes import epsilon

POISON = 0xFF
"""NaN in every type of float."""
_NUDGED_AT_ONCE = 1_000_003
_libc = ctypes.CDLL(None)


@dataclass(frozen=True)
class Saved:
    """A copy of some bytes."""

    original: Place
    copy: Place
    digest: int = 0


class Memory(Protocol):
    """The host's or the GPU's. Its methods take places that lie in it."""

    def read(self, place: Place) -> np.ndarray:
        """A copy of the bytes."""

    def save(self, place: Place) -> Saved: ...

    def have_changed(self, saved: Sequence[Saved]) -> list[bool]: ...

    def digest(self, place: Place) -> int: ...

    def restore(self, saved: Saved) -> None:
        """On a GPU, a graph can hold it."""

    def poison(self, place: Place) -> None: ...

    def nudge(self, place: Place, dtype: np.dtype, step: float, seed: int) -> None:
        """Changes each float by about `step` of its size, up or down at random."""


def nudge_in_bits(dtype: np.dtype, step: float) -> tuple[int, int]:
    """The steps of a float's last bit that make that change, and the bits of the largest finite float."""
    largest = np.array(ml_dtypes.finfo(dtype).max, dtype).view(f"u{dtype.itemsize}")
    return max(round(1.4 * step / epsilon(dtype)), 1), int(largest)


class HostMemory:
    """The process's own."""

    def read(self, place: Place) -> np.ndarray:
        return place.on_host().copy()

    def save(self, place: Place) -> Saved:
        return Saved(place, Place.of_bytes(self.read(place)))

    def have_changed(self, saved: Sequence[Saved]) -> list[bool]:
        def differ(one: Place, other: Place) -> bool:
            addresses = ctypes.c_void_p(one.address), ctypes.c_void_p(other.address)
            return bool(_libc.memcmp(*addresses, ctypes.c_size_t(one.nbytes)))

        return [differ(each.original, each.copy) for each in saved]

    def digest(self, place: Place) -> int:
        return zlib.crc32(place.on_host().data)

    def restore(self, saved: Saved) -> None:
        ctypes.memmove(saved.original.address, saved.copy.address, saved.copy.nbytes)

    def poison(self, place: Place) -> None:
        ctypes.memset(place.address, POISON, place.nbytes)

    def nudge(self, place: Place, dtype: np.dtype, step: float, seed: int) -> None:
        steps, largest = nudge_in_bits(dtype, step)
        count = place.nbytes // dtype.itemsize
        bits = place.on_host()[: count * dtype.itemsize].view(f"i{dtype.itemsize}")
        signs = np.random.default_rng(seed).integers(0, 2, min(count, _NUDGED_AT_ONCE), bits.dtype) * 2 - 1
        for start in range(0, count, _NUDGED_AT_ONCE):
            piece = bits[start : start + _NUDGED_AT_ONCE]
            sizes = piece & np.iinfo(bits.dtype).max
            piece += steps * signs[: len(piece)] * ((sizes > steps) & (sizes <= largest - steps))
