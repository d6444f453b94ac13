"""A Gaussian process over configurations.

A value is a first guess, plus a linear function of what related studies found (the hints), plus a smooth
remainder. The remainder's covariance falls with a weighted sum of the ways in which two configurations
differ. The weights are fitted, so a parameter that does not matter stops counting, and so does a related
study that does not predict this one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tuner.search.features import Kind
from tuner.system.pieces import pieces

# What the weights and scales are taken to be until measurements say otherwise.
USUAL_WEIGHT = {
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
USUAL_HINT_WEIGHT, USUAL_NOISE = 2.0, 0.005
AMPLITUDE_BESIDE_HINTS, AMPLITUDE_BESIDE_ESTIMATE, COMMON_SLOPE_VARIANCE = 0.05, 0.005, 0.3
GUESS_VARIANCE = 0.07
"""Of the factor on a first guess that comes from no hints, so that results can overrule it."""
ADDITIVE_SHARE = 0.14
"""A part of each parameter's effect holds whatever the others are, which carries it to distant points."""
PRIOR_SPREAD = 1.0
"""How far the logarithm of each may stray from its usual value, as a standard deviation."""
DOUBTS, DOUBT_BESIDE_HINTS = (1.2, 2.0), 1.6
"""Factors on the model's uncertainty. Without hints, proposals take turns to refine and to explore."""
_FIT_STEPS = 12
POINTS_AT_ONCE = 512


@dataclass(frozen=True)
class Points:
    """The arrays have a column a point."""

    features: np.ndarray
    hints: np.ndarray
    guess: np.ndarray
    """What the model expects before it has any measurement."""

    @classmethod
    def with_hints(cls, features: np.ndarray, hints: np.ndarray) -> "Points":
        return cls(features, hints, hints.sum(axis=0) / max(len(hints), 1))

    def __getitem__(self, columns: np.ndarray | list[int]) -> "Points":
        return Points(self.features[:, columns], self.hints[:, columns], self.guess[columns])

    def __len__(self) -> int:
        return len(self.guess)

    @property
    def lines(self) -> np.ndarray:
        return np.vstack([self.features, self.hints])


class Placed(NamedTuple):
    """Points under one set of weights. The arrays have a column a point."""

    places: np.ndarray
    """Of the features that differ by distance."""
    labels: np.ndarray
    """Of those that differ by equality."""
    squares: np.ndarray
    """Of the distance from the middle."""
    linear: np.ndarray

    def part(self, columns: slice) -> "Placed":
        return Placed(*(array[..., columns] for array in self))

    def joined(self, other: "Placed") -> "Placed":
        return Placed(*(np.hstack(pair) for pair in zip(self, other, strict=True)))


class Model:
    def __init__(self, kinds: np.ndarray, hints: int, has_estimate: bool = False) -> None:
        self._ordered = np.array([*(kinds != Kind.IDENTITY), *[True] * hints], bool)
        weights = [USUAL_WEIGHT[kind] for kind in kinds] + [USUAL_HINT_WEIGHT / max(hints, 1)] * hints
        amplitude = AMPLITUDE_BESIDE_ESTIMATE if has_estimate else AMPLITUDE_BESIDE_HINTS if hints else 1
        self._usual = np.log([*weights, amplitude, USUAL_NOISE])
        self._logs = self._usual.copy()

    def start_from(self, others: Sequence["Model"]) -> None:
        """Expects each feature to matter as much as it does in those models, which have no hints."""
        weights = np.mean([other._logs[:-2] for other in others], axis=0)
        self._usual[: len(weights)] = self._logs[: len(weights)] = weights

    @property
    def _weights(self) -> np.ndarray:
        return np.exp(self._logs[:-2]).astype(np.float32)

    @property
    def _amplitude(self) -> float:
        return float(np.exp(self._logs[-2]))

    @property
    def noise(self) -> float:
        # The floor keeps a covariance in single precision positive definite.
        return self._amplitude * float(np.exp(self._logs[-1])) + 1e-4

    def placed(self, points: Points) -> Placed:
        lines, ordered = points.lines, self._ordered
        places = np.sqrt(self._weights[ordered, None]) * (lines[ordered] - 0.5)
        return Placed(places, lines[~ordered], np.square(places).sum(axis=0), self._linear_terms(points))

    def variance(self, points: Placed) -> np.ndarray:
        additive = 2 * points.squares + self._weights[~self._ordered].sum()
        return self._amplitude * (1 + ADDITIVE_SHARE * additive) + np.square(points.linear).sum(axis=0)

    def covariance(self, some: Placed, others: Placed) -> np.ndarray:
        weights, squares = self._weights[~self._ordered], some.squares[:, None] + others.squares
        distance = squares - 2 * some.places.T @ others.places
        for weight, one, other in zip(weights, some.labels, others.labels, strict=True):
            distance += weight * (one[:, None] != other)
        return self._smooth(distance, squares + weights.sum()) + some.linear.T @ others.linear

    def _smooth(self, distance: np.ndarray, squares: np.ndarray) -> np.ndarray:
        # |a|^2 + |b|^2 - |a - b|^2 is twice the product of a and b: a sum of one effect a feature.
        return self._amplitude * (np.exp(-distance) + ADDITIVE_SHARE * (squares - distance))

    def _extents(self, points: Points) -> np.ndarray:
        """Each feature's difference from its middle."""
        return np.where(self._ordered[:, None], np.square(points.lines - 0.5), np.float32(0.5))

    def _differences(self, points: Points) -> Iterator[np.ndarray]:
        for ordered, line in zip(self._ordered, points.lines, strict=True):
            yield np.square(line[:, None] - line) if ordered else line[:, None] != line

    @staticmethod
    def _linear_terms(points: Points) -> np.ndarray:
        each = points.hints / np.float32(np.sqrt(max(len(points.hints), 1)))
        variance = COMMON_SLOPE_VARIANCE if len(points.hints) else GUESS_VARIANCE
        common = np.float32(np.sqrt(variance)) * points.guess
        return np.vstack([np.ones(len(points), np.float32), common, each])

    def fit(self, points: Points, values: np.ndarray) -> None:
        """A few steps up the likelihood, from where the last fit ended. Each logarithm has a normal prior."""
        count, terms = len(points), self._linear_terms(points).astype(float)
        differences = np.array([*self._differences(points)], np.float32).reshape(-1, count * count)
        linear, residual = terms.T @ terms, values - points.guess
        extents = self._extents(points)
        momentum = scale = np.zeros_like(self._logs)
        for step in range(1, _FIT_STEPS + 1):
            distance = (self._weights @ differences).reshape(count, count)
            squares = self._weights @ extents
            smooth = self._smooth(distance, squares[:, None] + squares)
            inverse = np.linalg.inv(smooth + linear + self.noise * np.eye(count))
            alpha = inverse @ residual
            slope = 0.5 * (np.outer(alpha, alpha) - inverse)  # Of the log likelihood, by each covariance.
            by_distance = (slope * (np.exp(-distance) + ADDITIVE_SHARE)).astype(np.float32).ravel()
            by_weights = (
                self._amplitude
                * self._weights
                * (2 * ADDITIVE_SHARE * extents @ slope.sum(axis=0) - differences @ by_distance)
            )
            by_noise = self.noise * np.trace(slope)
            gradient = np.array([*by_weights, (slope * smooth).sum() + by_noise, by_noise])
            gradient -= (self._logs - self._usual) / PRIOR_SPREAD**2
            momentum, scale = 0.6 * momentum + 0.4 * gradient, 0.9 * scale + 0.1 * gradient**2
            self._logs = self._logs + 0.2 * momentum / (np.sqrt(scale / (1 - 0.9**step)) + 0.3)


class Posterior:
    """What the model expects of every point of `pool`. One more known point costs one pass over the pool."""

    def __init__(self, model: Model, known: Points, pool: Points, room: int) -> None:
        self._model, self._known, self._pool = model, model.placed(known), model.placed(pool)
        self._guesses, self._pool_guess = known.guess, pool.guess
        self._doubts = (DOUBT_BESIDE_HINTS,) if len(known.hints) else DOUBTS
        count = len(known)
        factor = np.linalg.cholesky(model.covariance(self._known, self._known) + model.noise * np.eye(count))
        self._inverse = np.zeros((count + room, count + room))
        self._inverse[:count, :count] = np.linalg.inv(factor)
        self._whitened = np.empty((count + room, len(pool)), np.float32)
        inverse = self._inverse[:count, :count].astype(np.float32)
        for piece in pieces(len(pool), POINTS_AT_ONCE):
            self._whitened[:count, piece] = inverse @ model.covariance(self._known, self._pool.part(piece))
        self._variance = model.variance(self._pool) - np.square(self._whitened[:count]).sum(axis=0)

    def add(self, new: Points) -> None:
        count, model, point = len(self._guesses), self._model, self._model.placed(new)
        inverse = self._inverse[:count, :count]
        link = inverse @ model.covariance(self._known, point)[:, 0]
        rest = float(np.sqrt(max(model.variance(point)[0] - link @ link, 0) + model.noise))
        self._inverse[count, :count], self._inverse[count, count] = -(link @ inverse) / rest, 1 / rest
        line = (
            model.covariance(point, self._pool)[0] - link.astype(np.float32) @ self._whitened[:count]
        ) / rest
        self._whitened[count] = line
        self._variance -= line**2
        self._known, self._guesses = self._known.joined(point), np.append(self._guesses, new.guess)

    def expected_improvement(self, values: np.ndarray) -> np.ndarray:
        """A known point whose value is NaN is still being measured, and is taken to come out as expected.

        That leaves the mean as it is but removes the doubt around the point, so a batch spreads out.
        """
        count, prior = len(self._guesses), self._guesses
        inverse, residual = self._inverse[:count, :count], np.nan_to_num(values - prior)
        if (pending := np.isnan(values)).any():
            residual[pending] = np.linalg.lstsq(inverse[:, pending], -inverse @ residual)[0]
        gain = float((residual + prior).min()) - self._mean(residual)
        doubt = self._doubts[count % len(self._doubts)]
        deviation = doubt * np.sqrt(np.maximum(self._variance, 1e-8))
        z = gain / deviation
        below = 0.5 * (
            1 + np.tanh(0.7978846 * z * (1 + 0.044715 * z * z))
        )  # The normal CDF, which NumPy lacks.
        return gain * below + deviation * np.exp(-z * z / 2) / 2.5066283

    def _mean(self, residual: np.ndarray) -> np.ndarray:
        """`residual` is the known points' values less their first guess."""
        count = len(residual)
        weights = (self._inverse[:count, :count] @ residual).astype(np.float32)
        return self._pool_guess + weights @ self._whitened[:count]
