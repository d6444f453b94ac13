"""A configuration's launches, with every expression worked out. Workers get these, and no spec."""

from dataclasses import dataclass
from typing import Any

Triple = tuple[int, int, int]

POINTER_BYTES = 8
TEXTURE_FORMATS = {
    "uint8": 1, "uint16": 2, "uint32": 3, "int8": 8, "int16": 9, "int32": 10, "float16": 16, "float32": 32,
}  # fmt: skip
"""The types that a texture can hold, with the driver's number for each."""


@dataclass(frozen=True)
class Scalar:
    """A number that is passed by value."""

    name: str
    dtype: str
    data: bytes


@dataclass(frozen=True)
class TensorMap:
    """A CUtensorMap of a whole array."""

    array: str
    box: tuple[int, ...]
    swizzle_bytes: int


@dataclass(frozen=True)
class Null:
    """A null pointer."""

    name: str


@dataclass(frozen=True)
class Texture:
    """A texture object over a whole array. The spec's `texture` explains the words."""

    array: str
    lanes: int
    memory: str
    filter: str
    address: str
    normalized: bool
    as_integers: bool
    layered: bool = False

    def codes(self, dtype: str) -> tuple[int, ...]:
        """What `TextureObjects` and the C++ launcher make one from."""
        address = ("wrap", "clamp", "mirror", "border").index(self.address)
        flags = self.as_integers + 2 * self.normalized
        is_copy = self.memory == "array"
        interpolates = self.filter == "linear"
        format = TEXTURE_FORMATS[dtype]
        return int(is_copy), self.lanes, format, address, int(interpolates), flags, int(self.layered)


Field = str | Scalar | Null | Texture
"""An array goes by its name."""


@dataclass(frozen=True)
class Struct:
    """A struct or a vector, passed by value."""

    name: str
    size: int
    fields: tuple[tuple[int, Field], ...]
    """With their offsets. Those of nested structs are among them."""
    may_be_padded: bool = False
    """Whether the source has an `alignas`, which may round the size up."""

    def fits(self, nbytes: int) -> bool:
        steps = (1, 2, 4, 8, 16, 32, 64, 128, 256) if self.may_be_padded else (1,)
        return any(nbytes == -(-self.size // step) * step for step in steps)


@dataclass(frozen=True)
class Offset:
    """An address within an array, as a view's is within its storage."""

    array: str
    nbytes: int


@dataclass(frozen=True)
class StridedMap:
    """A tensor map of a view, in the driver's own terms. Sizes and strides count elements."""

    start: Offset
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    item_bytes: int
    box: tuple[int, ...]
    element_type: int
    swizzle_bytes: int
    fills_with_nan: bool


@dataclass(frozen=True)
class Allocation:
    """The address of so many bytes, which are the launch's own."""

    nbytes: int


Passed = Field | Struct | TensorMap | Offset | StridedMap | Allocation


@dataclass(frozen=True)
class Symbol:
    """A `__constant__` or `__device__` variable. Given an array, it holds the elements, not their address."""

    name: str
    content: Field | Struct
    is_written: bool = False
    is_table: bool = False
    """An array or a list of values, which may be shorter than its variable."""

    def may_mean(self, variable: str) -> bool:
        """Its name may leave out the outer namespaces."""
        return f"::{variable}".endswith(f"::{self.name}")


@dataclass(frozen=True)
class Launch:
    """One launch of one of a build's functions."""

    function: int
    """An index into the program's functions."""
    arguments: tuple[Passed, ...]
    grid: Triple = (1, 1, 1)
    block: Triple = (1, 1, 1)
    shared_bytes: int = 0
    cluster: Triple = (1, 1, 1)
    overlap: bool = False
    cooperative: bool = False
    symbols: tuple[Symbol, ...] = ()
    """The same in every launch of a configuration."""

    def sizes(self) -> dict[str, Any]:
        """For showing."""
        blocks = {"grid": list(self.grid), "block": list(self.block)}
        return blocks | {"shared_bytes": self.shared_bytes, "cluster": list(self.cluster)}


@dataclass(frozen=True)
class Zero:
    """A step that zeroes an array."""

    array: str


Step = Launch | Zero
