"""Which few configurations lose least over many workloads. The terminal, reports and exports all ask here."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tuner.records.measurement import Measurement
from tuner.records.values import Configuration
from tuner.records.winner import Winner
from tuner.search.intervals import weighted_mean

_EXHAUSTIVE_UP_TO, _CELLS_UP_TO = 50_000, 200_000_000
"""Every subset is tried within this many steps and table cells, which take about a second."""
_UNUSABLE = 1e6


@dataclass(frozen=True)
class Choice:
    """A few configurations, and how each workload fares with the fastest of them."""

    served_by: tuple[Configuration | None, ...]
    """For each workload; None where none of them has a valid time."""
    losses: tuple[float, ...]
    """How much slower each workload runs than with its own winner: 0.05 is 5%."""
    loss: float
    """Their weighted geometric mean."""

    @property
    def configurations(self) -> list[Configuration]:
        return list(dict.fromkeys(params for params in self.served_by if params is not None))

    @property
    def unserved(self) -> list[int]:
        return [position for position, params in enumerate(self.served_by) if params is None]


class Slowdowns:
    """Each configuration's time on each workload, as a multiple of that workload's winner's.

    The times are the search's. Nothing counts as faster than a winner, which has beaten it since.
    Without `winners`, they are the fastest of the search.
    """

    def __init__(
        self,
        studies: Sequence[Sequence[Measurement]],
        weights: Sequence[float],
        winners: Sequence[Winner | None] = (),
    ) -> None:
        costs = [{m.params: m.score for m in measurements if m.ok} for measurements in studies]
        self._weights = weights if any(weights) else [1.0] * len(weights)
        self._winners = [
            winner.params if winner else min(of, key=of.__getitem__, default=None)
            for of, winner in itertools.zip_longest(costs, winners)
        ]
        known = [*(winner for winner in self._winners if winner is not None), *itertools.chain(*costs)]
        self._candidates = list(dict.fromkeys(known))
        self._rows = {params: row for row, params in enumerate(self._candidates)}
        self._ratios = np.full((len(self._candidates), len(costs)), math.inf)
        for column, (of, winner) in enumerate(zip(costs, self._winners, strict=True)):
            if winner is not None:
                ratios = np.array([*of.values()]) / of[winner]
                # The hair's breadth lets a winner prevail over its equals.
                self._ratios[[self._rows[params] for params in of], column] = np.maximum(ratios, 1 + 1e-9)
                self._ratios[self._rows[winner], column] = 1

    def of(self, configuration: Configuration) -> list[float]:
        """Infinite where it has no valid time."""
        return self._ratios[self._rows[configuration]].tolist()

    def best(self, count: int) -> Choice:
        """At most `count` configurations that serve the most workloads, and then lose least."""
        if len(set(self._winners) - {None}) <= count:
            losses = [math.inf if winner is None else 0.0 for winner in self._winners]
            return Choice(tuple(self._winners), tuple(losses), max(losses))
        rows = np.array(best_subset(self._ratios, self._weights, count))
        ratios, chosen = self._ratios[rows].min(axis=0), rows[self._ratios[rows].argmin(axis=0)]
        losses = (ratios - 1).tolist()
        served_by = tuple(
            self._candidates[row] if loss < math.inf else None
            for row, loss in zip(chosen, losses, strict=True)
        )
        return Choice(served_by, tuple(losses), weighted_loss(losses, self._weights))


def weighted_loss(losses: Sequence[float], weights: Sequence[float]) -> float:
    if math.inf in losses:
        return math.inf
    weights = weights if any(weights) else [1.0] * len(losses)
    mean = weighted_mean([(weight, 1 + loss) for weight, loss in zip(weights, losses, strict=True)])
    return (mean or 1.0) - 1


def best_subset(ratios: np.ndarray, weights: Sequence[float], count: int) -> list[int]:
    """The rows that minimise the weighted geometric mean of each column's least ratio.

    `ratios` has a row a configuration and a column a workload, and is infinite where one cannot be used.
    """
    # Covering a workload comes first, even one of no weight.
    usable = np.isfinite(ratios)
    costs = np.where(usable, np.log(np.where(usable, ratios, 1)) * weights / sum(weights), _UNUSABLE)
    if count > 1 and (rows := _contenders(costs, count)):
        return [rows[place] for place in _best_of_all(costs[rows], min(count, len(rows)))]
    return _best_by_swaps(costs, count)


def _contenders(costs: np.ndarray, count: int) -> list[int] | None:
    """The rows that no other equals or beats on every workload; None if they have too many subsets."""
    kept: list[int] = []
    cells = 0
    for row in np.argsort(costs.sum(axis=1), kind="stable").tolist():
        if not (costs[kept] <= costs[row]).all(axis=1).any():
            kept.append(row)
        cells += len(kept) * costs.shape[1]
        steps, subsets = math.comb(len(kept), count - 1), math.comb(len(kept), count)
        if steps > _EXHAUSTIVE_UP_TO or cells + subsets * costs.shape[1] > _CELLS_UP_TO:
            return None
    return sorted(kept)


def _best_of_all(costs: np.ndarray, count: int) -> list[int]:
    def completed(rows: tuple[int, ...]) -> tuple[float, list[int]]:
        after = max(rows, default=-1) + 1
        totals = np.minimum(costs[after:], costs[list(rows)].min(axis=0, initial=_UNUSABLE)).sum(axis=1)
        return float(totals.min()), [*rows, after + int(totals.argmin())]

    return min(map(completed, itertools.combinations(range(len(costs) - 1), count - 1)))[1]


def _best_by_swaps(costs: np.ndarray, count: int) -> list[int]:
    def best_addition(rows: list[int]) -> tuple[float, int]:
        totals = np.minimum(costs, costs[rows].min(axis=0, initial=_UNUSABLE)).sum(axis=1)
        return float(totals.min()), int(totals.argmin())

    chosen: list[int] = []
    for _ in range(count):
        total, row = best_addition(chosen)
        chosen.append(row)
    unchanged = 0
    while unchanged < count:  # Swaps each in turn for the best there is, until none gains.
        swapped, row = best_addition(chosen[1:])
        unchanged = 0 if swapped < total - 1e-12 else unchanged + 1
        chosen, total = [*chosen[1:], chosen[0] if unchanged else row], min(total, swapped)
    return chosen
