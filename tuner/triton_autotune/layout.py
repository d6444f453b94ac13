"""Where the copies of a call's tensors lie in one block, with their strides, alignment and aliasing."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

MARGIN = 8 << 20
"""This much of a storage is copied on each side of a view: a stencil gets the inside and reads the rim."""
GUARD = 16 << 10
ALIGNMENT = 512


class CannotIsolate(Exception):
    """The call cannot be run on copies in another process. The text says why."""


@dataclass(frozen=True)
class Pointer:
    """A tensor as the measuring worker gets it."""

    offset: int
    base: int = 0

    def data_ptr(self) -> int:
        return self.base + self.offset


@dataclass(frozen=True)
class Span:
    """Addresses from `start` up to `end`."""

    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start


@dataclass(frozen=True)
class Region:
    """A stretch of the program's memory. Its copy has a guard on each side."""

    span: Span
    offset: int

    def offset_of(self, address: int) -> int:
        return self.offset + address - self.span.start


def span_of(tensor: Any) -> Span:
    """From its first element to its last."""
    steps = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return Span(
        tensor.data_ptr(), tensor.data_ptr() + (steps + 1) * tensor.element_size() * bool(tensor.numel())
    )


def lay_out(views: Iterable[tuple[Span, Span]]) -> tuple[list[Region], int]:
    """Takes the span of each tensor and of its storage. Returns the regions, and the size of the block."""
    padded = [(max(v.start - MARGIN, whole.start), min(v.end + MARGIN, whole.end)) for v, whole in views]
    merged: list[list[int]] = []
    for start, end in sorted(padded):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    regions, size = [], 0
    for start, end in merged:
        regions.append(Region(Span(start, end), _aligned(size + GUARD) + start % ALIGNMENT))
        size = regions[-1].offset_of(end) + GUARD
    return regions, _aligned(size)


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def is_wrapper(value: Any) -> bool:
    """A tensor descriptor, or what `triton.reinterpret` returns."""
    return hasattr(getattr(value, "base", None), "data_ptr")


def with_tensors(value: Any, replace: Callable[[Any], Any]) -> Any:
    """An argument with each tensor in it replaced. A wrapper is copied, since hooks change descriptors."""
    if is_wrapper(value):
        value = copy.copy(value)
        value.base = replace(value.base)
        if hasattr(value, "data"):
            value.data = value.base
        return value
    if hasattr(value, "data_ptr"):
        return replace(value)
    if type(value) in (tuple, list) or hasattr(value, "_make"):
        return getattr(value, "_make", type(value))(with_tensors(item, replace) for item in value)
    return value


def leaves_of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The tensors and scalars in an argument, with names such as `pair[1]`."""
    if isinstance(value, tuple | list):
        items: Sequence[Any] = value
        for index, item in enumerate(items):
            yield from leaves_of(f"{name}[{index}]", item)
    else:
        yield name, value.base if is_wrapper(value) else value
