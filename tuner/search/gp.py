"""The model-based search: it measures next what a Gaussian process expects to improve most on the best."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice

import numpy as np
from threadpoolctl import ThreadpoolController

from tuner.problem.space import Row, Space
from tuner.records.measurement import Measurement
from tuner.search.base import Search
from tuner.search.estimate import Estimate
from tuner.search.features import Features, Kind
from tuner.search.hints import hint_of
from tuner.search.model import Model, Points, Posterior

SPREAD_OUT = 7
"""Without hints, this many configurations are spread over the space before the model takes over."""
UNHINTED_EVERY = 4
"""Every fourth proposal ignores the hints, which bounds the harm of misleading ones."""
WHOLE_POOL, SAMPLED_POOL = 40_000, 4_000
RENEW_EVERY = 10
HINTS_BESIDE_ESTIMATE, HINT_SHARE = 3, 0.3
"""An estimate knows the workload, which other studies do not. So fewer of them steer, and less."""
MAX_KNOWN, MAX_FITTED = 300, 120
REFIT_AFTER = 36
"""With this many points, the model is fitted for every other one, and then ever more rarely."""
SLOW_QUANTILE = 0.7
ODD_SIZE_COST, EXTREME_PRODUCT_COST = 0.85, 2.0
"""How much worse such configurations are first taken to be, in standard deviations."""
ODD_SIZE_SHYNESS, EXTREME_SIZE_SHYNESS = 2.5, 4.0
"""How much the first few avoid them, against sharing a value with an earlier one."""


class GPSearch(Search):
    """`related` holds the measurements of other studies of the same kernel."""

    def __init__(self, space: Space, seed: int, related: Sequence[Sequence[Measurement]] = ()) -> None:
        super().__init__(space, seed)
        self._features = Features(space)
        self._blas = ThreadpoolController()
        self._estimate = Estimate.of_space(space, self.random)
        hints = (hint for study in related if (hint := hint_of(study, space, self._features)))
        with self._blas.limit(limits=1, user_api="blas"):
            self._hints = list(islice(hints, HINTS_BESIDE_ESTIMATE if self._estimate else None))
        self._times: dict[Row, float] = {}
        """Of every row that is taken; NaN while it is being measured."""
        self._plain = _Adviser(Model(self._features.kinds, 0), self._plain_points, _standardized)
        hinted = Model(self._features.kinds, len(self._hints) + bool(self._estimate), bool(self._estimate))
        if self._hints:
            hinted.start_from([hint.model for hint in self._hints])
        self._hinted = _Adviser(hinted, self._hinted_points, _relative)
        self._pool: _Pool | None = None
        self._pooled_at = (0, np.inf)

    def take(self, row: Row) -> None:
        super().take(row)
        self._times[row] = np.nan
        if self._pool:
            self._pool.take(row)

    def learn(self, row: Row, time_ms: float) -> None:
        self._times[row] = time_ms

    def choose(self) -> Row | None:
        # The matrices are small, and the compilers need the cores.
        with self._blas.limit(limits=1, user_api="blas"):
            pool, count = self._current_pool(), len(self.taken)
            if not pool.free.any():
                return self.random_row()
            can_learn = sum(time == time for time in self._times.values()) >= 3
            is_hinted = self._hints or self._estimate
            if is_hinted and not (can_learn and count > 3 and count % UNHINTED_EVERY == 0):
                scores = self._hinted.scores(pool, self._times)
            elif can_learn and count >= SPREAD_OUT:
                scores = self._plain.scores(pool, self._times)
            else:
                scores = self._unlikeness(pool)
            return tuple(pool.rows[np.where(pool.free, scores, -np.inf).argmax()].tolist())

    def _unlikeness(self, pool: "_Pool") -> np.ndarray:
        """Among a random few, favours usual ones that share the fewest values with what is taken."""
        few = self.random.permutation(np.flatnonzero(pool.free))[:200]
        rows, features, scores = pool.rows[few], self._features, np.full(len(pool.rows), -np.inf)
        scores[few] = (
            self.random.random(len(few))
            - sum((rows == row).sum(axis=1) ** 2 for row in self.taken)
            - ODD_SIZE_SHYNESS * features.odd_sizes(rows)
            - EXTREME_SIZE_SHYNESS * features.extremeness(pool.lines[:, few], Kind.SIZE)
        )
        return scores

    def _plain_points(self, pool: "_Pool") -> Points:
        guess = self._first_guess(pool.rows, pool.lines) - self._usual_guess
        return Points(pool.lines, pool.lines[:0], guess.astype(np.float32))

    def _first_guess(self, rows: np.ndarray, lines: np.ndarray) -> np.ndarray:
        features = self._features
        extremeness = features.extremeness(lines, Kind.PRODUCT) / max(
            (features.kinds == Kind.PRODUCT).sum(), 1
        )
        return ODD_SIZE_COST * features.odd_sizes(rows) + EXTREME_PRODUCT_COST * extremeness

    @cached_property
    def _usual_guess(self) -> float:
        return float(self._first_guess(self._features.sample, self._features.sample_lines).mean())

    def _hinted_points(self, pool: "_Pool") -> Points:
        hints = [hint.of(pool.index, pool.lines) for hint in self._hints]
        if self._estimate:
            guess = self._estimate.of(pool.rows)
            return Points(pool.lines, np.array([guess, *(HINT_SHARE * hint for hint in hints)]), guess)
        return Points.with_hints(pool.lines, np.array(hints, np.float32))

    def _current_pool(self) -> "_Pool":
        """All legal rows; or of a large space a sample and the leaders' neighbours, renewed now and then."""
        space = self.space
        if space.listed is not None and len(space.listed) <= WHOLE_POOL:
            self._pool = self._pool or _Pool(space.listed, self._features, self.taken)
            return self._pool
        best = min((time for time in self._times.values() if time == time), default=np.inf)
        age, has_gained = len(self.taken) - self._pooled_at[0], best < self._pooled_at[1]
        # An estimate's leaders hold most gains already.
        if not self._pool or (age >= 3 * RENEW_EVERY if self._estimate else age >= RENEW_EVERY or has_gained):
            leaders = sorted(
                (row for row, time in self._times.items() if time < np.inf), key=self._times.__getitem__
            )
            second = self.random.permutation(space.neighbours(leaders[:1]))[:30]
            near = [space.neighbours(leaders[:10]), space.neighbours(second)]
            rows = [self.random.permutation(rows)[:SAMPLED_POOL] for rows in near]
            rows += [hint.leaders(200) for hint in self._hints]
            if self._estimate:
                rows.append(self._estimate.leaders(SAMPLED_POOL))
            rows.append(space.sample(self.random, SAMPLED_POOL // (8 if self._estimate else 1)))
            rows.append(space.array(list(self._times)[-MAX_KNOWN:]))
            self._pool = _Pool(np.unique(np.vstack(rows), axis=0), self._features, self.taken)
            self._pooled_at = len(self.taken), best
        return self._pool


class _Pool:
    """The rows among which the next is chosen."""

    def __init__(self, rows: np.ndarray, features: Features, taken: set[Row]) -> None:
        self.rows, self.features, self.lines = rows, features, features.of(rows)
        self.index = {row: position for position, row in enumerate(map(tuple, rows.tolist()))}
        self.free = np.array([row not in taken for row in self.index], bool)

    def take(self, row: Row) -> None:
        if row in self.index:
            self.free[self.index[row]] = False


class _Adviser:
    """One model's view of the pool. Between fits, which are costly, points are only added."""

    def __init__(
        self, model: Model, encode: Callable[[_Pool], Points], scale: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self._model, self._encode, self._scale = model, encode, scale
        self._pool: _Pool | None = None
        self._known: list[Row] = []
        self._seen = self._refit_at = 0

    def scores(self, pool: _Pool, times: dict[Row, float]) -> np.ndarray:
        moved = pool is not self._pool
        if moved:
            self._pool, self._candidates = pool, self._encode(pool)
        if not times:
            return -self._candidates.guess
        if moved or len(times) >= self._refit_at:
            self._rebuild(pool, times)
        for row in list(times)[self._seen :]:
            self._posterior.add(self._points(pool, [row]))
            self._known.append(row)
        self._seen = len(times)
        return self._posterior.expected_improvement(self._values(times))

    def _rebuild(self, pool: _Pool, times: dict[Row, float]) -> None:
        rows = list(times)
        if len(rows) > MAX_KNOWN:  # The best, and the latest.
            latest = rows[-MAX_KNOWN // 3 :]
            rows = sorted(rows[: -len(latest)], key=lambda row: np.nan_to_num(times[row], nan=-np.inf))
            rows = rows[: MAX_KNOWN - len(latest)] + latest
        self._known, self._seen = rows, len(times)
        known, values = self._points(pool, rows), self._values(times)
        if len(times) >= self._refit_at:
            self._refit_at = len(times) + min(int((len(rows) / REFIT_AFTER) ** 2) + 1, MAX_KNOWN // 6)
            if len(done := np.flatnonzero(~np.isnan(values))):
                done = done[:: -(-len(done) // MAX_FITTED)]
                self._model.fit(known[done], values[done])
        self._posterior = Posterior(self._model, known, self._candidates, self._refit_at - len(times))

    def _points(self, pool: _Pool, rows: list[Row]) -> Points:
        if all(row in pool.index for row in rows):
            return self._candidates[[pool.index[row] for row in rows]]
        return self._encode(_Pool(np.array(rows), pool.features, set()))

    def _values(self, times: dict[Row, float]) -> np.ndarray:
        values = np.array([times[row] for row in self._known])
        valid = values[np.isfinite(values)]
        if not len(valid):
            return np.where(np.isnan(values), np.nan, 0.0)
        if (valid > 0).all() or (valid < 0).all():  # Times always are; a caller's own objective may not be.
            values = np.where(np.isfinite(values), np.sign(values) * np.log(np.abs(values)), values)
        return self._scale(values)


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
