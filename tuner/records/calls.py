"""For compilers that build a kernel for its arguments: what they are told, and what they answer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from tuner.records.values import Value


@dataclass(frozen=True)
class Operand:
    """An argument of a launch. With neither a shape nor a value, it is a null pointer."""

    name: str
    dtype: str
    shape: tuple[int, ...] | None = None
    value: bool | int | float | None = None
    box: tuple[int, ...] = ()
    """It is a tensor map of the array, which moves this many elements at once."""


@dataclass(frozen=True)
class Call:
    """One launch's arguments, for a compiler that builds for them."""

    function: str
    operands: tuple[Operand, ...]
    constants: tuple[tuple[str, Value], ...]
    """The parameters and defines that reach the compiler."""


@dataclass(frozen=True)
class CallValue:
    """An operand as it stands, or its array's size or stride along an axis. Strides count elements."""

    operand: int
    kind: Literal["itself", "size", "stride"] = "itself"
    axis: int = 0


@dataclass(frozen=True)
class Slot:
    """An argument of the binary. Without a quantity, it is a null pointer."""

    quantity: CallValue | None
    dtype: str = ""
    """Of a size or a stride."""
    box: tuple[int, ...] = ()
    """Of a tensor map, as the compiler wants it."""
    swizzle_bytes: int = 0


@dataclass(frozen=True)
class Assumption:
    """The binary is right only where the quantity is a multiple of this or, with None, stays as it is."""

    quantity: CallValue
    multiple_of: int | None = None


@dataclass(frozen=True)
class Convention:
    """How a compiled function must be launched."""

    slots: tuple[Slot, ...]
    assumptions: tuple[Assumption, ...]
    threads: int = 1
    shared_bytes: int = 0
    cluster: int = 1
    """The blocks that work as one. The spec's grid counts such clusters."""
    workspace_bytes: int = 0
    """What each block needs of the launch's last array."""


def convention_from_json(stored: Mapping[str, Any]) -> Convention:
    """From `dataclasses.asdict`. Only the cache holds it, under a key that has the compiler's version."""
    slots = tuple(
        Slot(p["quantity"] and CallValue(**p["quantity"]), p["dtype"], tuple(p["box"]), p["swizzle_bytes"])
        for p in stored["slots"]
    )
    assumptions = tuple(
        Assumption(CallValue(**a["quantity"]), a["multiple_of"]) for a in stored["assumptions"]
    )
    return Convention(**{**stored, "slots": slots, "assumptions": assumptions})
