"""The device that really compiles and runs: one workload on this machine."""

from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from tuner.build.binary import Build, warn_of_ignored
from tuner.measure.bench import Baseline, Rules
from tuner.measure.buffers import Buffer
from tuner.measure.confirm import Disqualified
from tuner.measure.data import Data
from tuner.measure.device import NoReference, Subject
from tuner.measure.machine import Machine
from tuner.measure.measurement import Failure, Measurement
from tuner.measure.target import Candidate
from tuner.options import Options
from tuner.problem.problem import Problem
from tuner.problem.values import Configuration

FIRST_TIMEOUT_S, LEAST_TIMEOUT_S, TIMEOUT_MULTIPLE = 30.0, 5.0, 200
_KEPT_BYTES = 256 << 20


class LiveDevice:
    def __init__(self, machine: Machine, problem: Problem, data: Data, options: Options) -> None:
        self._machine, self._problem, self._data, self._options = machine, problem, data, options
        self._kept: list[Buffer] | None = None
        self._warned: set[str] = set()
        self._baseline_loaded = False
        self.jobs = machine.pool.jobs
        kernel, toolchain = problem.kernel, machine.pool.toolchain.description
        conditions = {"device": machine.hardware.name, "toolchain": toolchain, "timing": str(options.policy)}
        from_python = data.identity()
        invocation = {
            "spec": kernel.origin,
            "backend": options.backend,
            "conf": options.conf and str(options.conf.resolve()),
        }
        self.subject = Subject(
            kernel.name,
            problem.workload,
            problem.space,
            machine.hardware,
            toolchain,
            kernel.identity() | from_python | conditions,
            problem.default,
            kernel.baseline.name if kernel.baseline else None,
            problem.flops,
            problem.bytes,
            has_reference=data.has_reference,
            invocation={} if from_python or not kernel.document.root else invocation,
        )

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]:
        return self._machine.pool.submit(self._problem.program(configuration), retry=retry)

    def get_ready(self) -> None:
        self._hold()
        if self.subject.baseline and not self._baseline_loaded:
            # A vendor's library takes as long to load as a round of builds. A failure shows again later.
            self._baseline_loaded = True
            with suppress(Failure), self.arena(float("inf")) as arena:
                arena.enter(None)

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        warn_of_ignored(build, self._warned)
        built = Measurement.of_build(configuration, build)
        if build.error:
            return built
        candidate = Candidate(build, self._problem.steps(configuration))
        if twin := twins.get(candidate.key):
            return replace(twin, params=configuration, compile_ms=build.compile_ms, guest=False)
        built = replace(built, binary=candidate.key, validated=self._options.validate)
        self._machine.refresh()
        self._hold()
        try:
            return replace(built, **asdict(self._call("measure", candidate, best_ms)))
        except Failure as failure:
            return built.failed(failure)

    def launches(self, configuration: Configuration) -> list[dict[str, Any]]:
        return self._problem.launch_sizes(configuration)

    @contextmanager
    def arena(self, best_ms: float) -> Iterator["_Arena"]:
        self._hold()
        arena = _Arena(partial(self._enter, best_ms))
        try:
            yield arena
        except (Failure, Disqualified):
            self._release()
            raise
        arena.flags = self._release()

    def run_once(self, configuration: Configuration) -> Measurement:
        """One checked launch and nothing else, for a profiler or a sanitizer to look at."""
        built = Measurement.of_build(configuration, build := self.build(configuration, retry=True).result())
        if build.error:
            return built
        self._hold()
        try:
            self._call("check", Candidate(build, self._problem.steps(configuration)), float("inf"))
        except Failure as failure:
            return built.failed(failure)
        return built

    def _release(self) -> tuple[str, ...]:
        return self._machine.call("release", timeout_s=FIRST_TIMEOUT_S) if self._machine.holds(self) else ()

    def _enter(self, best_ms: float, contestant: Configuration | None) -> Callable[[], float]:
        problem = self._problem
        entrant: Baseline | Candidate
        if contestant is None:
            assert problem.kernel.baseline
            entrant = Baseline(problem.kernel.baseline, problem.scalars(problem.first), problem.variables)
        else:
            if (build := self.build(contestant).result()).error:
                raise Failure("compile_error", build.error, log=build.log)
            entrant = Candidate(build, problem.steps(contestant))
        number = self._call("hold", entrant, best_ms)
        return partial(self._machine.call, "sample", number, timeout_s=self._timeout_s(best_ms))

    def _timeout_s(self, best_ms: float) -> float:
        if self._options.timeout_s:
            return self._options.timeout_s
        return (
            FIRST_TIMEOUT_S
            if best_ms == float("inf")
            else max(LEAST_TIMEOUT_S, TIMEOUT_MULTIPLE * best_ms / 1e3)
        )

    def _call(self, method: str, contestant: Candidate | Baseline, best_ms: float) -> Any:
        rules = Rules(self._options.policy, self._options.validate, self._timeout_s(best_ms), best_ms)
        return self._machine.call(method, contestant, rules, timeout_s=rules.timeout_s)

    def _hold(self) -> None:
        if self._machine.holds(self):
            return
        buffers = self._kept or self._data.buffers()
        if not self._kept and not self._data.has_reference:
            buffers = self._expecting_the_default(buffers)
        self._machine.hold(self, buffers)
        self._kept = buffers  # For the worker that follows a crash.
        self._data.release()

    def put_aside(self) -> None:
        if self._kept and sum(buffer.allocation for buffer in self._kept) > _KEPT_BYTES:
            self._kept = None

    def _expecting_the_default(self, buffers: list[Buffer]) -> list[Buffer]:
        first = self._problem.first
        built = Measurement.of_build(first, build := self.build(first, retry=True).result())
        if build.error:
            raise NoReference(built)
        self._machine.hold(None, buffers)
        try:
            outputs = self._call("outputs", Candidate(build, self._problem.steps(first)), float("inf"))
        except Failure as failure:
            raise NoReference(built.failed(failure)) from failure
        return self._data.expecting(buffers, outputs)


class _Arena:
    def __init__(self, enter: Callable[[Configuration | None], Callable[[], float]]) -> None:
        self._enter = enter
        self.flags: tuple[str, ...] = ()

    def enter(self, contestant: Configuration | None) -> Callable[[], float]:
        return self._enter(contestant)
