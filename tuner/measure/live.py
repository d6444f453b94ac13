"""The device that really compiles and runs: one workload on one device model."""

import copy
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self, TypeVar

from tuner.backends.registry import backend_of
from tuner.checking.data import Arrays, Data
from tuner.checking.doubts import beyond_the_card
from tuner.checking.expectations import Oracle
from tuner.measure.blame import Blame
from tuner.measure.device_pool import DevicePool
from tuner.measure.energy import FINAL_WINDOW_S, SEARCH_WINDOW_S
from tuner.measure.final_rounds import PATIENCE_S, Disqualified
from tuner.measure.inspector import HOUSEKEEPING_S, Found
from tuner.measure.measurer import Measurer
from tuner.measure.options import MeasureOptions
from tuner.measure.program_deadline import ProgramDeadline
from tuner.measure.sanitizer import find_sanitizer
from tuner.measure.stand_in import find_stand_in
from tuner.measure.timing import program_timing
from tuner.measure.worker import Baseline, Rules
from tuner.measure.workload_buffers import WorkloadBuffers
from tuner.problem.spec.problem import Problem
from tuner.problem.subject import Subject
from tuner.records.buffers import Buffer, Dataset
from tuner.records.build import Build, warn_of_ignored
from tuner.records.candidate import Candidate
from tuner.records.measurement import Failure, Measurement
from tuner.records.objectives import Consumption, in_fingerprint
from tuner.records.occupancy import launch_resources
from tuner.records.values import Configuration
from tuner.system.errors import InputError

CHECKS = "2"
"""The version of the rules that finalists are checked by. Raise it, and every study checks its own again."""
FIRST_TIMEOUT_S, LEAST_TIMEOUT_S, TIMEOUT_MULTIPLE = 30.0, 5.0, 200
_T = TypeVar("_T")


class LiveDevice:
    """It is its own `Site`. Its methods use the pool's first measurer, and `start` any of them."""

    def __init__(self, devices: DevicePool, problem: Problem, data: Data, options: MeasureOptions) -> None:
        if options.policy.rotating is not None:
            options = replace(options, policy=replace(options.policy, rotating=problem.kernel.rotating))
        self._devices, self._problem, self._data, self._options = devices, problem, data, options
        self.measurers, self._measurer = devices.measurers, devices.measurers[0]
        nbytes = sum(array.nbytes for array in problem.arrays.values())
        self._buffers, self.room = (
            WorkloadBuffers(data, nbytes, devices.memory),
            devices.memory.room_for(nbytes),
        )
        self._warned: set[str] = set()
        self._vetted: set[str] = set()
        self._blame, self._program_deadline = Blame(), ProgramDeadline()
        if self._sanitizes and options.ray_address is None:
            find_sanitizer()  # Its lack shows before the search, not after it.
        elif options.sanitize and not self._sanitizes:
            raise InputError("--sanitize is for GPU kernels; for a host kernel, leave it out")
        self.jobs = devices.pool.jobs
        kernel, toolchain = problem.kernel, devices.pool.toolchain.description
        timing = program_timing(options.policy) if kernel.command else str(options.policy)
        conditions = {"device": devices.hardware.name, "toolchain": toolchain, "timing": timing}
        from_python = data.identity()
        invocation = {
            "spec": kernel.origin,
            "backend": backend_of(kernel).compiler_of(toolchain),
            "conf": options.conf and kernel.conf and str(kernel.conf.resolve()),
        }
        self.subject = Subject(
            kernel.name,
            problem.workload,
            problem.space,
            devices.hardware,
            toolchain,
            kernel.identity() | from_python | conditions | in_fingerprint(options.objective),
            problem.default,
            kernel.baseline.name if kernel.baseline else None,
            problem.flops,
            problem.bytes,
            has_reference=data.has_reference or not data.compared,
            invocation={} if from_python or not kernel.document.root else invocation,
            confirmed_under=self._confirmed_under(),
            conf=kernel.conf.name if kernel.conf else None,
        )

    def _confirmed_under(self) -> dict[str, str]:
        kernel = self._problem.kernel
        # The fingerprint has the reference's own file, but not the modules that it imports.
        functions = {"baseline": kernel.baseline, "reference": kernel.reference, "check": kernel.check}
        digests = {key: function.digest() for key, function in functions.items() if function}
        return {"checks": CHECKS, **digests} | ({"sanitized": "yes"} if self._sanitizes else {})

    @property
    def _sanitizes(self) -> bool:
        return self._options.sanitize and self._problem.kernel.language.on_gpu

    def start(self, measurer: Measurer, work: Callable[[Self], _T]) -> Future[_T]:
        there = copy.copy(self)
        there._measurer = measurer
        return measurer.thread.start(partial(work, there))

    def prepare(self) -> None:
        self._buffers.prepare()

    def put_aside(self) -> None:
        self._buffers.put_aside()

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]:
        return self._devices.build(self._problem.program(configuration), retry=retry)

    def get_ready(self) -> None:
        self._hold()
        if self.subject.baseline and not self._measurer.has_tried_baseline:
            # A vendor's library takes as long to load as a round of builds. A failure shows again later.
            self._measurer.has_tried_baseline = True
            with suppress(Failure), self.rounds(float("inf")) as rounds:
                rounds.enter(None)

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        warn_of_ignored(build, self._warned)
        built = Measurement.of_build(configuration, build)
        if build.error:
            return built
        candidate = self._problem.candidate(configuration, build)
        if twin := twins.get(candidate.key):
            return replace(twin, params=configuration, compile_ms=build.compile_ms, guest=False)
        resources = launch_resources(build.functions, candidate.steps, self._devices.hardware)
        built = replace(built, binary=candidate.key, validated=self._options.validate, **resources)
        self._measurer.refresh()
        try:
            timing = self._fairly("measure", configuration, candidate, best_ms)
            self._own_check(configuration, timing.found)
        except Failure as failure:
            return built.failed(failure)
        largest, norm = timing.errors
        timed = replace(built, time_ms=timing.time_ms, spread_ms=timing.spread_ms, samples=timing.samples)
        return replace(timed, flags=timing.flags, max_error=largest, norm_error=norm)

    def consumption(self, configuration: Configuration, best_ms: float) -> Consumption:
        """Over one window of the energy counter. Raises Failure."""
        self._hold()
        try:
            number = self._call("hold", self._candidate(configuration), best_ms, SEARCH_WINDOW_S)
            return self._measurer.call("sample", number, timeout_s=self._timeout_s(best_ms))
        finally:
            self._release()

    def doubts(self, time_ms: float) -> tuple[str, ...]:
        """Reasons not to trust a winner with this time."""
        cold = self._options.policy.cold_l2
        return (
            *self._buffers.warnings,
            *beyond_the_card(self._problem, self._devices.hardware, time_ms, cold),
        )

    def launches(self, configuration: Configuration) -> list[dict[str, Any]]:
        from_compiler = self._problem.kernel.language.builds_for_arguments
        build = self.build(configuration).result() if from_compiler else None
        return self._problem.launch_sizes(configuration, build)

    @contextmanager
    def rounds(self, best_ms: float) -> Iterator["_LiveRounds"]:
        self._hold()
        rounds = _LiveRounds(partial(self._enter, best_ms, []))
        try:
            yield rounds
        except (Failure, Disqualified):
            self._release()
            raise
        rounds.flags = self._release()

    def run_once(self, configuration: Configuration, *, thorough: bool = False) -> Measurement:
        """One checked launch and nothing else, for a profiler; or if `thorough`, a finalist's check."""
        built = Measurement.of_build(configuration, build := self.build(configuration, retry=True).result())
        if build.error:
            return built
        candidate = self._problem.candidate(configuration, build)
        try:
            self._hold()
            if thorough:
                self._vet(configuration, candidate, float("inf"))
            else:
                self._own_check(configuration, self._call("check", candidate, float("inf")))
        except Failure as failure:
            return built.failed(failure)
        return built

    def _release(self) -> tuple[str, ...]:
        holds = self._measurer.holds(self._buffers)
        return self._measurer.call("release", timeout_s=FIRST_TIMEOUT_S) if holds else ()

    def _enter(
        self, best_ms: float, entered: list[Baseline | Candidate], contestant: Configuration | None
    ) -> Callable[[], float]:
        problem = self._problem
        window_s = None if self._options.objective == "time" else FINAL_WINDOW_S
        entrant: Baseline | Candidate
        if contestant is None:
            assert problem.kernel.baseline
            entrant = Baseline(problem.kernel.baseline, problem.scalars(problem.first), problem.variables)
        else:
            entrant, retrials = self._candidate(contestant), self._blame.retrials
            self._vet(contestant, entrant, best_ms)
            for earlier in entered if self._blame.retrials > retrials else ():  # It is another worker now.
                self._call("hold", earlier, best_ms, window_s)
        number = self._call("hold", entrant, best_ms, window_s)
        entered.append(entrant)
        return partial(self._measurer.call, "sample", number, timeout_s=self._timeout_s(best_ms))

    def _candidate(self, configuration: Configuration, *, retry: bool = False) -> Candidate:
        if (build := self.build(configuration, retry=retry).result()).error:
            raise Failure("compile_error", build.error, log=build.log)
        return self._problem.candidate(configuration, build)

    def _vet(self, configuration: Configuration, candidate: Candidate, best_ms: float) -> None:
        if self._problem.arrays and candidate.key not in self._vetted:
            self._own_check(configuration, self._fairly("vet", configuration, candidate, best_ms))
            if self._sanitizes:
                self._call("sanitize", candidate, best_ms)
            self._vetted.add(candidate.key)

    def _own_check(self, configuration: Configuration, found: Sequence[Found]) -> None:
        if check := self._data.own_check:
            for result in found:
                check(configuration, self._buffers.for_all(self._stand_in)[result.dataset], result.arrays)
                check.accepted(configuration).add(result.key)

    def _fairly(self, method: str, configuration: Configuration, candidate: Candidate, best_ms: float) -> Any:
        """A failure that may be an earlier kernel's doing counts only if it comes again in a new worker."""
        accepted = frozenset(check.accepted(configuration) if (check := self._data.own_check) else ())

        def attempt() -> Any:
            self._hold()
            if method == "vet" and not self._measurer.has_finalists_data:
                self._measurer.call(
                    "add", self._buffers.for_finalists(self._stand_in), timeout_s=HOUSEKEEPING_S
                )
                self._measurer.has_finalists_data = True
            return self._call(method, candidate, best_ms, accepted=accepted)

        self._hold()
        if candidate.command:  # It runs in a process of its own, so its failures are its own.
            started, timing = time.monotonic(), attempt()
            self._program_deadline.note((time.monotonic() - started) / timing.samples)
            return timing
        return self._blame.run(
            self._measurer, candidate, attempt, lambda good: self._call("check", good, best_ms)
        )

    def _timeout_s(self, best_ms: float) -> float:
        if self._options.timeout_s:
            return self._options.timeout_s
        if self._problem.kernel.command:
            return self._program_deadline.seconds
        return (
            FIRST_TIMEOUT_S
            if best_ms == float("inf")
            else max(LEAST_TIMEOUT_S, TIMEOUT_MULTIPLE * best_ms / 1e3)
        )

    def _call(
        self,
        method: str,
        contestant: Candidate | Baseline,
        best_ms: float,
        window_s: float | None = None,
        accepted: frozenset[bytes] = frozenset(),
    ) -> Any:
        options, wanted = self._options, check.wanted if (check := self._data.own_check) else None
        timeout_s = self._timeout_s(best_ms)
        rules = Rules(options.policy, options.validate, timeout_s, best_ms, wanted, window_s, accepted)
        return self._measurer.call(method, contestant, rules, timeout_s=timeout_s)

    def _hold(self) -> None:
        if not self._measurer.holds(self._buffers):
            self._measurer.hold(self._buffers, self._buffers.for_all(self._stand_in))

    def _stand_in(self) -> tuple[Oracle, Arrays]:
        def run(configuration: Configuration, buffers: list[Buffer]) -> Arrays:
            candidate = self._candidate(configuration, retry=True)
            self._measurer.hold(None, [Dataset(buffers)])
            return self._call("outputs", candidate, float("inf"))

        return find_stand_in(self._data, run)


class _LiveRounds:
    patience_s = PATIENCE_S

    def __init__(self, enter: Callable[[Configuration | None], Callable[[], float]]) -> None:
        self._enter = enter
        self.flags: tuple[str, ...] = ()

    def enter(self, contestant: Configuration | None) -> Callable[[], float]:
        return self._enter(contestant)
