"""The seam for a language. docs/architecture.md says how to add one."""

from abc import abstractmethod
from pathlib import Path
from typing import Self

from tuner.backends.runtime import Runtime
from tuner.problem.language import Language
from tuner.records.build import Build, Program, Toolchain
from tuner.records.hardware import Hardware

COMPILERS = ("nvrtc", "nvcc")
"""The values of `--backend`, beside AUTO. A language with one compiler ignores them."""
AUTO = "auto"


class Backend(Language):
    """How a language's sources are read, built and run. It is pickled to the workers."""

    second_compiler: str | None = None
    """What AUTO turns to when the first of COMPILERS refuses a source. Both must then parse a program that
    has no functions."""

    may_use_gpu = False
    """Whether it may use the machine's GPU, if there is one, though the tuner launches nothing there."""

    worker: str | None = None
    """The class of its measuring worker, if that is not the usual one."""

    @abstractmethod
    def find_toolchain(self, compiler: str) -> Toolchain:
        """Raises MachineError, with the remedy, if this machine lacks it."""

    def compiler_of(self, description: str) -> str:
        """What `find_toolchain` was given when it returned a toolchain of this description."""
        return COMPILERS[0]

    def needs_second_compiler(self, log: str) -> bool:
        """Whether the first compiler's log shows something that it can never build."""
        return False

    def probe_arch(self, program: Program) -> str:
        """A target to parse the program for, whatever the device."""
        return "sm_90"

    def targeted(self, program: Program, arch: str) -> tuple[Program, str]:
        """Lets a program's flags refine the target."""
        return program, arch

    @abstractmethod
    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        """Runs in a build worker, in the source's folder. Raises CompileFailure."""

    def is_current(self, program: Program, build: Build) -> bool:
        """Whether a cached build still stands, in a language whose key cannot name all that a build reads."""
        return True

    def on_cluster(self, has_gpus: bool) -> Self:
        """Lets a language that runs on either kind of device choose one."""
        return self

    def helper_program(self) -> Program | None:
        """What its runtime needs built, once for each device model."""
        return None

    def open_runtime(
        self, gpu: int | None, hardware: Hardware, helpers: Build | None, scratch: Path
    ) -> Runtime:
        """Runs in the usual measuring worker. `helpers` is the build of `helper_program`."""
        raise NotImplementedError
