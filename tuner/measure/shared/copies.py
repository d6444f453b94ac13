"""Copies of tensors that keep their strides, alignment and aliasing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from tuner.measure.shared.layout import ALIGNMENT, Region, Span, regions_of, span_of, storage_of

_NUDGED_AT_ONCE = 1_000_003


class Copies:
    """Copies of some regions of memory, each in a flat tensor of bytes."""

    def __init__(self, regions: Sequence[Region], targets: Sequence[torch.Tensor]) -> None:
        self._targets = list(zip(regions, targets, strict=True))

    def fill(self, tensors: Mapping[str, torch.Tensor]) -> None:
        """From the tensors that the regions were made of."""
        for region, target in self._targets:
            # Storages overlap only where they came through DLPack or the like.
            for whole, name in {storage_of(tensors[name]): name for name in region.tensors}.items():
                span = Span(max(whole.start, region.span.start), min(whole.end, region.span.end))
                target[span.start - region.span.start :][: len(span)].copy_(bytes_of(tensors[name], span))

    def twin(self, tensor: torch.Tensor) -> torch.Tensor:
        """The copy of a tensor. One that has no copy stands for itself."""
        span = span_of(tensor)
        for region, target in self._targets:
            if len(span) and region.span.holds(span.start):
                raw = target[span.start - region.span.start :][: len(span)]
                twin = raw.view(tensor.dtype).as_strided(tensor.shape, tensor.stride())
                vars(twin).update(vars(tensor))  # Libraries hang scales and the like on their tensors.
                return twin
        return tensor


def private_copies(
    tensors: Mapping[str, torch.Tensor], wanted: Collection[str] | None
) -> Callable[[Any], Any]:
    """Gives an ordinary copy for each of the `wanted` tensors, by default all, and for any that is empty."""
    regions = [r for r in regions_of(tensors) if wanted is None or any(name in wanted for name in r.tensors)]
    targets = []
    for region in regions:
        lead = region.span.start % ALIGNMENT
        device = tensors[region.tensors[0]].device
        memory = torch.empty(lead + len(region.span), dtype=torch.uint8, device=device)
        if lead:
            memory[:lead] = 0
        targets.append(memory[lead:])
    copies = Copies(regions, targets)
    copies.fill(tensors)

    def copy_of(tensor: Any) -> Any:
        if not isinstance(tensor, torch.Tensor):
            return tensor
        return copies.twin(tensor) if tensor.numel() else tensor.new_empty(tensor.shape)

    return copy_of


def bytes_of(tensor: torch.Tensor, span: Span) -> torch.Tensor:
    """A view of these addresses of the tensor's storage."""
    view = torch.empty(0, dtype=torch.uint8, device=tensor.device)
    return view.set_(tensor.untyped_storage(), span.start - storage_of(tensor).start, (len(span),))


def nudge(values: torch.Tensor, step: float, seed: int) -> None:
    """Changes each float of a flat tensor by `step` of its size, or by one rounding, up or down at random."""
    if values.is_complex():
        values = torch.view_as_real(values).view(-1)
    limits = torch.finfo(values.dtype)
    step = float(np.copysign(max(abs(step), limits.eps), step))
    # NumPy's generator, since the program's own must not move.
    signs = np.random.default_rng(seed).integers(0, 2, min(len(values), _NUDGED_AT_ONCE)) * 2 - 1
    wide = torch.float64 if values.dtype == torch.float64 else torch.float32
    factors = torch.as_tensor(1 + step * signs, dtype=wide, device=values.device)
    for piece in values.split(len(factors)):
        old = piece.to(wide)
        new = old * factors[: len(piece)]
        piece.copy_(torch.where(new.abs() < limits.max, new, old))
