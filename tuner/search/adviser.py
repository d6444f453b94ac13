"""Scores the configurations that `gp` may choose among, by one model."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tuner.problem.space import Row
from tuner.search.builds import Builds
from tuner.search.features import Features
from tuner.search.model import Model, Points, Posterior

MAX_KNOWN, MAX_FITTED = 300, 120
REFIT_AFTER = 36
"""With this many points, the model is fitted for every other one, and then ever more rarely."""
SLOW_QUANTILE = 0.7


@dataclass(frozen=True)
class Scale:
    """What a model's values mean."""

    of_logs: Callable[[np.ndarray], np.ndarray]
    spill_cost: float
    """How much worse a heavy spill is first taken to be."""


class Pool:
    """The rows among which the next is chosen."""

    def __init__(self, rows: np.ndarray, features: Features, taken: set[Row]) -> None:
        self.rows, self.features, self.lines = rows, features, features.of(rows)
        self.index = {row: position for position, row in enumerate(map(tuple, rows.tolist()))}
        self.free = np.array([row not in taken for row in self.index], bool)

    def take(self, row: Row) -> None:
        if row in self.index:
            self.free[self.index[row]] = False


class Adviser:
    """One model's view of the pool. Between fits, which are costly, points are only added."""

    def __init__(
        self, model: Model, encode: Callable[[Pool], Points], scale: Scale, builds: Builds, fit_every: int
    ) -> None:
        self._model, self._encode, self._scale = model, encode, scale
        self._builds, self._fit_every = builds, fit_every
        self._pool: Pool | None = None
        self._known: list[Row] = []
        self._seen = self._refit_at = 0

    def scores(self, pool: Pool, times: dict[Row, float]) -> np.ndarray:
        moved = pool is not self._pool
        if moved:
            self._pool, self._encoded = pool, self._encode(pool)
        if not times:
            return -self._with_builds(pool, self._encoded).guess
        if moved or len(times) >= self._refit_at:
            self._candidates = self._with_builds(pool, self._encoded)
            self._rebuild(pool, times)
        for row in list(times)[self._seen :]:
            self._posterior.add(self._points(pool, [row]))
            self._known.append(row)
        self._seen = len(times)
        return self._posterior.expected_improvement(self._values(times))

    def _rebuild(self, pool: Pool, times: dict[Row, float]) -> None:
        rows = list(times)
        if len(rows) > MAX_KNOWN:  # The best, and the latest.
            latest = rows[-MAX_KNOWN // 3 :]
            rows = sorted(rows[: -len(latest)], key=lambda row: np.nan_to_num(times[row], nan=-np.inf))
            rows = rows[: MAX_KNOWN - len(latest)] + latest
        self._known, self._seen = rows, len(times)
        known, values = self._points(pool, rows), self._values(times)
        if len(times) >= self._refit_at:
            between = max(int((len(rows) / REFIT_AFTER) ** 2) + 1, self._fit_every)
            self._refit_at = len(times) + min(between, MAX_KNOWN // 6)
            if len(done := np.flatnonzero(~np.isnan(values))):
                done = done[:: -(-len(done) // MAX_FITTED)]
                self._model.fit(known[done], values[done])
        self._posterior = Posterior(self._model, known, self._candidates, self._refit_at - len(times))

    def _points(self, pool: Pool, rows: list[Row]) -> Points:
        if all(row in pool.index for row in rows):
            return self._candidates[[pool.index[row] for row in rows]]
        others = Pool(np.array(rows), pool.features, set())
        return self._with_builds(others, self._encode(others))

    def _with_builds(self, pool: Pool, points: Points) -> Points:
        registers, spills = self._builds.of(pool.index, pool.lines)
        guess = points.guess + np.float32(self._scale.spill_cost) * spills
        return Points(np.vstack([points.features, registers, spills]), points.hints, guess)

    def _values(self, times: dict[Row, float]) -> np.ndarray:
        values = np.array([times[row] for row in self._known])
        valid = values[np.isfinite(values)]
        if not len(valid):
            return np.where(np.isnan(values), np.nan, 0.0)
        if (valid > 0).all() or (valid < 0).all():  # Times always are; a caller's own objective may not be.
            values = np.where(np.isfinite(values), np.sign(values) * np.log(np.abs(values)), values)
        return self._scale.of_logs(values)


def _above_best(logs: np.ndarray, quantile: float, at_least: float) -> tuple[np.ndarray, float]:
    """With the level from which on one counts as slow. A failure is infinite."""
    valid = logs[np.isfinite(logs)]
    return logs - valid.min(), max(float(np.quantile(valid, quantile) - valid.min()), at_least)


def _standardized(logs: np.ndarray) -> np.ndarray:
    """Much like the speed: how slow the slow ones are hardly matters."""
    excess, level = _above_best(logs, SLOW_QUANTILE, 0.01)
    values = -np.exp(-np.minimum(excess, 4 * level) / max(level**0.4, level / 2))
    return (values - np.nanmean(values)) / (np.nanstd(values) or 1)


def _relative(logs: np.ndarray) -> np.ndarray:
    """On the hints' own scale. Failures are a little worse than the slow ones."""
    excess, level = _above_best(logs, 0.5, 0.3)
    return np.where(np.isposinf(excess), 1.2 * level, np.minimum(excess, level))


STANDARDIZED, RELATIVE = Scale(_standardized, 1.0), Scale(_relative, 0.15)
