"""Data at the edges of what a kernel may get: ties, zeros, the ends of a range, tiny and huge values."""

import math

import numpy as np

from tuner.checking.data import random_for
from tuner.checking.patterns import Bounds, shaped, table_of

LEVELS = 7
TAIL = 64
_RUN = 48
"""Longer than a warp, and no multiple of one."""


def _uniform(random: np.random.Generator, shape: tuple[int, ...], bounds: Bounds) -> np.ndarray:
    low, high = bounds
    return random.uniform(low, high, table_of(shape))


def _top(bounds: Bounds, dtype: np.dtype) -> float:
    """The largest value below a range's end, which is not part of it."""
    low, high = np.array(bounds, dtype)
    return float(np.nextafter(high, low))


def _runs(random: np.random.Generator, shape: tuple[int, int], kinds: int) -> np.ndarray:
    """A table of numbers below `kinds`, each repeated for a run."""
    size = math.prod(shape)
    length = min(_RUN, max(size // (4 * kinds), 1))
    return np.repeat(random.integers(0, kinds, -(-size // length)), length)[:size].reshape(shape)


def tied(random: np.random.Generator, shape: tuple[int, ...], bounds: Bounds | None) -> np.ndarray:
    """A few values again and again. They are no round numbers, so that they seldom tie in rounding too."""
    low, high = bounds or (-1, 1)
    levels = low + (high - low) * (np.arange(LEVELS) + random.uniform(0.1, 0.9, LEVELS)) / LEVELS
    if low < 0 < high:
        levels[np.abs(levels).argmin()] = 0
    return levels[random.integers(0, LEVELS, shape)]


def with_zeros(random: np.random.Generator, shape: tuple[int, ...], bounds: Bounds | None) -> np.ndarray:
    """Single zeros and whole rows of them, in the same places in all arrays of one shape."""
    low, high = bounds or (-1, 1)
    table = _uniform(random, shape, (low, high))
    if low <= 0 < high:
        table[random_for("zeros", str(shape)).random(table.shape) < 0.25] = 0
        table[random.random(table.shape) < 0.1] = 0
        table[1::4] = 0
    return shaped(table, shape)


def spread(
    random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype, bounds: Bounds | None, *, ends: bool
) -> np.ndarray:
    """Rows whose sizes go down by powers of ten, the same in all arrays of one shape.

    With `ends`, an array that has a range has runs of its lowest and its highest value too.
    """
    low, high = bounds or (-1, 1)
    table = _uniform(random, shape, (low, high))
    decades = 9 if dtype.itemsize > 2 or dtype.name == "bfloat16" else 3
    sizes = 10.0 ** -np.resize([0, decades, *range(1, decades)], len(table))[:, None]
    nearest_zero = min(max(0, low), high)
    if nearest_zero < high:
        table = nearest_zero + (table - nearest_zero) * sizes
    if bounds and ends:
        kinds = _runs(random, table.shape, 4)
        table[kinds == 0] = low
        table[kinds == 1] = _top(bounds, dtype)
    return shaped(table, shape)


def huge(random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Far beyond what 8 or 16 bits hold, in both directions."""
    most = 15 if dtype == np.float16 else 22
    return np.copysign(2 ** random.uniform(most - 5, most, shape), random.random(shape) - 0.5)


def only_tail(random: np.random.Generator, shape: tuple[int, ...], bounds: Bounds | None) -> np.ndarray:
    """The least that the range allows, but for the end of the longest axis, which then is all of a sum."""
    low, high = bounds or (0, 1)
    least = min(max(0, low), high)
    values = np.full(shape, least, np.float32)
    tail = np.moveaxis(values, int(np.argmax(shape)), -1)[..., -TAIL:]
    tail[...] = least + ((high if high > least else low) - least) * random.uniform(0.5, 0.99, tail.shape)
    return values


def integers(
    random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype, bounds: Bounds, *, hot: bool
) -> np.ndarray:
    """With the first and the last value of the range, and runs of one value. If `hot`, most are the same."""
    low, high = map(int, bounds)
    values = random.integers(low, high, (1, math.prod(shape)), dtype)
    kinds = _runs(random, values.shape, 8)
    values[kinds == 0] = low
    values[kinds == 1] = high - 1
    values[kinds == 2] = values[0, 0]
    if hot:
        values[random.random(values.shape) < 0.9] = low + (high - low) // 3
    values[0, 0] = high - 1
    values[0, -1] = low if hot else high - 1
    values[0, values.size // 2] = low
    return values.reshape(shape)
