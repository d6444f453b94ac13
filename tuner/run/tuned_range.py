"""A range as it was tuned, read back from its studies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tuner.records.sweep import Sweep
from tuner.records.values import show_all
from tuner.search.intervals import Interval, grains_of, intervals_of, weighted_mean

if TYPE_CHECKING:
    from tuner.run.results import StudyResult


@dataclass(frozen=True)
class TunedRange:
    """One range on one device model. `studies` are those of the sizes that were searched, by size."""

    sweep: Sweep
    studies: dict[int, "StudyResult"]

    @property
    def top(self) -> "StudyResult":
        return self.studies[self.sweep.range.high]

    @property
    def title(self) -> str:
        about = self.top.attributes
        return f"{about['kernel']} {self.sweep.range.title(self.top.workload)} on {about['device']['name']}"

    @property
    def compared_with(self) -> str:
        return self.top.attributes["baseline"] if self.sweep.has_baseline else "the default"

    @cached_property
    def intervals(self) -> list[Interval]:
        return intervals_of(self.sweep)

    @property
    def gain(self) -> float | None:
        """The geometric mean over all sizes, which count evenly in the logarithm."""
        finest = min((interval.grain for interval in self.intervals), default=1)
        return weighted_mean([(i.weight, i.gain) for i in self.intervals if i.gain and i.grain == finest])

    def weight_of(self, width: float) -> float:
        """The share of the range's weight that falls to sizes of this logarithmic width."""
        sizes = self.sweep.range
        whole = math.log((sizes.high + 0.5) / (sizes.low - 0.5)) * len(grains_of(self.sweep))
        return self.top.attributes.get("weight", 1.0) * width / whole

    def to_json(self) -> dict[str, Any]:
        sizes = self.sweep.range
        return {
            "study": self.top.name,
            "workload": {**self.top.workload, sizes.variable: f"{sizes.low}..{sizes.high}"},
            "variable": sizes.variable,
            "searched": self.sweep.searched,
            "compared_with": self.compared_with,
            "gain": self.gain,
            "intervals": [
                {
                    "from": interval.first,
                    "to": interval.last,
                    "multiple_of": interval.grain,
                    "params": interval.leader.params,
                    "gain": interval.gain,
                    "measured": [
                        {"size": size, "time_ms": own_ms, "other_ms": other_ms}
                        for size, (own_ms, other_ms) in interval.measured.items()
                    ],
                }
                for interval in self.intervals
            ],
        }


def ranges_among(studies: Sequence["StudyResult"]) -> list[TunedRange]:
    """Those that are finished, and all of whose studies are there and have their leaders still valid."""
    sweeps = [(top, sweep) for top in studies if (sweep := Sweep.of_study(top.attributes))]
    places = {_place(study, {}): study for study in studies} if sweeps else {}
    ranges = []
    for top, sweep in sweeps:
        wanted = {size: _place(top, {sweep.range.variable: size}) for size in sweep.searched}
        own = {size: places[place] for size, place in wanted.items() if place in places}
        valid = {(size, m.params) for size, study in own.items() for m in study.measurements if m.ok}
        if sweep.is_finished and all((leader.size, leader.params) in valid for leader in sweep.leaders):
            ranges.append(TunedRange(sweep, own))
    return ranges


def _place(study: "StudyResult", sizes: dict[str, int]) -> tuple[str, ...]:
    about = study.attributes
    fingerprint = dict(sorted(about["fingerprint"].items()))
    return about["kernel"], show_all({**study.workload, **sizes}), show_all(fingerprint)
