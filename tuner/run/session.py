"""Opens what a run needs: a device and a study for each workload and device model, with their locks."""

import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any

from tuner.backends.gpu.driver import INSTALL_DRIVER, NO_DRIVER, driver_is_absent
from tuner.backends.registry import backend_of
from tuner.checking.given import Given
from tuner.cluster import ray_pools
from tuner.measure.device_pool import DevicePool
from tuner.measure.machine import local_pools
from tuner.measure.of_spec import device_of
from tuner.measure.timing import Policy
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.problem import problem_of
from tuner.records.hardware import typical_hardware
from tuner.records.values import Workload, show_all
from tuner.replay.device import replay_kernel, replay_recordings, replay_table
from tuner.run.device import Device
from tuner.run.job import Job
from tuner.run.latest import last_weights
from tuner.run.options import Options
from tuner.run.pipeline import PREPARED_AHEAD
from tuner.run.steering import Steering
from tuner.search.choose import budget_of
from tuner.study.database import Database
from tuner.study.identity import StudyIndex, after_edits, study_name
from tuner.study.record import Record
from tuner.study.stored import GROUPED_AT, RUN_AT, WEIGHTED_AT, StoredStudy, current_studies
from tuner.study.writer import Writer
from tuner.system.errors import InputError, MachineError

log = logging.getLogger(__name__)

WATCHED_TRIALS = 48


def with_usual_trials(options: Options, kernel: Kernel | None) -> Options:
    """A program's kernels are watched for whole runs, which take a second each at best."""
    is_watched = kernel and kernel.command and kernel.command.section.kernels is not None
    if is_watched and not options.trials and options.sampler != "grid":
        return replace(options, trials=WATCHED_TRIALS)
    return options


def open_devices(
    stack: ExitStack,
    kernel: Kernel | None,
    workloads: Sequence[Workload],
    options: Options,
    given: Given | None = None,
    passed: Mapping[str, Any] | None = None,
) -> Sequence[Device]:
    """`kernel` is None only for a table that is replayed by itself. Each model gets all workloads.

    A kernel may have been `given` data and checks. A function may have been `passed` them, by role.
    """
    if options.replay:
        if len(workloads) > 1:
            raise InputError(f"{options.replay} is a record of one workload; choose one with --shape")
        table = options.replay
        objective = options.objective
        device = (
            replay_kernel(table, kernel, workloads[0], objective)
            if kernel
            else replay_table(table, objective)
        )
        return _announced([device], options, "")
    assert kernel
    if kernel.command:
        _check_for_program(options, given)
    if options.executor == "local" and kernel.language.on_gpu and driver_is_absent():
        for workload in workloads:  # Mistakes in the input come before what the machine lacks.
            budget_of(options, problem_of(kernel, workload, typical_hardware("sm_90")).space)
        if options.device is not None or given or options.objective != "time":
            raise MachineError(f"{NO_DRIVER}; {INSTALL_DRIVER} on a machine with a GPU")
        return _announced(replay_recordings(kernel, workloads), options, f"{NO_DRIVER}, so ")
    if kernel.language.is_function:
        pools = _pools_for_function(stack, kernel, workloads, options, passed or {})
    elif options.executor == "ray":
        pools = ray_pools(stack, kernel, options, backend_of(kernel))
    else:
        pools = local_pools(stack, kernel, options)
    if options.objective != "time":
        for pool in pools:
            pool.measurers[0].require_energy_counter()
    problems = [(pool, problem_of(kernel, w, pool.hardware)) for pool in pools for w in workloads]
    return [device_of(pool, problem, options, given) for pool, problem in problems]


def _pools_for_function(
    stack: ExitStack,
    kernel: Kernel,
    workloads: Sequence[Workload],
    options: Options,
    passed: Mapping[str, Any],
) -> list[DevicePool]:
    from tuner.backends.function.backend import PythonFunctions
    from tuner.measure.function.code_of import code_of
    from tuner.measure.function.pools import function_pools

    code = code_of(kernel, passed)
    if options.executor == "ray":
        return ray_pools(stack, kernel, options, PythonFunctions(code))
    combinations = math.prod(len(axis.values) for axis in kernel.axes)
    most_calls = min(combinations, options.trials or combinations) * len(workloads)
    return function_pools(stack, kernel, code, workloads[0], options, most_calls)


def _check_for_program(options: Options, given: Given | None) -> None:
    if given:
        raise InputError("a whole program has no arrays, so it takes no inputs, reference or check")
    if options.objective != "time":
        raise InputError(
            "a whole program is tuned by time: its kernels' energy cannot be told from its set-up's"
        )
    if options.executor != Options.executor or (options.workers or 1) > 1:
        raise InputError("a whole program runs here, one run at a time; leave out --executor and --workers")
    ignored = {
        "--backend": options.backend,
        "--validate": options.validate,
        "--warmup": options.policy.warmup not in (0, Policy.warmup),
        "--l2": options.policy.l2 != "warm",
    }
    flags = [flag for flag, is_given in ignored.items() if is_given]
    if flags:
        log.warning(
            "a whole program is built, checked and warmed up by itself, so %s is ignored", ", ".join(flags)
        )


def _announced(devices: Sequence[Device], options: Options, why: str) -> Sequence[Device]:
    subjects = [device.subject for device in devices]
    for origin in dict.fromkeys(subject.replayed_from for subject in subjects):
        log.warning("%snothing is compiled or timed: the times are replayed from %s", why, origin)
    left_out = sum(subject.left_out for subject in subjects)
    if left_out:
        total = left_out + sum(subject.space.size or 0 for subject in subjects)
        over = f" over {len(subjects):,} workloads" if len(subjects) > 1 else ""
        log.warning(
            "%s configurations%s are not recorded, and are left out", f"{left_out:,} of the {total:,}", over
        )
    policy = options.policy
    usual = Policy()
    ignored = {
        "--backend": options.backend != Options.backend,
        "--validate": options.validate,
        "--sanitize": options.sanitize,
        "--warmup": policy.warmup not in (0, usual.warmup),
        "--skip-warmup": policy.warmup == 0,
        "--iters": policy.iters,
        "--l2": policy.l2 != "warm",
        "--timeout": options.timeout_s,
        "--device": options.device is not None,
        "--executor": options.executor != Options.executor,
        "--workers": options.workers,
        "--jobs": options.jobs,
        "--retry-failed": options.retry_failed,
    }
    flags = [flag for flag, given in ignored.items() if given]
    if flags:
        log.warning("a replay cannot honour %s", ", ".join(flags))
    return devices


class OpenStudies:
    """The studies of a run, each with its lock and its job. A range adds to them as it goes.

    With a `prefix` that all of their names have, other studies are read only if a search asks for them.
    """

    def __init__(
        self,
        stack: ExitStack,
        database: Database,
        options: Options,
        prefix: str = "",
        has_ranges: bool = False,
    ) -> None:
        self.jobs: list[Job] = []
        self._stack = stack
        self._database = database
        self._options = options
        self._prefix = prefix
        self._has_workloads = has_ranges
        self._has_models = False
        self._began = datetime.now(UTC).isoformat(timespec="microseconds")
        self._by_name: dict[str, Job] = {}
        self._writer: Writer | None = None

    def open(self, devices: Sequence[Device], weights: Sequence[float | None]) -> list[Job]:
        """A workload that is open already keeps its job. With a weight of None, it keeps its last one."""
        options = self._options
        if not self.jobs:
            models = len({device.subject.hardware.name for device in devices})
            self._has_workloads |= len(devices) > models
            self._has_models = models > 1
        name_of = partial(
            study_name, chosen=options.study, workloads=self._has_workloads, models=self._has_models
        )
        known = self._database.study_attributes(self._prefix) if devices else {}
        for device in devices:
            device.subject = after_edits(device.subject, name_of, known)
        names = [name_of(device.subject) for device in devices]
        names = [str(known.get(name, {}).get("lineage", name)) for name in names]
        new = {
            name: (device, weight)
            for name, device, weight in zip(names, devices, weights, strict=True)
            if name not in self._by_name
        }
        # Listing large spaces takes seconds, in which the first data can be made.
        for position, (name, (device, _)) in enumerate(islice(new.items(), PREPARED_AHEAD + 1)):
            if position < device.room and name not in known:
                device.prepare()
        for device, _ in new.values():  # A grid that is too large is refused before a study exists.
            budget_of(options, device.subject.space)
        if new:
            self._add(new)
        return [self._by_name[name] for name in names]

    def _add(self, new: Mapping[str, tuple[Device, float | None]]) -> None:
        database = self._database
        options = self._options
        if not self._writer:  # The locks outlast the writer, also those that are taken later.
            self._locks = self._stack.enter_context(ExitStack())
        self._locks.enter_context(database.lock_studies(set(new)))
        self._writer = self._writer or self._stack.enter_context(Writer(database))
        studies = current_studies(database, self._prefix)
        index = StudyIndex(studies)
        weights = last_weights(studies)

        def other_studies() -> list[StoredStudy]:
            everything = current_studies(database) if self._prefix else studies
            return [study for study in everything if study.attributes["lineage"] not in self._by_name]

        steering = Steering(self.jobs, other_studies)
        for name, (device, weight) in new.items():
            subject = device.subject
            stored = index.find(subject, name, bool(options.study))
            of_run: dict[str, Any] = {RUN_AT: self._began}
            if self._has_workloads:
                of_run[GROUPED_AT] = self._began
            if weight is None:
                of_run |= weights.get((subject.kernel, show_all(subject.workload))) or {"weight": 1.0}
            else:
                of_run |= {"weight": weight, WEIGHTED_AT: self._began}
            record = Record(database, self._writer, subject, name, stored, of_run, options.measures_anew)
            job = Job(device, record, options, partial(steering.of, device))
            self.jobs.append(job)
            self._by_name[name] = job
            size = subject.space.size
            log.info(
                "%s: %s, %s measured before",
                " ".join(
                    filter(None, [subject.kernel, show_all(subject.workload), "on", subject.hardware.name])
                ),
                f"{size:,} configurations" if size else f"{subject.space.combinations:,} combinations",
                f"{len(job.current):,}",
            )
