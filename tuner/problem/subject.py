"""What a study is about. A device describes it, and the study is named and matched by it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tuner.problem.space import Space
from tuner.records.hardware import Hardware
from tuner.records.objectives import objective_of
from tuner.records.values import Configuration, Workload
from tuner.records.winner import LEADERS

READS = "reads"
"""The attribute that has what a program's builds and runs have read."""
CHANGED_READ = "read "
"""Starts each key of a fingerprint that sets its study apart from one which read something else."""
TABLE_KERNEL = "table"
"""The kernel's name in the study of a table that was replayed without a spec."""


@dataclass(frozen=True)
class Subject:
    """One kernel, workload and device model, with its space and the conditions that it is measured under."""

    kernel: str
    workload: Workload
    space: Space
    hardware: Hardware
    toolchain: str
    fingerprint: dict[str, str]
    """Everything that a time depends on, by name. Times with different fingerprints never mix."""
    default: Configuration | None = None
    baseline: str | None = None
    flops: float | None = None
    bytes: float | None = None
    replayed_from: str | None = None
    left_out: int = 0
    """How many legal configurations a replayed table lacks."""
    has_reference: bool = True
    invocation: dict[str, Any] = field(default_factory=dict)
    """The spec and flags that `tuner run` needs to run one of its configurations again."""
    confirmed_under: dict[str, str] = field(default_factory=dict)
    """What only the final rounds depend on, by name. They are held again when it changes."""
    checked_under: dict[str, str] = field(default_factory=dict)
    """What the verdicts depend on beside the fingerprint, by name. All is measured again when it changes."""
    conf: str | None = None
    """The name of the file that gave the parameters' values, unless the spec did."""
    measured_first: Sequence[Configuration] = ()
    """They follow the default, before any search."""
    snapshot: str | None = None
    """Its kernel's files as JSON, which the study keeps for exports."""

    checked_against: str | None = None
    """Where `has_reference` does not say it."""
    changed_reads: Callable[[Mapping[str, str]], dict[str, str]] | None = None
    """Where a study learns what it depends on as it goes: gives those of its READS that differ now."""
    is_screened: bool = False
    """Whether a parameter may be no tuning knob at all, so that each is first tried alone."""
    most_finalists: int = LEADERS

    @property
    def objective(self) -> str:
        return objective_of(self.fingerprint)
