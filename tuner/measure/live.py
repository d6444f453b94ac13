"""The device that really compiles and runs: one workload on one device model."""

import copy
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

from tuner.build.binary import Build, warn_of_ignored
from tuner.measure.bench import Baseline, Rules
from tuner.measure.buffers import Buffer
from tuner.measure.confirm import Disqualified
from tuner.measure.crew import Crew
from tuner.measure.data import Data
from tuner.measure.device import Device, NoReference, Subject
from tuner.measure.measurement import Failure, Measurement
from tuner.measure.measurer import Measurer
from tuner.measure.supply import Supply
from tuner.measure.target import Candidate
from tuner.options import Options
from tuner.problem.problem import Problem
from tuner.problem.values import Configuration

FIRST_TIMEOUT_S, LEAST_TIMEOUT_S, TIMEOUT_MULTIPLE = 30.0, 5.0, 200
_T = TypeVar("_T")


class LiveDevice:
    """It is its own `Site`. Its methods use the crew's first measurer, and `start` any of them."""

    def __init__(self, crew: Crew, problem: Problem, data: Data, options: Options) -> None:
        self._crew, self._problem, self._data, self._options = crew, problem, data, options
        self.measurers, self._measurer = crew.measurers, crew.measurers[0]
        nbytes = sum(array.nbytes for array in problem.arrays.values())
        self._supply, self.room = Supply(data, nbytes, crew.memory), crew.memory.room_for(nbytes)
        self._warned: set[str] = set()
        self.jobs = crew.pool.jobs
        kernel, toolchain = problem.kernel, crew.pool.toolchain.description
        conditions = {"device": crew.hardware.name, "toolchain": toolchain, "timing": str(options.policy)}
        from_python = data.identity()
        invocation = {
            "spec": kernel.origin,
            "backend": options.backend,
            "conf": options.conf and kernel.conf and str(kernel.conf.resolve()),
        }
        self.subject = Subject(
            kernel.name,
            problem.workload,
            problem.space,
            crew.hardware,
            toolchain,
            kernel.identity() | from_python | conditions,
            problem.default,
            kernel.baseline.name if kernel.baseline else None,
            problem.flops,
            problem.bytes,
            has_reference=data.has_reference,
            invocation={} if from_python or not kernel.document.root else invocation,
        )

    def start(self, measurer: Measurer, work: Callable[[Device], _T]) -> Future[_T]:
        there = copy.copy(self)
        there._measurer = measurer
        return measurer.thread.start(partial(work, there))

    def prepare(self) -> None:
        self._supply.prepare()

    def put_aside(self) -> None:
        self._supply.put_aside()

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]:
        return self._crew.build(self._problem.program(configuration), retry=retry)

    def get_ready(self) -> None:
        self._hold()
        if self.subject.baseline and not self._measurer.has_tried_baseline:
            # A vendor's library takes as long to load as a round of builds. A failure shows again later.
            self._measurer.has_tried_baseline = True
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
        self._measurer.refresh()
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
        holds = self._measurer.holds(self._supply)
        return self._measurer.call("release", timeout_s=FIRST_TIMEOUT_S) if holds else ()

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
        return partial(self._measurer.call, "sample", number, timeout_s=self._timeout_s(best_ms))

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
        return self._measurer.call(method, contestant, rules, timeout_s=rules.timeout_s)

    def _hold(self) -> None:
        if not self._measurer.holds(self._supply):
            self._measurer.hold(self._supply, self._supply.buffers(self._expecting_the_default))

    def _expecting_the_default(self, buffers: list[Buffer]) -> list[Buffer]:
        first = self._problem.first
        built = Measurement.of_build(first, build := self.build(first, retry=True).result())
        if build.error:
            raise NoReference(built)
        self._measurer.hold(None, buffers)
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
