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
    """The hint of a related study; None if this space has fewer than two of its valid configurations."""
    times = {}
    for measurement in measurements:
        row = space.row(measurement.params)
        if row is not None:
            times[row] = measurement.score
    if np.isfinite(list(times.values())).sum() < 2:
        return None
    return Hint(times, space, features)


class Hint:
    """A related study's opinion of each configuration, as an input for the model.

    It is the logarithm of the configuration's time over that study's best, levelled off for the slower half.
    """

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
        model = Model(features.kinds, 0)
        self.model = model
        model.fit(known, scaled)
        self._known = model.scaled(known)
        covariance = model.covariance(self._known, self._known) + model.noise * np.eye(len(rows))
        self._coefficients = np.linalg.solve(covariance, scaled)

    def leaders(self, count: int) -> np.ndarray:
        """The legal rows among the study's `count` fastest."""
        return self._space.legal(self._space.array(list(self._values)[:count]))

    def of(self, rows: Iterable[Row], features: np.ndarray) -> np.ndarray:
        """The hint for each row, given their feature matrix: as measured there, or else as predicted."""
        values = np.array([self._values.get(row, np.nan) for row in rows], np.float32)
        missing = np.flatnonzero(np.isnan(values))
        points = self.model.scaled(_unhinted(features[:, missing]))
        for piece in pieces(len(missing), POINTS_AT_ONCE):
            predicted = self._coefficients @ self.model.covariance(self._known, points.part(piece))
            values[missing[piece]] = np.clip((predicted / 4 + 0.75) * self._level, 0, self._level)
        return values


def _unhinted(features: np.ndarray) -> Points:
    return Points.with_hints(features, features[:0])
