"""Which configurations lead a study, and the one that wins it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tuner.records.measurement import Measurement
from tuner.records.values import Configuration

LEADERS, WITHIN = 8, 1.3


@dataclass(frozen=True)
class Timed:
    params: Configuration
    time_ms: float
    spread_ms: float | None = None
    energy_j: float | None = field(default=None, kw_only=True)
    """Of one run. Like every other energy, it is None where the objective is time."""

    @property
    def power_w(self) -> float | None:
        return self.energy_j and self.energy_j / self.time_ms * 1e3


@dataclass(frozen=True)
class Winner(Timed):
    confirmed: bool = False
    """Whether the times here come from interleaved rounds. Replayed or interrupted studies have none."""
    rounds: int = 0
    ties: tuple[Timed, ...] = ()
    """The leaders that the rounds could not tell from the winner."""
    default_ms: float | None = None
    baseline_ms: float | None = None
    flags: tuple[str, ...] = ()
    launches: list[dict[str, Any]] = field(default_factory=list)
    warnings: tuple[str, ...] = ()
    """Reasons to doubt the check or the time."""
    spread_j: float | None = None
    default_j: float | None = None
    baseline_j: float | None = None
    fastest: Timed | None = None
    """The finalist that takes the least time, where the objective is another."""


def leaders(
    measurements: Iterable[Measurement], count: int = LEADERS, within: float = WITHIN
) -> list[Measurement]:
    """The best by their study's objective, one of each binary."""
    ranked = sorted((m for m in measurements if m.ok), key=lambda m: m.score)
    distinct: dict[object, Measurement] = {}
    for measurement in ranked:
        if len(distinct) < count and measurement.score <= within * ranked[0].score:
            distinct.setdefault(measurement.binary or measurement.params, measurement)
    return list(distinct.values())
