"""The model-based search: it measures next what a Gaussian process expects to improve most on the best."""

from collections.abc import Sequence
from functools import cached_property
from itertools import islice

import numpy as np

from tuner.problem.space import Row, Space
from tuner.records.measurement import Measurement
from tuner.search.adviser import MAX_KNOWN, RELATIVE, STANDARDIZED, Adviser, Pool
from tuner.search.base import Search
from tuner.search.builds import Builds
from tuner.search.estimate import Estimate
from tuner.search.features import Features, Kind
from tuner.search.hints import hint_of
from tuner.search.model import Model, Points
from tuner.system.blas import one_thread

SPREAD_OUT = 7
"""Without hints, this many configurations are spread over the space before the model takes over."""
UNHINTED_EVERY = 4
"""Every fourth proposal ignores the hints, which bounds the harm of misleading ones."""
WHOLE_POOL, SAMPLED_POOL = 40_000, 4_000
RENEW_EVERY = 10
HINTS_BESIDE_ESTIMATE, HINT_SHARE = 3, 0.3
"""An estimate knows the workload, which other studies do not. So fewer of them steer, and less."""
FIT_EVERY_BESIDE_ESTIMATE = 3
"""One result changes little of such a model, and fitting it for each would keep 16 compilers waiting."""
ODD_SIZE_COST, EXTREME_PRODUCT_COST = 0.85, 2.0
"""How much worse such configurations are first taken to be, in standard deviations."""
ODD_SIZE_SHYNESS, EXTREME_SIZE_SHYNESS = 2.5, 4.0
"""How much the first few avoid them, against sharing a value with an earlier one."""


class GPSearch(Search):
    """`related` holds the measurements of other studies of the same kernel."""

    def __init__(self, space: Space, seed: int, related: Sequence[Sequence[Measurement]] = ()) -> None:
        super().__init__(space, seed)
        self._features = Features(space)
        self._estimate = Estimate.of_space(space, self.random)
        hints = (hint for study in related if (hint := hint_of(study, space, self._features)))
        with one_thread():
            self._hints = list(islice(hints, HINTS_BESIDE_ESTIMATE if self._estimate else None))
        self._times: dict[Row, float] = {}
        """Of every row that is taken; NaN while it is being measured."""
        self._builds = Builds(space, self._features)
        for study in reversed(related):  # The nearest has the last word.
            self._builds.note(study)
        kinds = np.append(self._features.kinds, Builds.kinds)
        hinted = Model(kinds, len(self._hints) + bool(self._estimate), bool(self._estimate))
        if self._hints:
            hinted.start_from([hint.model for hint in self._hints])
        common = self._builds, FIT_EVERY_BESIDE_ESTIMATE if self._estimate else 1
        self._plain = Adviser(Model(kinds, 0), self._plain_points, STANDARDIZED, *common)
        self._hinted = Adviser(hinted, self._hinted_points, RELATIVE, *common)
        self._pool: Pool | None = None
        self._pooled_at = (0, np.inf)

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

    def _unlikeness(self, pool: Pool) -> np.ndarray:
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

    def _plain_points(self, pool: Pool) -> Points:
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

    def _hinted_points(self, pool: Pool) -> Points:
        hints = [hint.of(pool.index, pool.lines) for hint in self._hints]
        if self._estimate:
            guess = self._estimate.of(pool.rows)
            return Points(pool.lines, np.array([guess, *(HINT_SHARE * hint for hint in hints)]), guess)
        return Points.with_hints(pool.lines, np.array(hints, np.float32))

    def _current_pool(self) -> Pool:
        """All legal rows; or of a large space a sample and the leaders' neighbours, renewed now and then."""
        space = self.space
        if space.listed is not None and len(space.listed) <= WHOLE_POOL:
            self._pool = self._pool or Pool(space.listed, self._features, self.taken)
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
                rows.append(self._estimate.leaders)
            rows.append(space.sample(self.random, SAMPLED_POOL // (8 if self._estimate else 1)))
            rows.append(space.array(list(self._times)[-MAX_KNOWN:]))
            self._pool = Pool(np.unique(np.vstack(rows), axis=0), self._features, self.taken)
            self._pooled_at = len(self.taken), best
        return self._pool
