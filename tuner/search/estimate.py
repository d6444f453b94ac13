"""What the spec's `estimate` says about configurations before any is measured."""

from typing import Self

import numpy as np

from tuner.problem.space import Space

LEVEL = 0.7
"""The logarithm of the ratio to the best at which it levels off: beyond twice as slow, it hardly matters."""
LEADERS = 4_000
_SAMPLED = 200_000


class Estimate:
    """The spec's `estimate` as a prior mean for the model. `least` is the lowest time that it gives."""

    def __init__(self, space: Space, leaders: np.ndarray, least: float) -> None:
        self._space = space
        self._least = least
        self.leaders = leaders
        """The rows that it favours most, the best first."""

    @classmethod
    def of_space(cls, space: Space, random: np.random.Generator) -> Self | None:
        """The space's estimate; None if the spec has none, or none that is a positive number anywhere."""
        if not space.estimates:
            return None
        rows = space.sample(random, _SAMPLED) if space.listed is None else space.listed
        times = _times(space, rows)
        if np.isnan(times).all():
            return None
        best = random.permutation(np.argpartition(times, min(LEADERS, len(times) - 1))[:LEADERS])
        best = best[np.argsort(times[best], kind="stable")]
        return cls(space, rows[best], times[best[0]])

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The logarithm of each one's time over the best. One without an estimate counts as middling."""
        logs = np.log(_times(self._space, rows) / self._least)
        return np.nan_to_num(LEVEL * np.tanh(logs / LEVEL), nan=LEVEL / 3).astype(np.float32)


def _times(space: Space, rows: np.ndarray) -> np.ndarray:
    """Each row's estimated time, by the first formula that gives a positive number; NaN if none does."""
    times = np.full(len(rows), np.nan)
    for estimate in reversed(space.estimates):
        own = space.evaluate(estimate, rows)
        times = np.where(own > 0, own, times)
    return times
