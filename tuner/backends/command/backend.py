"""The language of a spec with `command`. A build is the folder that the build command leaves."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.backends.base import Backend
from tuner.backends.command.execute import CannotStart, execute
from tuner.backends.command.files import CommandFiles, read_files
from tuner.backends.command.image import build_folder, pack
from tuner.backends.command.runtime import CommandRuntime
from tuner.backends.host.runtime import this_cpu
from tuner.problem.spec.command import ProgramLanguage, Spellings
from tuner.records.build import Build, CompileFailure, Program, Toolchain
from tuner.records.hardware import Hardware
from tuner.system.errors import InputError, MachineError
from tuner.system.process import describe_exit

if TYPE_CHECKING:
    from tuner.problem.spec.schema import LaunchSection


class WholeProgram(Backend, ProgramLanguage):
    """The language of a spec's `command`: the user's own words build and run it."""

    name = "command"
    on_gpu = False
    may_use_gpu = True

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
        return Toolchain("command", f"a whole program on {this_cpu().name}")

    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        with build_folder(scratch) as folder:
            if program.flags:
                _build(program, folder, scratch)
            return Build(pack(folder))  # A build system's chatter would bury the output of a failed run.

    def open_runtime(
        self, gpu: int | None, hardware: Hardware, helpers: Build | None, scratch: Path
    ) -> CommandRuntime:
        return CommandRuntime(gpu, hardware, scratch)


def _build(program: Program, folder: Path, scratch: Path) -> None:
    """A program's flags are the words of its build command."""
    try:
        outcome = execute(program.flags, program.path.parent, folder, {"TMPDIR": str(scratch)})
    except CannotStart as error:
        raise MachineError(f"command.build: {error} (it runs in {program.path.parent})") from None
    if outcome.status:
        ending = f"{Path(program.flags[0]).name} ended with {describe_exit(outcome.status)}"
        # A shell gives 126 or 127 for a program that it cannot start, and more for one that was killed.
        raise CompileFailure(f"{outcome.output}\n{ending}", repeatable=0 < outcome.status < 126)
