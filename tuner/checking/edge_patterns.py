"""Data at the edges of what a kernel may get: ties, zeros, the ends of a range, tiny and huge values."""

import math
from collections.abc import Sequence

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
    table = levels[random.integers(0, LEVELS, table_of(shape))]
    if low == -high:  # In some rows, the least and the greatest are of one size.
        table[::4] = np.where(table[::4] == levels[0], -levels[-1], table[::4])
    return shaped(table, shape)


def shared(
    random: np.random.Generator, values: np.ndarray, others: Sequence[np.ndarray], bounds: Bounds | None
) -> np.ndarray:
    """`values`, with a quarter of them taken from the other arrays, as far as the range allows."""
    low, high = bounds or (-math.inf, math.inf)
    values = values.astype(np.float64)
    for other in others:
        taken = random.choice(other.ravel(), values.shape).astype(np.float64)
        is_taken = (random.random(values.shape) < 0.25 / len(others)) & (low <= taken) & (taken < high)
        values[is_taken] = taken[is_taken]
    return values


def with_zeros(random: np.random.Generator, shape: tuple[int, ...], bounds: Bounds | None) -> np.ndarray:
    """Single zeros and whole rows of them, in the same places in all arrays of one shape."""
    low, high = bounds or (-1, 1)
    table = _uniform(random, shape, (low, high))
    if low <= 0 < high:
        table[random_for("zeros", str(shape)).random(table.shape) < 0.25] = 0
        table[random.random(table.shape) < 0.1] = 0
        table[1::4] = 0
    return shaped(table, shape)


def _powers(dtype: np.dtype) -> list[int]:
    """Of ten, down to which values are tried. The extremes come first, for arrays with few rows."""
    most = 9 if dtype.itemsize > 2 or dtype.name == "bfloat16" else 3
    return [0, most, *range(1, most)]


def _shrunk(table: np.ndarray, bounds: Bounds, powers: np.ndarray) -> np.ndarray:
    """Each row closer to zero by its power of ten, as far as the range allows."""
    low, high = bounds
    nearest_zero = min(max(0, low), high)
    if nearest_zero == high:
        return table
    return nearest_zero + (table - nearest_zero) * 10.0 ** -powers[:, None]


def spread(
    random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype, bounds: Bounds | None, *, ends: bool
) -> np.ndarray:
    """Rows whose sizes go down by powers of ten, the same in all arrays of one shape.

    With `ends`, an array that has a range has runs of its lowest and its highest value too.
    """
    low, high = bounds or (-1, 1)
    table = _uniform(random, shape, (low, high))
    table = _shrunk(table, (low, high), np.resize(_powers(dtype), len(table)))
    if bounds and ends:
        kinds = _runs(random, table.shape, 4)
        table[kinds == 0] = low
        table[kinds == 1] = _top(bounds, dtype)
    return shaped(table, shape)


def small_in_turn(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: np.dtype,
    bounds: Bounds | None,
    turn: int,
    turns: int,
) -> np.ndarray:
    """For one of several arrays of a shape: each row is small in one of them, and usual in the others."""
    table = _uniform(random, shape, bounds or (-1, 1))
    powers = np.zeros(len(table))
    powers[turn::turns] = np.resize(_powers(dtype)[1:], len(powers[turn::turns]))
    return shaped(_shrunk(table, bounds or (-1, 1), powers), shape)


def near_top(
    random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype, bounds: Bounds
) -> np.ndarray:
    """Just below the range's end, each column at its own distance: a gate that forgets slowly."""
    low, high = bounds
    distances = random.random(shape) * 2 ** random.uniform(-9, -4, shape[-1])
    return np.minimum(high - (high - low) * distances, _top(bounds, dtype))


def huge(random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Far beyond what 8 or 16 bits hold, in both directions."""
    most = 15 if dtype == np.float16 else 22
    return np.copysign(2 ** random.uniform(most - 5, most, shape), random.random(shape) - 0.5)


def only_tail(random: np.random.Generator, shape: tuple[int, ...], bounds: Bounds | None) -> np.ndarray:
    """The least that the range allows, but for the end of the longest axis and a few borders of tiles."""
    low, high = bounds or (0, 16)  # So that these few weigh about as much as all of the timed data.
    least = min(max(0, low), high)
    reach = (high if high > least else low) - least
    values = np.full(shape, least, np.float32)
    line = np.moveaxis(values, int(np.argmax(shape)), -1)
    stride = 1 << (2 * line.shape[-1] // TAIL).bit_length()
    line[..., ::stride] = line[..., stride - 1 :: stride] = least + reach * 0.45
    line[..., -TAIL:] = least + reach * random.uniform(0.5, 0.99, line[..., -TAIL:].shape)
    return values


def integers(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: np.dtype,
    bounds: Bounds,
    scalars: Sequence[int],
    *,
    hot: bool,
) -> np.ndarray:
    """With the first and the last value of the range, and runs of one value. If `hot`, most are the same.

    The kernel's `scalars` are among them too, since one may mark padding.
    """
    low, high = map(int, bounds)
    values = random.integers(low, high, (1, math.prod(shape)), dtype)
    kinds = _runs(random, values.shape, 8)
    values[kinds == 0] = low
    values[kinds == 1] = high - 1
    values[kinds == 2] = values[0, 0]
    marks = [scalar for scalar in scalars if low <= scalar < high]
    if marks:
        values[kinds == 3] = random.choice(np.array(marks, dtype), np.count_nonzero(kinds == 3))
    if hot:
        values[random.random(values.shape) < 0.9] = low + (high - low) // 3
    values[0, 0] = high - 1
    values[0, -1] = low if hot else high - 1
    values[0, values.size // 2] = low
    return values.reshape(shape)
