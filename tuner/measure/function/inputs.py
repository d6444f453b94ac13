"""A function's inputs in the measuring worker, with the copies that they are restored from."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from tuner.backends.function.arrays import Place, dtype_of, is_array, parts_of, shape_of, storage_of
from tuner.backends.function.memory import Memory, Saved
from tuner.backends.runtime import Launcher
from tuner.measure.function.states import HeldMembers, resetter_of
from tuner.records.buffers import Buffer
from tuner.records.dtypes import is_exact

_SMUDGED_WITHIN = 16 << 20


class Memories(Protocol):
    """The part of a runtime that reaches arrays."""

    def memory_of(self, place: Place) -> Memory: ...

    def wait(self) -> None: ...


@dataclass(eq=False)
class HeldStorage:
    """Memory that some of the inputs are views of. It is restored whole, which keeps strides and aliasing."""

    saved: Saved
    arrays: dict[str, Any]
    starts_poisoned: bool = False
    """Then no right configuration reads it, and timed calls need not find it restored."""

    @property
    def place(self) -> Place:
        return self.saved.original

    @property
    def float_type(self) -> np.dtype | None:
        """None unless all its arrays have one type of float, which is fine enough for a nudge."""
        dtype, *others = {dtype_of(array) for array in self.arrays.values()}
        if others or is_exact(dtype) or dtype.itemsize == 1 or not self.place.is_writable:
            return None
        return np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype


@dataclass(frozen=True)
class Changes:
    """What calls have done to the inputs."""

    storages: Sequence[HeldStorage] = ()
    containers: Sequence[str] = ()
    """The lists, dicts and objects that have gained, lost or swapped a member."""


class HeldInputs:
    """One workload's inputs. Every call gets these very objects."""

    def __init__(self, values: Mapping[str, Any], runtime: Memories) -> None:
        self.values = values
        self._runtime = runtime
        self.owner_of: dict[str, str] = {}
        """For each array and container, the input that it is within."""
        self.arrays: dict[str, Any] = {}
        self.containers: dict[str, HeldMembers] = {}
        self._resetters: list[Callable[[], None]] = []
        for owner, value in values.items():
            for name, part in parts_of(owner, value):
                self.owner_of[name] = owner
                resetter = resetter_of(part)
                if resetter:
                    self._resetters.append(resetter)
                if is_array(part):
                    self.arrays[name] = part
                elif HeldMembers.can_change(part) and not resetter:
                    self.containers[name] = HeldMembers(part)
        by_place: dict[Place, dict[str, Any]] = defaultdict(dict)
        for name, array in self.arrays.items():
            by_place[storage_of(array)][name] = array
        runtime.wait()
        self.storages = [
            HeldStorage(runtime.memory_of(place).save(place), arrays)
            for place, arrays in by_place.items()
            if place.nbytes
        ]
        for storage in self.storages:
            storage.starts_poisoned = self._is_poisoned(storage)

    @property
    def shapes(self) -> list[Buffer]:
        shapes = [Buffer(name, "input", dtype_of(a), shape_of(a)) for name, a in self.arrays.items()]
        return [shape for shape in shapes if shape.size]

    def holds(self, place: Place) -> bool:
        return any(storage.place.holds(place) for storage in self.storages)

    def changes(self) -> Changes:
        storages = []
        for on_gpu in (False, True):
            alike = [storage for storage in self.storages if storage.place.on_gpu == on_gpu]
            if alike:
                changed = self._runtime.memory_of(alike[0].place).have_changed([s.saved for s in alike])
                storages += [storage for storage, has in zip(alike, changed, strict=True) if has]
        containers = [name for name, members in self.containers.items() if members.has_changed()]
        return Changes(storages, containers)

    def restoring(self, changes: Changes) -> list[Launcher]:
        steps: list[Launcher] = [self.containers[name].restore for name in changes.containers]
        return steps + [partial(self._runtime.memory_of(s.place).restore, s.saved) for s in changes.storages]

    def restore(self, changes: Changes) -> None:
        for step in self.restoring(changes):
            step()
        self._runtime.wait()

    def reset(self) -> None:
        """Puts back the generators' states and the arrays' layouts."""
        for resetter in self._resetters:
            resetter()

    def nudge(self, step: float) -> None:
        for seed, storage in enumerate(self.storages):
            dtype = storage.float_type
            if dtype is not None:
                self._runtime.memory_of(storage.place).nudge(storage.place, dtype, step, seed)
        self._runtime.wait()

    def smudge(self, storage: HeldStorage, number: int) -> None:
        """Gives one integer the value of the next, which keeps indices in range and offsets in order.

        Each `number` picks another place, or an input and its result would change alike.
        """
        dtype = dtype_of(next(iter(storage.arrays.values())))
        place = storage.place
        if not (is_exact(dtype) and place.is_writable):
            return
        memory = self._runtime.memory_of(place)
        size = dtype.itemsize
        start = replace(place, nbytes=min(place.nbytes, _SMUDGED_WITHIN) // size * size)
        values = memory.read(start).view(dtype)
        steps = np.flatnonzero(values[:-1] != values[1:])
        if len(steps):
            index = int(steps[2 * number % len(steps)])
            one = replace(place, address=place.address + index * size, nbytes=size)
            memory.restore(Saved(one, replace(one, address=one.address + size)))
        self._runtime.wait()

    def start_from_poison(self, storage: HeldStorage) -> Saved:
        """Returns its earlier start."""
        earlier = storage.saved
        memory = self._runtime.memory_of(storage.place)
        memory.poison(storage.place)
        storage.saved = memory.save(storage.place)
        storage.starts_poisoned = True
        return earlier

    def copies(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: copy.deepcopy(self.values[name]) for name in names}

    def _is_poisoned(self, storage: HeldStorage) -> bool:
        """As `torch.empty` leaves it. Its start tells."""
        place = storage.place
        start = Place(place.address, min(place.nbytes, 256), place.on_gpu, None)
        return storage.float_type is not None and bool(
            (self._runtime.memory_of(place).read(start) == 0xFF).all()
        )
