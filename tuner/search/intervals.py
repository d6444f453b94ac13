"""From the leaders' times at some sizes to the intervals that each of them serves."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from statistics import geometric_mean

from tuner.records.sweep import Leader, Sweep
from tuner.records.values import Configuration

MOST_LEADERS = 24
NOISE = 0.01
"""A leader keeps its interval against one that is faster by less."""
_NEGLIGIBLE_MEAN = 0.0005
_NEGLIGIBLE_WORST = 0.02
_UNSERVED = 1e6

Times = Mapping[int, Mapping[Leader, float]]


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
    gain: float | None
    """How many times as fast as the baseline or the default it is, as a geometric mean over its sizes."""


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

    gains = {stretch: _gain(sweep, stretch, leader, bounds[stretch.grain]) for stretch, leader in chosen}

    def kind(pair: tuple[Stretch, Leader]) -> tuple[int, Leader, bool]:
        """An interval also ends where the baseline takes the lead, so that a caller can keep it there."""
        stretch, leader = pair
        return stretch.grain, leader, sweep.has_baseline and (gains[stretch] or 1) * (1 + NOISE) < 1

    return [
        _interval(sweep, leader, {stretch: gains[stretch] for stretch, _ in pairs}, bounds[grain])
        for (grain, leader, _), pairs in groupby(chosen, kind)
    ]


def _telling(sweep: Sweep, sizes: Sequence[int], leader: Leader, grain: int) -> Sequence[int]:
    """If there are any, those at which the leader was timed, and which no coarser grain serves."""
    sizes = [size for size in sizes if leader in sweep.times_ms[size]] or sizes
    coarser = [other for other in grains_of(sweep) if other > grain]
    return [size for size in sizes if all(size % other for other in coarser)] or sizes


def _gain(sweep: Sweep, stretch: Stretch, leader: Leader, times: Times) -> float | None:
    sizes = [size for size in _telling(sweep, stretch.ends, leader, stretch.grain) if size in sweep.others_ms]
    return geometric_mean(sweep.others_ms[size] / times[size][leader] for size in sizes) if sizes else None


def _interval(sweep: Sweep, leader: Leader, gains: Mapping[Stretch, float | None], times: Times) -> Interval:
    run = list(gains)
    grain = run[0].grain
    within = [stretch.first for stretch in run if stretch.first == stretch.ends[0]]
    sizes = _telling(sweep, within or run[0].ends, leader, grain)
    measured = {size: (times[size][leader], sweep.others_ms.get(size)) for size in sizes}
    loss = weighted_mean([(stretch.weight, stretch.slowdowns[leader]) for stretch in run]) or 1
    gain = weighted_mean([(stretch.weight, own) for stretch, own in gains.items() if own])
    weight = sum(stretch.weight for stretch in run)
    return Interval(run[0].first, run[-1].last, grain, leader, measured, weight, loss - 1, gain)


def weighted_mean(ratios: Sequence[tuple[float, float]]) -> float | None:
    """The geometric one, of pairs of a weight and a ratio."""
    total = sum(weight for weight, _ in ratios)
    return math.exp(sum(weight * math.log(ratio) for weight, ratio in ratios) / total) if ratios else None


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
