"""A range of one workload variable, and the times of its leading configurations across it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from tuner.records.values import Configuration, Value, Workload, show_all

ATTRIBUTE = "range"
_RANGE = re.compile(r"\s*([0-9]{1,18})\s*\.\.\s*([0-9]{1,18})\s*")


def ends_of(value: Value) -> tuple[int, int] | None:
    """Of a text such as `1..4096`."""
    match = _RANGE.fullmatch(value) if isinstance(value, str) else None
    return (int(match[1]), int(match[2])) if match else None


@dataclass(frozen=True)
class SizeRange:
    """Every whole value of a variable from `low` to `high`, both included."""

    variable: str
    low: int
    high: int

    def title(self, workload: Workload) -> str:
        return show_all({**workload, self.variable: f"{self.low}..{self.high}"})


@dataclass(frozen=True)
class Leader:
    """A configuration as it was built and checked at one of the sizes that were searched."""

    size: int
    params: Configuration
    grain: int
    """It may serve the multiples of this. With 0, it serves only its own size."""


@dataclass
class Sweep:
    """What has been searched and timed of a range. The study of its highest size holds it."""

    range: SizeRange
    under: str = ""
    """A digest of the conditions that its times hold under."""
    rounds: list[list[int]] = field(default_factory=list)
    """The sizes that were searched, round by round."""
    leaders: list[Leader] = field(default_factory=list)
    times_ms: dict[int, dict[Leader, float | None]] = field(default_factory=dict)
    """By size. A leader that cannot run there has None, and one that was not worth timing is missing."""
    others_ms: dict[int, float] = field(default_factory=dict)
    """The baseline's times, or else the default's."""
    has_baseline: bool = False
    is_finished: bool = False

    @property
    def searched(self) -> list[int]:
        return sorted(size for sizes in self.rounds for size in sizes)

    def best_ms(self, size: int) -> float | None:
        return min(filter(None, self.times_ms.get(size, {}).values()), default=None)

    def to_json(self) -> dict[str, Any]:
        numbers = {leader: number for number, leader in enumerate(self.leaders)}
        return {
            "variable": self.range.variable,
            "low": self.range.low,
            "high": self.range.high,
            "under": self.under,
            "rounds": [list(sizes) for sizes in self.rounds],
            "leaders": [{"size": c.size, "params": c.params, "grain": c.grain} for c in self.leaders],
            "sizes": [
                {
                    "size": size,
                    "leaders": [numbers[leader] for leader in times],
                    "times_ms": list(times.values()),
                    "other_ms": self.others_ms.get(size),
                }
                for size, times in sorted(self.times_ms.items())
            ],
            "has_baseline": self.has_baseline,
            "finished": self.is_finished,
        }

    @classmethod
    def of_study(cls, attributes: Mapping[str, Any]) -> Self | None:
        stored = attributes.get(ATTRIBUTE)
        if not stored:
            return None
        leaders = [Leader(c["size"], Configuration(c["params"]), c["grain"]) for c in stored["leaders"]]
        times_ms = {
            at["size"]: {leaders[n]: time for n, time in zip(at["leaders"], at["times_ms"], strict=True)}
            for at in stored["sizes"]
        }
        return cls(
            SizeRange(stored["variable"], stored["low"], stored["high"]),
            stored["under"],
            [list(sizes) for sizes in stored["rounds"]],
            leaders,
            times_ms,
            {at["size"]: at["other_ms"] for at in stored["sizes"] if at["other_ms"]},
            stored["has_baseline"],
            stored["finished"],
        )
