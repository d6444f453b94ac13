import sys
from collections import Counter
from contextlib import redirect_stdout
from typing import Annotated, Any

from typer import Exit, Option

from tuner.cli import flags
from tuner.cli.console import print_json, print_table, progress_bar
from tuner.report.numbers import show_counts


def command(
    kernel: flags.Kernel = None,
    conf: flags.Conf = None,
    shape: flags.Shapes = None,
    workloads: flags.Workloads = None,
    arch: flags.Arch = "sm_90",
    trials: Annotated[int | None, Option(metavar="N", help="Build only the first N.")] = None,
    backend: flags.Backend = None,
    jobs: flags.Jobs = None,
    cache_dir: flags.CacheDir = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Build cached failures again.")] = False,
    json: flags.Json = False,
) -> None:
    """Build configurations, show failures, registers and spills, and try the reference. Needs no GPU."""
    from tuner.backends.registry import problems_without_device
    from tuner.records.values import names_in, show
    from tuner.run.options import Options
    from tuner.run.precompile import precompile, try_functions

    options = Options(
        trials=trials,
        backend=backend and backend.lower(),
        jobs=jobs,
        cache_dir=cache_dir,
        retry_failed=retry_failed,
    )
    problems = problems_without_device(kernel, conf, flags.workload_sources(shape, workloads), arch)
    with progress_bar() as progress:
        built = precompile(problems, options, lambda done, total: progress(done, total, "built"))
    counts: dict[str, int] = Counter(m.status for m in built)
    distinct = len({m.binary for m in built if m.ok})
    if json:
        keys = ("params", "status", "reason", "registers", "spill_bytes", "shared_bytes", "compile_ms")
        builds: list[dict[str, Any]] = [{key: getattr(m, key) for key in keys} for m in built]
        print_json({"counts": counts, "arch": arch, "distinct": distinct, "builds": builds})
    else:
        names = names_in(m.params for m in built)
        rows = [
            [
                *(show(m.params.get(name)) for name in names),
                m.registers,
                m.spill_bytes,
                m.shared_bytes,
                m.status,
            ]
            for m in built
        ]
        print_table([*names, "registers", "spill bytes", "shared bytes", "status"], rows)
        print(f"\n{show_counts(counts)}; {distinct:,} distinct binaries")
        for reason, count in Counter(m.reason for m in built if not m.ok).most_common(8):
            print(f"{count:,} × compile_error: {reason}")
    if not counts["ok"]:
        raise Exit(1)
    with redirect_stdout(sys.stderr):
        try_functions(problems)
