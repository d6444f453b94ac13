"""The caller's own tensors as a workload's arguments. Kernels run on copies, which the worker opens."""

import gc
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from tuner.checking.oracle import Observed
from tuner.measure.arguments import Arguments, Runner
from tuner.measure.inspector import HOUSEKEEPING_S, Found
from tuner.measure.measurer import Measurer
from tuner.measure.shared import gpu
from tuner.measure.shared.copies import Copies, nudge
from tuner.measure.shared.layout import GUARD, Region, Stretch, places_of, regions_of
from tuner.measure.shared.worker import SharedDataset
from tuner.records.buffers import SharedBuffer
from tuner.records.changes import Access
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.system.digest import digest

FILLER = 0x3C
"""Guards hold it. It reads as a small, finite number of every floating type."""
RIM = "before the copies"
"""The name of the block's first bytes. An empty tensor points there."""
_RIM_BYTES = 2 << 20
"""Reading a little past a tensor does no harm in torch's pools, so it must not crash here."""

Twin = Callable[[torch.Tensor], torch.Tensor]


@dataclass(frozen=True)
class Staged:
    """The arguments as a configuration's launch is to find them, before they are copied for the worker."""

    tensors: Mapping[str, torch.Tensor]
    """Those that have elements."""
    named: Callable[[Twin], dict[str, Any]]
    """Gives all arguments by name, with each tensor replaced."""
    zeroed: Collection[str] = ()
    """The tensors whose copies start at zero."""


class Caller(Protocol):
    """The program whose tensors these are. Its code runs in its own thread."""

    def stage(self, configuration: Configuration) -> Staged: ...

    def access(self, configuration: Configuration) -> Access[str]:
        """What its build does with each tensor."""

    def after_launch(
        self, configuration: Configuration, named: dict[str, Any], failure: Failure | None
    ) -> None:
        """Follows each `stage` that was made for a checked launch."""


@dataclass(frozen=True)
class Nudge:
    """A small random change of every float input, relative to its size. The opposite `step` undoes it."""

    step: float
    seed: int = 0


@dataclass(frozen=True)
class _Block:
    """Device memory that the worker can open."""

    memory: torch.Tensor
    handle: bytes


class SharedArguments(Arguments):
    """Copies the caller's tensors anew for each configuration, since its hooks may have prepared them.

    Args:
        copies_inputs: Without it, the worker reads the caller's own memory wherever no kernel writes.
        rtol: The user's own tolerance, as `atol` is.
    """

    def __init__(self, caller: Caller, copies_inputs: bool, rtol: float | None, atol: float | None) -> None:
        self._caller = caller
        self._copies_inputs = copies_inputs
        self._rtol = rtol
        self._atol = atol
        self._blocks: dict[int, _Block] = {}
        self._written: set[str] = set()
        self._read: set[str] = set()
        """By any build so far. One configuration may use as scratch what is another's input."""
        self._contents: dict[Configuration, str] = {}
        self._timing: str | None = None
        """The contents that the worker holds, if they are fit for timing."""
        self._staged: Staged | None = None
        self._views: dict[str, torch.Tensor] = {}
        self.stretches: dict[str, Stretch] = {}
        self.named: dict[str, Any] = {}
        """The arguments of the latest launch, on the copies."""
        self.tensors: dict[str, torch.Tensor] = {}
        """The same for each tensor within them."""
        self.checks_on_poison = False
        """Whether measured launches start from poison too. The user's own functions must not see that."""
        self.may_vary: set[str] = set()
        """The arrays that may rightly differ between the launches of a finalist."""

    def load(self, runner: Runner, configuration: Configuration | None = None) -> None:
        if configuration is None:  # What the copies hold, and where, may depend on it.
            runner.measurer.open()
            return
        is_held = self._timing and runner.measurer.holds(self)
        if not (is_held and self._contents.get(configuration) == self._timing):
            with self.launching(runner, configuration, self.checks_on_poison):
                pass
            self._timing = self._contents[configuration]

    @contextmanager
    def checking(self, runner: Runner, configuration: Configuration, thorough: bool) -> Iterator[None]:
        with self.launching(runner, configuration, self.checks_on_poison):
            yield

    @contextmanager
    def launching(
        self, runner: Runner, configuration: Configuration, poison: bool = False, nudged: Nudge | None = None
    ) -> Iterator[None]:
        """`poison` overwrites each array that no kernel reads, so that an old result vouches for none."""
        self._timing = None
        runner.candidate(configuration)
        access = self.note_access(configuration)
        self._staged = None  # Its tensors may be copies too, whose memory the next ones need.
        self._staged = self._caller.stage(configuration)
        buffers = self._copy(self._staged, poison)
        if nudged:
            self._nudge(nudged)
        gpu.synchronize()
        dataset = SharedDataset(
            list(buffers),
            rounding=access.rounding,
            rtol=self._rtol,
            atol=self._atol,
            may_vary=self.may_vary,
            any_order=access.uses_atomic_order,
        )
        contents = runner.measurer.hold(self, [dataset])
        if not nudged:
            places = [(buffer.name, buffer.handle.hex(), buffer.offset) for buffer in buffers]
            self._contents[configuration] = digest(contents, places)
        try:
            yield
        except Failure as failure:
            self._caller.after_launch(configuration, self.named, failure)
            raise
        self._caller.after_launch(configuration, self.named, None)

    def note_access(self, configuration: Configuration) -> Access[str]:
        access = self._caller.access(configuration)
        self._written |= access.writes
        self._read |= access.reads
        return access

    @property
    def roles(self) -> tuple[frozenset[str], frozenset[str]]:
        """What is taken as read, and as written. Only launches with the same roles can be compared."""
        return frozenset(self._read), frozenset(self._written)

    def note_outputs(self, tensors: Collection[str]) -> None:
        """These are compared, even if no build writes them."""
        self._written.update(tensors)

    def observed(self, runner: Runner, found: Sequence[Found]) -> list[Observed]:
        unsteady = {name: how for result in found for name, how in result.unsteady.items()}
        return [Observed(self.named, unsteady=unsteady)]

    def read(self, name: str) -> np.ndarray:
        """What an array that kernels write holds now."""
        stretch = self.stretches[name]
        return self._views[name].to("cpu", copy=True).numpy().view(stretch.dtype).reshape(stretch.shape)

    def close(self, measurer: Measurer) -> None:
        """Gives the memory back, unless a hook has kept a view of it."""
        if measurer.holds(self):
            measurer.call("unload", timeout_s=HOUSEKEEPING_S)
        elif self._blocks:
            measurer.retire()  # It may still have them open.
        storages = [weakref.ref(block.memory.untyped_storage()) for block in self._blocks.values()]
        self._blocks.clear()
        self._views.clear()
        self.named = {}
        self.tensors = {}
        self._staged = None
        if any(storage() is not None for storage in storages):
            gc.collect()  # A failure's traceback holds views, in a cycle.

    def _copy(self, staged: Staged, poison: bool) -> list[SharedBuffer]:
        regions = regions_of(staged.tensors)
        changed = self._written | set(staged.zeroed)
        copied = [r for r in regions if self._copies_inputs or not changed.isdisjoint(r.tensors)]
        places, end = places_of(copied, _RIM_BYTES)
        block = self._block(end + _RIM_BYTES)
        block.memory.fill_(FILLER)
        targets = [block.memory[place:][: len(r.span)] for r, place in zip(copied, places, strict=True)]
        copies = Copies(copied, targets)
        copies.fill(staged.tensors)
        for name in staged.zeroed:
            copies.twin(staged.tensors[name]).zero_()
        self.named = staged.named(copies.twin)
        self.tensors = {name: copies.twin(tensor) for name, tensor in staged.tensors.items()}

        self.stretches = {s.name: s for region in regions for s in region.stretches}
        self._views = {}
        buffers = [_guard(RIM, block.handle, 0)]
        for region, place, target in zip(copied, places, targets, strict=True):
            buffers += self._buffers(region, block.handle, place, poison)
            buffers.append(_guard(f"before {region.name}", block.handle, place - GUARD))
            buffers.append(_guard(f"after {region.name}", block.handle, place + len(region.span)))
            for stretch in region.stretches:
                self._views[stretch.name] = target[stretch.span.start - region.span.start :][
                    : len(stretch.span)
                ]
        for region in regions:
            if region not in copied:  # Other streams may write the margins meanwhile.
                borrowed = self._buffers(region, *gpu.share(region.span.start), poison)
                buffers += [buffer for buffer in borrowed if self.stretches[buffer.name].elements]
        return buffers

    def _buffers(self, region: Region, handle: bytes, place: int, poison: bool) -> Iterator[SharedBuffer]:
        for stretch in region.stretches:
            is_written = not self._written.isdisjoint(stretch.tensors)
            is_read = not self._read.isdisjoint(stretch.tensors)
            yield SharedBuffer(
                stretch.name,
                "inout" if is_written else "input",
                stretch.dtype,
                stretch.shape,
                handle=handle,
                offset=place + stretch.span.start - region.span.start,
                is_read=is_read and bool(stretch.elements),
                starts_poisoned=poison and is_written and not is_read and bool(stretch.elements),
            )

    def _nudge(self, nudged: Nudge) -> None:
        for seed, (name, view) in enumerate(self._views.items()):
            stretch = self.stretches[name]
            if (
                stretch.elements
                and not is_exact(stretch.dtype)
                and not self._read.isdisjoint(stretch.tensors)
            ):
                nudge(view.view(getattr(torch, stretch.dtype.name)), nudged.step, 1000 * nudged.seed + seed)

    def _block(self, nbytes: int) -> _Block:
        """One for each size, which a hook may change. The worker's timers hold addresses in earlier ones."""
        if nbytes not in self._blocks:
            memory = gpu.allocate(nbytes)
            self._blocks[nbytes] = _Block(memory, gpu.share(memory.data_ptr())[0])
        return self._blocks[nbytes]


def _guard(name: str, handle: bytes, offset: int) -> SharedBuffer:
    return SharedBuffer(
        name, "input", np.dtype(np.uint8), (GUARD,), handle=handle, offset=offset, is_read=False
    )
