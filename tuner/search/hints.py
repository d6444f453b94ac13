"""What a related study says about configurations of this one."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from tuner.problem.space import Row, Space
from tuner.records.measurement import Measurement
from tuner.search.features import Features
from tuner.search.model import POINTS_AT_ONCE, Model, Points
from tuner.system.pieces import pieces

_LEARNED_FROM = 200


def hint_of(measurements: Sequence[Measurement], space: Space, features: Features) -> "Hint | None":
    """None for a study with fewer than two valid configurations that this space has too."""
    times = {row: m.score for m in measurements if (row := space.row(m.params)) is not None}
    return Hint(times, space, features) if np.isfinite(list(times.values())).sum() >= 2 else None


class Hint:
    """The logarithm of a configuration's time over that study's best, levelled off for the slower half."""

    def __init__(self, times: Mapping[Row, float], space: Space, features: Features) -> None:
        self._space = space
        rows = sorted(times, key=times.__getitem__)
        logs = np.log([times[row] / times[rows[0]] for row in rows])
        # A study that was itself steered holds mostly good configurations, so its median is too low.
        self._level = float(np.clip(np.median(logs[np.isfinite(logs)]), 0.5, 1.0))
        self._values = dict(zip(rows, (self._level * np.tanh(logs / self._level)).tolist(), strict=True))

        # Its own model learns from the best rows and an even share of the others, scaled to about ±1.
        half = _LEARNED_FROM // 2
        rows = rows[:half] + rows[half :: len(rows) // half + 1]
        known = _unhinted(features.of(space.array(rows)))
        scaled = (np.array([self._values[row] for row in rows]) / self._level - 0.75) * 4
        model = self.model = Model(features.kinds, 0)
        model.fit(known, scaled)
        self._known = model.placed(known)
        covariance = model.covariance(self._known, self._known) + model.noise * np.eye(len(rows))
        self._coefficients = np.linalg.solve(covariance, scaled)

    def leaders(self, count: int) -> np.ndarray:
        return self._space.legal(self._space.array(list(self._values)[:count]))

    def of(self, rows: Iterable[Row], features: np.ndarray) -> np.ndarray:
        """Where the study has no measurement, its own model's guess."""
        values = np.array([self._values.get(row, np.nan) for row in rows], np.float32)
        missing = np.flatnonzero(np.isnan(values))
        placed = self.model.placed(_unhinted(features[:, missing]))
        for piece in pieces(len(missing), POINTS_AT_ONCE):
            guess = self._coefficients @ self.model.covariance(self._known, placed.part(piece))
            values[missing[piece]] = np.clip((guess / 4 + 0.75) * self._level, 0, self._level)
        return values


def _unhinted(features: np.ndarray) -> Points:
    return Points.with_hints(features, features[:0])
