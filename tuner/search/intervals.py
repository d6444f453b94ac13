"""From the leaders' times at some sizes to the intervals that each of them serves."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from tuner.records.sweep import Leader, Sweep
from tuner.records.values import Configuration

MOST_LEADERS = 24
NOISE = 0.01
"""A leader keeps its interval against one that is faster by less."""
_NEGLIGIBLE_MEAN = 0.0005
_NEGLIGIBLE_WORST = 0.02
_UNSERVED = 1e6


@dataclass(frozen=True, eq=False)
class Stretch:
    """One measured size, or all sizes between two."""

    grain: int
    first: int
    last: int
    ends: tuple[int, int]
    """The measured sizes that bound it."""
    best_ms: tuple[float | None, float | None]
    """At those two."""
    slowdowns: Mapping[Leader, float]
    """Each leader's time over the best, at the end where that is worse."""

    @property
    def weight(self) -> float:
        """Sizes count evenly in the logarithm."""
        return math.log((self.last + self.grain / 2) / (self.first - self.grain / 2))


@dataclass(frozen=True)
class Interval:
    """The multiples of `grain` from `first` to `last`, and the leader that serves them."""

    first: int
    last: int
    grain: int
    leader: Leader
    measured: Mapping[int, tuple[float, float | None]]
    """By size, its time and the baseline's or default's. They are those of its bounds if none lies within."""
    weight: float
    loss: float

    @property
    def gain(self) -> float | None:
        """The geometric mean of how many times as fast it is."""
        logs = [math.log(other / own) for own, other in self.measured.values() if other]
        return math.exp(sum(logs) / len(logs)) if logs else None


def grains_of(sweep: Sweep) -> list[int]:
    """Builds that need round sizes get intervals of their own, which come first."""
    return sorted({leader.grain for leader in sweep.leaders} - {0}, reverse=True) or [1]


def stretches(sweep: Sweep, grain: int) -> Iterator[Stretch]:
    """For the multiples of `grain`, in order. No leader may be able to serve one."""
    times = _bounds(sweep, grain)
    slowdowns = {
        size: {leader: time / min(at.values()) for leader, time in at.items()} for size, at in times.items()
    }
    best = {size: min(at.values(), default=None) for size, at in times.items()}
    sizes = sorted(times)
    for size, following in pairwise([*sizes, 0]):
        here = slowdowns[size]
        yield Stretch(grain, size, size, (size, size), (best[size], best[size]), here)
        if following - size > grain:
            there = slowdowns[following]
            both = {leader: max(here[leader], there[leader]) for leader in here if leader in there}
            ends = (size, following), (best[size], best[following])
            yield Stretch(grain, size + grain, following - grain, *ends, both)


def _bounds(sweep: Sweep, grain: int) -> dict[int, dict[Leader, float]]:
    """Where a leader was not timed, its time at the next larger size bounds it."""
    bounds = {}
    above: dict[Leader, float | None] = {}
    for size in sorted((size for size in sweep.times_ms if size % grain == 0), reverse=True):
        above = {leader: time for leader, time in above.items() if leader.grain} | sweep.times_ms[size]
        bounds[size] = {
            leader: time for leader, time in above.items() if time and grain % (leader.grain or 1) == 0
        }
    return bounds


def all_stretches(sweep: Sweep) -> list[Stretch]:
    return [stretch for grain in grains_of(sweep) for stretch in stretches(sweep, grain) if stretch.slowdowns]


def intervals_of(sweep: Sweep, allowed: Collection[Configuration] | None = None) -> list[Interval]:
    """With as few leaders as lose next to nothing, or with the `allowed` ones."""
    served = all_stretches(sweep)
    leaders = [leader for leader in sweep.leaders if allowed is None or leader.params in allowed]
    leaders = _needed(served, leaders)
    chosen: list[tuple[Stretch, Leader]] = []
    for stretch in served:
        slowdowns = {leader: stretch.slowdowns[leader] for leader in leaders if leader in stretch.slowdowns}
        if slowdowns:
            best = min(slowdowns, key=slowdowns.__getitem__)
            if chosen and slowdowns.get(chosen[-1][1], math.inf) <= (1 + NOISE) * slowdowns[best]:
                best = chosen[-1][1]
            chosen.append((stretch, best))
    bounds = {grain: _bounds(sweep, grain) for grain in grains_of(sweep)}

    def kind(pair: tuple[Stretch, Leader]) -> tuple[int, Leader, bool]:
        """An interval also ends where the baseline takes the lead, so that a caller can keep it there."""
        stretch, leader = pair
        size = stretch.ends[1]
        other_ms = sweep.others_ms.get(size, math.inf) if sweep.has_baseline else math.inf
        return stretch.grain, leader, (1 + NOISE) * other_ms < bounds[stretch.grain][size][leader]

    return [
        _interval(sweep, leader, [stretch for stretch, _ in pairs], bounds[grain])
        for (grain, leader, _), pairs in groupby(chosen, kind)
    ]


def _interval(
    sweep: Sweep, leader: Leader, run: Sequence[Stretch], times: Mapping[int, Mapping[Leader, float]]
) -> Interval:
    sizes = [stretch.first for stretch in run if stretch.first == stretch.ends[0]] or list(run[0].ends)
    sizes = [size for size in sizes if leader in sweep.times_ms[size]] or sizes
    coarser = [grain for grain in grains_of(sweep) if grain > run[0].grain]
    sizes = [size for size in sizes if all(size % grain for grain in coarser)] or sizes
    measured = {size: (times[size][leader], sweep.others_ms.get(size)) for size in sizes}
    weight = sum(stretch.weight for stretch in run)
    loss = math.expm1(sum(s.weight * math.log(s.slowdowns[leader]) for s in run) / weight)
    return Interval(run[0].first, run[-1].last, run[0].grain, leader, measured, weight, loss)


def _needed(served: Sequence[Stretch], leaders: Sequence[Leader]) -> list[Leader]:
    """Drops the leader that is missed least, for as long as that costs next to nothing or too many remain."""
    total = sum(stretch.weight for stretch in served)
    kept = list(leaders)
    while kept:
        means = dict.fromkeys(kept, 0.0)
        worsts = dict.fromkeys(kept, 0.0)
        for stretch in served:
            ranked = sorted((c for c in kept if c in stretch.slowdowns), key=stretch.slowdowns.__getitem__)
            if ranked:
                second = stretch.slowdowns[ranked[1]] if len(ranked) > 1 else _UNSERVED
                means[ranked[0]] += stretch.weight * (second - stretch.slowdowns[ranked[0]]) / total
                worsts[ranked[0]] = max(worsts[ranked[0]], second / min(stretch.slowdowns.values()) - 1)
        cheap = [c for c in kept if means[c] <= _NEGLIGIBLE_MEAN and worsts[c] <= _NEGLIGIBLE_WORST]
        if not cheap and len(kept) > MOST_LEADERS:
            cheap = [leader for leader in kept if worsts[leader] < _UNSERVED / 1e3]
        if not cheap:
            break
        kept.remove(min(cheap, key=lambda leader: means[leader] + worsts[leader] / 100))
    return kept
