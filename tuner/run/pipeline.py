"""Keeps compilers and measurers busy: builds run ahead, and each goes to a free measurer when it is done.

Everything here happens in the caller's thread, one event at a time. A measurer stays with a workload until
only slow builds remain of it, since turning to another means loading other arrays. So several measurers take
a workload each, and share one only where there are fewer workloads than measurers.
"""

import logging
import math
import queue
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from tuner.checking.default_results import NoReference
from tuner.measure.measurer import MeasurerLost
from tuner.records.build import Build
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.run.device import Device
from tuner.run.job import Job
from tuner.system.errors import MachineError

log = logging.getLogger(__name__)

BUILDS_A_CORE = 4
CACHED_WHILE_LOADING = 6
HEAD_START = 3 / 4
"""The share of a search that is in before the next workload, which it steers, begins to build."""
WORKLOADS_A_MEASURER = 3
"""One that waits for its last builds, one that is measured, and one that builds."""
PREPARED_AHEAD = 3
_LOOK_EVERY_S = 0.1


@dataclass(frozen=True)
class Task:
    """What to measure on one workload."""

    configurations: Iterable[Configuration]
    """Read one at a time, as late as the builds allow."""
    observe: Callable[[Measurement], bool] = lambda _: True
    """Gets each result, and says whether to go on."""
    max_blind: int | None = None
    """For configurations that depend on the results: how many may be under way at most."""
    retry: bool = False
    guest: bool = False
    final_rounds: Callable[[Device], None] | None = None
    """Runs on one measurer, after the last measurement."""


Plan = Callable[[Job, int], Task]
"""Is called when a job's turn comes, with the number of turns that remain, this one included."""


def run(jobs: Sequence[Job], plan: Plan) -> None:
    events: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
    by_model = defaultdict(list)
    for job in jobs:
        by_model[id(job.device.measurers)].append(job)
    models = [_ModelQueue(alike, plan, events) for alike in by_model.values()]
    try:
        while active := [workload for model in models for workload in model.advance()]:
            if not _propose(active, events):
                _handle(events)
    finally:
        for model in models:
            for workload in model.active:
                workload.stop()


def _propose(active: Sequence["_ActiveWorkload"], events: queue.SimpleQueue[Any]) -> bool:
    """Each workload may propose once. Results come before proposals, which makes a replay sequential."""
    proposing = sorted(
        (workload for workload in active if workload.is_proposing), key=_ActiveWorkload.under_way
    )
    proposed = False
    for workload in proposing:
        if events.empty() and workload.propose(len(proposing)):
            workload.dispatch()
            proposed = True
    return proposed


def _handle(events: queue.SimpleQueue[Callable[[], None]]) -> None:
    """Takes all that there are, or waits a while for one: that a measurer is idle too long is no event."""
    waiting = []
    with suppress(queue.Empty):
        waiting.append(events.get(timeout=_LOOK_EVERY_S))
        while True:
            waiting.append(events.get_nowait())
    for event in waiting:
        event()


class _ModelQueue:
    """The workloads of one device model, which take turns on its measurers."""

    def __init__(self, jobs: Sequence[Job], plan: Plan, events: queue.SimpleQueue[Any]) -> None:
        self._waiting = deque(jobs)
        self._plan = plan
        self._events = events
        self._spare = deque(jobs[0].device.measurers)
        self._room = min(job.device.room for job in jobs)
        self._width = min(len(self._spare), self._room)
        self._turns = deque(
            math.ceil(len(jobs) / self._width) - position // self._width for position in range(len(jobs))
        )
        self._takes_turns = len(jobs) > 1
        self.active: list[_ActiveWorkload] = []

    def advance(self) -> list["_ActiveWorkload"]:
        """Ends and begins workloads and starts what can be started. Returns those that are under way."""
        while True:
            for workload in [workload for workload in self.active if workload.is_over]:
                self.active.remove(workload)
                self._spare += workload.idle
                if self._takes_turns:
                    workload.job.device.put_aside()
            if not self._admits():
                break
            job = self._waiting.popleft()
            job.device.prepare()
            self.active.append(_ActiveWorkload(job, self._plan(job, self._turns.popleft()), self._events))
            for later in islice(self._waiting, min(PREPARED_AHEAD, self._room - len(self.active))):
                later.device.prepare()
        self._lend()
        for workload in self.active:
            workload.dispatch()
        return self.active

    def _admits(self) -> bool:
        """A workload that has nothing more to build lets the next one begin, without a measurer so far."""
        if not self._waiting or len(self.active) >= min(WORKLOADS_A_MEASURER * self._width, self._room):
            return False
        return sum(not workload.is_ending for workload in self.active) < self._width

    def _lend(self) -> None:
        is_needed = not self._spare and any(workload.is_starved for workload in self.active)
        for workload in self.active:
            workload.stands_aside |= is_needed and workload.has_waited_long
            while workload.idle and not workload.is_proposing and workload.measurers > workload.wanted:
                self._spare.append(workload.idle.pop())
        while self._spare and self.active:
            # One that has not proposed yet will soon want its share.
            active = [
                workload
                for workload in self.active
                if workload.measurers < max(workload.wanted, workload.is_proposing)
            ]
            if not active:
                return
            min(active, key=lambda workload: workload.measurers).borrow(self._spare.popleft())


class _ActiveWorkload:
    """One workload's configurations, on their way from a proposal to a result."""

    def __init__(self, job: Job, task: Task, events: queue.SimpleQueue[Any]) -> None:
        self.job = job
        self._task = task
        self._events = events
        self._configurations = iter(task.configurations)
        self._final_rounds = task.final_rounds
        self.is_proposing = True
        self._stopped = False
        self.stands_aside = False
        """Whether it does without a measurer until one of its last builds is done."""
        self._loading_s = 0.0
        self._last_used = 0.0
        self.idle: list[Hashable] = []
        self._busy = 0
        self._measuring = 0
        self._done = 0
        self._builds: dict[Configuration, Future[Build]] = {}
        self._cached: set[Configuration] = set()

    @property
    def measurers(self) -> int:
        return len(self.idle) + self._busy

    def under_way(self) -> int:
        return len(self._builds) + self._measuring

    @property
    def wanted(self) -> int:
        """How many measurers it has work for."""
        if self.stands_aside and self._builds:
            return sum(build.done() for build in self._builds.values())
        return self.under_way() or bool(self._final_rounds)

    @property
    def is_starved(self) -> bool:
        return not self.measurers and (
            self._next_built() is not None or bool(self._final_rounds and not self._builds)
        )

    @property
    def has_waited_long(self) -> bool:
        """For its last builds, and for longer than it would take to load its arrays again."""
        waits = self.idle and not (self.is_proposing or self._busy) and self._next_built() is None
        return bool(waits and self._builds) and time.monotonic() - self._last_used > self._loading_s

    @property
    def is_ending(self) -> bool:
        informed = not self._task.max_blind or self._done >= HEAD_START * (self._done + self.under_way())
        # Compilers would disturb the final rounds of a host kernel.
        needs_quiet = self._final_rounds and not self.job.subject.hardware.arch
        return not self.is_proposing and not needs_quiet and informed

    @property
    def is_over(self) -> bool:
        return not (self.is_proposing or self._builds or self._busy or self._final_rounds)

    def propose(self, among: int) -> bool:
        """Starts one more build, unless enough are under way. `among` workloads share the compilers."""
        cores = math.ceil(self.job.device.jobs / among)
        measurers = max(self.measurers, 1)
        # A search that learns keeps every core busy and no more: what it proposes ahead, it proposes blind.
        blind = self._task.max_blind
        ahead = min(cores + measurers, blind) if blind else BUILDS_A_CORE * cores + measurers - 1
        # Where builds are cached, one for each measurer is all that looking ahead can gain. But arrays may
        # take seconds to load, and a cached default must not leave the compilers idle for that long.
        is_loaded = self.idle or self._measuring or self._done
        if self.under_way() >= ahead or len(self._cached) >= (
            measurers if is_loaded else CACHED_WHILE_LOADING
        ):
            return False
        configuration = next(self._configurations, None)
        if configuration is None:
            self.is_proposing = False
            return True
        build = self.job.device.build(configuration, retry=self._task.retry)
        self._builds[configuration] = build
        if build.done():
            self._cached.add(configuration)
        else:
            build.add_done_callback(lambda _: self._events.put(lambda: None))
        return True

    def borrow(self, measurer: Hashable) -> None:
        def note(_: None) -> None:
            self._loading_s = time.monotonic() - started

        self.stands_aside = False
        started = time.monotonic()
        self._start(measurer, lambda device: device.get_ready(), note, lambda: None)

    def dispatch(self) -> None:
        while self.idle and (configuration := self._next_built()) is not None:
            self._measure(configuration)
        if self.idle and self._final_rounds and not (self.is_proposing or self._builds or self._busy):
            self._start(self.idle.pop(), self._final_rounds, self._end_final_rounds, lambda: None)

    def stop(self) -> None:
        """What is being measured is still recorded."""
        self.is_proposing = False
        self._stopped = True
        while self._builds:
            self._builds.popitem()[1].cancel()

    def _next_built(self) -> Configuration | None:
        # The first to be proposed, which is the default, is also the first to be measured.
        for configuration, build in self._builds.items():
            if build.done():
                return configuration
            if not (self.job.measured_now or self._measuring):
                break
        return None

    def _measure(self, configuration: Configuration) -> None:
        build = self._builds.pop(configuration)
        started = datetime.now(UTC)
        self._cached.discard(configuration)
        self._measuring += 1

        def record(measurement: Measurement) -> None:
            self._measuring -= 1
            self._done += 1
            recorded = self.job.record_result(measurement, started, self._task.guest)
            if not self._stopped and not self._task.observe(recorded):
                self.stop()

        def put_back() -> None:
            self._measuring -= 1
            if not self._stopped:
                self._builds = {configuration: build, **self._builds}

        work = partial(self.job.measure, configuration, build.result())
        self._start(self.idle.pop(), work, record, put_back)

    def _end_final_rounds(self, _: None) -> None:
        self._final_rounds = None

    def _start(
        self,
        measurer: Hashable,
        work: Callable[[Device], Any],
        then: Callable[[Any], None],
        undo: Callable[[], None],
    ) -> None:
        def collect(future: Future[Any]) -> None:
            self._busy -= 1
            self._last_used = time.monotonic()
            try:
                result = future.result()
            except MeasurerLost as loss:
                undo()
                self._dismiss(measurer, loss)
            except NoReference as error:
                undo()
                self.idle.append(measurer)
                self.job.abandon(error)
                self._final_rounds = None
                self.stop()
            else:
                self.idle.append(measurer)
                then(result)

        self._busy += 1
        self.job.device.start(measurer, work).add_done_callback(
            lambda f: self._events.put(partial(collect, f))
        )

    def _dismiss(self, measurer: Hashable, loss: MeasurerLost) -> None:
        measurers = self.job.device.measurers
        measurers.remove(measurer)
        if not measurers:
            name = self.job.subject.hardware.name
            raise MachineError(f"{loss}, and no other {name} is left; the same command resumes") from loss
        log.warning("%s; its work is done again elsewhere", loss)
