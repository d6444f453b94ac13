"""What the spec's `estimate` says about configurations before any is measured."""

from typing import Self

import numpy as np

from tuner.problem.space import Space

LEVEL = 0.7
"""The logarithm of the ratio to the best at which it levels off: beyond twice as slow, it hardly matters."""
_SAMPLED = 200_000


class Estimate:
    def __init__(self, space: Space, rows: np.ndarray, times: np.ndarray) -> None:
        self._space, self._least = space, np.nanmin(times)
        self._ranked = rows[np.argsort(times, kind="stable")]

    @classmethod
    def of_space(cls, space: Space, random: np.random.Generator) -> Self | None:
        """None where the spec has none, or none that is a positive number anywhere."""
        if not space.estimates:
            return None
        rows = space.sample(random, space.size or _SAMPLED)
        times = _times(space, rows)
        return None if np.isnan(times).all() else cls(space, rows, times)

    def leaders(self, count: int) -> np.ndarray:
        return self._ranked[:count]

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The logarithm of each one's time over the best. One without an estimate counts as middling."""
        logs = np.log(_times(self._space, rows) / self._least)
        return np.nan_to_num(LEVEL * np.tanh(logs / LEVEL), nan=LEVEL / 3).astype(np.float32)


def _times(space: Space, rows: np.ndarray) -> np.ndarray:
    """For each row, by the first formula that gives a positive number."""
    times = np.full(len(rows), np.nan)
    for estimate in reversed(space.estimates):
        own = space.evaluate(estimate, rows)
        times = np.where(own > 0, own, times)
    return times
