"""Where the copies of a launch's tensors lie, with their strides, alignment and aliasing."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.records.dtypes import DTYPES
from tuner.records.steps import Offset

MARGIN = 8 << 20
"""This much of a storage is copied on each side of a view: a stencil gets the inside and reads the rim."""
GUARD = 16 << 10
ALIGNMENT = 512


@dataclass(frozen=True)
class Span:
    """Addresses from `start` up to `end`."""

    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end


@dataclass(frozen=True)
class Stretch:
    """Memory that is compared as one array: a tensor, tensors that overlap, or the margin beside them."""

    name: str
    span: Span
    dtype: np.dtype
    shape: tuple[int, ...]
    tensors: tuple[str, ...]
    """Those whose pointers may reach it."""
    elements: int
    """How many its largest tensor has. 0 for a margin."""
    has_floats: bool = False
    """Whether any of its tensors has them. Among other types, they are compared as integers."""


@dataclass(frozen=True)
class Region:
    """A stretch of the caller's memory that is copied as a whole, so that views keep their distances."""

    span: Span
    stretches: tuple[Stretch, ...]
    tensors: tuple[str, ...]

    @property
    def name(self) -> str:
        return "/".join(self.tensors)


def span_of(tensor: Any) -> Span:
    """From its first element to its last."""
    start = tensor.data_ptr()
    if not tensor.numel():
        return Span(start, start)
    steps = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return Span(start, start + (steps + 1) * tensor.element_size())


def storage_of(tensor: Any) -> Span:
    storage = tensor.untyped_storage()
    return Span(storage.data_ptr(), storage.data_ptr() + storage.nbytes())


def regions_of(tensors: Mapping[str, Any]) -> list[Region]:
    """In the order of the tensors, which must have elements, so that it does not depend on addresses."""
    spans = {name: span_of(tensor) for name, tensor in tensors.items()}
    padded = {}
    for name, span in spans.items():
        whole = storage_of(tensors[name])
        padded[name] = Span(max(span.start - MARGIN, whole.start), min(span.end + MARGIN, whole.end))
    regions = []
    for span, names in _overlapping(padded):
        groups = _overlapping({name: spans[name] for name in names})
        regions.append(Region(span, tuple(_stretches(span, groups, tensors)), names))
    order = list(tensors)
    return sorted(regions, key=lambda region: order.index(region.tensors[0]))


def offset_of(address: int, regions: Iterable[Region]) -> Offset:
    """An address of a tensor, as the worker finds it."""
    stretches = (stretch for region in regions for stretch in region.stretches if stretch.elements)
    stretch = next(stretch for stretch in stretches if stretch.span.holds(address))
    return Offset(stretch.name, address - stretch.span.start)


def places_of(regions: Iterable[Region], start: int) -> tuple[list[int], int]:
    """Where each region's copy lies in a block, between two guards, and where the last guard ends."""
    places = []
    end = start
    for region in regions:
        places.append(_aligned(end + GUARD) + region.span.start % ALIGNMENT)
        end = places[-1] + len(region.span) + GUARD
    return places, _aligned(end)


def _aligned(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT


def _overlapping(spans: Mapping[str, Span]) -> list[tuple[Span, tuple[str, ...]]]:
    """Joins spans that overlap. The results are in the order of addresses, their names in the given one."""
    joined: list[Span] = []
    for span in sorted(spans.values(), key=lambda span: span.start):
        if joined and span.start < joined[-1].end:
            joined[-1] = Span(joined[-1].start, max(joined[-1].end, span.end))
        else:
            joined.append(span)
    return [
        (whole, tuple(name for name, span in spans.items() if whole.holds(span.start))) for whole in joined
    ]


def _stretches(
    region: Span, groups: list[tuple[Span, tuple[str, ...]]], tensors: Mapping[str, Any]
) -> Iterator[Stretch]:
    everyone = tuple(name for _, names in groups for name in names)
    limits = [*(span.start for span, _ in groups[1:]), region.end]
    for position, ((span, names), limit) in enumerate(zip(groups, limits, strict=True)):
        name = "/".join(names)
        members = [tensors[member] for member in names]
        dtype = _dtype_of(members)
        if position == 0:
            yield from _margin(f"the memory before {name}", Span(region.start, span.start), dtype, everyone)
        largest = max(members, key=lambda tensor: tensor.numel())
        shape: tuple[int, ...] = (len(span) // dtype.itemsize,)
        if largest.numel() * largest.element_size() == len(span) and largest.element_size() == dtype.itemsize:
            axes = sorted(range(largest.dim()), key=largest.stride, reverse=True)
            shape = tuple(largest.shape[axis] for axis in axes) or (1,)
        elements = largest.numel() * largest.element_size() // dtype.itemsize
        has_floats = any(tensor.is_floating_point() for tensor in members)
        yield Stretch(name, span, dtype, shape, names, elements, has_floats)
        yield from _margin(f"the memory after {name}", Span(span.end, limit), dtype, everyone)


def _margin(name: str, span: Span, dtype: np.dtype, tensors: tuple[str, ...]) -> Iterator[Stretch]:
    if span.start % dtype.itemsize or len(span) % dtype.itemsize:
        dtype = np.dtype(np.uint8)
    if len(span):
        yield Stretch(name, span, dtype, (len(span) // dtype.itemsize,), tensors, 0)


def _dtype_of(tensors: list[Any]) -> np.dtype:
    """Tensors of several types, or of one that NumPy lacks, are compared as whole numbers."""
    names = {str(tensor.dtype).removeprefix("torch.") for tensor in tensors}
    if len(names) == 1 and names <= DTYPES.keys():
        return DTYPES[names.pop()]
    return np.dtype(f"u{min(tensor.element_size() for tensor in tensors)}")
