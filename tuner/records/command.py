"""How a whole program is built and run, with everything filled in but the folder of its build."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tuner.records.build import Build, Program
from tuner.system.digest import digest

BUILD_DIR = "\0"
"""Stands for that folder. No word of a command can hold this character otherwise."""
TOOLCHAIN = "a whole program"
"""How the description of its toolchain starts."""


@dataclass(frozen=True, kw_only=True)
class CommandProgram(Program):
    """Its `path` is the spec's, and its `flags` are the words of the build command."""

    root: Path
    """The folder that is copied for a build that needs a private copy."""
    shared: Path
    """A folder that all builds of this run share."""
    edits: tuple[tuple[Path, bytes], ...] | None
    """The files whose constants differ from the user's, with their text. None if it tunes no constants."""


@dataclass(frozen=True)
class Run:
    words: tuple[str, ...]
    spec: Path
    root: Path
    time_pattern: str | None = None
    """Finds the time in its output. With None, the wall time counts."""
    unit_ms: float = 1.0
    inputs: tuple[Path, ...] = ()
    """The files that it names, which it should only read."""
    kernels: str | None = None
    """Finds the names of the kernels whose time counts, in place of that."""
    in_copy: bool = False
    """Whether it runs in a private copy of `root`."""
    edited: tuple[Path, ...] = ()
    """The files whose constants differ there."""

    @property
    def folder(self) -> Path:
        """Where it starts."""
        return self.spec.parent


class Copy(NamedTuple):
    """One copy from the GPU to the host. Where its bytes were too many to keep, it has their hash."""

    nbytes: int
    hashed: str = ""


@dataclass(frozen=True)
class CopiedBack:
    """All that one process has copied back. The file holds the bytes, one copy after another."""

    path: Path
    copies: tuple[Copy, ...]
    kernels: tuple[str, ...] = ()
    """The signatures of those that it has run."""


def command_key(build: Build, run: Run) -> str:
    """A measurement's `binary`: what the build left, and the words that run it."""
    return digest(build.image, run.words)
