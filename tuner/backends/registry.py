"""The languages, and loading a kernel in any of them."""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from pathlib import Path

from tuner.backends.base import Backend
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.lookup import DEFAULT_KERNEL, KernelSource, find_spec
from tuner.problem.spec.problem import SpecProblem, problem_of
from tuner.problem.spec.workloads import WorkloadSource, resolve_workloads
from tuner.records.hardware import typical_hardware

LANGUAGES = {
    "cuda": "tuner.backends.cuda.backend:Cuda",
    "tile": "tuner.backends.tile.backend:Tile",
    "triton": "tuner.backends.triton.backend:Triton",
    "cutile": "tuner.backends.cutile.backend:CuTile",
    "host": "tuner.backends.host.backend:Host",
    "python": "tuner.backends.function.backend:PythonFunctions",
}
_UNNAMED = {
    "command": "tuner.backends.command.backend:WholeProgram",
    "triton call": "tuner.backends.triton.captured:CapturedCalls",
}
"""No spec names these: the key `command` chooses the first, and the drop-in the second."""


class _Backends(Mapping[str, Backend]):
    """A language is imported when it is first used."""

    def __getitem__(self, name: str) -> Backend:
        module, _, backend = (LANGUAGES | _UNNAMED)[name].partition(":")
        return getattr(import_module(module), backend)()

    def __iter__(self) -> Iterator[str]:
        return iter(LANGUAGES)

    def __len__(self) -> int:
        return len(LANGUAGES)


BACKENDS = _Backends()


def backend_of(kernel: Kernel) -> Backend:
    """That of its main source, whose toolchain and runtime serve its alternatives too."""
    return BACKENDS[kernel.language.name]


def load_kernel(source: KernelSource, conf: Path | None = None) -> Kernel:
    return Kernel(*find_spec(source), BACKENDS, conf)


def problems_without_device(
    kernel: KernelSource | None, conf: Path | None, workloads: Sequence[WorkloadSource], arch: str
) -> list[SpecProblem]:
    loaded = load_kernel(kernel or DEFAULT_KERNEL, conf)
    hardware = typical_hardware(arch)
    return [
        problem_of(loaded, weighted.workload, hardware) for weighted in resolve_workloads(loaded, workloads)
    ]
