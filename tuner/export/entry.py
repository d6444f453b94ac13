"""One row of an export: a configuration, and the workloads that it is for."""

from dataclasses import dataclass
from typing import Any

from tuner.records import hardware
from tuner.records.measurement import Measurement
from tuner.records.reach import reaches_of
from tuner.records.values import Workload
from tuner.records.winner import Winner
from tuner.run.results import StudyResult
from tuner.run.tuned_range import TunedRange
from tuner.search.intervals import Interval
from tuner.study.stored import StoredStudy


@dataclass(frozen=True)
class PartOfRange:
    """An interval, with the range that it is of."""

    range: TunedRange
    interval: Interval

    @property
    def variable(self) -> str:
        return self.range.sweep.range.variable

    def to_json(self) -> dict[str, Any]:
        """`measured` has its ratio to the baseline, or else the default, at each size that was timed."""
        interval = self.interval
        ratios = {size: other and round(other / own, 4) for size, (own, other) in interval.measured.items()}
        ends = {"from": interval.first, "to": interval.last, "multiple_of": interval.grain}
        return {"variable": self.variable, **ends, "measured": ratios}


@dataclass(frozen=True)
class TableEntry:
    """What to run for one architecture and workload."""

    stored: StoredStudy
    study: StudyResult
    winner: Winner
    chosen: Measurement
    loss: float = 0.0
    """How much slower `chosen` is than the winner, which it is unless variants are limited."""
    may_differ: tuple[str, ...] = ()
    """The workload variables that may have other values where it is served."""
    is_fallback: bool = False
    """Whether it is the next best, for the sizes that the winner may not serve."""
    part: PartOfRange | None = None
    """Where it serves an interval. `study` is then that of the size which it was built for."""
    is_covered: bool = True
    """Whether its workload had a say in which few configurations are used."""

    def workload_at(self, end: str) -> Workload:
        """The "first" or the "last" workload that it was timed for."""
        if not self.part:
            return self.variables
        return {**self.variables, self.part.variable: getattr(self.part.interval, end)}

    @property
    def time_ms(self) -> float:
        """For an interval, at the last size that was timed."""
        if self.part:
            measured = self.part.interval.measured
            return measured[max(measured)][0]
        if self.loss and self.study.objective != "time":  # The loss is then one of energy.
            return self.chosen.cost
        return self.winner.time_ms * (1 + self.loss)

    @property
    def vs_baseline(self) -> float | None:
        return self._gain(self.winner.baseline_ms, is_of_baseline=True)

    def _gain(self, other_ms: float | None, is_of_baseline: bool) -> float | None:
        gain = other_ms and other_ms / self.time_ms
        if self.part:
            gain = self.part.interval.gain if self.part.range.sweep.has_baseline == is_of_baseline else None
        return gain and round(gain, 4)

    @property
    def arch(self) -> int:
        return self.study.attributes["device"]["arch"]

    @property
    def weight(self) -> float:
        if not self.part:
            return self.study.attributes.get("weight", 1.0)
        return round(self.part.range.weight_of(self.part.interval.weight), 6)

    @property
    def variables(self) -> Workload:
        """The workload with all its options, such as types. Its name leaves out the default ones."""
        context = self.study.attributes["space"]["context"]
        return {name: value for name, value in context.items() if name not in hardware.VARIABLES}

    @property
    def constraints(self) -> list[str]:
        """Those that it was tuned under, and may need in order to be right."""
        space = self.study.attributes["space"]
        texts = [text for text in space["constraints"] if text not in space.get("skips", ())]
        reach = reaches_of(self.study.attributes).get(self.chosen.params)
        return [
            *texts,
            *(f"{name} % {step} == 0" for name, step in (reach.multiples if reach else {}).items()),
        ]

    def to_json(self) -> dict[str, Any]:
        about = self.study.attributes
        winner = self.winner
        return {
            "arch": self.arch,
            "workload": self.study.workload,
            "params": self.chosen.params,
            "may_differ": list(self.may_differ),
            "fallback": self.is_fallback,
            "interval": self.part and self.part.to_json(),
            "time_ms": float(f"{self.time_ms:.6g}"),
            "vs_baseline": self.vs_baseline,
            "vs_default": self._gain(winner.default_ms, is_of_baseline=False),
            "loss": round(self.loss, 4),
            "weight": self.weight if self.is_covered else 0.0,
            "objective": self.study.objective,
            "confirmed": winner.confirmed and (self.chosen.params == winner.params or bool(self.part)),
            "replayed": self.study.replayed,
            "study": self.study.name,
            "device": about["device"],
            "toolchain": about["toolchain"],
            "timing": about["fingerprint"].get("timing"),
            "constraints": self.constraints,
        }
