"""`tuner optimize` as one Python call."""

import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal

from tuner.checking.given import Check, Reference
from tuner.measure.options import DeviceChoice
from tuner.problem.spec.lookup import DEFAULT_KERNEL, KernelSource
from tuner.problem.spec.workloads import Weighted, WorkloadSource
from tuner.records.values import Value
from tuner.run.arguments import Tuned, tuned_of
from tuner.run.job import Job, Progress
from tuner.run.options import DEFAULT_STORAGE, Options
from tuner.run.other_sizes import check_other_sizes
from tuner.run.ranges import prepare_for_range, tune_ranges
from tuner.run.results import Compromise, Result, StudyResult, best_for_all
from tuner.run.session import OpenStudies, open_devices, with_usual_trials
from tuner.run.tuning import Watcher, tune
from tuner.study.database import Database

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]


def optimize(
    kernel: KernelSource | Callable[..., Any] | None = None,
    *,
    parameters: Mapping[str, Iterable[Value]] | None = None,
    constraints: Sequence[str] | str | None = None,
    default: Mapping[str, Value] | None = None,
    tolerance: Mapping[str, float] | None = None,
    conf: PathLike | None = None,
    workloads: Sequence[WorkloadSource] | WorkloadSource = (),
    inputs: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None,
    reference: Reference | None = None,
    check: Check | None = None,
    baseline: Callable[..., Any] | None = None,
    objective: Literal["time", "energy", "edp"] = "time",
    sampler: "str | BaseSampler" = "auto",
    trials: int | None = None,
    time_s: float | None = None,
    patience: int | None = None,
    seed: int = 0,
    transfer: bool = True,
    storage: PathLike = DEFAULT_STORAGE,
    study: str | None = None,
    retry_failed: bool = False,
    replay: PathLike | None = None,
    device: DeviceChoice | None = None,
    executor: str = "local",
    ray_address: str | None = None,
    workers: int | None = None,
    backend: str | None = None,
    jobs: int | None = None,
    cache_dir: PathLike | None = None,
    validate: bool = False,
    sanitize: bool = False,
    warmup: int = 5,
    iters: int | None = None,
    l2: Literal["warm", "cold", "rotate"] = "warm",
    timeout_s: float | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Result:
    """Tunes a kernel or a function, or resumes its study, and returns the winner with every measurement.

    >>> result = tuner.optimize("scale.yaml", inputs={"x": x}, reference=lambda x: {"y": 2 * x})
    >>> result.best.params, result.best.time_ms
    >>> tuner.optimize(layer, parameters={"BLOCK": [16, 64]}, inputs=inputs, workloads={"TOKENS": [1, 512]})

    Args:
        kernel: A built-in name, the path of a spec, a spec as a dict, or a Python function. The default is
            the matmul.
        parameters: For a function: the values of each parameter, which it takes by name.
        constraints: For a function: expressions over parameters, workload and `device.*` that must hold.
        default: For a function: the configuration in use today.
        tolerance: For a function: `rtol` and `atol`, in place of what its types and sums allow.
        conf: A conf file, in place of the spec's parameter values.
        workloads: Dicts of workload variables, whose lists of values are crossed; shapes such as
            "1024x1024"; or paths of CSV files.
            One variable may be a range, such as "1..4096".
        inputs: Arrays by argument name, in place of the spec's data: NumPy's, PyTorch's, CuPy's or any with
            DLPack. `reference`, `check` and `baseline` are given arrays of the same kind. A function's
            inputs may be any values, or a function that takes workload variables and `rng`, and returns them.
        reference: Takes inputs and scalars by name and returns `{output name: array}`. That of a function is
            called as the function is, and returns or changes the same.
        check: Takes arrays, scalars, workload variables and parameters by name, and raises
            AssertionError for a wrong result. It works beside a reference or in place of one.
        baseline: What the winner is timed against, in place of the spec's. It takes arguments by name, or the
            inputs in order, and returns the outputs or writes them.
        objective: What the winner has the least of: "time", "energy" a run, or their product "edp".
        sampler: "auto", "grid", "tpe", "random", "gp", or any Optuna sampler.
        trials: How many configurations each study is to hold; all for the grid, else 100, or 48 for a
            program whose kernels are watched.
        time_s: Stops searching after this long, shared among the workloads.
        patience: Stops after this many configurations without a gain of 1%.
        seed: Seeds the sampler.
        transfer: Lets other studies and recordings of the same kernel steer the "gp" sampler.
        storage: The SQLite file, or a postgresql:// URL.
        study: A name for the study, in place of the one made from its fingerprint.
        retry_failed: Measures failed configurations again.
        replay: A table of recorded measurements to search, in place of a device.
        device: The number of the GPU, several numbers, or "all". Each model gets its own studies.
        executor: "local", or "ray" to build and measure on a Ray cluster.
        ray_address: The cluster. By default the one that this process is connected to, else a new local one.
        workers: How many GPUs, or cores for a host kernel, measure at most.
        backend: "auto", "nvrtc" or "nvcc"; by default the spec's `kernel.backend`.
        jobs: How many compilers run at once; by default one a core.
        cache_dir: Where builds are kept.
        validate: Compares every configuration's outputs on the CPU too.
        sanitize: Runs the finalists under compute-sanitizer's memcheck and racecheck.
        warmup: Untimed launches before the samples.
        iters: A fixed number of samples. By default they follow the noise.
        l2: "cold" empties the cache before each timed launch; with "rotate", each reads other copies.
        timeout_s: The deadline of one launch; by default a multiple of the best time.
        progress: Is called after each measurement.

    Raises:
        InputError: A file or an argument is wrong.
        MachineError: This machine lacks something.
    """
    options = Options.of(locals())
    keys = {"parameters": parameters, "constraints": constraints, "default": default, "tolerance": tolerance}
    if kernel is None and replay and not conf:
        tuned = Tuned(None, [Weighted({})])
        if workloads:
            log.warning("a replay without a kernel cannot honour --shape or --workloads")
    else:
        tuned = tuned_of(
            kernel or DEFAULT_KERNEL, keys, workloads, inputs, reference, check, baseline, options.conf
        )
    options = with_usual_trials(options, tuned.kernel)
    weighted = tuned.workloads
    database = Database(options.storage)
    with ExitStack() as stack:
        devices = open_devices(
            stack, tuned.kernel, [w.workload for w in weighted], options, tuned.given, tuned.passed
        )
        asked = list(zip(devices, cycle(weighted)))
        for top, item in asked:
            if item.range:
                prepare_for_range(top, item.range, options)
        studies = OpenStudies(stack, database, options, has_ranges=any(item.range for item in weighted))
        opened = studies.open(devices, [item.weight for _, item in asked])
        watch = progress or (lambda _: None)
        plain = [job for job, (_, item) in zip(opened, asked, strict=True) if not item.range]
        ranges = [(job, item.range) for job, (_, item) in zip(opened, asked, strict=True) if item.range]
        single = _tune_sizes(plain, options.with_share(len(plain) / len(opened)), watch) if plain else None
        if ranges:
            tune_ranges(ranges, studies, options.with_share(len(ranges) / len(opened)), watch)
    results = [
        StudyResult(
            job.record.name,
            job.winner,
            job.record.measurements,
            job.record.attributes,
            database,
            job.measured_now,
        )
        for job in studies.jobs
    ]
    return Result(results, single)


def _tune_sizes(jobs: Sequence[Job], options: Options, watch: Watcher) -> Compromise | None:
    tune(jobs, options, watch)
    single = None
    if len(jobs) > 1:
        measured = [[*job.current.values()] for job in jobs]
        weights = [job.record.attributes.get("weight", 1.0) for job in jobs]
        single = best_for_all(measured, weights, [job.winner for job in jobs])
        if not single and all(job.winner for job in jobs):
            log.warning("there is no best single configuration: none has a valid time on every workload")
    check_other_sizes(jobs, [single.params] if single else [])
    return single
