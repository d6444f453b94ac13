import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Exit, Option

from tuner.cli import flags
from tuner.cli.console import print_json
from tuner.system.errors import InputError, did_you_mean


def command(
    kernel: flags.Kernel = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A parameter or a workload variable. Repeatable."),
    ] = None,
    conf: flags.Conf = None,
    device: flags.Device = None,
    backend: flags.Backend = None,
    cache_dir: flags.CacheDir = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="Its deadline; profilers are slow.")] = 600,
    json: flags.Json = False,
    thorough: Annotated[
        bool, Option("--thorough", help="Check it as a finalist: many launches, on data made for checking.")
    ] = False,
) -> None:
    """Launch one configuration once and check it, for ncu or compute-sanitizer. Nothing is stored."""
    from tuner.backends.registry import load_kernel
    from tuner.measure.machine import Machine
    from tuner.measure.of_spec import device_of
    from tuner.problem.spec.lookup import DEFAULT_KERNEL
    from tuner.problem.spec.problem import problem_of
    from tuner.problem.spec.workloads import resolve_workloads
    from tuner.records.values import show_all, value_like
    from tuner.run.options import Options

    options = Options(
        device=device,
        backend=backend and backend.lower(),
        cache_dir=cache_dir,
        timeout_s=timeout,
        validate=True,
    )
    loaded = load_kernel(kernel or DEFAULT_KERNEL, conf)
    given = {name: text for name, _, text in (setting.partition("=") for setting in settings or [])}
    variables = {name: given.pop(name) for name in loaded.variables if name in given}
    workload = resolve_workloads(loaded, variables)[0].workload
    examples = {name: [value] for name, value in loaded.fallback.items()}
    for axis in loaded.axes:
        examples |= {name: [v for v in axis.column(name) if v is not None] for name in axis.parameters}
    chosen = {}
    for name, text in given.items():
        if name not in examples:
            raise InputError(
                f"--set {name}: unknown name{did_you_mean(name, [*examples, *loaded.variables])}"
            )
        try:
            chosen[name] = value_like(text, examples[name])
        except ValueError as expected:
            raise InputError(f"--set {name}={text}: it takes {expected}") from None
    with Machine(loaded, options, workload) as machine, redirect_stdout(sys.stderr):
        problem = problem_of(loaded, workload, machine.hardware)
        live = device_of(machine, problem, options)
        configuration = loaded.completed(problem.first | chosen, problem.context)
        unused = chosen.keys() - configuration.keys()
        if unused:
            raise InputError(f"--set {min(unused)}: it does not exist with {show_all(configuration)}")
        m = live.run_once(configuration, thorough=thorough)
    if json:
        print_json(
            {"workload": workload, "params": m.params, "status": m.status, "reason": m.reason, "log": m.log}
        )
    else:
        print("\n".join(filter(None, [f"{show_all(m.params)}: {m.status}", m.reason, m.log])))
    if not m.ok:
        raise Exit(1)
