"""The device that really compiles and runs: one workload on one device model, whatever is tuned."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar

from tuner.checking.oracle import Oracle
from tuner.measure.arguments import Arguments
from tuner.measure.device_pool import DevicePool
from tuner.measure.energy import FINAL_WINDOW_S, SEARCH_WINDOW_S
from tuner.measure.final_rounds import Contestant, Disqualified
from tuner.measure.measurer import Measurer
from tuner.measure.options import MeasureOptions
from tuner.measure.supervision import FIRST_TIMEOUT_S, KernelSupervisor, ProgramSupervisor, Supervisor
from tuner.measure.worker import Baseline, Instructions, Report
from tuner.problem.base import Problem
from tuner.problem.subject import Subject
from tuner.records.build import Build, warn_of_ignored
from tuner.records.candidate import Candidate
from tuner.records.checked_against import STAND_IN
from tuner.records.measurement import Failure, Measurement
from tuner.records.objectives import Consumption
from tuner.records.occupancy import launch_resources
from tuner.records.values import Configuration, Workload, show_all
from tuner.records.verdict import Verdict
from tuner.system.errors import InputError

CHECKS = "3"
"""The version of the rules that finalists are checked by. Raise it, and every study checks its own again."""

_T = TypeVar("_T")


@dataclass
class _LiveRounds:
    """Final rounds on a real device."""

    enter: Callable[[Contestant], Callable[[], Any]]
    enter_built: Callable[[Contestant, Build | None], Callable[[], Any]]
    """Without a finalist's check, and in a build that may be another workload's."""
    patience_s: float
    at_a_time: int
    flags: tuple[str, ...] = ()


class LiveDevice:
    """Builds a problem's configurations, runs them on its arguments, and has its oracle judge them.

    Its methods use the pool's first measurer, and `start` any of them.
    """

    resized: Callable[[Workload, Configuration | None], "LiveDevice"]
    """For a spec's: the device where some sizes differ.

    With a configuration that is legal there, it is not for a search, and has less data.
    """

    def __init__(
        self,
        devices: DevicePool,
        subject: Subject,
        problem: Problem,
        arguments: Arguments,
        oracle: Oracle,
        options: MeasureOptions,
        baseline: Baseline | None = None,
    ) -> None:
        self.subject = subject
        self.problem = problem
        self.arguments = arguments
        self.oracle = oracle
        self.measurers = devices.measurers
        self.measurer = devices.measurers[0]
        self.jobs = devices.pool.jobs
        self.room = arguments.room
        self._devices = devices
        self._options = options
        self._baseline = baseline
        self._supervisor: Supervisor = ProgramSupervisor() if problem.has_own_process else KernelSupervisor()
        self._warned: set[str] = set()
        self._vetted: set[str] = set()
        self._narrowed: dict[str, tuple[int, ...]] = {}

    def start(self, measurer: Measurer, work: Callable[[Self], _T]) -> Future[_T]:
        there = copy.copy(self)
        there.measurer = measurer
        return measurer.thread.start(partial(work, there))

    def prepare(self) -> None:
        self.arguments.prepare()

    def put_aside(self) -> None:
        self.arguments.put_aside()

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]:
        return self._devices.build(self.problem.program(configuration), retry=retry)

    def get_ready(self) -> None:
        self.arguments.load(self)
        if self._baseline and not self.measurer.has_tried_baseline:
            # A vendor's library takes as long to load as a round of builds. A failure shows again later.
            self.measurer.has_tried_baseline = True
            with suppress(Failure), self.rounds(math.inf) as rounds:
                rounds.enter(None)

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        warn_of_ignored(build, self._warned)
        measurement = Measurement.of_build(configuration, build)
        if build.error:
            return measurement
        try:
            candidate = self.problem.candidate(configuration, build)
            twin = twins.get(candidate.key)
            if twin:
                return replace(twin, params=configuration, compile_ms=build.compile_ms, guest=False)
            resources = launch_resources(build.functions, candidate.steps, self._devices.hardware)
            measurement = replace(
                measurement, binary=candidate.key, validated=self._options.validate, **resources
            )
            self.measurer.refresh()
            report = self._checked("measure", configuration, candidate, best_ms)
        except Failure as failure:
            return measurement.failed(failure)
        largest, norm = report.errors
        timed = replace(measurement, time_ms=report.time_ms, spread_ms=report.spread_ms)
        return replace(timed, samples=report.samples, flags=report.flags, max_error=largest, norm_error=norm)

    def conclude(self, valid: Sequence[Configuration]) -> Verdict:
        return self.oracle.conclude(valid)

    def consumption(self, configuration: Configuration, best_ms: float) -> Consumption:
        self.arguments.load(self, configuration)
        try:
            number = self._call("hold", self.candidate(configuration), best_ms, SEARCH_WINDOW_S)
            return self._sample(configuration, number, best_ms)
        finally:
            self._release()

    def warnings(self, time_ms: float) -> tuple[str, ...]:
        return (*self.arguments.warnings, *self.arguments.implausible(time_ms))

    def notes(self) -> dict[str, Any]:
        stand_in = self.oracle.stand_in
        return {} if stand_in is None else {STAND_IN: show_all(stand_in)}

    def launches(self, configuration: Configuration) -> list[dict[str, Any]]:
        return self.problem.launch_sizes(configuration, self.build(configuration).result())

    def vet(self, configuration: Configuration, best_ms: float) -> None:
        candidate = self.candidate(configuration)
        if candidate.key in self._vetted:
            return
        self._checked("vet", configuration, candidate, best_ms)
        if self._options.sanitize:
            self._call("sanitize", candidate, best_ms)
        self._vetted.add(candidate.key)

    def run_once(self, configuration: Configuration, *, thorough: bool = False) -> Measurement:
        """One checked launch and nothing else, for a profiler; or if `thorough`, a finalist's check."""
        build = self.build(configuration, retry=True).result()
        measurement = Measurement.of_build(configuration, build)
        if build.error:
            return measurement
        try:
            if thorough:
                self.vet(configuration, math.inf)
            else:
                self._checked("check", configuration, self.problem.candidate(configuration, build), math.inf)
        except Failure as failure:
            return measurement.failed(failure)
        return measurement

    def check(self, configuration: Configuration, build: Build, best_ms: float) -> None:
        """A checked launch on each dataset, of a build that may be another workload's. Raises Failure."""
        self.measurer.refresh()
        self._checked("check_all", configuration, self._candidate_of(configuration, build), best_ms)

    def borrow_data_of(self, larger: "LiveDevice") -> None:
        """Where that saves time, its rounds then run on a part of the other's arrays, with no check."""
        self._narrowed = self.arguments.shapes_within(larger.arguments)
        if self._narrowed:
            self.arguments = larger.arguments

    def trust_failures(self) -> None:
        """Spares the new worker in which a failure would be tried again."""
        self._supervisor.max_retries = 0

    def call(self, method: str, configuration: Configuration) -> Any:
        return self._call(method, self.candidate(configuration, retry=True), math.inf)

    @contextmanager
    def rounds(self, best_ms: float) -> Iterator[_LiveRounds]:
        self.measurer.refresh()
        self.arguments.load(self)
        if self._narrowed:
            self.measurer.call("narrow", self._narrowed, timeout_s=FIRST_TIMEOUT_S)
        policy = self._options.policy
        entering = partial(self._enter, best_ms, []), partial(self._enter_built, best_ms)
        rounds = _LiveRounds(*entering, policy.rounds_patience_s, policy.rounds_at_a_time)
        try:
            yield rounds
        except (Failure, Disqualified, InputError):
            self._release()
            raise
        rounds.flags = self._release()

    def _enter(self, best_ms: float, entered: list[Contestant], contestant: Contestant) -> Callable[[], Any]:
        if contestant is not None and self._options.vets_all_finalists:
            retries = self._supervisor.retries
            self.vet(contestant, best_ms)
            if self._supervisor.retries > retries:  # It is another worker now.
                for earlier in entered:
                    self._hold(earlier, best_ms)
        number = self._hold(contestant, best_ms)
        entered.append(contestant)
        return partial(self._sample, contestant, number, best_ms)

    def _enter_built(self, best_ms: float, contestant: Contestant, build: Build | None) -> Callable[[], Any]:
        if contestant is None or build is None:
            return partial(self._sample, contestant, self._hold(contestant, best_ms), best_ms)
        candidate = self._candidate_of(contestant, build)
        if self.oracle.wanted is not None and not self._narrowed:  # Holding it asks no check of the user's.
            self._checked("check", contestant, candidate, best_ms)
        return partial(self._sample, contestant, self._call("hold", candidate, best_ms), best_ms)

    def _hold(self, contestant: Contestant, best_ms: float) -> int:
        window_s = None if self._options.objective == "time" else FINAL_WINDOW_S
        entrant = self._baseline if contestant is None else self.candidate(contestant)
        assert entrant
        self.arguments.load(self, contestant)
        return self._call("hold", entrant, best_ms, window_s)

    def _sample(self, contestant: Contestant, number: int, best_ms: float) -> Any:
        self.arguments.load(self, contestant)
        return self.measurer.call("sample", number, timeout_s=self._timeout_s(best_ms))

    def _release(self) -> tuple[str, ...]:
        if not self.measurer.holds(self.arguments):
            return ()
        return self.measurer.call("release", timeout_s=FIRST_TIMEOUT_S)

    def candidate(self, configuration: Configuration, *, retry: bool = False) -> Candidate:
        return self._candidate_of(configuration, self.build(configuration, retry=retry).result())

    def _candidate_of(self, configuration: Configuration, build: Build) -> Candidate:
        if build.error:
            raise Failure("compile_error", build.error, log=build.log)
        return self.problem.candidate(configuration, build)

    def _checked(
        self, method: str, configuration: Configuration, candidate: Candidate, best_ms: float
    ) -> Report:
        """Has the worker launch and check it, and then the oracle judge it. Raises Failure."""
        accepted = frozenset(self.oracle.accepted(configuration))

        def attempt() -> Report:
            with self.arguments.checking(self, configuration, thorough=method == "vet"):
                return self._call(method, candidate, best_ms, accepted=accepted)

        def check(other: Configuration) -> None:
            with self.arguments.checking(self, other, thorough=False):
                self._call("check", self.candidate(other), best_ms)

        self.arguments.load(self)  # This may run the default, after which the worker is not fresh.
        report = self._supervisor.run(self.measurer, configuration, attempt, check)
        for observed in self.arguments.observed(self, report.found):
            self.oracle.judge(configuration, observed)
        return report

    def _timeout_s(self, best_ms: float) -> float:
        return self._options.timeout_s or self._supervisor.timeout_s(best_ms)

    def _call(
        self,
        method: str,
        contestant: Candidate | Baseline,
        best_ms: float,
        window_s: float | None = None,
        accepted: frozenset[bytes] = frozenset(),
    ) -> Any:
        options = self._options
        timeout_s = self._timeout_s(best_ms)
        instructions = Instructions(
            options.policy, options.validate, timeout_s, best_ms, self.oracle.wanted, window_s, accepted
        )
        return self.measurer.call(method, contestant, instructions, timeout_s=timeout_s)
