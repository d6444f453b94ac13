import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from tuner.cli import flags
from tuner.cli.console import print_json, progress_bar
from tuner.report.numbers import show_time
from tuner.system.durations import seconds
from tuner.system.errors import InputError

if TYPE_CHECKING:
    from tuner.run.job import Progress
    from tuner.run.results import Result


def command(
    kernel: flags.Kernel = None,
    conf: flags.Conf = None,
    shape: flags.Shapes = None,
    workloads: flags.Workloads = None,
    objective: Annotated[
        str, Option(metavar="time|energy|edp", help="What the winner has the least of; edp is energy × time.")
    ] = "time",
    sampler: Annotated[
        str,
        Option(
            metavar="auto|grid|tpe|random|gp", help="auto is the grid if --trials covers the space, else gp."
        ),
    ] = "auto",
    trials: Annotated[
        int | None,
        Option(metavar="N", help="Configurations that a study is to hold (all for grid, else 100)."),
    ] = None,
    time: Annotated[
        str | None, Option(metavar="10m", help="Stop searching after this long: 90s, 10m, 1h30m.")
    ] = None,
    patience: Annotated[
        int | None, Option(metavar="N", help="Stop after N configurations with no gain of 1%.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The sampler's seed.")] = 0,
    transfer: Annotated[
        bool, Option(help="Let other studies and recordings of this kernel steer gp.")
    ] = True,
    storage: flags.Storage = flags.STORAGE,
    study: flags.Study = None,
    retry_failed: Annotated[
        bool, Option("--retry-failed", help="Measure failed configurations again.")
    ] = False,
    replay: Annotated[
        Path | None, Option(metavar="TABLE", help="Search recorded measurements; needs no GPU.")
    ] = None,
    device: Annotated[
        str | None, Option(metavar="N|0,1|all", help="The GPUs to measure on (by default 0).")
    ] = None,
    executor: Annotated[
        str, Option(metavar="local|ray", help="ray builds and measures on a Ray cluster.")
    ] = "local",
    ray_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="The cluster, or auto (by default a local one starts).")
    ] = None,
    workers: Annotated[
        int | None, Option(metavar="N", help="Measure on at most N GPUs, or on N cores for a host kernel.")
    ] = None,
    backend: flags.Backend = None,
    jobs: flags.Jobs = None,
    cache_dir: flags.CacheDir = None,
    validate: Annotated[
        bool, Option("--validate", help="Also compare every configuration on the CPU.")
    ] = False,
    sanitize: Annotated[
        bool, Option("--sanitize", help="Run the finalists under compute-sanitizer.")
    ] = False,
    warmup: Annotated[int, Option(metavar="N", help="Untimed launches before the samples.")] = 5,
    skip_warmup: Annotated[bool, Option("--skip-warmup", help="The same as --warmup=0.")] = False,
    iters: Annotated[
        int | None,
        Option("--iters", "-i", metavar="N", help="Timed samples (by default they follow the noise)."),
    ] = None,
    l2: Annotated[
        str,
        Option(
            metavar="warm|cold|rotate",
            help="cold empties L2 before each launch; rotate walks through copies.",
        ),
    ] = "warm",
    timeout: flags.Timeout = None,
    export: Annotated[
        Path | None, Option(metavar="DIR", help="At the end, export this run's winners to the folder.")
    ] = None,
    export_format: Annotated[
        str | None, Option(metavar="FORMAT", help="As in `tuner export`; by default json.")
    ] = None,
    json: flags.Json = False,
) -> None:
    """Tune a kernel. The same command again resumes."""
    from tuner.cli.summary import print_result
    from tuner.run.api import optimize

    cache: Any = l2.lower()
    aim: Any = objective.lower()
    format = _export_format(export, export_format)
    try:
        # A reference that prints must not spoil the JSON.
        with progress_bar() as show, redirect_stdout(sys.stderr):
            result = optimize(
                kernel,
                conf=conf,
                workloads=flags.workload_sources(shape, workloads),
                objective=aim,
                sampler=sampler.lower(),
                trials=trials,
                time_s=None if time is None else seconds(time, "--time"),
                patience=patience,
                seed=seed,
                transfer=transfer,
                storage=storage,
                study=study,
                retry_failed=retry_failed,
                replay=replay,
                device=device,
                executor=executor.lower(),
                ray_address=ray_address,
                workers=workers,
                backend=backend and backend.lower(),
                jobs=jobs,
                cache_dir=cache_dir,
                validate=validate,
                sanitize=sanitize,
                warmup=0 if skip_warmup else warmup,
                iters=iters,
                l2=cache,
                timeout_s=timeout,
                progress=lambda progress: show(progress.done, progress.total, _remark(progress)),
            )
    except KeyboardInterrupt:
        print("interrupted; the same command resumes", file=sys.stderr)
        raise Exit(130) from None
    if json:
        print_json(result.to_json())
    else:
        print_result(result)
    if not all(study.best for study in result.results):
        if export:
            print(f"{export} is not written: a workload has no valid configuration", file=sys.stderr)
        raise Exit(1)
    if export:
        _export(result, format, export, cache_dir)


def _export_format(folder: Path | None, format: str | None) -> str:
    """A mistake shows before the run, not after it."""
    if not folder:
        if format:
            raise InputError("--export-format needs --export DIR")
        return ""
    from tuner.export.write import check_format

    format = (format or "json").lower()
    check_format(format)
    if any(path.exists() and not path.is_dir() for path in [folder, *folder.parents]):
        raise InputError(f"--export {folder}: a file is in the way of that folder")
    return format


def _export(result: "Result", format: str, folder: Path, cache_dir: Path | None) -> None:
    from tuner.export.manifest import written
    from tuner.export.write import export_run
    from tuner.study.stored import current_studies

    lineages = {study.attributes["lineage"] for study in result.results}
    manifest = export_run(current_studies(result.results[0].database), lineages, format, folder, cache_dir)
    print(written(folder, manifest), file=sys.stderr)


def _remark(progress: "Progress") -> str:
    best = f"best {show_time(progress.best_ms)}{' (replayed)' * progress.replayed}"
    minutes, rest = divmod(round(progress.seconds_left), 60)
    return f"{best if progress.best_ms else 'none valid yet'}, {minutes}:{rest:02} left"
