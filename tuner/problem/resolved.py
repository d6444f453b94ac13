"""A configuration with every expression worked out. Worker processes get these, and never the spec."""

from dataclasses import dataclass
from pathlib import Path

Triple = tuple[int, int, int]


@dataclass(frozen=True)
class Program:
    """What to compile."""

    language: str
    path: Path
    text: bytes
    include: tuple[Path, ...]
    flags: tuple[str, ...]
    macros: tuple[tuple[str, str], ...]
    functions: tuple[str, ...]
    """The kernels to launch, with any template arguments filled in."""
    source_digest: str


@dataclass(frozen=True)
class Scalar:
    name: str
    dtype: str
    data: bytes


@dataclass(frozen=True)
class TensorMap:
    array: str
    box: tuple[int, ...]
    swizzle_bytes: int


@dataclass(frozen=True)
class Launch:
    function: int
    """An index into the program's functions."""
    arguments: tuple[str | Scalar | TensorMap, ...]
    """Arrays by name."""
    grid: Triple = (1, 1, 1)
    block: Triple = (1, 1, 1)
    shared_bytes: int = 0
    cluster: Triple = (1, 1, 1)
    overlap: bool = False


@dataclass(frozen=True)
class Zero:
    array: str


Step = Launch | Zero
