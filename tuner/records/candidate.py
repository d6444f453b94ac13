"""A configuration that is ready to run."""

from dataclasses import dataclass, field
from functools import cached_property

from tuner.records.build import Build
from tuner.records.command import Run, command_key
from tuner.records.keys import binary_key
from tuner.records.steps import Step
from tuner.records.values import Configuration
from tuner.system.digest import digest


@dataclass(frozen=True)
class Candidate:
    """A build, and the launches to make of it."""

    build: Build
    steps: tuple[Step, ...]
    shapes: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """Of the arrays whose shapes use parameters."""
    preparation: str = ""
    """Tells apart equal launches that the caller's own code prepares in different ways."""

    @cached_property
    def key(self) -> str:
        """A measurement's `binary`. Candidates with the same one take the same time."""
        key = binary_key(self.build, self.steps, self.shapes)
        return digest(key, self.preparation) if self.preparation else key


@dataclass(frozen=True, kw_only=True)
class ProgramCandidate(Candidate):
    """A whole program's build, and the command that runs it. It has no steps."""

    run: Run

    @cached_property
    def key(self) -> str:
        return command_key(self.build, self.run)


@dataclass(frozen=True, kw_only=True)
class FunctionCandidate(Candidate):
    """A function's parameters. Nothing is known of what it launches, so no two configurations are twins."""

    configuration: Configuration
    first_call_s: float

    @cached_property
    def key(self) -> str:
        return digest(self.configuration)
