"""Which compiler builds a kernel: the one that is named, or the first that accepts its sources."""

import logging
from collections.abc import Iterator

from tuner.backends.base import AUTO, COMPILERS
from tuner.backends.registry import BACKENDS, backend_of
from tuner.build.pool import BuildPool
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.macros import fill_flags, sample_values
from tuner.records.build import Program, Toolchain, machines_fault
from tuner.records.values import macro_text
from tuner.system.digest import digest
from tuner.system.errors import MachineError

log = logging.getLogger(__name__)


def named_compiler(kernel: Kernel, backend: str | None) -> str:
    """`--backend`, else the spec's. One compiler builds all of a kernel's sources."""
    in_spec = {variant.section.backend for variant in kernel.variants}
    return backend or next((name for name in reversed(COMPILERS) if name in in_spec), AUTO)


def first_toolchain(kernel: Kernel, backend: str | None) -> Toolchain:
    """What to open a pool with, for `choose_compiler`."""
    name = named_compiler(kernel, backend)
    return backend_of(kernel).find_toolchain(COMPILERS[0] if name == AUTO else name)


def choose_compiler(pool: BuildPool, kernel: Kernel, backend: str | None) -> None:
    """Gives the pool the second compiler if the first refuses a source that the second may build.

    The compilers' answers are cached. The answer does not depend on the device.
    """
    language = backend_of(kernel)
    first = pool.toolchain
    if named_compiler(kernel, backend) != AUTO or not language.second_compiler:
        return
    probes = [(program, BACKENDS[program.language].probe_arch(program)) for program in _probes(kernel)]
    # All at once, since no other build starts before the choice. All end before the toolchain changes.
    answers = [future.result() for future in [pool.submit(program, arch=arch) for program, arch in probes]]
    for (program, arch), refused in zip(probes, answers, strict=True):
        if not refused.error:
            continue
        if machines_fault(refused.error):  # It says nothing of the source, and the choice names the study.
            raise MachineError(f"cannot compile {program.path.name}: {refused.error}")
        certain = language.needs_second_compiler(refused.log)
        try:
            pool.toolchain = language.find_toolchain(language.second_compiler)
        except MachineError as error:
            if certain:
                raise MachineError(
                    f"{refused.error}\nThat needs {language.second_compiler}: {error}"
                ) from None
            continue
        if certain or not pool.submit(program, arch=arch).result().error:
            what = "has host code or needs the standard library" if certain else f"needs it ({refused.error})"
            log.warning("building with %s: %s %s", language.second_compiler, program.path.name, what)
            return
        pool.toolchain = first


def _probes(kernel: Kernel) -> Iterator[Program]:
    """Each source with its default values. Only templates are emitted: NVRTC reads none that is unused."""
    values = sample_values(kernel.fallback, kernel.variables, kernel.defines)
    macros = tuple((n, macro_text(values[n])) for n in [*kernel.macros, *kernel.defines] if n in values)
    for variant in kernel.variants:
        source = variant.source
        flags = fill_flags(variant.section.flags, values)
        text = source.files[source.path]
        key = digest(source.digests)
        named = (step.function(values) for step in kernel.steps if step.owner.source.path == source.path)
        instances = tuple(dict.fromkeys(name for name in named if name and "<" in name))
        yield Program(variant.language.name, source.path, text, source.include, flags, macros, instances, key)
