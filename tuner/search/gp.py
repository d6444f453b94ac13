"""The model-based search: it measures next what a Gaussian process expects to improve most on the best."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from tuner.problem.space import Row, Space
from tuner.records.measurement import Measurement
from tuner.search.acquisition import MAX_KNOWN, RELATIVE, STANDARDIZED, Acquisition, Pool
from tuner.search.base import Search
from tuner.search.builds import Builds
from tuner.search.estimate import Estimate
from tuner.search.features import Features, Kind
from tuner.search.hints import hint_of
from tuner.search.model import Model, Points
from tuner.system.blas import one_thread

INITIAL_POINTS = 7
"""Without hints, this many configurations are spread over the space before the model takes over."""
UNHINTED_EVERY = 4
"""Every fourth proposal ignores the hints, which bounds the harm of misleading ones."""
WHOLE_POOL = 40_000
"""Up to this many legal rows, all are scored for each proposal."""
SAMPLED_POOL = 4_000
"""Of a larger space, the pool takes this many random rows, and as many of each kind of neighbour."""
RENEW_EVERY = 10
HINTS_WITH_ESTIMATE = 3
HINT_SHARE = 0.3
"""An estimate knows the workload, which other studies do not. So fewer of them steer, and less."""
FIT_EVERY_WITH_ESTIMATE = 3
"""One result changes little of such a model, and fitting it for each would keep 16 compilers waiting."""
NON_POWER_COST = 0.85
"""What a size that is no power of two adds to the prior mean, in standard deviations."""
EXTREME_PRODUCT_COST = 2.0
"""The same for products of sizes, by their squared distance from the middle of their range."""
INITIAL_NON_POWER_PENALTY = 2.5
INITIAL_EXTREME_SIZE_PENALTY = 4.0
"""How much the initial points avoid such sizes. Sharing one value with an earlier point costs 1."""


class GPSearch(Search):
    """Bayesian optimisation with a Gaussian process, by expected improvement.

    `related` holds the measurements of other studies of the same kernel, the nearest first. They and the
    spec's estimate are the hints of one model. A second, plain model does without.
    """

    def __init__(self, space: Space, seed: int, related: Sequence[Sequence[Measurement]] = ()) -> None:
        super().__init__(space, seed)
        self._features = Features(space)
        self._estimate = Estimate.of_space(space, self.random)
        # Lazily, since each hint fits a model of its own.
        hints = (hint_of(study, space, self._features) for study in related)
        most_hints = HINTS_WITH_ESTIMATE if self._estimate else None
        with one_thread():
            self._hints = list(islice(filter(None, hints), most_hints))
        self._times: dict[Row, float] = {}
        """Of every row that is taken; NaN while it is being measured."""
        self._builds = Builds(space, self._features)
        for study in reversed(related):  # The nearest comes last, so that its builds replace the others'.
            self._builds.note(study)
        kinds = np.append(self._features.kinds, Builds.kinds)
        if self._estimate:
            hinted = Model(kinds, len(self._hints) + 1, has_estimate=True)
        else:
            hinted = Model(kinds, len(self._hints))
        if self._hints:
            hinted.start_from([hint.model for hint in self._hints])
        fit_every = FIT_EVERY_WITH_ESTIMATE if self._estimate else 1
        self._plain = Acquisition(Model(kinds, 0), self._plain_points, STANDARDIZED, self._builds, fit_every)
        self._hinted = Acquisition(hinted, self._hinted_points, RELATIVE, self._builds, fit_every)
        self._pool: Pool | None = None
        self._taken_when_pooled = 0
        self._best_when_pooled = math.inf

    def take(self, row: Row) -> None:
        super().take(row)
        self._times[row] = np.nan
        if self._pool:
            self._pool.take(row)

    def observe(self, measurement: Measurement) -> None:
        super().observe(measurement)
        self._builds.note([measurement])

    def learn(self, row: Row, time_ms: float) -> None:
        self._times[row] = time_ms

    def choose(self) -> Row | None:
        with one_thread():
            pool = self._current_pool()
            if not pool.free.any():
                return self.random_row()
            count = len(self.taken)
            can_learn = len(self._finished_times()) >= 3
            has_hints = self._hints or self._estimate
            ignores_hints = can_learn and count > 3 and count % UNHINTED_EVERY == 0
            if has_hints and not ignores_hints:
                scores = self._hinted.scores(pool, self._times)
            elif can_learn and count >= INITIAL_POINTS:
                scores = self._plain.scores(pool, self._times)
            else:
                scores = self._initial_scores(pool)
            best = np.where(pool.free, scores, -np.inf).argmax()
            return tuple(pool.rows[best].tolist())

    def _finished_times(self) -> list[float]:
        return [time for time in self._times.values() if not math.isnan(time)]

    def _initial_scores(self, pool: Pool) -> np.ndarray:
        """Scores for the initial design, which spreads points over the space without a model.

        Among a random few rows, it favours those of usual sizes that share the fewest values with taken ones.
        """
        few = self.random.permutation(np.flatnonzero(pool.free))[:200]
        rows = pool.rows[few]
        features = self._features
        scores = np.full(len(pool.rows), -np.inf)
        scores[few] = (
            self.random.random(len(few))
            - sum((rows == row).sum(axis=1) ** 2 for row in self.taken)
            - INITIAL_NON_POWER_PENALTY * features.non_powers(rows)
            - INITIAL_EXTREME_SIZE_PENALTY * features.extremeness(pool.matrix[:, few], Kind.SIZE)
        )
        return scores

    def _plain_points(self, pool: Pool) -> Points:
        prior_mean = self._prior_mean(pool.rows, pool.matrix) - self._average_prior_mean
        no_hints = pool.matrix[:0]
        return Points(pool.matrix, no_hints, prior_mean.astype(np.float32))

    def _prior_mean(self, rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        """The plain model's prior mean before centring: higher for non-powers of two and extreme products."""
        features = self._features
        products = (features.kinds == Kind.PRODUCT).sum()
        extremeness = features.extremeness(matrix, Kind.PRODUCT) / max(products, 1)
        return NON_POWER_COST * features.non_powers(rows) + EXTREME_PRODUCT_COST * extremeness

    @cached_property
    def _average_prior_mean(self) -> float:
        return float(self._prior_mean(self._features.sample, self._features.sample_matrix).mean())

    def _hinted_points(self, pool: Pool) -> Points:
        hints = [hint.of(pool.index, pool.matrix) for hint in self._hints]
        if self._estimate:
            estimated = self._estimate.of(pool.rows)
            weakened = [HINT_SHARE * hint for hint in hints]
            return Points(pool.matrix, np.array([estimated, *weakened]), estimated)
        return Points.with_hints(pool.matrix, np.array(hints, np.float32))

    def _current_pool(self) -> Pool:
        """The rows to score: all legal ones, or of a large space a selection that is renewed now and then."""
        space = self.space
        if space.listed is not None and len(space.listed) <= WHOLE_POOL:
            self._pool = self._pool or Pool(space.listed, self._features, self.taken)
            return self._pool
        best = min(self._finished_times(), default=math.inf)
        age = len(self.taken) - self._taken_when_pooled
        if self._estimate:
            is_stale = age >= 3 * RENEW_EVERY  # An estimate's leaders hold most gains already.
        else:
            is_stale = age >= RENEW_EVERY or best < self._best_when_pooled
        if not self._pool or is_stale:
            self._pool = Pool(self._promising_rows(), self._features, self.taken)
            self._taken_when_pooled = len(self.taken)
            self._best_when_pooled = best
        return self._pool

    def _promising_rows(self) -> np.ndarray:
        """The neighbours of the fastest rows, what the hints favour, a random sample and the latest taken."""
        space = self.space
        valid = [row for row, time in self._times.items() if time < np.inf]
        leaders = sorted(valid, key=self._times.__getitem__)
        beside_best = self.random.permutation(space.neighbours(leaders[:1]))[:30]
        one_step = space.neighbours(leaders[:10])
        two_steps = space.neighbours(beside_best)
        parts = [self.random.permutation(rows)[:SAMPLED_POOL] for rows in (one_step, two_steps)]
        parts += [hint.leaders(200) for hint in self._hints]
        if self._estimate:
            parts.append(self._estimate.leaders)
        parts.append(space.sample(self.random, SAMPLED_POOL // 8 if self._estimate else SAMPLED_POOL))
        parts.append(space.array(list(self._times)[-MAX_KNOWN:]))
        return np.unique(np.vstack(parts), axis=0)
