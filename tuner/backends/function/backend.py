"""The language of a spec with `language: python`."""

import platform
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tuner.backends.base import Backend
from tuner.backends.cxx.toolchains import cuda_toolchain
from tuner.backends.function.libraries import GPU_LIBRARIES
from tuner.backends.function.source import IN_TOOLCHAIN, FunctionSource, read_source, version_of
from tuner.backends.gpu.backend import check_program
from tuner.records.build import Build, Program, Toolchain
from tuner.system.errors import InputError, MachineError

if TYPE_CHECKING:
    from tuner.backends.function.code import FunctionCode
    from tuner.problem.spec.schema import LaunchSection


class PythonFunctions(Backend):
    """A function that may do anything. A run's own instance carries its code to the measuring workers.

    Args:
        companions: How many processes compile for it on its GPU.
    """

    name = "python"
    on_gpu = False
    may_use_gpu = True
    is_function = True
    worker = "tuner.measure.function.worker:FunctionWorker"

    def __init__(self, code: "FunctionCode | None" = None, on_gpu: bool = False, companions: int = 0) -> None:
        self.code = code
        self.on_gpu = on_gpu
        self.companions = companions

    def read_source(self, path: Path, include: Sequence[Path], flags: Sequence[str]) -> FunctionSource:
        if flags:
            raise InputError(f"{path.name}: a function takes no flags; it gives its compilers their own")
        return read_source(path, include)

    def source_from(self, path: Path, files: dict[Path, bytes]) -> FunctionSource:
        return FunctionSource(path, (), files)

    def launch_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        return ("a function has no launch",)

    def find_toolchain(self, compiler: str) -> Toolchain:
        """With NVRTC for the tuner's own checks, where there is one."""
        versions = [f"{name} {version_of(name)}" for name in IN_TOOLCHAIN if version_of(name)]
        description = ", ".join([f"Python {'.'.join(platform.python_version_tuple()[:2])}", *versions])
        with suppress(MachineError):
            return replace(cuda_toolchain("nvrtc"), description=description)
        return Toolchain("nvrtc", description)

    def on_cluster(self, has_gpus: bool) -> Self:
        """No node has run it yet, so its imports must tell whether it wants a GPU."""
        assert self.code
        return type(self)(self.code, has_gpus and not GPU_LIBRARIES.isdisjoint(self.code.libraries))

    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        """There is nothing to keep: the function compiles what it needs when it is called."""
        return Build()

    def helper_program(self) -> Program | None:
        if not self.on_gpu:
            return None
        cuda_toolchain("nvrtc")  # It raises, with the remedy.
        return check_program()
