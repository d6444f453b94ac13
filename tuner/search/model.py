"""A Gaussian process over configurations, and its acquisition function, expected improvement.

The covariance function (the GP's kernel) is the sum of three parts:

- A squared-exponential (RBF) kernel with automatic relevance determination: `exp(-distance)`, where the
  distance is a weighted sum of the squared differences of ordered inputs and the Hamming distances of
  categorical ones.
- An additive kernel with the same weights: a dot product for ordered inputs, equality for categorical ones.
- A linear kernel on a constant, the prior mean, and what related studies found (the hints).

The weights are fitted, so a parameter that does not matter stops counting, and so does a related study that
does not predict this one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuner.search.features import Kind
from tuner.system.pieces import pieces

# Each hyperparameter has a log-normal prior. These are the medians.
PRIOR_WEIGHT = {
    Kind.IDENTITY: 0.11,
    Kind.SWITCH: 0.22,
    Kind.SIZE: 0.7,
    Kind.IS_POWER: 0.045,
    Kind.TWOS: 0.6,
    Kind.PRODUCT: 0.2,
    Kind.QUANTITY: 0.4,
    Kind.REGISTERS: 0.7,
    Kind.SPILLS: 0.7,
}
PRIOR_HINT_WEIGHT = 2.0
PRIOR_NOISE = 0.005
PRIOR_AMPLITUDE_WITH_HINTS = 0.05
PRIOR_AMPLITUDE_WITH_ESTIMATE = 0.005
PRIOR_LOG_STD = 1.0
"""The standard deviation of each hyperparameter's logarithm."""

MEAN_SLOPE_VARIANCE = 0.07
MEAN_SLOPE_VARIANCE_WITH_HINTS = 0.3
"""The variance of the linear kernel's factor on the prior mean, which lets results overrule that mean."""
ADDITIVE_SHARE = 0.14
"""A part of each parameter's effect holds whatever the others are, which carries it to distant points."""
EXPLORATION_FACTORS = (1.2, 2.0)
EXPLORATION_FACTORS_WITH_HINTS = (1.6,)
"""Expected improvement scales the posterior standard deviation by each in turn. A larger explores more."""
_FIT_STEPS = 12
_ROOT_OF_TWO_PI = 2.5066283
POINTS_AT_ONCE = 512


@dataclass(frozen=True)
class Points:
    """Configurations as the model takes them. The arrays have a column for each point."""

    features: np.ndarray
    hints: np.ndarray
    prior_mean: np.ndarray
    """What the model expects before it has any measurement."""

    @classmethod
    def with_hints(cls, features: np.ndarray, hints: np.ndarray) -> "Points":
        """Points whose prior mean is the mean of their hints, or 0 if there are none."""
        return cls(features, hints, hints.sum(axis=0) / max(len(hints), 1))

    def __getitem__(self, columns: np.ndarray | list[int]) -> "Points":
        return Points(self.features[:, columns], self.hints[:, columns], self.prior_mean[columns])

    def __len__(self) -> int:
        return len(self.prior_mean)

    @property
    def inputs(self) -> np.ndarray:
        """All that distances are measured on: the features, then the hints."""
        return np.vstack([self.features, self.hints])


class ScaledPoints(NamedTuple):
    """Points made ready for covariances under one set of weights. The arrays have a column for each point."""

    coordinates: np.ndarray
    """The ordered inputs, centred and multiplied by the roots of their weights."""
    categories: np.ndarray
    """The categorical inputs."""
    squared_norms: np.ndarray
    """Of the coordinates."""
    linear: np.ndarray
    """The inputs of the linear kernel."""

    def part(self, columns: slice) -> "ScaledPoints":
        return ScaledPoints(*(array[..., columns] for array in self))

    def joined(self, other: "ScaledPoints") -> "ScaledPoints":
        return ScaledPoints(*(np.hstack(pair) for pair in zip(self, other, strict=True)))


class Model:
    """The covariance function and its hyperparameters: a weight for each input, an amplitude and the noise.

    `kinds` has each feature's `Kind`. `hints` is the number of hints, of which an estimate counts as one.
    """

    def __init__(self, kinds: np.ndarray, hints: int, has_estimate: bool = False) -> None:
        self._ordered = np.concatenate([kinds != Kind.IDENTITY, np.ones(hints, bool)])
        weights = [PRIOR_WEIGHT[kind] for kind in kinds]
        weights += [PRIOR_HINT_WEIGHT / hints for _ in range(hints)]
        if has_estimate:
            amplitude = PRIOR_AMPLITUDE_WITH_ESTIMATE
        elif hints:
            amplitude = PRIOR_AMPLITUDE_WITH_HINTS
        else:
            amplitude = 1.0
        self._prior_logs = np.log([*weights, amplitude, PRIOR_NOISE])
        self._logs = self._prior_logs.copy()
        """The logarithms of the weights, the amplitude and the noise, in that order."""

    def start_from(self, others: Sequence["Model"]) -> None:
        """Expects each feature to matter as much as it does in those models, which have no hints."""
        log_weights = np.mean([other._logs[:-2] for other in others], axis=0)
        self._prior_logs[: len(log_weights)] = log_weights
        self._logs[: len(log_weights)] = log_weights

    @property
    def _weights(self) -> np.ndarray:
        return np.exp(self._logs[:-2]).astype(np.float32)

    @property
    def _amplitude(self) -> float:
        return float(np.exp(self._logs[-2]))

    @property
    def noise(self) -> float:
        """The variance of a measurement's noise."""
        # The floor keeps a covariance in single precision positive definite.
        return self._amplitude * float(np.exp(self._logs[-1])) + 1e-4

    def scaled(self, points: Points) -> ScaledPoints:
        """`points` as `variance` and `covariance` take them. The result is stale after the next `fit`."""
        inputs = points.inputs
        coordinates = np.sqrt(self._weights[self._ordered, None]) * (inputs[self._ordered] - 0.5)
        squared_norms = np.square(coordinates).sum(axis=0)
        return ScaledPoints(coordinates, inputs[~self._ordered], squared_norms, self._linear_terms(points))

    def variance(self, points: ScaledPoints) -> np.ndarray:
        """The prior variance of each point: the diagonal of `covariance`."""
        additive = 2 * points.squared_norms + self._weights[~self._ordered].sum()
        return self._amplitude * (1 + ADDITIVE_SHARE * additive) + np.square(points.linear).sum(axis=0)

    def covariance(self, some: ScaledPoints, others: ScaledPoints) -> np.ndarray:
        """The prior covariance of each of `some` with each of `others`, without noise."""
        category_weights = self._weights[~self._ordered]
        norms = some.squared_norms[:, None] + others.squared_norms
        distance = norms - 2 * some.coordinates.T @ others.coordinates
        for weight, one, other in zip(category_weights, some.categories, others.categories, strict=True):
            distance += weight * (one[:, None] != other)
        return (
            self._rbf_and_additive(distance, norms + category_weights.sum()) + some.linear.T @ others.linear
        )

    def _rbf_and_additive(self, distance: np.ndarray, norms: np.ndarray) -> np.ndarray:
        """Those two parts of the covariance, from each pair's squared distance and summed squared norms."""
        # |a|^2 + |b|^2 - |a - b|^2 is twice the dot product of a and b: a sum of one effect for each input.
        return self._amplitude * (np.exp(-distance) + ADDITIVE_SHARE * (norms - distance))

    def _squared_offsets(self, points: Points) -> np.ndarray:
        """What each input adds to a point's squared norm, before its weight."""
        return np.where(self._ordered[:, None], np.square(points.inputs - 0.5), np.float32(0.5))

    def _differences(self, points: Points) -> Iterator[np.ndarray]:
        """For each input, what it adds to the distance of each pair of points, before its weight."""
        for ordered, values in zip(self._ordered, points.inputs, strict=True):
            yield np.square(values[:, None] - values) if ordered else values[:, None] != values

    @staticmethod
    def _linear_terms(points: Points) -> np.ndarray:
        """A constant, the prior mean and each hint, each scaled by the standard deviation of its slope."""
        hints = points.hints / np.float32(np.sqrt(max(len(points.hints), 1)))
        variance = MEAN_SLOPE_VARIANCE_WITH_HINTS if len(points.hints) else MEAN_SLOPE_VARIANCE
        mean = np.float32(np.sqrt(variance)) * points.prior_mean
        return np.vstack([np.ones(len(points), np.float32), mean, hints])

    def fit(self, points: Points, values: np.ndarray) -> None:
        """Moves the hyperparameters towards their maximum a posteriori, from where the last fit ended.

        It takes a few Adam-like steps up the log marginal likelihood plus the log prior.
        """
        count = len(points)
        terms = self._linear_terms(points).astype(float)
        differences = np.array([*self._differences(points)], np.float32).reshape(-1, count * count)
        linear = terms.T @ terms
        residual = values - points.prior_mean
        offsets = self._squared_offsets(points)
        momentum = np.zeros_like(self._logs)
        mean_square = np.zeros_like(self._logs)
        for step in range(1, _FIT_STEPS + 1):
            distance = (self._weights @ differences).reshape(count, count)
            norms = self._weights @ offsets
            weighted = self._rbf_and_additive(distance, norms[:, None] + norms)
            inverse = np.linalg.inv(weighted + linear + self.noise * np.eye(count))
            alpha = inverse @ residual

            # Each `by_x` is the derivative of the log likelihood by x, or by a hyperparameter's logarithm.
            by_covariance = 0.5 * (np.outer(alpha, alpha) - inverse)
            # This one lacks a factor of minus the amplitude, which `by_weights` supplies.
            by_distance = (by_covariance * (np.exp(-distance) + ADDITIVE_SHARE)).astype(np.float32).ravel()
            by_weights = (
                self._amplitude
                * self._weights
                * (2 * ADDITIVE_SHARE * offsets @ by_covariance.sum(axis=0) - differences @ by_distance)
            )
            by_noise = self.noise * np.trace(by_covariance)
            by_amplitude = (by_covariance * weighted).sum() + by_noise
            gradient = np.array([*by_weights, by_amplitude, by_noise])
            gradient -= (self._logs - self._prior_logs) / PRIOR_LOG_STD**2

            momentum = 0.6 * momentum + 0.4 * gradient
            mean_square = 0.9 * mean_square + 0.1 * gradient**2
            self._logs = self._logs + 0.2 * momentum / (np.sqrt(mean_square / (1 - 0.9**step)) + 0.3)


class Posterior:
    """The Gaussian process at every point of `pool`, given the `known` points.

    Up to `room` more known points can be added, each for one pass over the pool. Their values are only
    needed for `expected_improvement`.
    """

    def __init__(self, model: Model, known: Points, pool: Points, room: int) -> None:
        self._model = model
        self._known = model.scaled(known)
        self._pool = model.scaled(pool)
        self._known_prior = known.prior_mean
        self._pool_prior = pool.prior_mean
        self._exploration = EXPLORATION_FACTORS_WITH_HINTS if len(known.hints) else EXPLORATION_FACTORS
        count = len(known)
        factor = np.linalg.cholesky(model.covariance(self._known, self._known) + model.noise * np.eye(count))
        self._inverse = np.zeros((count + room, count + room))
        """The inverse of the Cholesky factor of the known points' covariance."""
        self._inverse[:count, :count] = np.linalg.inv(factor)
        self._whitened = np.empty((count + room, len(pool)), np.float32)
        """That inverse times the covariance of the known points with the pool."""
        inverse = self._inverse[:count, :count].astype(np.float32)
        for piece in pieces(len(pool), POINTS_AT_ONCE):
            self._whitened[:count, piece] = inverse @ model.covariance(self._known, self._pool.part(piece))
        self._variance = model.variance(self._pool) - np.square(self._whitened[:count]).sum(axis=0)

    def add(self, new: Points) -> None:
        """Adds one known point, by extending the Cholesky factor with a row."""
        count = len(self._known_prior)
        model = self._model
        point = model.scaled(new)
        inverse = self._inverse[:count, :count]
        factor_row = inverse @ model.covariance(self._known, point)[:, 0]
        diagonal = float(np.sqrt(max(model.variance(point)[0] - factor_row @ factor_row, 0) + model.noise))
        self._inverse[count, :count] = -(factor_row @ inverse) / diagonal
        self._inverse[count, count] = 1 / diagonal

        explained = factor_row.astype(np.float32) @ self._whitened[:count]
        whitened = (model.covariance(point, self._pool)[0] - explained) / diagonal
        self._whitened[count] = whitened
        self._variance -= whitened**2
        self._known = self._known.joined(point)
        self._known_prior = np.append(self._known_prior, new.prior_mean)

    def expected_improvement(self, values: np.ndarray) -> np.ndarray:
        """How far each point of the pool is expected to fall below the least of the known points' `values`.

        A value of NaN is still being measured, and is taken to come out at the posterior mean (the "kriging
        believer"). That leaves the mean as it is but removes the variance nearby, so a batch spreads out.
        """
        count = len(self._known_prior)
        inverse = self._inverse[:count, :count]
        residual = np.nan_to_num(values - self._known_prior)
        pending = np.isnan(values)
        if pending.any():
            residual[pending] = np.linalg.lstsq(inverse[:, pending], -inverse @ residual)[0]
        best = float((residual + self._known_prior).min())
        gain = best - self._mean(residual)
        exploration = self._exploration[count % len(self._exploration)]
        deviation = exploration * np.sqrt(np.maximum(self._variance, 1e-8))
        z = gain / deviation
        return gain * _normal_cdf(z) + deviation * np.exp(-z * z / 2) / _ROOT_OF_TWO_PI

    def _mean(self, residual: np.ndarray) -> np.ndarray:
        """The posterior mean over the pool. `residual` is the known points' values less their prior mean."""
        count = len(residual)
        weights = (self._inverse[:count, :count] @ residual).astype(np.float32)
        return self._pool_prior + weights @ self._whitened[:count]


def _normal_cdf(z: np.ndarray) -> np.ndarray:
    """The usual approximation by tanh, since NumPy has no error function."""
    return 0.5 * (1 + np.tanh(0.7978846 * z * (1 + 0.044715 * z * z)))
