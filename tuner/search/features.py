"""Configurations as the model sees them: the ways in which two differ, and which look better beforehand."""

import itertools
import re
from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import partial

import numpy as np

from tuner.problem.space import Space

MAX_PRODUCTS = 12
MAX_QUANTITIES = 16
_SAMPLED = 1000
_MAX_CORRELATION = 0.98
"""A quantity that correlates more than this with an earlier feature says nothing new."""
_LARGE_SIZE = 32


class Kind(IntEnum):
    """What a feature describes. IDENTITY features are categorical, and all others are ordered."""

    IDENTITY = 0
    """Which value a parameter has."""
    SWITCH = 1
    """Which of only two values it has."""
    SIZE = 2
    """How large a numeric parameter is."""
    IS_POWER = 3
    """Whether it is a power of two."""
    TWOS = 4
    """How often it divides by two."""
    PRODUCT = 5
    """The product of two sizes with like names."""
    QUANTITY = 6
    """A number from a launch, or a formula of the spec."""
    REGISTERS = 7
    SPILLS = 8


Feature = Callable[[np.ndarray], np.ndarray]
"""Gives a number from about 0 to 1 for each row."""


class Features:
    """The encoding of a space's rows as numbers from about 0 to 1, which are the model's inputs."""

    def __init__(self, space: Space) -> None:
        self.sample = space.sample(np.random.default_rng(0), _SAMPLED)
        """Rows that stand for the space."""
        self._features: list[tuple[Kind, Feature]] = []
        self._non_powers: list[Feature] = []
        sizes: dict[str, Feature] = {}
        for name, (axis, column) in space.columns.items():
            exists = np.array([value is not None for value in column])
            for kind, known in _encodings(column[exists]):
                if np.ptp(known) > 0:
                    # A parameter that does not exist is unlike any value, and equally far from both ends.
                    lacking = -1 if kind == Kind.IDENTITY else 0.5
                    self._features.append((kind, _by_value(axis, exists, known, lacking)))
            values = column[exists]
            if _are_sizes(values):
                sizes[name] = _by_value(axis, exists, values, np.nan)
            if _are_aligned_sizes(values):
                self._non_powers.append(_by_value(axis, exists, 1 - _is_power(values), 0))
        self.sample_matrix = self.of(self.sample)
        pairs = [pair for pair in itertools.combinations(sizes, 2) if _belong_together(*pair)]
        for one, other in pairs[:MAX_PRODUCTS]:
            self._add(Kind.PRODUCT, partial(_product, sizes[one], sizes[other]))
        room = len(self._features) + MAX_QUANTITIES
        for quantity in space.quantities:
            if len(self._features) < room:
                self._add(Kind.QUANTITY, partial(space.evaluate, quantity))
        self.kinds = np.array([kind for kind, _ in self._features], int)

    def _add(self, kind: Kind, amount: Feature) -> None:
        """Adds `amount` as a feature, scaled to about 0 to 1, and logarithmically if it is always positive.

        It is left out if it is constant, or is a quantity that says what another feature says already.
        """
        seen = amount(self.sample)
        known = seen[np.isfinite(seen)]
        if not len(known) or not np.ptp(known):
            return
        warp = np.log if known.min() > 0 else np.arcsinh
        low = warp(known.min())
        high = warp(known.max())

        def scaled(amounts: np.ndarray) -> np.ndarray:
            with np.errstate(all="ignore"):
                return np.nan_to_num((warp(amounts) - low) / (high - low), nan=0.5).clip(-0.5, 1.5)

        of_sample = scaled(seen)
        if kind == Kind.QUANTITY:
            with np.errstate(all="ignore"):
                correlations = np.corrcoef(of_sample, self.sample_matrix)[0, 1:]
                if (np.abs(correlations) > _MAX_CORRELATION).any():
                    return
        self._features.append((kind, lambda rows: scaled(amount(rows))))
        self.sample_matrix = np.vstack([self.sample_matrix, of_sample], dtype=np.float32)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """The feature matrix of `rows`, with the shape (features, rows)."""
        return np.array([feature(rows) for _, feature in self._features], np.float32).reshape(-1, len(rows))

    def non_powers(self, rows: np.ndarray) -> np.ndarray:
        """How many of each row's large sizes are no power of two."""
        return sum((count(rows) for count in self._non_powers), np.zeros(len(rows)))

    def extremeness(self, matrix: np.ndarray, kind: Kind) -> np.ndarray:
        """Each row's squared distance from the middle of the features of one kind, given its `matrix`."""
        return np.square(matrix[self.kinds == kind] - 0.5).sum(axis=0)


def _by_value(axis: int, exists: np.ndarray, known: np.ndarray, lacking: float) -> Feature:
    """A feature that looks up a row's index on `axis`: in `known` where `exists`, and else `lacking`."""
    table = np.full(len(exists), lacking, float)
    table[exists] = known
    return lambda rows: table[rows[:, axis]]


def _product(one: Feature, other: Feature, rows: np.ndarray) -> np.ndarray:
    return one(rows) * other(rows)


def _encodings(column: np.ndarray) -> Iterator[tuple[Kind, np.ndarray]]:
    """The features of one parameter, each as a number for every value in `column`."""
    numeric = not any(isinstance(value, str) for value in column)
    levels = sorted(set(column), key=None if numeric else str)
    index = {value: position for position, value in enumerate(levels)}
    rank = np.array([index[value] for value in column]) / max(len(levels) - 1, 1)
    yield Kind.SWITCH if len(levels) == 2 else Kind.IDENTITY, rank
    if numeric and len(levels) > 2:
        yield Kind.SIZE, _from_0_to_1(np.log(column.astype(float))) if _are_aligned_sizes(column) else rank
        # Hardware comes in powers of two, so 64 may be more like 128 than like 80.
        is_power = _is_power(column)
        yield Kind.IS_POWER, is_power
        # Values that step by an alignment also differ in how well aligned they are.
        if not is_power.all() and all(value > 0 and value % 8 == 0 for value in column):
            yield Kind.TWOS, _from_0_to_1(np.array([(int(v) & -int(v)).bit_length() for v in column]))


def _are_sizes(values: np.ndarray) -> bool:
    return len(set(values)) > 1 and all(type(value) is int and 0 < value < 2**63 for value in values)


def _are_aligned_sizes(values: np.ndarray) -> bool:
    """Whether they are sizes such as 16, 32, 48 and 64. In a plain range, no power of two is special."""
    return _are_sizes(values) and {value % 8 for value in values if value >= _LARGE_SIZE} == {0}


def _is_power(values: np.ndarray) -> np.ndarray:
    return np.array([value % 1 == 0 and int(value).bit_count() <= 1 for value in values], float)


def _from_0_to_1(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)


def _belong_together(one: str, other: str) -> bool:
    """Whether two names differ in just one part, as BLOCK_M and BLOCK_N do, or BX and BY.

    The product of two such sizes often counts for more than either.
    """
    first = _parts(one)
    second = _parts(other)
    return len(first) == len(second) > 1 and sum(a != b for a, b in zip(first, second, strict=True)) == 1


def _parts(name: str) -> list[str]:
    """A name's words or, if it has no underscore, its letters."""
    return re.split("_+", name.lower()) if "_" in name else list(name.lower())
