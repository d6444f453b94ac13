"""The measuring worker: checks and times one configuration after another, on the GPU or the host."""

import inspect
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tuner.backends.base import Backend
from tuner.backends.runtime import Launcher, Rotation, Timer
from tuner.measure import energy, sanitizer, timing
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

VETTING_LAUNCHES, QUICK_MS = 128, 10
"""A finalist is checked over this many launches. One that is not quick gets a quarter of a second."""


@dataclass(frozen=True)
class Rules:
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
    function: NamedFunction
    scalars: Mapping[str, Any]
    variables: Workload = field(default_factory=dict)


@dataclass(frozen=True)
class Timing:
    time_ms: float
    spread_ms: float
    samples: int
    flags: tuple[str, ...]
    errors: tuple[float | None, float | None] = (None, None)
    """The largest and the norm-wise one."""
    found: Sequence[Found] = ()


class MeasuringWorker:
    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        self._scratch, self._deadline = scratch, deadline
        self._held, self._timers = ExitStack(), list[Callable[[], float | Consumption]]()
        self._baselines: dict[NamedFunction, Callable[..., Launcher]] = {}

    def describe_gpu(self, index: int) -> Hardware:
        from tuner.backends.gpu.calls import describe_gpu

        return describe_gpu(index)

    def open(self, backend: Backend, gpu: int | None, hardware: Hardware, helpers: Build | None) -> None:
        self._runtime, self._gpu_number = (
            backend.open_runtime(gpu, hardware, helpers, self._scratch),
            gpu or 0,
        )
        self._hardware = hardware

    def require_energy_counter(self, hardware: Hardware) -> None:
        self._energy_counter(hardware)()

    def _energy_counter(self, hardware: Hardware) -> energy.Counter:
        if not hardware.arch:
            raise MachineError("only a GPU has an energy counter that the tuner reads; use --objective time")
        from tuner.backends.gpu.energy_counter import EnergyCounter

        return EnergyCounter(hardware)

    def load(self, datasets: Sequence[Dataset]) -> None:
        """Those that every configuration is checked on, the timed one first."""
        self._inspector, self._for_all = Inspector(self._runtime, self._deadline, datasets), len(datasets)

    def add(self, datasets: Sequence[Dataset]) -> None:
        """Those for finalists."""
        self._inspector.datasets += datasets

    def check(self, candidate: Candidate, rules: Rules) -> list[Found]:
        """One launch, on the timed data."""
        with self._inspector.bound(candidate) as launch:
            self._inspector.run(launch, 0, evidence := rules.evidence())
        return evidence.found

    def outputs(self, candidate: Candidate, rules: Rules) -> dict[str, np.ndarray]:
        """What a configuration computes, to stand in for a reference."""
        results = tuple(buffer.name for buffer in self._inspector.buffers if buffer.is_result)
        return self.check(candidate, replace(rules, wanted=results))[0].arrays

    def vet(self, candidate: Candidate, rules: Rules) -> list[Found]:
        """A finalist's check: on all data, and over enough launches for a race to show."""
        inspector, evidence = self._inspector, replace(rules.evidence(), validate=True)
        with inspector.bound(candidate) as launch:
            inspector.run(launch, 0, evidence)
            evidence.validate = False
            with self._timer(launch, 1, rules) as single:
                time_ms = min(single(), single())
            launches = VETTING_LAUNCHES if time_ms < QUICK_MS else max(int(250 / time_ms), 4)
            # One dataset at a time, since a GPU holds only one beside the timed one.
            for other in range(1, len(inspector.datasets)) or [0]:
                rounds = launches // 2 if other <= 1 or inspector.datasets[other].is_exact else 0
                # The data changes each time, or a race could read what the last launch left, and be right.
                for number in (other, *(0, other) * rounds):
                    inspector.run(launch, number, evidence, again=True)
        return evidence.found

    def sanitize(self, candidate: Candidate, rules: Rules) -> None:
        self._deadline.allow(2 * sanitizer.LIMIT_S + HOUSEKEEPING_S)
        buffers = [replace(b, expected=None) for b in self._inspector.buffers_of(candidate)]
        sanitizer.sanitize(self._gpu_number, candidate, buffers, self._scratch)

    def measure(self, candidate: Candidate, rules: Rules) -> Timing:
        if candidate.command:
            return self._measure_program(candidate, rules)
        policy, inspector, evidence = rules.policy, self._inspector, rules.evidence()
        with inspector.bound(candidate) as launch:
            inspector.run(launch, 0, evidence)
            with self._timer(launch, 1, rules) as single:
                samples = [single()]
                spill_bytes = candidate.build.resources.get("spill_bytes", 0)
                if timing.is_hopeless(samples[0], rules.best_ms, spill_bytes):
                    samples.append(single())  # One slow sample may be a hiccup.
                hopeless = timing.is_hopeless(min(samples), rules.best_ms, spill_bytes) and not policy.iters
                if not hopeless:
                    samples += [single() for _ in range(policy.warmup - len(samples))]
            if hopeless:
                samples = [min(samples)]
            else:
                with self._timer(launch, self._batch(min(samples), rules), rules) as batched:
                    samples = timing.collect(batched, policy, rules.best_ms)
            flags = self._runtime.disturbances()
            # A race, or state kept between launches, may only show by now.
            evidence.validate = False
            inspector.look(evidence)
            evidence.validate = rules.validate
            for number in range(1, self._for_all) or [0] * bool(inspector.buffers):
                inspector.run(launch, number, evidence, again=True)
        time_ms, spread_ms = statistics.median(samples), timing.spread(samples)
        return Timing(time_ms, spread_ms, len(samples), flags, evidence.sizes, evidence.found)

    def _measure_program(self, candidate: Candidate, rules: Rules) -> Timing:
        """Each run is its own check."""
        with self._runtime.bind(candidate) as launch, self._timer(launch, 1, rules) as single:
            samples = timing.collect_runs(single, rules.policy, rules.best_ms)
        flags = self._runtime.disturbances()
        return Timing(statistics.median(samples), timing.spread(samples), len(samples), flags)

    def hold(self, contestant: Candidate | Baseline, rules: Rules) -> int:
        """Checks a contestant of the final rounds and keeps it loaded. Returns its number for `sample`."""
        self._inspector.use(0)
        with ExitStack() as stack:
            if isinstance(contestant, Baseline):
                stack.enter_context(_blamed_on(contestant))
                launch = self._bind_baseline(contestant, self._runtime.baseline_arguments())
                self._runtime.run(launch)  # A library loads itself in its first call, with no deadline.
            else:
                launch = stack.enter_context(self._inspector.bound(contestant))
            batch, baseline = 1, contestant if isinstance(contestant, Baseline) else None
            if isinstance(contestant, Baseline) or not contestant.command:
                # A library need not round as well as the kernels that are tuned.
                self._inspector.run(launch, 0, Evidence(rules.timeout_s, lenient=bool(baseline)))
                with self._timer(launch, 1, rules, baseline) as single:
                    batch = self._batch(min(single() for _ in range(2)), rules)
            timer = stack.enter_context(self._timer(launch, batch, rules, baseline))
            self._timers.append(partial(self._consumption, timer, rules) if rules.window_s else timer)
            self._held.enter_context(stack.pop_all())
        return len(self._timers) - 1

    def sample(self, number: int) -> Any:
        """A time in ms, or a `Consumption` of what was held for windows."""
        return self._timers[number]()

    def release(self) -> tuple[str, ...]:
        """Ends the final rounds, and returns what disturbed them."""
        self._held.close()
        self._timers.clear()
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

    def _batch(self, time_ms: float, rules: Rules) -> int:
        batch_for = energy.batch_for if rules.window_s else timing.batch_for
        return 1 if self._prepares_each_run(rules) else batch_for(time_ms)

    def _prepares_each_run(self, rules: Rules) -> bool:
        restores = any(buffer.needs_restoring for buffer in self._inspector.buffers)
        return rules.policy.cold_l2 or (restores and rules.policy.rotating is None)

    def _consumption(self, timer: Timer, rules: Rules) -> Consumption:
        assert rules.window_s
        counter, between = self._energy_counter(self._hardware), None
        if self._prepares_each_run(rules):
            with self._timer(lambda: None, 1, rules) as preparing:
                between = energy.measure_window(preparing, counter, rules.window_s)
        return energy.measure_window(timer, counter, rules.window_s).consumption(between)

    @contextmanager
    def _timer(
        self, launch: Launcher, batch: int, rules: Rules, baseline: Baseline | None = None
    ) -> Iterator[Timer]:
        def sample() -> float:
            self._deadline.allow(rules.timeout_s)
            return max(timer(), 1e-6)

        if (names := rules.policy.rotating) is None:
            opening = self._runtime.timer(launch, batch, rules.policy.cold_l2)
        else:
            rotation = Rotation(names, partial(self._bind_baseline, baseline) if baseline else None)
            opening = self._runtime.rotating_timer(launch, batch, rotation)
        with opening as timer:
            yield sample


@contextmanager
def _blamed_on(baseline: Baseline) -> Iterator[None]:
    """Whatever goes wrong with a baseline, such as a missing library, costs only the comparison."""
    try:
        yield
    except Failure:
        raise
    except Exception as error:
        raise Failure("launch_error", str(error)) from error
