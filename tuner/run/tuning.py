"""The steps of a run: search each workload, try its leaders on the others, and confirm the winners.

Each step says what to measure on a workload. The pipeline carries it out, on one measurer or on many.
"""

import logging
import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain, count, islice, zip_longest

from tuner.checking.doubts import idle_parameters
from tuner.measure.energy_rounds import confirm_by_energy
from tuner.measure.final_rounds import Disqualified, blaming, confirm
from tuner.records.build import Build
from tuner.records.keys import contest_key
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.records.winner import Winner, leaders
from tuner.run import pipeline, screening
from tuner.run.device import Device
from tuner.run.energy import finalists_by_energy, with_recorded_energy
from tuner.run.job import Job, Progress
from tuner.run.options import Options
from tuner.run.pipeline import Task
from tuner.search.choose import budget_of, make_search

log = logging.getLogger(__name__)

GUESTS_EACH = 3
MIN_GUESTS = 8
MAX_GUESTS = 64
MAX_VISITS = 1280
"""Every workload measures every guest, so a run of many workloads has fewer guests."""
MAX_BLIND = 32
"""A search that learns has this many configurations under way at most, or a quarter of a larger budget."""
REAL_GAIN = 0.01
"""What `--patience` counts as a gain."""

Watcher = Callable[[Progress], None]


def tune(jobs: Sequence[Job], options: Options, watch: Watcher) -> None:
    """Leaves each job with its `winner`."""
    end = time.monotonic() + (options.time_s or math.inf)
    pipeline.run([job for job in jobs if job.stale], lambda job, _: _recheck(job, watch))
    if options.sampler == "auto":
        _screen(jobs, options, end, watch)
    pipeline.run(
        [job for job in jobs if not job.abandoned and _wanted(job, options)],
        lambda job, turns: _search(job, options, (end - time.monotonic()) / turns, watch),
    )
    if len(jobs) == 1:
        _undo_idle_changes(jobs[0], end)
    guests = _guests(jobs)
    undecided = [job for job in jobs if not job.abandoned and (_unseen(job, guests) or not _settle(job))]
    pipeline.run(
        undecided, lambda job, _: Task(_unseen(job, guests), guest=True, final_rounds=partial(_confirm, job))
    )


def _recheck(job: Job, watch: Watcher) -> Task:
    """For `--retry-failed`, `--validate`, and builds that the machine failed."""
    report = _reporter(job, math.inf, watch)
    numbers = count(1)

    def observe(measurement: Measurement) -> bool:
        done = next(numbers)
        report(measurement, done, len(job.stale) - done)
        return True

    return Task(job.stale, observe, retry=True)


def _screen(jobs: Sequence[Job], options: Options, end: float, watch: Watcher) -> None:
    def untried(job: Job) -> list[Configuration]:
        varied = list(chain(*screening.variations(job.subject).values()))
        tried_first = [job.subject.default, *varied] if job.subject.default and varied else []
        return [c for c in tried_first if c not in job.current][: _wanted(job, options)]

    def task(job: Job, _: int) -> Task:
        report = _reporter(job, end, watch)
        total = len(job.own) + _wanted(job, options)

        def observe(measurement: Measurement) -> bool:
            report(measurement, len(job.own), total - len(job.own))
            return time.monotonic() < end

        return Task(untried(job), observe, retry=options.retry_failed)

    pipeline.run([job for job in jobs if not job.abandoned and untried(job)], task)
    for job in jobs:
        job.dropped = screening.dropped(job.subject, job.current)
        for name, value in job.dropped.items():
            log.info("%s", screening.note_on(name, value))


def _wanted(job: Job, options: Options) -> int:
    if _Patience(options.patience, job.own).is_over:
        return 0
    wanted = budget_of(options, job.subject.space) - len(job.own)
    if job.dropped:
        space = screening.without(job.subject.space, job.dropped)
        wanted = min(wanted, (space.size or space.combinations) - len(space.members(job.current)))
    return max(wanted, 0)


def _search(job: Job, options: Options, share_s: float, watch: Watcher) -> Task:
    space = screening.without(job.subject.space, job.dropped)
    deadline = time.monotonic() + share_s
    wanted = _wanted(job, options)
    before = len(job.own)
    patience = _Patience(options.patience, job.own)
    report = _reporter(job, deadline, watch)
    numbers = count(1)
    search = make_search(options, space, job.related)
    searched = space.members(job.current) if job.dropped else job.current
    for measurement in job.current.values():
        if measurement.params in searched:
            search.observe(measurement)
    named = dict.fromkeys(filter(None, [job.subject.default, *job.subject.measured_first]))
    legal = space.members(named)
    first = [c for c in named if c in legal and c not in job.current]
    for configuration in first:
        search.claim(configuration)

    def observe(measurement: Measurement) -> bool:
        search.observe(measurement)
        patience.add(measurement)
        done = next(numbers)
        report(measurement, before + done, wanted - done)
        if done < wanted and (patience.is_over or time.monotonic() > deadline):
            reason = f"no gain in {options.patience} configurations" if patience.is_over else "the time is up"
            log.info("stopping after %d of %d: %s", before + done, before + wanted, reason)
            return False
        return True

    proposals = islice(chain(first, iter(search.propose, None)), wanted)
    max_blind = max(MAX_BLIND, wanted // 4) if search.learns else None
    return Task(proposals, observe, max_blind, retry=options.retry_failed)


def _undo_idle_changes(job: Job, end: float) -> None:
    """Tries the leader with fewer changes, so that a patch holds only those that it needs."""

    def task(job: Job, _: int) -> Task:
        return Task(screening.plainer(job.subject, job.current), guest=True)

    while not job.abandoned and time.monotonic() < end and screening.plainer(job.subject, job.current):
        pipeline.run([job], task)


def _guests(jobs: Sequence[Job]) -> list[Configuration]:
    """The workloads' leaders: winners before runners-up, and those that lead often before the others."""
    ranks = zip_longest(*(leaders(job.own, GUESTS_EACH) for job in jobs))
    ranked = [params for rank in ranks for params, _ in Counter(m.params for m in rank if m).most_common()]
    return list(dict.fromkeys(ranked))[: max(min(MAX_VISITS // len(jobs), MAX_GUESTS), MIN_GUESTS)]


def _unseen(job: Job, guests: Sequence[Configuration]) -> list[Configuration]:
    legal = job.subject.space.members(guests)
    return [guest for guest in guests if guest in legal and guest not in job.current]


def _finalists(job: Job) -> list[Measurement]:
    if job.subject.objective == "time":
        return job.fastest
    return finalists_by_energy(job.eligible)


def _contest(job: Job, finalists: Sequence[Measurement], baseline: bool) -> str:
    subject = job.subject
    return contest_key(finalists, subject.default, subject.baseline if baseline else None)


def _settle(job: Job, baseline: bool = True) -> bool:
    """Finishes a job that needs no final rounds: nothing is valid, or the same leaders have had theirs."""
    finalists = _finalists(job)
    if not finalists:
        job.finish(None, "")
        return True
    contest = _contest(job, finalists, baseline and bool(job.subject.baseline))
    winner = job.record.confirmed_winner(contest)
    if winner:
        job.finish(winner, contest)
    return bool(winner)


def _confirm(job: Job, device: Device) -> None:
    """All finalists are timed on this one device: two cards of a model differ by more than they do."""
    job.conclude(device)
    default = job.subject.default
    if default in job.current and not job.current[default].ok:
        default = None
    baseline = bool(job.subject.baseline)
    while not _settle(job, baseline):
        finalists = _finalists(job)
        try:
            winner = _decide(job, device, finalists, default, baseline)
        except Disqualified as out:
            _disqualify(job, out)
            baseline = baseline and out.contestant is not None
            default = None if default == out.contestant else default
        else:
            job.finish(winner, _contest(job, finalists, baseline))
            return


def _decide(
    job: Job, device: Device, finalists: list[Measurement], default: Configuration | None, baseline: bool
) -> Winner:
    """Raises Disqualified for a contestant that fails."""
    objective = job.subject.objective
    best = finalists[0]
    opening = device.rounds(best.cost)
    if opening is None:
        usual = None
        if default:
            usual = job.current.get(default) or device.measure(default, Build(), best.cost, {})
        winner = Winner(best.params, best.cost, default_ms=usual.time_ms if usual else None)
        if objective != "time":
            winner = with_recorded_energy(winner, finalists, usual)
    else:
        contestants = [m.params for m in finalists], default, baseline
        for configuration in filter(None, [*contestants[0], default]):
            device.build(configuration)  # Side by side, if they are not cached.
        with opening as rounds:
            if objective == "time":
                may_win = any(m.params == default for m in job.eligible)
                winner = confirm(rounds, *contestants, default_may_win=may_win)
            else:
                winner = confirm_by_energy(objective, rounds, *contestants)
        warnings = (
            *device.warnings(winner.time_ms),
            *winner.warnings,
            *idle_parameters(job.current.values()),
            *(screening.note_on(name, value) for name, value in job.dropped.items()),
        )
        winner = replace(winner, flags=rounds.flags, warnings=warnings)
    with blaming(winner.params):
        device.vet(winner.params, best.cost)
    warnings = (*winner.warnings, *job.verdict.warnings)
    return replace(winner, launches=device.launches(winner.params), warnings=warnings)


def _disqualify(job: Job, out: Disqualified) -> None:
    if out.contestant is None:
        log.warning("no comparison with %s: %s", job.subject.baseline, out.failure.reason)
    elif out.contestant not in job.current:
        log.warning("no comparison with the default: %s", out.failure.reason)
    else:
        binary = job.current[out.contestant].binary
        for twin in [m for m in job.current.values() if m.binary == binary]:
            job.add(twin.failed(out.failure), datetime.now(UTC))


def _reporter(job: Job, deadline: float, watch: Watcher) -> Callable[[Measurement, int, int], None]:
    """It takes a result, and how many are done and left."""
    started = time.monotonic()
    earlier = job.measured_now

    def report(measurement: Measurement, done: int, left: int) -> None:
        now = time.monotonic()
        # Builds that are under way are half done on average.
        each_s = (now - started) / (job.measured_now - earlier + job.device.jobs / 2)
        left_s = max(min(each_s * left, deadline - now), 0)
        best_ms = job.best_ms if job.best_ms < math.inf else None
        replayed = bool(job.subject.replayed_from)
        watch(Progress(job.record.name, done, done + left, best_ms, left_s, measurement, replayed))

    return report


class _Patience:
    """Counts the configurations since the last real gain, so a resumed study stops where it stopped."""

    def __init__(self, limit: int | None, history: Iterable[Measurement]) -> None:
        self._limit = limit or math.inf
        self._best = math.inf
        self._since = 0
        for measurement in history:
            self.add(measurement)

    def add(self, measurement: Measurement) -> None:
        self._since += 1
        if measurement.score < (1 - REAL_GAIN) * self._best:
            self._best = measurement.score
            self._since = 0

    @property
    def is_over(self) -> bool:
        return self._since >= self._limit and self._best < math.inf
