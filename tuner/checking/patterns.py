"""Floating-point data that tells right from wrong, as uniform data does not."""

import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from tuner.system.pieces import pieces

NUDGE = 1 / 32
"""The relative change of the inputs that shows how the outputs respond. It is several steps of BF16."""
LARGE = 128
"""exp() of it overflows FP32, and its square still fits FP16."""
VALUES_AT_ONCE = 1 << 18

Bounds = tuple[float, float]

# The scale and offset of eight rows. Offsets come in opposite pairs, so that long sums stay small.
_SCALES = np.array([1, 0.25, 0.25, 2, 0.5, 0, 1, 1], np.float32)
_OFFSETS = np.array([0, -1.25, 1.25, 0, 0, 0, 1.25, -1.25], np.float32)
_COLUMN_BLOCKS, _OUTLIER_EVERY, _ENDS = 16, 1024, 4
_NOISE_PERIOD = 1_000_003


@dataclass(frozen=True)
class Strength:
    wild: bool
    """Outliers, rows that are nearly zero, and edges that weigh as much as a good part of a sum."""
    confined: bool
    """Within the [-1, 1) of the timed data."""


STRENGTHS = Strength(True, False), Strength(False, False), Strength(False, True)
"""Where a reference overflows or fails on one, the next takes its place."""


def _real(dtype: np.dtype) -> type:
    return np.float64 if dtype in (np.float64, np.complex128) else np.float32


def table_of(shape: tuple[int, ...]) -> tuple[int, int]:
    """Rows and their width. A flat array is cut into rows too, the last of which may stick out."""
    size = math.prod(shape)
    width = shape[-1] if 1 < shape[-1] < size else min(1 << max(size // 16, 1).bit_length() - 1, 4096)
    return -(-size // width), width


def _noise(random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Uniform in [-1, 1), as a table. A large one repeats with a prime period, which is far quicker."""
    rows, width = table_of(shape)
    return np.resize(_period(random, rows * width, dtype), (rows, width))


def _period(random: np.random.Generator, count: int, dtype: np.dtype) -> np.ndarray:
    return random.random(min(count, _NOISE_PERIOD), _real(dtype)) * 2 - 1


def shaped(table: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return table.reshape(-1)[: math.prod(shape)].reshape(shape)


def varied(
    random: np.random.Generator,
    shape: tuple[int, ...],
    dtype: np.dtype,
    strength: Strength,
    *,
    bounds: Bounds | None,
    terms: int,
    is_main: bool,
) -> np.ndarray:
    """Rows and blocks of different scale, offsets, outliers and weight at the edges.

    Only the `is_main` input, the largest, has rows that are small enough for a norm's epsilon to count.
    """
    if dtype.kind == "c":
        part = np.dtype(_real(dtype))
        real, imaginary = (
            varied(random, shape, part, strength, bounds=bounds, terms=terms, is_main=is_main)
            for _ in range(2)
        )
        return real + 1j * imaginary
    bounds = bounds or ((-1, 1) if strength.confined else None)
    # Data that is scaled towards a bound other than zero is nearly constant, which no kernel is made for.
    wild = strength.wild and (not bounds or bounds[0] <= 0 <= bounds[1])
    table = _noise(random, shape, dtype)
    rows, width = table.shape
    tiny = (2.0**-7 if dtype == np.float16 else 2.0**-9) if wild and is_main else 0.125
    scales = np.resize(np.where(_SCALES, _SCALES, tiny), rows) * 2 ** random.uniform(-1, 0, rows)
    table += np.resize(_OFFSETS, rows)[:, None]
    table *= (scales if wild else np.clip(scales, 0.25, 1)).astype(table.dtype)[:, None]
    blocks = 2 ** random.uniform(-1, 0.5 * wild, _COLUMN_BLOCKS)
    table *= blocks[np.arange(width) * _COLUMN_BLOCKS // width].astype(table.dtype)
    values = shaped(table, shape)
    if wild:
        values.reshape(-1)[random.integers(0, values.size, values.size // _OUTLIER_EVERY)] *= 4
    _weigh_edges(values, terms if wild else 1)
    if bounds:
        return _within(values, *bounds)
    largest = float(ml_dtypes.finfo(dtype).max)
    return values if dtype.itemsize > 2 else np.clip(values, -largest, largest, out=values)


def _weigh_edges(values: np.ndarray, terms: int) -> None:
    """On the last and the longest axis, an edge weighs a quarter of what a sum along it typically is."""
    longest = max(reversed(range(values.ndim)), key=lambda axis: values.shape[axis])
    for axis, size in enumerate(values.shape):
        if size < 8:
            continue
        weight = max(math.sqrt(min(size, terms)) / 4, 2) if axis in (longest, values.ndim - 1) else 2
        along = np.moveaxis(values, axis, 0)
        for edge, lone in (along[:1], -0.75), (along[-1:], 1.25):
            if edge.size < 8:  # A lone edge must not be small by chance. One is the least, and one the most.
                edge[...] = lone
            edge *= weight


def _within(values: np.ndarray, low: float, high: float) -> np.ndarray:
    if not low <= 0 <= high:
        return low + (high - low) * np.minimum(np.abs(values) / 1.5, 0.99)
    values = values * (0.99 / (float(np.abs(values).max()) or 1))
    return np.where(values < 0, values * (-low or -high), values * (high or low))


def large(random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Rows of large values, rows far below zero, and rows with one peak: a softmax needs their maximum."""
    table = _noise(random, shape, dtype)
    table[0::3] *= LARGE
    table[1::3] = (table[1::3] - 11) * (LARGE / 12)
    peaked = table[2::3]
    peaked[np.arange(len(peaked)), random.integers(0, table.shape[1], len(peaked))] = LARGE
    peaked[::4, :-1] = np.minimum(peaked[::4, :-1], 1)
    peaked[::4, -1] = LARGE
    return shaped(table, shape)


def negative(random: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A maximum that starts from zero is right on all other data."""
    values = np.resize(_period(random, math.prod(table_of(shape)), dtype) * 0.45 - 0.55, shape)
    values.flat[0], values.flat[-1] = -0.05, -1.1
    return values


def whole(random: np.random.Generator, shape: tuple[int, ...], bounds: Bounds | None) -> np.ndarray | None:
    """Small whole numbers, whose products and sums are exact in any order. Within bounds, halves too."""
    noise = _period(random, math.prod(table_of(shape)), np.dtype(np.float32))
    if not bounds:
        sizes = 1 + (np.abs(noise) > 0.5) * (math.prod(shape) <= 1 << 20)
        return np.resize(np.copysign(sizes, noise, dtype=np.float32), shape)
    halves = np.array([half / 2 for half in range(-4, 5) if bounds[0] <= half / 2 < bounds[1]], np.float32)
    chosen = ((noise + 1) * 0.499 * len(halves)).astype(np.uint8)
    return np.resize(halves[chosen], shape) if len(halves) > 1 else None


def sparse(shape: tuple[int, ...], terms: int, count: int, edge: int = 1) -> np.ndarray:
    """At most `count` ones in a sum, on both sides of the borders of any tile, and `edge` at its ends."""
    size = math.prod(shape)
    length = max(shape) if terms <= max(shape) else terms if size % terms == 0 else size
    line = np.zeros(length, np.float32)
    stride = 1 << (2 * length // (count - 2 * _ENDS)).bit_length()
    line[::stride] = line[stride - 1 :: stride] = line[:_ENDS] = line[-_ENDS:] = 1
    line[0] = line[-1] = edge
    if length not in shape:
        return np.resize(line, shape)
    later = shape[::-1].index(length)
    return np.broadcast_to(line.reshape(-1, *[1] * later), shape).copy()


def nudged(random: np.random.Generator, values: np.ndarray) -> np.ndarray:
    """Each element and each row changed by about NUDGE, as rounding changes elements and whole rows."""
    step = NUDGE if values.dtype.itemsize > 1 else 4 * NUDGE
    rows, width = table_of(values.shape)
    signs = np.sign(_period(random, rows * width, np.dtype(np.float32))).astype(np.int8)
    signs = np.resize(signs, (rows, width))
    signs += random.choice(np.array([-1, 1], np.int8), (rows, 1))
    flat, changed = values.reshape(-1), np.empty(values.size, values.dtype)
    for piece in pieces(values.size, VALUES_AT_ONCE):
        factors = 1 + signs.reshape(-1)[piece] * np.float32(step / math.sqrt(2))
        with np.errstate(all="ignore"):
            changed[piece] = (flat[piece].astype(np.float32) if flat.itemsize < 4 else flat[piece]) * factors
    return changed.reshape(values.shape)
