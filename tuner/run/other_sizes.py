"""The step after the final rounds: which of a run's best configurations an export may use at other sizes."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from tuner.measure.live import LiveDevice
from tuner.measure.measurer import MeasurerLost
from tuner.measure.other_sizes import SizeChecker, Tuned, spec_problem
from tuner.records import reach as stored
from tuner.records.measurement import Failure
from tuner.records.reach import WRONG, Reach, reach_to_json, reaches_of
from tuner.records.values import Configuration, show_all
from tuner.records.winner import LEADERS, leaders
from tuner.run.job import Job
from tuner.system.digest import digest

ALWAYS_CHECKED = 4
"""Of a kernel's finalists. Others are checked only where the winner is not right at all sizes."""
MOST_LOST_WORKERS = 6
"""After so many crashes, only winners and defaults are still checked."""


def check_other_sizes(jobs: Sequence[Job], shared: Collection[Configuration] = ()) -> None:
    """Notes it in each study. The `shared` configurations are checked beside each workload's own best."""
    by_model = defaultdict(list)
    for job in jobs:
        if isinstance(job.device, LiveDevice):
            by_model[id(job.device.measurers)].append(job)
    for alike in by_model.values():
        _Model(alike, shared).check()


def on_a_measurer(job: Job, work: Callable[[Any], None]) -> None:
    """Calls `work` with the job's device, and again on the next measurer if the first is lost."""
    measurers = job.device.measurers
    while True:
        try:
            return job.device.start(measurers[0], work).result()
        except MeasurerLost:
            if len(measurers) == 1:
                raise
            del measurers[0]


def note_reach(job: Job, reaches: Sequence[Reach]) -> None:
    """They replace what the study has of the same configurations."""
    merged = _current(job) | {reach.params: reach for reach in reaches}
    noted = {"under": conditions_of(job), "checked": [reach_to_json(reach) for reach in merged.values()]}
    job.record.note_if_new(stored.ATTRIBUTE, noted)


def _current(job: Job) -> dict[Configuration, Reach]:
    attributes = job.record.attributes
    is_current = attributes.get(stored.ATTRIBUTE, {}).get("under") == conditions_of(job)
    return reaches_of(attributes) if is_current else {}


def conditions_of(job: Job) -> str:
    """All is checked again once they change: a new constraint may well rule out the size that failed."""
    kernel = spec_problem(live(job)).kernel
    subject = job.subject
    terms = [expression.text for expression in (*kernel.constraints, *kernel.reuse)]
    return digest(subject.confirmed_under, subject.checked_under, terms)


def live(job: Job) -> LiveDevice:
    assert isinstance(job.device, LiveDevice)
    return job.device


class _Model:
    """The workloads of one device model, which share their checks."""

    def __init__(self, jobs: Sequence[Job], shared: Collection[Configuration]) -> None:
        self._jobs = [job for job in jobs if job.winner]
        self._shared = shared
        self._wrong = {
            m.params: Reach(m.params, (), f"at {show_all(job.subject.workload)}, {m.reason}")
            for job in jobs
            for m in job.current.values()
            if m.status in WRONG
        }
        largest: dict[str, int] = defaultdict(int)
        for job in jobs:
            for name, size in spec_problem(live(job)).variables.items():
                if type(size) is int:
                    largest[name] = max(largest[name], size)
        self._checker = SizeChecker(largest)
        self._checked: dict[Configuration, None] = {}
        self._is_kernel = bool(spec_problem(live(jobs[0])).kernel.steps)

    def check(self) -> None:
        for position, job in enumerate(self._jobs):
            if position < 2 and not self._is_kernel:  # The first one's checks show which sizes are needed.
                self._build_ahead(self._jobs[position:])
            on_a_measurer(job, partial(self._check_best, job))
        for job in self._jobs if self._checked else ():
            note_reach(job, list(self._known(job)))

    def _build_ahead(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            assert job.winner
            if job.winner.params not in _current(job):
                self._checker.build_ahead(Tuned.of(live(job), job.winner.params))

    def _check_best(self, job: Job, device: LiveDevice) -> None:
        winner = job.winner
        assert winner
        default = job.subject.default if winner.default_ms else None
        finalists = [m.params for m in job.fastest]
        reaches = _current(job)

        def check(params: Configuration) -> Reach:
            reach = self._wrong.get(params) or reaches.get(params)
            if not reach:
                reach = self._checker.reach(Tuned.of(device, params), job.best_ms)
                self._checked[params] = None
            is_vetted = reach.is_vetted or params in finalists or params == default
            reaches[params] = replace(reach, is_vetted=is_vetted)
            return reaches[params]

        is_new = winner.params not in reaches
        if check(winner.params).reason:
            self._find_next_best(job, device, check, reaches)
        for params in finalists[:ALWAYS_CHECKED] if self._is_kernel and is_new else ():
            if self._checker.lost_workers < MOST_LOST_WORKERS:
                check(params)
        if default and self._is_kernel and job.subject.hardware.arch:
            check(default)  # An export names it on architectures that were not tuned for.
        for params in self._shared:
            if params in job.current and job.current[params].ok:
                check(params)
        note_reach(job, list(reaches.values()))

    def _find_next_best(
        self,
        job: Job,
        device: LiveDevice,
        check: Callable[[Configuration], Reach],
        reaches: dict[Configuration, Reach],
    ) -> None:
        """The default, or else the slowest, shows which further sizes one can be expected to serve."""
        assert job.winner
        served = set(reaches[job.winner.params].may_differ)
        ranked = _down_the_ranks(job)
        default = job.subject.default
        plainest = default if default in job.current and job.current[default].ok else ranked[-1]
        wanted = set(check(plainest).may_differ)
        if wanted <= served and not self._is_kernel:
            return
        for params in [*ranked, plainest]:
            if self._checker.lost_workers >= MOST_LOST_WORKERS and params != plainest:
                continue
            reach = check(params)
            if set(reach.may_differ) >= wanted and not set(reach.may_differ) <= served:
                reaches[params] = reach if reach.is_vetted else _vetted(job, device, reach)
                if reaches[params].is_vetted:
                    return

    def _known(self, job: Job) -> Iterator[Reach]:
        """What other workloads have found of its builds, which `--max-variants` may choose."""
        own = _current(job)
        for params in self._checked:
            if params not in own and params in job.current and job.current[params].ok:
                reach = self._checker.known(Tuned.of(live(job), params))
                if reach:
                    yield reach


def _down_the_ranks(job: Job) -> list[Configuration]:
    """The valid ones, at ever wider steps, since the fastest tend to cut the same corner."""
    ranked = [m.params for m in leaders(job.eligible, len(job.eligible), within=math.inf)]
    ranks = {*range(LEADERS), *(LEADERS << power for power in range(16)), len(ranked) - 1}
    return [params for rank, params in enumerate(ranked) if rank in ranks]


def _vetted(job: Job, device: LiveDevice, reach: Reach) -> Reach:
    try:
        device.vet(reach.params, job.best_ms)
    except Failure as failure:
        job.add(job.current[reach.params].failed(failure), datetime.now(UTC))
        return Reach(reach.params, (), failure.reason)
    job.keep(also=[reach.params])
    return replace(reach, is_vetted=True)
