"""Generated host arrays: when they are made and how long they are kept. A reference can take seconds."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial

from tuner.checking.calling import read_only
from tuner.checking.data import Data
from tuner.checking.datasets import CHEAP_BYTES, SMALL_BYTES, Datasets
from tuner.checking.doubts import beyond_the_card, blind_spots
from tuner.checking.oracle import Arrays, Observed, Oracle, RunOn
from tuner.measure.arguments import Arguments, Runner
from tuner.measure.device_pool import MemoryBudget
from tuner.measure.inspector import HOUSEKEEPING_S, Found
from tuner.records.buffers import Buffer, Dataset
from tuner.records.hardware import Hardware
from tuner.records.values import Configuration
from tuner.system.background import finished, in_background

log = logging.getLogger(__name__)

_ROOM_TO_MAKE_SEVERAL = 16
_one_at_a_time = threading.Lock()  # Making them takes more memory than keeping them does.


class _Priority:
    """Lets some threads go first. The others wait at points of their own choice."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holders: set[int] = set()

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

    def wait(self) -> None:
        """Waits until no thread holds it, unless this one does."""
        with self._changed:
            self._changed.wait_for(lambda: not self._holders or threading.get_ident() in self._holders)


_searches_first = _Priority()
"""A reference runs once at a time, and a search needs its data long before any finalist does."""


@dataclass
class _Made:
    """The datasets that every configuration is checked on, and the way to the finalists'."""

    datasets: list[Dataset]
    warnings: tuple[str, ...]
    maker: Datasets | None
    """Kept until it has made the finalists' datasets."""
    for_finalists: Future[list[Dataset]] | None = None


class GeneratedArguments(Arguments):
    """One workload's datasets, made once for all of its measurers and for the workers that follow a crash."""

    def __init__(
        self, data: Data, oracle: Oracle, memory: MemoryBudget, hardware: Hardware, cold_l2: bool
    ) -> None:
        self._data = data
        self._oracle = oracle
        self._memory = memory
        self._hardware = hardware
        self._cold_l2 = cold_l2
        self._nbytes = sum(array.nbytes for array in data.problem.arrays.values())
        self._looks_ahead = memory.looks_ahead and not oracle.needs_device
        self._making: Future[_Made] | None = None
        self._made: _Made | None = None
        self._is_kept = False
        self._lock = threading.Lock()
        self.has_only_timed_data = data.problem.visitor is not None
        self.room = memory.room_for(self._nbytes)

    def prepare(self) -> None:
        if self._looks_ahead and not (self._making or self._made):
            self._making = in_background(partial(self._make, None))

    def put_aside(self) -> None:
        self._is_kept = self._is_kept or self._memory.keep(self._nbytes)
        if not self._is_kept:
            self._making = None
            self._made = None
            self._data.release()

    def load(self, runner: Runner, configuration: Configuration | None = None) -> None:
        if not runner.measurer.holds(self):
            runner.measurer.hold(self, self.for_all(runner))

    @contextmanager
    def checking(self, runner: Runner, configuration: Configuration, thorough: bool) -> Iterator[None]:
        self.load(runner)
        measurer = runner.measurer
        if thorough and not measurer.has_finalists_data:
            measurer.call("add", self.for_finalists(runner), timeout_s=HOUSEKEEPING_S)
            measurer.has_finalists_data = True
        yield

    def observed(self, runner: Runner, found: Sequence[Found]) -> list[Observed]:
        results = []
        for result in found:
            dataset = self.for_all(runner)[result.dataset]
            inputs = {b.name: read_only(b.initial) for b in dataset.buffers if b.initial is not None}
            before = {name: inputs[name] for name in result.arrays if name in inputs}
            results.append(Observed(inputs | result.arrays, before, result.key, dataset.about))
        return results

    def lighten(self) -> None:
        self.has_only_timed_data = self._nbytes > CHEAP_BYTES

    def shapes_within(self, larger: Arguments) -> dict[str, tuple[int, ...]]:
        if not (isinstance(larger, GeneratedArguments) and self._hardware.arch):
            return {}
        own, other = self._data, larger._data
        arrays = {name: array for name, array in own.problem.arrays.items() if not array.varies}
        is_within = self._nbytes > SMALL_BYTES and all(own.is_start_of(other, name) for name in arrays)
        return {name: array.shape for name, array in arrays.items()} if is_within else {}

    def implausible(self, time_ms: float) -> tuple[str, ...]:
        return tuple(beyond_the_card(self._data.problem, self._hardware, time_ms, self._cold_l2))

    def for_all(self, runner: Runner) -> list[Dataset]:
        """What every configuration is checked on, the timed data first."""
        return self._complete(runner).datasets

    def for_finalists(self, runner: Runner) -> list[Dataset]:
        made = self._complete(runner)
        with self._lock:
            made.for_finalists = made.for_finalists or finished(self._make_for_finalists(made))
            return made.for_finalists.result()

    def _complete(self, runner: Runner) -> _Made:
        with self._lock:
            if self._made:
                return self._made
            made = self._making.result() if self._making else self._make(partial(_run_on, runner))
            self._made = made
            if not self.warnings:
                for warning in made.warnings:
                    log.warning("%s", warning)
            self.warnings = made.warnings
            if self._oracle.needs_device:  # Later, the worker holds other data.
                made.for_finalists = finished(self._make_for_finalists(made))
            elif self._looks_ahead:
                made.for_finalists = in_background(partial(self._make_for_finalists, made))
            return made

    def _make(self, run: RunOn | None) -> _Made:
        def expected(inputs: Arrays) -> Arrays:
            if not self._oracle.needs_device:
                _searches_first.wait()
            return self._oracle.expected(inputs, run)

        has_room = self.room >= _ROOM_TO_MAKE_SEVERAL
        with _searches_first.held(), nullcontext() if has_room else _one_at_a_time:
            maker = Datasets(self._data, expected, expected(self._data.initial))
            is_visited = self._data.problem.visitor is not None
            warnings = () if is_visited else tuple(blind_spots(maker.timed))
            if self.has_only_timed_data:
                return _Made([maker.timed], warnings, None)
            if is_visited:
                return _Made([*maker.for_all(), *maker.for_finalists()], warnings, None)
            return _Made(maker.for_all(), warnings, maker)

    def _make_for_finalists(self, made: _Made) -> list[Dataset]:
        maker = made.maker
        made.maker = None
        datasets = maker.for_finalists() if maker and self._memory.fits_finalists(self._nbytes) else []
        self._data.release()
        return datasets


def _run_on(runner: Runner, configuration: Configuration, buffers: list[Buffer]) -> Arrays:
    runner.measurer.hold(None, [Dataset(buffers)])
    return runner.call("outputs", configuration)
