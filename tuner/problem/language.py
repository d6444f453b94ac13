"""What reading a spec needs to know of a kernel's language. `tuner.backends` has the languages."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tuner.records.calls import Call
from tuner.system.digest import digest

if TYPE_CHECKING:  # Workers are spared pydantic, which would double their start.
    from tuner.problem.spec.schema import LaunchSection

OUTSIDE_VALUES = "what it reads from files or the environment"
"""A key of `Source.digests`."""


@dataclass(frozen=True)
class Sample:
    """What one configuration gives a preprocessor."""

    flags: tuple[str, ...]
    macros: Mapping[str, str]


Samples = Callable[[Collection[str]], Iterable[Sample]]
"""Given some names, it yields samples in which those take their different values."""


@dataclass(frozen=True)
class Source(ABC):
    """A kernel's file, and the project's other files that a build of it may read."""

    path: Path
    include: tuple[Path, ...]
    files: dict[Path, bytes]
    """As they were when they were read."""

    @cached_property
    def digests(self) -> dict[str, str]:
        """By path from the source's folder, so that a project keeps its studies when it moves."""
        return {
            Path(os.path.relpath(path, self.path.parent)).as_posix(): digest(data)
            for path, data in self.files.items()
        }

    @property
    @abstractmethod
    def identifiers(self) -> frozenset[str]:
        """The names in its code. A parameter that is none of them needs no build of its own."""

    @property
    def template_parameters(self) -> frozenset[str]:
        """The names that `kernel.name` gives values to."""
        return frozenset()

    @property
    def constants(self) -> frozenset[str]:
        """The names that it gives a value itself, so that no parameter was meant by them."""
        return frozenset()

    @property
    def functions(self) -> Collection[str]:
        """What a misspelt `kernel.name` may have meant."""
        return ()

    def may_define(self, function: str) -> bool:
        return function in self.identifiers

    def preprocessed(self, parameters: Collection[str], samples: Samples) -> Self:
        """With the files that only its compiler finds. Raises InputError if it overrides a parameter."""
        return self

    def overrides(self, parameter: str) -> bool:
        """Whether it gives the parameter a value of its own, whatever it is given."""
        return False

    @abstractmethod
    def require_unchanged(self) -> None:
        """Raises InputError if a file that compilers read from the disk has been edited since."""


class Language(ABC):
    """A kernel language, as far as a spec depends on it."""

    name: str
    """Its `kernel.language`."""
    on_gpu: bool
    """Whether it ends in a cubin and launches, which exports then hold. Else it runs on the CPU."""
    is_function = False
    """Whether its kernel is a Python function, which has inputs in place of arguments and launches."""
    builds_for_arguments = False
    """Whether each launch is built on its own, and the compiler then says how to launch it."""
    rules_out_aliasing = False
    """Whether its builds assume that different arrays never overlap."""

    @abstractmethod
    def read_source(self, path: Path, include: Sequence[Path], flags: Sequence[str]) -> Source: ...

    def source_from(self, path: Path, files: dict[Path, bytes]) -> Source:
        """From files that `read_source` found earlier. It is not meant to be built."""
        raise NotImplementedError

    @abstractmethod
    def launch_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        """What is wrong with a step in this language: a message, followed by the key if one is to blame."""

    def specialised(self, call: Call, source: Source) -> Call:
        """The call, less whatever its compiler would not look at."""
        return call

    def builds(self, other: "Language") -> bool:
        """Whether its toolchain also builds an alternative in the other language."""
        return other.name == self.name
