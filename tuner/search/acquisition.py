"""Scores the configurations that `gp` may choose among, by their expected improvement under one model."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tuner.problem.space import Row
from tuner.search.builds import Builds
from tuner.search.features import Features
from tuner.search.model import Model, Points, Posterior

MAX_KNOWN = 300
"""The most points that a posterior is built from."""
MAX_FITTED = 120
"""The most points that hyperparameters are fitted to."""
REFIT_AFTER = 36
"""With this many points, the model is fitted for every other one, and then ever more rarely."""
SLOW_QUANTILE = 0.7


@dataclass(frozen=True)
class ValueTransform:
    """How times become the values that a model is fitted to."""

    of_logs: Callable[[np.ndarray], np.ndarray]
    spill_cost: float
    """What a heavy spill adds to the prior mean, in the units of those values."""


class Pool:
    """The rows among which the next is chosen."""

    def __init__(self, rows: np.ndarray, features: Features, taken: set[Row]) -> None:
        self.rows = rows
        self.features = features
        self.matrix = features.of(rows)
        self.index = {row: position for position, row in enumerate(map(tuple, rows.tolist()))}
        self.free = np.array([row not in taken for row in self.index], bool)

    def take(self, row: Row) -> None:
        if row in self.index:
            self.free[self.index[row]] = False


class Acquisition:
    """The acquisition function of one model, kept up to date as results come in.

    Fitting is costly, so between fits new points are only added to the posterior. `encode` gives a pool's
    points, without the features of `builds`. Two fits are at least `fit_every` points apart.
    """

    def __init__(
        self,
        model: Model,
        encode: Callable[[Pool], Points],
        transform: ValueTransform,
        builds: Builds,
        fit_every: int,
    ) -> None:
        self._model = model
        self._encode = encode
        self._transform = transform
        self._builds = builds
        self._fit_every = fit_every
        self._pool: Pool | None = None
        self._known: list[Row] = []
        self._seen = 0
        self._refit_at = 0

    def scores(self, pool: Pool, times: dict[Row, float]) -> np.ndarray:
        """A score for each row of the pool; the highest is best to measure next.

        `times` has every row that is taken, oldest first, with NaN for one that is still being measured.
        """
        is_new_pool = pool is not self._pool
        if is_new_pool:
            self._pool = pool
            self._encoded = self._encode(pool)
        if not times:
            return -self._with_builds(pool, self._encoded).prior_mean
        if is_new_pool or len(times) >= self._refit_at:
            self._candidates = self._with_builds(pool, self._encoded)
            self._rebuild(pool, times)
        for row in list(times)[self._seen :]:
            self._posterior.add(self._points(pool, [row]))
            self._known.append(row)
        self._seen = len(times)
        return self._posterior.expected_improvement(self._values(times))

    def _rebuild(self, pool: Pool, times: dict[Row, float]) -> None:
        """Builds the posterior anew, after fitting the model if a fit is due."""
        rows = list(times)
        if len(rows) > MAX_KNOWN:  # The best, and the latest.
            latest = rows[-MAX_KNOWN // 3 :]
            rows = sorted(rows[: -len(latest)], key=lambda row: np.nan_to_num(times[row], nan=-np.inf))
            rows = rows[: MAX_KNOWN - len(latest)] + latest
        self._known = rows
        self._seen = len(times)
        known = self._points(pool, rows)
        values = self._values(times)
        if len(times) >= self._refit_at:
            between = max(int((len(rows) / REFIT_AFTER) ** 2) + 1, self._fit_every)
            self._refit_at = len(times) + min(between, MAX_KNOWN // 6)
            done = np.flatnonzero(~np.isnan(values))
            if len(done):
                stride = math.ceil(len(done) / MAX_FITTED)
                done = done[::stride]
                self._model.fit(known[done], values[done])
        self._posterior = Posterior(self._model, known, self._candidates, self._refit_at - len(times))

    def _points(self, pool: Pool, rows: list[Row]) -> Points:
        """The points of `rows`, which need not be in the pool."""
        if all(row in pool.index for row in rows):
            return self._candidates[[pool.index[row] for row in rows]]
        others = Pool(np.array(rows), pool.features, set())
        return self._with_builds(others, self._encode(others))

    def _with_builds(self, pool: Pool, points: Points) -> Points:
        """`points`, with registers and spills as two more features, and spills added to the prior mean."""
        registers, spills = self._builds.of(pool.index, pool.matrix)
        prior_mean = points.prior_mean + np.float32(self._transform.spill_cost) * spills
        return Points(np.vstack([points.features, registers, spills]), points.hints, prior_mean)

    def _values(self, times: dict[Row, float]) -> np.ndarray:
        """The known rows' times, transformed for the model. NaN stays NaN."""
        values = np.array([times[row] for row in self._known])
        valid = values[np.isfinite(values)]
        if not len(valid):
            return np.where(np.isnan(values), np.nan, 0.0)
        if (valid > 0).all() or (valid < 0).all():  # Times always are; a caller's own objective may not be.
            values = np.where(np.isfinite(values), np.sign(values) * np.log(np.abs(values)), values)
        return self._transform.of_logs(values)


def _above_best(logs: np.ndarray, quantile: float, at_least: float) -> tuple[np.ndarray, float]:
    """Each log time's excess over the best, and the excess from which on a time counts as slow.

    A failure's excess is infinite.
    """
    valid = logs[np.isfinite(logs)]
    return logs - valid.min(), max(float(np.quantile(valid, quantile) - valid.min()), at_least)


def _standardized(logs: np.ndarray) -> np.ndarray:
    """Values much like the negated speed, with mean 0 and variance 1. How slow the slow are hardly counts."""
    excess, level = _above_best(logs, SLOW_QUANTILE, 0.01)
    values = -np.exp(-np.minimum(excess, 4 * level) / max(level**0.4, level / 2))
    return (values - np.nanmean(values)) / (np.nanstd(values) or 1)


def _relative(logs: np.ndarray) -> np.ndarray:
    """Log times over the best, capped as hints are. A failure is a little worse than the slow ones."""
    excess, level = _above_best(logs, 0.5, 0.3)
    return np.where(np.isposinf(excess), 1.2 * level, np.minimum(excess, level))


STANDARDIZED = ValueTransform(_standardized, spill_cost=1.0)
RELATIVE = ValueTransform(_relative, spill_cost=0.15)
