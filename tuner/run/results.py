"""What a run returns, and what `tuner best` reads back."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tuner.records.codecs import winner_from_json, winner_to_json
from tuner.records.measurement import STATUSES, Measurement
from tuner.records.objectives import objective_of
from tuner.records.reach import Reach, reach_to_json, reaches_of
from tuner.records.values import Configuration, Workload
from tuner.records.winner import Winner, leaders
from tuner.run.tuned_range import TunedRange, ranges_among
from tuner.run.variants import Slowdowns
from tuner.study.database import Database
from tuner.study.stored import StoredStudy

if TYPE_CHECKING:
    import optuna


def cause_of(measurement: Measurement) -> str:
    """Its status and reason without the numbers, which failures of one cause have in common."""
    return f"{measurement.status}: {re.sub(r'-?[0-9][0-9,.e+-]*|nan|inf', '#', measurement.reason)}"


@dataclass(frozen=True)
class StudyResult:
    """One workload's study."""

    name: str
    best: Winner | None
    """The winner among today's space; None if no configuration is valid."""
    measurements: list[Measurement] = field(repr=False)
    """Every configuration of the study, once each, in the order of measuring."""
    attributes: Mapping[str, Any] = field(repr=False)
    """The study's user attributes: device, toolchain, fingerprint and so on."""
    database: Database = field(repr=False)
    measured_now: int = 0

    @classmethod
    def load(cls, study: StoredStudy) -> "StudyResult":
        measurements = [trial.measurement for trial in study.trials()]
        best = winner_from_json(study.attributes.get("best"))
        if not study.attributes["finished"]:  # Still running, or interrupted: the lowest time so far.
            legal = study.space.members(m.params for m in measurements)
            ahead = leaders((m for m in measurements if m.params in legal), 1)
            best = next((Winner(m.params, m.cost, m.spread_ms, energy_j=m.energy_j) for m in ahead), None)
        return cls(study.name, best, measurements, study.attributes, study.database)

    @property
    def workload(self) -> Workload:
        return self.attributes["workload"]

    @property
    def replayed(self) -> bool:
        return self.attributes["replayed"]

    @property
    def objective(self) -> str:
        return objective_of(self.attributes["fingerprint"])

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(measurement.status for measurement in self.measurements)
        return {status: counts[status] for status in STATUSES if counts[status]}

    @property
    def failures(self) -> list[list[Measurement]]:
        """Grouped by cause, the most common first."""
        groups = defaultdict(list)
        for measurement in self.measurements:
            if not measurement.ok:
                groups[cause_of(measurement)].append(measurement)
        return sorted(groups.values(), key=len, reverse=True)

    def serving(self, wrong: Collection[Configuration] = ()) -> list[Reach]:
        """The winner, and then each next best that may be used at more sizes than those before it.

        The `wrong` configurations have failed on other workloads.
        """
        if not self.best:
            return []
        reaches = {params: r for params, r in reaches_of(self.attributes).items() if params not in wrong}
        found = [reaches.get(self.best.params) or Reach(self.best.params)]
        for measurement in sorted((m for m in self.measurements if m.ok), key=lambda m: m.score):
            reach = reaches.get(measurement.params)
            if reach and reach.is_vetted and not any({*reach.may_differ} <= {*r.may_differ} for r in found):
                found.append(reach)
        return found

    @cached_property
    def study(self) -> "optuna.Study":
        """The study as Optuna sees it."""
        import optuna

        return optuna.load_study(study_name=self.name, storage=self.database.optuna_storage())

    @property
    def rates(self) -> dict[str, float | None]:
        """The winner's throughput, and how many times as fast it is as the default and the baseline."""
        if not (best := self.best):
            return {}
        flops, moved = self.attributes["flops"], self.attributes["bytes"]
        return {
            "tflops": flops and flops / best.time_ms / 1e9,
            "gb_per_s": moved and moved / best.time_ms / 1e6,
            "vs_default": best.default_ms and best.default_ms / best.time_ms,
            "vs_baseline": best.baseline_ms and best.baseline_ms / best.time_ms,
        }

    @property
    def vs_median(self) -> float | None:
        """How many times as fast the winner was in the search as the median of the valid trials."""
        times = {m.params: m.cost for m in self.measurements if m.ok}
        return statistics.median(times.values()) / times[self.best.params] if self.best else None

    def to_json(self) -> dict[str, Any]:
        best = winner_to_json(self.best)
        shared = (
            "kernel",
            "device",
            "toolchain",
            "replayed",
            "replayed_from",
            "left_out",
            "baseline",
            "has_reference",
        )
        return {
            "study": self.name,
            "workload": self.workload,
            "objective": self.objective,
            "measured_now": self.measured_now,
            "counts": self.counts,
            "best": best and best | self.rates,
            "serving": [reach_to_json(reach) for reach in self.serving()],
            "failures": [
                {
                    "status": group[0].status,
                    "reason": group[0].reason,
                    "count": len(group),
                    "params": group[0].params,
                }
                for group in self.failures
            ],
        } | {key: self.attributes[key] for key in shared}


@dataclass(frozen=True)
class Compromise:
    """The one configuration that does best over all workloads."""

    params: Configuration
    loss: float
    """How much slower it is than each workload's own fastest, as a weighted geometric mean: 0.05 is 5%."""
    losses: tuple[float, ...]


def best_for_all(
    studies: Sequence[Sequence[Measurement]], weights: Sequence[float], winners: Sequence[Winner | None] = ()
) -> Compromise | None:
    """Among the configurations that are valid on every workload, as `export --max-variants 1` chooses."""
    choice = Slowdowns(studies, weights, winners).best(1)
    return None if choice.unserved else Compromise(choice.configurations[0], choice.loss, choice.losses)


@dataclass(frozen=True)
class Result:
    """A study a workload and device model. `best`, `measurements` and `study` are those of the first."""

    results: list[StudyResult]
    best_for_all: Compromise | None = None

    @cached_property
    def ranges(self) -> list[TunedRange]:
        """Each with its `intervals`. The sizes that were searched for them are among `results`."""
        return ranges_among(self.results)

    @property
    def replayed(self) -> bool:
        return any(result.replayed for result in self.results)

    @property
    def best(self) -> Winner | None:
        return self.results[0].best

    @property
    def measurements(self) -> list[Measurement]:
        return self.results[0].measurements

    @property
    def study(self) -> "optuna.Study":
        return self.results[0].study

    def to_json(self) -> dict[str, Any]:
        """What `tuner optimize --json` prints."""
        single = self.best_for_all
        return {
            "replayed": self.replayed,
            "results": [result.to_json() for result in self.results],
            "ranges": [tuned.to_json() for tuned in self.ranges],
            "best_for_all": single
            and {"params": single.params, "loss": single.loss, "losses": single.losses},
        }
