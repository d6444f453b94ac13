"""The measuring worker: checks and times one configuration after another, on the GPU or the host."""

import inspect
import os
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tuner.backends.base import Backend
from tuner.backends.runtime import Launcher, Rotation, Timer
from tuner.measure import energy, sanitizer, timing
from tuner.measure.gpu_lock import HELD_BY_PARENT
from tuner.measure.inspector import HOUSEKEEPING_S, Evidence, Found, Inspector
from tuner.problem.functions import NamedFunction
from tuner.records.buffers import Dataset
from tuner.records.build import Build
from tuner.records.candidate import Candidate
from tuner.records.hardware import Hardware
from tuner.records.measurement import Failure
from tuner.records.objectives import Consumption
from tuner.records.values import Workload
from tuner.system.errors import MachineError
from tuner.system.process import Deadline

VETTING_LAUNCHES = 128
QUICK_MS = 10
"""A finalist is checked over this many launches. One that is not quick gets a quarter of a second."""


@dataclass(frozen=True)
class Instructions:
    """How the worker is to check and time one configuration."""

    policy: timing.Policy
    validate: bool
    timeout_s: float
    best_ms: float = float("inf")
    wanted: tuple[str, ...] | None = None
    """The arrays to send back for the user's check, if there is one."""
    window_s: float | None = None
    """With this, a sample of what is held is a window of the energy counter."""
    accepted: frozenset[bytes] = frozenset()
    """The results that the user's check need not see again."""

    def evidence(self) -> Evidence:
        return Evidence(self.timeout_s, self.validate, self.wanted, self.accepted)


@dataclass(frozen=True)
class Baseline:
    """A library's way to do the same work, which the winner is timed against."""

    function: NamedFunction
    scalars: Mapping[str, Any]
    variables: Workload = field(default_factory=dict)


@dataclass(frozen=True)
class Report:
    """What the worker has seen of one configuration. A check alone has no time."""

    time_ms: float | None = None
    spread_ms: float | None = None
    samples: int = 0
    flags: tuple[str, ...] = ()
    errors: tuple[float | None, float | None] = (None, None)
    """The largest and the norm-wise one."""
    found: Sequence[Found] = ()


class Inspecting(Protocol):
    """The checks around a timing. Its methods raise Failure."""

    @property
    def has_arrays(self) -> bool: ...

    def bound(self, candidate: Candidate) -> AbstractContextManager[Launcher]: ...

    def before_timing(self, launch: Launcher, evidence: Evidence) -> None: ...

    def after_timing(self, launch: Launcher, evidence: Evidence) -> None: ...


class TimingWorker(ABC):
    """What every measuring worker does: it times a configuration between two checks, and holds final rounds.

    A `Measurer` calls it in its worker process. Its methods raise Failure.
    """

    _inspector: Inspecting

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        self._scratch = scratch
        self._deadline = deadline
        self._held = ExitStack()
        self._timers: list[Callable[[], float | Consumption]] = []

    def describe_gpu(self, index: int) -> Hardware:
        from tuner.backends.gpu.calls import describe_gpu

        return describe_gpu(index)

    def require_energy_counter(self, hardware: Hardware) -> None:
        self._energy_counter(hardware)()

    def measure(self, candidate: Candidate, instructions: Instructions) -> Report:
        inspector = self._inspector
        evidence = instructions.evidence()
        spill_bytes = candidate.build.resources.get("spill_bytes", 0)
        with inspector.bound(candidate) as launch:

            def open_timer(time_ms: float | None) -> AbstractContextManager[Timer]:
                return self._timer(launch, self._batch(time_ms, instructions) if time_ms else 1, instructions)

            inspector.before_timing(launch, evidence)
            samples = instructions.policy.take_samples(open_timer, instructions.best_ms, spill_bytes)
            flags = self._disturbances()
            inspector.after_timing(launch, evidence)
        time_ms = statistics.median(samples)
        return Report(time_ms, timing.spread(samples), len(samples), flags, evidence.sizes, evidence.found)

    def hold(self, contestant: Candidate | Baseline, instructions: Instructions) -> int:
        """Checks a contestant of the final rounds and keeps it loaded. Returns its number for `sample`."""
        baseline = contestant if isinstance(contestant, Baseline) else None
        with ExitStack() as stack:
            launch = stack.enter_context(self._contestant(contestant))
            # A library need not round as well as the kernels that are tuned.
            self._inspector.before_timing(launch, Evidence(instructions.timeout_s, lenient=bool(baseline)))
            batch = 1
            if self._is_batched(instructions):
                with self._timer(launch, 1, instructions, baseline) as single:
                    batch = self._batch(min(single(), single()), instructions)
            timer = stack.enter_context(self._timer(launch, batch, instructions, baseline))
            self._timers.append(
                partial(self._consumption, timer, instructions) if instructions.window_s else timer
            )
            self._held.enter_context(stack.pop_all())
        return len(self._timers) - 1

    def sample(self, number: int) -> Any:
        """A time in ms, or a `Consumption` of what was held for windows."""
        return self._timers[number]()

    def release(self) -> tuple[str, ...]:
        """Ends the final rounds, and returns what disturbed them."""
        self._held.close()
        self._timers.clear()
        return self._disturbances()

    @abstractmethod
    def _contestant(self, contestant: Candidate | Baseline) -> AbstractContextManager[Launcher]:
        """Binds it to the timed data."""

    @abstractmethod
    def _timer(
        self, launch: Launcher, batch: int, instructions: Instructions, baseline: Baseline | None = None
    ) -> AbstractContextManager[Timer]: ...

    @abstractmethod
    def _prepares_each_run(self, instructions: Instructions) -> bool:
        """Whether something must be restored or taken out of the cache between two launches."""

    @abstractmethod
    def _disturbances(self) -> tuple[str, ...]: ...

    def _take(self, hardware: Hardware) -> None:
        os.environ[HELD_BY_PARENT] = hardware.uuid
        self._hardware = hardware

    def _sample(self, timer: Timer, instructions: Instructions) -> float:
        self._deadline.allow(instructions.timeout_s)
        return max(timer(), 1e-6)

    def _batch(self, time_ms: float, instructions: Instructions) -> int:
        batch_for = energy.batch_for if instructions.window_s else timing.batch_for
        return batch_for(time_ms) if self._is_batched(instructions) else 1

    def _is_batched(self, instructions: Instructions) -> bool:
        return self._inspector.has_arrays and not self._prepares_each_run(instructions)

    def _energy_counter(self, hardware: Hardware) -> energy.Counter:
        if not hardware.arch:
            raise MachineError("only a GPU has an energy counter that the tuner reads; use --objective time")
        from tuner.backends.gpu.energy_counter import EnergyCounter

        return EnergyCounter(hardware)

    def _consumption(self, timer: Timer, instructions: Instructions) -> Consumption:
        assert instructions.window_s
        counter = self._energy_counter(self._hardware)
        between = None
        if self._prepares_each_run(instructions):
            with self._timer(lambda: None, 1, instructions) as preparing:
                between = energy.measure_window(preparing, counter, instructions.window_s)
        return energy.measure_window(timer, counter, instructions.window_s).consumption(between)


class MeasuringWorker(TimingWorker):
    """The worker of kernels, whose arrays a runtime holds."""

    _inspector: Inspector

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        super().__init__(scratch, deadline)
        self._baselines: dict[NamedFunction, Callable[..., Launcher]] = {}

    def open(self, backend: Backend, gpu: int | None, hardware: Hardware, helpers: Build | None) -> None:
        self._take(hardware)
        self._runtime = backend.open_runtime(gpu, hardware, helpers, self._scratch)
        self._gpu_number = gpu or 0

    def load(self, datasets: Sequence[Dataset]) -> Any:
        """Those that every configuration is checked on, the timed one first."""
        self._inspector = Inspector(self._runtime, self._deadline, datasets)

    def add(self, datasets: Sequence[Dataset]) -> None:
        """Those for finalists."""
        self._inspector.datasets += datasets

    def narrow(self, shapes: Mapping[str, tuple[int, ...]]) -> None:
        """Until `release`, what is held runs on the start of each array, and its results are not known."""
        self._held.enter_context(self._inspector.narrowed(shapes))

    def check(self, candidate: Candidate, instructions: Instructions) -> Report:
        """One launch, on the timed data."""
        evidence = instructions.evidence()
        with self._inspector.bound(candidate) as launch:
            self._inspector.run(launch, 0, evidence)
        return Report(found=evidence.found)

    def check_all(self, candidate: Candidate, instructions: Instructions) -> Report:
        """One launch on each dataset."""
        evidence = instructions.evidence()
        with self._inspector.bound(candidate) as launch:
            for number in range(len(self._inspector.datasets)):
                self._inspector.run(launch, number, evidence, again=bool(number))
        return Report(found=evidence.found)

    def outputs(self, candidate: Candidate, instructions: Instructions) -> dict[str, np.ndarray]:
        """What a configuration computes, to stand in for a reference."""
        results = tuple(buffer.name for buffer in self._inspector.buffers if buffer.is_result)
        return self.check(candidate, replace(instructions, wanted=results)).found[0].arrays

    def vet(self, candidate: Candidate, instructions: Instructions) -> Report:
        """A finalist's check: on all data, and over enough launches for a race to show."""
        inspector = self._inspector
        evidence = replace(instructions.evidence(), validate=True)
        with inspector.bound(candidate) as launch:
            inspector.run(launch, 0, evidence)
            evidence.validate = False
            with self._timer(launch, 1, instructions) as single:
                time_ms = min(single(), single())
            launches = VETTING_LAUNCHES if time_ms < QUICK_MS else max(int(250 / time_ms), 4)
            inspector.run_repeatedly(launch, launches, evidence)
        return Report(found=evidence.found)

    def sanitize(self, candidate: Candidate, instructions: Instructions) -> None:
        self._deadline.allow(2 * sanitizer.LIMIT_S + HOUSEKEEPING_S)
        buffers = [replace(b, expected=None) for b in self._inspector.buffers_of(candidate)]
        sanitizer.sanitize(self._gpu_number, candidate, buffers, self._scratch)

    @contextmanager
    def _contestant(self, contestant: Candidate | Baseline) -> Iterator[Launcher]:
        self._inspector.use(0)
        if isinstance(contestant, Candidate):
            with self._inspector.bound(contestant) as launch:
                yield launch
            return
        with _blamed_on(contestant):
            launch = self._bind_baseline(contestant, self._runtime.baseline_arguments())
            self._runtime.run(launch)  # A library loads itself in its first call, with no deadline.
            yield launch

    def _disturbances(self) -> tuple[str, ...]:
        return self._runtime.disturbances()

    def _bind_baseline(self, baseline: Baseline, arguments: Mapping[str, Any]) -> Launcher:
        if baseline.function not in self._baselines:
            self._baselines[baseline.function] = baseline.function.load()
        function = self._baselines[baseline.function]
        workspaces = {buffer.name for buffer in self._inspector.buffers if buffer.role == "workspace"}
        buffers = [buffer for buffer in self._inspector.buffers if buffer.name not in workspaces]
        offered = {**baseline.variables, "tuner_buffers": buffers}
        asked = {n: v for n, v in offered.items() if n in inspect.signature(function).parameters}
        arguments = {name: value for name, value in arguments.items() if name not in workspaces}
        return function(**{**asked, **arguments, **baseline.scalars})

    def _prepares_each_run(self, instructions: Instructions) -> bool:
        restores = any(buffer.needs_restoring for buffer in self._inspector.buffers)
        return instructions.policy.cold_l2 or (restores and instructions.policy.rotating is None)

    @contextmanager
    def _timer(
        self, launch: Launcher, batch: int, instructions: Instructions, baseline: Baseline | None = None
    ) -> Iterator[Timer]:
        names = instructions.policy.rotating
        if names is None:
            opening = self._runtime.timer(launch, batch, instructions.policy.cold_l2)
        else:
            rotation = Rotation(names, partial(self._bind_baseline, baseline) if baseline else None)
            opening = self._runtime.rotating_timer(launch, batch, rotation)
        with opening as timer:
            yield partial(self._sample, timer, instructions)


@contextmanager
def _blamed_on(baseline: Baseline) -> Iterator[None]:
    """Whatever goes wrong with a baseline, such as a missing library, costs only the comparison."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        raise Failure("launch_error", str(error)) from error
