"""What a launch does to its arrays, where no spec gives their roles: as its code tells, and as was seen."""

from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

_Key = TypeVar("_Key", int, str)


@dataclass(frozen=True)
class Access(Generic[_Key]):
    """What a kernel's code may do with its pointers, by their positions or by the names of their arrays."""

    reads: frozenset[_Key]
    writes: frozenset[_Key]
    reads_back: frozenset[_Key] = frozenset()
    """Those that it reads after it has written them, as it would scratch."""
    atomics: frozenset[_Key] = frozenset()
    casts: frozenset[_Key] = frozenset()
    """Those that it also reaches through a pointer to another type."""
    uses_atomic_order: bool = False
    """Whether it uses what an atomic returns, so that results may follow the order in which threads came."""
    follows_addresses: bool = False
    """Whether it reads or writes through an address that is none of its pointers."""
    quantises: bool = False
    """Whether it rounds floats to integers or to FP8."""
    rounding: float = 0.0
    """The relative error of its coarsest instruction."""


@dataclass(frozen=True)
class Change:
    """What one launch did to one array. It counts real numbers, so a complex one is two."""

    digest: int
    written: int
    """How many now differ from what was there before."""
    count: int
    was_poisoned: bool = False
    is_stray: bool = False
    """Whether it is memory that no configuration's code means to write."""


class Agreement(Enum):
    """How near one result is to another."""

    CLOSE = "within rounding"
    ROUGH = "each element is within rounding, but the error's norm or bias is not"
    FAR = "some elements are not"
