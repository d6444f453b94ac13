"""Fills the build cache without a device."""

import logging
import re
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from itertools import islice

from tuner.backends.gpu.variables import check_symbols
from tuner.backends.host.runtime import this_cpu
from tuner.backends.signature import check_arguments
from tuner.build.cache import Cache
from tuner.build.choice import choose_compiler, first_toolchain
from tuner.build.pool import BuildPool
from tuner.checking.data import Data
from tuner.measure.machine import uses_gpu
from tuner.problem.spec.problem import SpecProblem
from tuner.records.build import Build, warn_of_ignored
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.run.options import Options
from tuner.system.digest import digest
from tuner.system.errors import InputError, MachineError

log = logging.getLogger(__name__)

_OF_THE_MACHINE = re.compile(r"ModuleNotFoundError|ImportError|\bCUDA|cudaError|NVIDIA driver")


def precompile(
    problems: Sequence[SpecProblem], options: Options, progress: Callable[[int, int], None]
) -> list[Measurement]:
    """Builds each problem's grid, or its first `trials`. The results have resources, and no time."""
    kernel = problems[0].kernel
    if kernel.language.is_function:
        raise InputError(
            f"{kernel.name} is a function, which compiles only when it is called; use `tuner run`"
        )
    arch = f"sm_{problems[0].context['device.arch']}" if uses_gpu(kernel, None) else this_cpu().name
    grids = [problem.space.grid()[: options.trials] for problem in problems]
    wanted = (
        (p, p.space.configuration(row)) for p, rows in zip(problems, grids, strict=True) for row in rows
    )
    toolchain = first_toolchain(kernel, options.backend)
    guard = kernel.source.require_unchanged
    built: dict[object, Measurement] = {}
    warned: set[str] = set()
    pending: deque[tuple[SpecProblem, object, Configuration, Future[Build]]] = deque()
    with BuildPool(toolchain, arch, Cache(options.cache_dir), options.jobs, guard) as pool:
        choose_compiler(pool, kernel, options.backend)
        total = sum(map(len, grids))
        ahead = 16 if kernel.steps else 2  # A whole program's builds are large.
        for done in range(1, total + 1):
            for problem, configuration in islice(wanted, ahead * pool.jobs - len(pending)):
                program = problem.program(configuration)
                future = pool.submit(program, retry=options.retry_failed)
                pending.append(
                    (problem, (configuration, program.macros, program.flags), configuration, future)
                )
            problem, key, configuration, future = pending.popleft()
            build = future.result()
            if re.search(
                r"gpu-name option|nsupported gpu architecture|invalid value for --gpu-arch", build.log
            ):
                raise InputError(
                    f"--arch {arch}: {pool.toolchain.description} cannot build this kernel for it"
                )
            warn_of_ignored(build, warned)
            if not build.error:
                dtypes = {name: array.dtype.name for name, array in problem.arrays.items()}
                candidate = problem.candidate(configuration, build)
                check_arguments(candidate, dtypes)
                check_symbols(candidate, warned)
            built[key] = replace(Measurement.of_build(configuration, build), binary=digest(build.image))
            progress(done, total)
    return list(built.values())


def try_functions(problems: Sequence[SpecProblem]) -> None:
    """Runs the spec's `init` functions and its reference once, on its smallest workload."""
    problem = min(problems, key=lambda problem: sum(array.nbytes for array in problem.arrays.values()))
    has_init = any(".py:" in (array.argument.init or "") for array in problem.arrays.values())
    if not (has_init or problem.kernel.reference):
        return
    try:
        data = Data(problem)
        inputs = data.initial
        if data.has_reference:
            data.reference(inputs)
    except (InputError, MachineError) as error:
        lacks_something = isinstance(error, MachineError) or _OF_THE_MACHINE.search(str(error))
        if not lacks_something:
            raise
        log.warning("the spec's functions cannot be tried on this machine: %s", error)
