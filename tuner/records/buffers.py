"""An array argument as a worker holds it: between two guard bands, with what it must hold afterwards."""

import math
from dataclasses import dataclass
from enum import IntFlag
from typing import NamedTuple

import numpy as np

from tuner.records.dtypes import is_exact

GUARD_BYTES = 1 << 16


class Finding(IntFlag):
    """What a device saw in a buffer after a launch. check.cu sets the same bits."""

    BEFORE = 1
    INSIDE = 2
    AFTER = 4
    SUSPECT = 8
    """An output that the CPU must compare."""


@dataclass(frozen=True)
class Expected:
    """An element may be off by `atol + rtol * |value|`, or by its row's factor times its column's if more."""

    values: np.ndarray
    """Flat. Floats are float32 or float64, with a complex number as two."""
    rtol: float
    atol: float
    rows: np.ndarray
    columns: np.ndarray
    """Both are float64. Element i is in row `i // len(columns)`."""
    judges_whole: bool = False
    """Whether the norm and the bias of the error count too."""
    judges_rounding: bool = False
    """Whether the values are finer than a 16-bit output, so that it shows which way that was rounded."""


class Errors(NamedTuple):
    """Sums over an output, in check.cu's order. All but `wrong` are over the elements that are finite."""

    largest: float = 0.0
    wrong: float = 0.0
    finite: float = 0.0
    squares: float = 0.0
    expected_squares: float = 0.0
    share_squares: float = 0.0
    """An element's share is its error over what it is allowed."""
    weighted_shares: float = 0.0
    """Its weight is the share that an error of `rtol` times its value would be."""
    weight_squares: float = 0.0
    too_large: float = 0.0
    """How many are larger in size than expected."""

    @property
    def norm(self) -> float:
        """Relative to that of the expected values, unless those are all zero."""
        return math.sqrt(self.squares / (self.expected_squares or 1))


@dataclass(frozen=True)
class Buffer:
    """An array argument, with what it holds before a launch and must hold after it."""

    name: str
    role: str
    dtype: np.dtype
    shape: tuple[int, ...]
    initial: np.ndarray | None = None
    """None for an output that starts poisoned."""
    expected: Expected | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def end(self) -> int:
        """Where the array ends in its allocation. It starts at GUARD_BYTES."""
        return GUARD_BYTES + self.size * self.dtype.itemsize

    @property
    def allocation(self) -> int:
        return -(-self.end // 16) * 16 + GUARD_BYTES

    @property
    def poison(self) -> int:
        """All ones is NaN in every float type. For integers it is -1, too likely a result."""
        return 0xA5 if is_exact(self.dtype) else 0xFF

    def guard(self, position: int) -> int:
        """NaN around inputs spoils whatever reads it. Outputs get an ordinary number, each its own, so
        that a stray `+=`, or a copy from another guard band, changes it."""
        return self.poison if self.role == "input" else 0x3C + position % 8

    @property
    def is_written(self) -> bool:
        return self.role != "input"

    @property
    def is_result(self) -> bool:
        return self.role in ("output", "inout")

    @property
    def is_plain_scratch(self) -> bool:
        """Whether a launch may find anything here, what the last one left included."""
        return self.role in ("scratch", "workspace") and self.initial is None

    @property
    def nbytes(self) -> int:
        return self.end - GUARD_BYTES

    @property
    def needs_restoring(self) -> bool:
        """Whether a launch depends on what the last one left here."""
        return self.is_written and self.initial is not None


@dataclass(frozen=True, kw_only=True)
class SharedBuffer(Buffer):
    """A stretch of device memory that another process has filled. Its role is `input` or `inout`."""

    handle: bytes
    """The IPC handle of the allocation that it lies in."""
    offset: int
    is_read: bool = True
    starts_poisoned: bool = False
    """Whether the worker is to overwrite it first, unless it holds one value throughout."""

    @property
    def needs_restoring(self) -> bool:
        return self.is_written and self.is_read


@dataclass(frozen=True, eq=False)
class Dataset:
    """A workload's arrays, filled in one way. The first of a list is the one that is timed."""

    buffers: list[Buffer]
    about: str = ""
    """For a failure's message. Empty for the data that is timed."""
    for_own_check: bool = True
    """Whether it stays within the ranges that a user's `check` was written for."""
    is_exact: bool = False
    """Whether right results are exact, so that a rare fault shows on it however small it is."""
