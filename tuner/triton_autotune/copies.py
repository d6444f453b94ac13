"""The three copies of a call's tensors: one to run on, one to restore that from, and one of right results.

The call's own tensors are only read.
"""

import gc
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch

from tuner.triton_autotune import gpu
from tuner.triton_autotune.comparison import same_bytes
from tuner.triton_autotune.layout import GUARD, CannotIsolate, Pointer, Region, Span, lay_out, span_of

FILLER = 0x3C
"""Guards hold it. It reads as a small, finite number of every floating type."""
_RIM = 2 << 20
"""Reading a little past a tensor does no harm in torch's pools, so it must not crash here."""


@dataclass(frozen=True)
class Output:
    """A stretch of memory that is compared as one array. Any tensor may turn out to be written."""

    name: str
    dtype: torch.dtype
    span: Span
    """In a copy."""
    is_margin: bool
    """Whether it lies beside the call's tensors, in one of their storages."""
    is_dense: bool
    """Whether it is one tensor, with no gaps between its elements."""


class Copies:
    """Raises DoesNotFit."""

    def __init__(self, tensors: Mapping[str, torch.Tensor]) -> None:
        storages = {name: tensor.untyped_storage() for name, tensor in tensors.items()}
        wholes = {name: Span(s.data_ptr(), s.data_ptr() + s.nbytes()) for name, s in storages.items()}
        self._regions, size = lay_out((span_of(tensors[name]), wholes[name]) for name in tensors)
        self.shared = gpu.allocate(2 * size + 3 * _RIM)
        self.work_offset, self.start_offset = _RIM, size + 2 * _RIM
        self.work = self.shared[self.work_offset :][:size]
        self.start = self.shared[self.start_offset :][:size]
        self.expected = gpu.allocate(size + 1)[:size]
        self.shared.fill_(FILLER)
        self._originals: list[tuple[int, torch.Tensor]] = []
        self._guards: list[tuple[str, torch.Tensor]] = []
        self.outputs: list[Output] = []
        for region in self._regions:
            inside = {n: t for n, t in tensors.items() if self._region_of(t.data_ptr()) is region}
            self._add(region, inside, wholes)

    def close(self) -> None:
        """Gives the memory back, unless a hook has kept a view of it."""
        storages = [weakref.ref(copy.untyped_storage()) for copy in (self.shared, self.expected)]
        vars(self).clear()
        if any(storage() is not None for storage in storages):
            gc.collect()  # A failure's traceback holds views, in a cycle.

    def _add(self, region: Region, tensors: Mapping[str, torch.Tensor], wholes: Mapping[str, Span]) -> None:
        # Storages overlap only where they came through DLPack or the like.
        for whole, name in {wholes[name]: name for name in tensors}.items():
            span = Span(max(whole.start, region.span.start), min(whole.end, region.span.end))
            original = torch.empty(0, dtype=torch.uint8, device=tensors[name].device)
            original.set_(tensors[name].untyped_storage(), span.start - whole.start, (len(span),))
            self._originals.append((region.offset_of(span.start), original))
        label, end = "/".join(tensors), region.offset_of(region.span.end)
        self._guards.append((f"before {label}", self.work[region.offset - GUARD : region.offset]))
        self._guards.append((f"after {label}", self.work[end : end + GUARD]))

        self.outputs += _outputs(region, tensors)

    def _region_of(self, address: int) -> Region | None:
        return next((r for r in self._regions if r.span.start <= address < r.span.end), None)

    def twin(self, tensor: torch.Tensor, within: torch.Tensor) -> torch.Tensor:
        """One of the call's tensors, in one of the copies."""
        if not tensor.numel() or (region := self._region_of(tensor.data_ptr())) is None:
            return tensor
        raw = within[region.offset_of(tensor.data_ptr()) :][: len(span_of(tensor))]
        return raw.view(tensor.dtype).as_strided(tensor.shape, tensor.stride())

    def pointer(self, tensor: torch.Tensor) -> Pointer:
        """For a tensor in `work`."""
        offset = tensor.data_ptr() - self.work.data_ptr() if tensor.numel() else 0
        if not 0 <= offset <= len(self.work):
            raise CannotIsolate("a heuristic, a hook or a configuration brings a tensor of its own")
        return Pointer(offset)

    def restore(self) -> None:
        self.work.fill_(FILLER)
        for offset, original in self._originals:
            self.work[offset:][: len(original)].copy_(original)

    def is_written(self, output: Output) -> bool:
        return not same_bytes(part(self.work, output), part(self.start, output))

    def overrun(self) -> str | None:
        """Where a launch wrote outside the tensors' storages, such as `after out`."""
        if not self._guards:
            return None
        touched = (torch.stack([guard for _, guard in self._guards]) != FILLER).any(1).tolist()
        return next((where for (where, _), hit in zip(self._guards, touched, strict=True) if hit), None)


def _outputs(region: Region, tensors: Mapping[str, torch.Tensor]) -> Iterator[Output]:
    groups: list[tuple[list[str], int, int]] = []
    for name in sorted(tensors, key=lambda name: tensors[name].data_ptr()):
        span = span_of(tensors[name])
        if groups and span.start < groups[-1][2]:  # Views that interleave or alias are one output.
            names, start, end = groups.pop()
            groups.append(([*names, name], start, max(end, span.end)))
        else:
            groups.append(([name], span.start, span.end))
    limits = [*(start for _, start, _ in groups[1:]), region.span.end]
    for position, ((names, start, end), limit) in enumerate(zip(groups, limits, strict=True)):
        name, dtype = "/".join(names), tensors[names[0]].dtype
        dtype = (
            torch.uint8 if str(dtype).endswith("_x2") else dtype
        )  # Torch cannot compute with packed pairs.
        whole = end - (end - start) % dtype.itemsize
        stretches = [(name, start, whole), (f"the memory after {name}", whole, limit)]
        stretches += [(f"the memory before {name}", region.span.start, start)] * (position == 0)
        for label, low, high in stretches:
            if size := (high - low) // dtype.itemsize * dtype.itemsize:
                offset = region.offset_of(low)
                is_dense = label == name and any(tensors[n].nbytes == size for n in names)
                yield Output(label, dtype, Span(offset, offset + size), label != name, is_dense)


def part(copy: torch.Tensor, output: Output) -> torch.Tensor:
    """The output's bytes in one of the copies."""
    return copy[output.span.start : output.span.end]
