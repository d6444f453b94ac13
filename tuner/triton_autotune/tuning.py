"""Tunes one call: search, count the vote on the results, and hold the final rounds."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain, islice

import torch
from torch.utils._python_dispatch import _disable_current_modes

from tuner.problem.subject import Subject
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.run import pipeline
from tuner.run.job import Job
from tuner.run.options import Options
from tuner.run.pipeline import Task
from tuner.run.session import open_jobs
from tuner.run.tuning import MAX_BLIND, tune
from tuner.search.choose import budget_of, make_search
from tuner.study.database import Database
from tuner.triton_autotune.call import Call
from tuner.triton_autotune.candidates import Candidates
from tuner.triton_autotune.copies import Copies
from tuner.triton_autotune.device import CallDevice
from tuner.triton_autotune.isolated import Isolated
from tuner.triton_autotune.judge import Judge
from tuner.triton_autotune.outcomes import UNCOMPARED, Outcome
from tuner.triton_autotune.workers import Workers


def tune_call(
    call: Call, candidates: Candidates, subject: Subject, database: Database, workers: Workers
) -> Outcome:
    """Raises CannotIsolate, DoesNotFit, or torch's OutOfMemoryError."""
    extras = call.extras
    options = Options(
        sampler=extras.sampler, trials=extras.trials or (None if extras.space else subject.space.size)
    )
    with ExitStack() as stack:
        # Activation checkpointing and the like must not record what is done to the copies.
        for context in (
            _disable_current_modes(),
            torch.no_grad(),
            torch.autocast("cuda", enabled=False),
            _quiet(),
        ):
            stack.enter_context(context)
        copies = stack.enter_context(closing(Copies(call.tensors)))
        isolated = stack.enter_context(Isolated(call, candidates, copies, workers, subject.hardware))
        judge = Judge(isolated)
        (job,) = open_jobs(stack, database, [CallDevice(subject, isolated, judge)], [1.0], options)
        seeds = candidates.listed if extras.space else ()
        pipeline.run([job], lambda *_: _search(job, options, [candidates.first, *seeds]))
        valid = [measurement.params for measurement in job.current.values() if measurement.ok]
        for configuration, failure in judge.conclude(valid).items():
            job.add(job.current[configuration].failed(failure), datetime.now(UTC))
        tune([job], replace(options, trials=len(job.own)), lambda _: None)
        if job.winner:
            doubts = tuple(UNCOMPARED + name for name in sorted(judge.uncompared))
            job.finish(replace(job.winner, warnings=doubts), job.record.attributes["contest"])
    return Outcome(call.kernel, call.workload, job.winner, list(job.current.values()))


def _search(job: Job, options: Options, first: Sequence[Configuration]) -> Task:
    # A key does not fix every size. So an earlier process's results count only where the launch is the same.
    first = list(dict.fromkeys([*first, *job.current]))
    space, budget = job.subject.space, max(budget_of(options, job.subject.space), len(job.current))
    job.current.clear()
    job.best_ms = math.inf
    if budget == space.size:
        return Task(_in_building_order([space.configuration(row) for row in space.grid()]))
    search = make_search(options, space, job.related)
    for configuration in first:
        search.claim(configuration)

    def observe(measurement: Measurement) -> bool:
        search.observe(measurement)
        return True

    proposals = islice(chain(first, iter(search.propose, None)), budget)
    return Task(proposals, observe, MAX_BLIND if search.learns else None)


def _in_building_order(configurations: Sequence[Configuration]) -> list[Configuration]:
    """A quick build, so that measuring begins, and then the slow ones, so that none is left to the end."""

    def work_a_thread(configuration: Configuration) -> float:
        sizes = [
            v for name, v in configuration.items() if type(v) is int and v > 0 and not name.startswith("num_")
        ]
        return math.prod(sizes) / (warps if type(warps := configuration.get("num_warps")) is int else 1)

    ordered = sorted(configurations, key=work_a_thread, reverse=True)
    return ordered[-1:] + ordered[:-1]


@contextmanager
def _quiet() -> Iterator[None]:
    """The loop announces failures without their kernel. They are told together, at the end."""

    def is_no_failure(record: logging.LogRecord) -> bool:
        return not hasattr(record, "cause")

    (logger := logging.getLogger(Job.__module__)).addFilter(is_no_failure)
    try:
        yield
    finally:
        logger.removeFilter(is_no_failure)
