"""Tunes ranges: searches a few sizes, times their leaders between them, and searches where most is lost."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tuner.measure.live import LiveDevice
from tuner.measure.other_sizes import Tuned, spec_problem
from tuner.problem.spec.reuse import reuse_of, sizes_of
from tuner.records.sweep import SizeRange, Sweep
from tuner.run.job import Job
from tuner.run.options import Options
from tuner.run.other_sizes import check_other_sizes, live, on_a_measurer
from tuner.run.session import OpenStudies
from tuner.run.sweeper import Sweeper
from tuner.run.tuning import Watcher, tune
from tuner.search.sizes import first_sizes, sizes_behind, sizes_to_search
from tuner.system.errors import InputError

log = logging.getLogger(__name__)

TRIALS = 40
"""For each size that is searched, unless `--trials` says otherwise. Its neighbours steer it."""
FINALISTS = 4
LATER_SEARCHES = (4, 2)
"""How many more sizes each further round may search."""
_SHARES_OF_TIME = (0.6, 0.9, 1.0)
"""How much of `--time` has passed when each round's searches end."""


def prepare_for_range(device: object, sizes: SizeRange, options: Options) -> None:
    """`device` is that of its highest size. Raises InputError for a range that cannot be tuned."""
    where = f"{sizes.variable}={sizes.low}..{sizes.high}"
    if not isinstance(device, LiveDevice):
        raise InputError(f"{where}: a range cannot be replayed; it needs the device itself")
    if options.objective != "time":
        raise InputError(f"{where}: a range is tuned by time; for --objective, name its sizes")
    problem = spec_problem(device)
    pinned = reuse_of(problem, problem.first, None).pinned
    if sizes.variable not in sizes_of(problem.kernel) or any(e.text == sizes.variable for e in pinned):
        raise InputError(
            f"{where}: {sizes.variable} is compiled in, so no build serves two sizes; pass it as an "
            "argument, or name the sizes"
        )
    _lighten(device)


def _lighten(device: LiveDevice) -> LiveDevice:
    """A range's builds serve all sizes, so they get the harder data at small ones, where it is cheap."""
    device.arguments.lighten()
    if device.arguments.has_only_timed_data:  # A run of this size alone then checks its finalists again.
        confirmed_under = device.subject.confirmed_under | {"data": "the timed data only"}
        device.subject = replace(device.subject, confirmed_under=confirmed_under)
    return device


def tune_ranges(
    ranges: Sequence[tuple[Job, SizeRange]], studies: OpenStudies, options: Options, watch: Watcher
) -> None:
    """Each range is given with the job of its highest size. `studies` gets the jobs of the other sizes."""
    started = time.monotonic()
    if options.trials is None and options.sampler != "grid":
        options = replace(options, trials=TRIALS)
    sweepers = [Sweeper(job, sizes) for job, sizes in ranges]
    for number, share in enumerate(_SHARES_OF_TIME):
        left_s = share * (options.time_s or math.inf) - (time.monotonic() - started)
        jobs = []
        for sweeper in sweepers:
            jobs += _jobs_of_round(sweeper, number, studies, has_time=left_s > 0)
        jobs = list(dict.fromkeys(jobs))
        if jobs:
            tune(jobs, replace(options, time_s=options.time_s and max(left_s, 1e-3)), watch)
        check_other_sizes(studies.jobs)
        for sweeper in sweepers:
            on_a_measurer(sweeper.top, partial(sweeper.time_leaders, number))
    for sweeper in sweepers:
        sweeper.finish()


def _jobs_of_round(sweeper: Sweeper, number: int, studies: OpenStudies, has_time: bool) -> list[Job]:
    """A run that is resumed takes the sizes that were chosen before."""
    sweep = sweeper.sweep
    top = sweeper.top
    is_new = number >= len(sweep.rounds)
    if not is_new:
        sizes = sweep.rounds[number]
    elif number == 0:
        sizes = _first_sizes(live(top), sweep.range)
    else:
        sizes = _later_sizes(sweep, number) if has_time else []
        on_a_measurer(top, partial(sweeper.drop_those_without_data, sizes))
    devices = {}
    for size in sizes:
        try:
            devices[size] = _lighten(live(top).resized({sweep.range.variable: size}, None))
        except InputError as error:
            log.info("%s=%d is not searched: %s", sweep.range.variable, size, error)
    jobs = studies.open(list(devices.values()), [None] * len(devices))
    for job in jobs:
        job.most_finalists = FINALISTS
    sweeper.jobs |= dict(zip(devices, jobs, strict=True))
    if is_new and (has_time or number == 0):
        sweep.rounds.append(list(devices))
        sweeper.save()
    return jobs


def _later_sizes(sweep: Sweep, number: int) -> list[int]:
    """The last round sees first to the sizes at which a caller would be better off with the baseline."""
    most = LATER_SEARCHES[number - 1]
    behind = sizes_behind(sweep, most) if number == len(LATER_SEARCHES) else []
    return sorted({*behind, *sizes_to_search(sweep, most - len(behind))})


def _first_sizes(top: LiveDevice, sizes: SizeRange) -> list[int]:
    """A compiler that builds round sizes apart is given odd ones, whose builds serve all."""
    chosen = first_sizes(sizes)
    problem = spec_problem(top)
    if problem.kernel.language.builds_for_arguments:
        odd = {sizes.variable: sizes.high - 1}
        is_legal = reuse_of(problem, problem.first, None).allows(odd)
        if is_legal and not Tuned.of(top, problem.first).reuse.allows(odd):
            chosen = [sizes.low, *(size - 1 for size in chosen[1:]), sizes.high]
    return list(dict.fromkeys(chosen))
