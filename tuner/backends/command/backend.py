"""The language of a spec with `command`. A build is what the build command leaves."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.backends.base import Backend
from tuner.backends.command.building import build_program
from tuner.backends.command.files import CommandFiles, read_files
from tuner.backends.command.reads import changed
from tuner.backends.host.runtime import this_cpu
from tuner.problem.spec.command import ProgramLanguage, Spellings
from tuner.records.build import Build, Program, Toolchain
from tuner.records.command import TOOLCHAIN, CommandProgram
from tuner.system.errors import InputError

if TYPE_CHECKING:
    from tuner.problem.spec.schema import LaunchSection


class WholeProgram(Backend, ProgramLanguage):
    """The language of a spec's `command`: the user's own words build and run it."""

    name = "command"
    on_gpu = False
    may_use_gpu = True
    worker = "tuner.measure.program.worker:ProgramWorker"

    def read_source(self, path: Path, include: Sequence[Path], flags: Sequence[str]) -> CommandFiles:
        raise InputError(f"{path}: a whole program has the spec's key 'command' in place of 'kernel'")

    def read_files(
        self, path: Path, build: Spellings, run: Spellings, listed: Sequence[Path]
    ) -> CommandFiles:
        return read_files(path, build, run, listed)

    def launch_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        return ("a whole program has no launch",)

    def find_toolchain(self, compiler: str) -> Toolchain:
        """The commands' own programs count among the files. A program on a GPU depends on its host too."""
        return Toolchain("command", f"{TOOLCHAIN} on {this_cpu().name}")

    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        assert isinstance(program, CommandProgram)
        return build_program(program, scratch)

    def is_current(self, program: Program, build: Build) -> bool:
        return not changed(build.reads, program.path.parent)
