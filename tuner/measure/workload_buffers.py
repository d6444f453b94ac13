"""When a workload's arrays are made and how long they are kept: a reference can take seconds."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from tuner.checking.data import Arrays, Data
from tuner.checking.datasets import Datasets
from tuner.checking.doubts import blind_spots
from tuner.checking.expectations import Oracle
from tuner.records.buffers import Dataset
from tuner.system.background import finished, in_background

log = logging.getLogger(__name__)

IN_USE, KEPT = 1 / 2, 1 / 8
"""The shares of this machine's memory for workloads that are under way, and for those that will return."""
_COPIES = 6

_ROOM_TO_MAKE_SEVERAL = 16
_one_at_a_time = threading.Lock()  # Making them takes more memory than keeping them does.

StandIn = Callable[[], tuple[Oracle, Arrays]]


class _RightOfWay:
    """A reference runs once at a time, and a search needs its data long before any finalist does."""

    def __init__(self) -> None:
        self._changed, self._holders = threading.Condition(), set[int]()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._changed:
            self._holders.add(threading.get_ident())
        try:
            yield
        finally:
            with self._changed:
                self._holders.remove(threading.get_ident())
                self._changed.notify_all()

    def give_way(self) -> None:
        """Waits until no thread holds it, unless this one does."""
        with self._changed:
            self._changed.wait_for(lambda: not self._holders or threading.get_ident() in self._holders)


_searches_first = _RightOfWay()


def installed_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 8 << 30


@dataclass
class MemoryBudget:
    """A device model's `share` of the memory."""

    share: float
    looks_ahead: bool
    kept_bytes: int = 0

    def room_for(self, nbytes: int) -> int:
        """How many workloads of this size may be under way at once."""
        return max(int(self.share * IN_USE * installed_bytes() / max(_COPIES * nbytes, 1)), 1)

    def keep(self, nbytes: int) -> bool:
        fits = self.kept_bytes + nbytes <= self.share * KEPT * installed_bytes()
        self.kept_bytes += nbytes * fits
        return fits


@dataclass
class _Made:
    datasets: list[Dataset]
    warnings: tuple[str, ...]
    maker: Datasets | None
    """Kept until it has made the finalists' datasets."""
    for_finalists: Future[list[Dataset]] | None = None


class WorkloadBuffers:
    """One workload's datasets, made once for all of its measurers and for the workers that follow a crash.

    `stand_in` gives the oracle and its outputs on the timed data where there is no reference. It uses the
    caller's measurer, so nothing is made ahead with it.
    """

    def __init__(self, data: Data, nbytes: int, memory: MemoryBudget) -> None:
        self._data, self._nbytes, self._memory = data, nbytes, memory
        self._needs_stand_in = bool(data.compared) and not data.has_reference
        self._looks_ahead = memory.looks_ahead and not self._needs_stand_in
        self._making: Future[_Made] | None = None
        self._made: _Made | None = None
        self._is_kept = False
        self._lock = threading.Lock()
        self.warnings: tuple[str, ...] = ()

    def prepare(self) -> None:
        if self._looks_ahead and not (self._making or self._made):
            self._making = in_background(partial(self._make, None))

    def for_all(self, stand_in: StandIn) -> list[Dataset]:
        return self._complete(stand_in).datasets

    def for_finalists(self, stand_in: StandIn) -> list[Dataset]:
        made = self._complete(stand_in)
        with self._lock:
            made.for_finalists = made.for_finalists or finished(self._make_for_finalists(made))
            return made.for_finalists.result()

    def put_aside(self) -> None:
        self._is_kept = self._is_kept or self._memory.keep(_COPIES * self._nbytes)
        if not self._is_kept:
            self._making = self._made = None
            self._data.release()

    def _complete(self, stand_in: StandIn) -> _Made:
        with self._lock:
            if self._made is None:
                made = self._made = self._making.result() if self._making else self._make(stand_in)
                for warning in made.warnings if not self.warnings else ():
                    log.warning("%s", warning)
                self.warnings = made.warnings
                if self._needs_stand_in:
                    made.for_finalists = finished(self._make_for_finalists(made))
                elif self._looks_ahead:
                    made.for_finalists = in_background(partial(self._make_for_finalists, made))
            return self._made

    def _make(self, stand_in: StandIn | None) -> _Made:
        data, has_room = self._data, self._memory.room_for(self._nbytes) >= _ROOM_TO_MAKE_SEVERAL
        with _searches_first.held(), nullcontext() if has_room else _one_at_a_time:
            if self._needs_stand_in:
                assert stand_in
                maker = Datasets(data, *stand_in())
            else:
                maker = Datasets(data, self._reference, data.reference_outputs if data.compared else {})
            return _Made(maker.for_all(), tuple(blind_spots(maker.timed)), maker)

    def _reference(self, initial: Arrays) -> Arrays:
        _searches_first.give_way()
        return self._data.reference(initial)

    def _make_for_finalists(self, made: _Made) -> list[Dataset]:
        maker, made.maker = made.maker, None
        has_room = 4 * _COPIES * self._nbytes < installed_bytes()
        datasets = maker.for_finalists() if maker and has_room else []
        self._data.release()
        return datasets
