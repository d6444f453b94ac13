"""Memory that a kernel reaches without being given it as a tensor: through addresses in its arguments."""

from collections.abc import Iterator

import numpy as np
import torch

from tuner.measure.shared import gpu
from tuner.measure.shared.copies import bytes_of
from tuner.measure.shared.layout import MARGIN, Span, span_of, storage_of
from tuner.triton_autotune.call import Invocation

_LARGEST_TABLE = 16 << 20
_FAR = 1 << 20
"""A smaller distance stays within the copies' own memory."""
_ASKED_OF_THE_DRIVER = 64


def addresses_in(call: Invocation) -> dict[str, list[Span]]:
    """For each argument that holds addresses, the allocations that they lead to, also through tables."""
    allocations = sorted(gpu.allocations(), key=lambda span: span.start)
    found = {}
    for name, numbers in _numbers(call):
        reached = _allocations_at(numbers, allocations)
        waiting = list(reached)
        while waiting:
            span = waiting.pop()
            if len(span) <= _LARGEST_TABLE:
                further = _allocations_at(_words(gpu.bytes_at(span)), allocations) - reached
                reached |= further
                waiting += further
        if reached:
            found[name] = list(reached)
    return found


def distances_in(call: Invocation) -> list[Span]:
    """The other allocations that a number in the arguments leads to, if it is added to a tensor's address."""
    own = [tensor.data_ptr() for tensor in call.tensors.values()]
    others = [span for span in gpu.allocations() if not any(map(span.holds, own))]
    found = set()
    for _, numbers in _numbers(call):
        far = np.unique(numbers[np.abs(numbers) >= _FAR])
        for tensor in call.tensors.values():
            for distances in far, np.sort(far * tensor.element_size()):
                targets = tensor.data_ptr() + distances
                firsts = np.searchsorted(targets, [span.start for span in others])
                ends = np.searchsorted(targets, [span.end for span in others])
                found |= {others[place] for place in np.flatnonzero(firsts < ends)}
    return list(found)


def reaches_beyond_copies(call: Invocation) -> bool:
    """Whether the arguments can lead a kernel to memory that is right for it, and that copies lack."""
    for tensor in call.tensors.values():
        view = span_of(tensor)
        whole = storage_of(tensor)
        if view.start - whole.start > MARGIN or whole.end - view.end > MARGIN:
            return True
    return bool(distances_in(call))


def _numbers(call: Invocation) -> Iterator[tuple[str, np.ndarray]]:
    """Each argument that may hold addresses, as 64-bit integers."""
    for name, leaf in call.leaves.items():
        if name in call.tensors:
            span = span_of(leaf)
            if not leaf.is_floating_point() and len(span) <= _LARGEST_TABLE:
                yield name, _words(bytes_of(leaf, span))
        elif hasattr(leaf, "data_ptr") and not isinstance(leaf, torch.Tensor):
            yield name, np.array([leaf.data_ptr()], np.int64)
        elif type(leaf) is int and abs(leaf) < 1 << 63:
            yield name, np.array([leaf], np.int64)


def _words(memory: torch.Tensor) -> np.ndarray:
    raw = memory.to("cpu", copy=True).numpy()
    return raw[: len(raw) // 8 * 8].view(np.int64)


def _allocations_at(numbers: np.ndarray, allocations: list[Span]) -> set[Span]:
    addresses = np.unique(numbers[(numbers >= 1 << 32) & (numbers < 1 << 57)])
    places = np.searchsorted([span.start for span in allocations], addresses, side="right") - 1
    found = set()
    unknown = []
    for address, place in zip(addresses.tolist(), places.tolist(), strict=True):
        if place >= 0 and allocations[place].holds(address):
            found.add(allocations[place])
        else:
            unknown.append(address)
    return found | set(filter(None, map(gpu.allocation_at, unknown[:_ASKED_OF_THE_DRIVER])))
