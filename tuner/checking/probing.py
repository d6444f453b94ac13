"""Asks the reference what the arrays' shapes and types leave open about its arithmetic."""

import math
from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np

from tuner.checking import patterns
from tuner.checking.data import random_for
from tuner.checking.oracle import Arrays
from tuner.checking.tolerance import sample_of
from tuner.records.dtypes import epsilon

_TIED = 2.0**-12
_MOST_TIED = 0.05
_MOST_ROUNDED = 0.8
FEW_TERMS = 1024
"""A sum that may be this long widens the tolerance by less than twice."""
_MARGIN = 8

Ask = Callable[[Arrays], Arrays | None]
"""Gives the outputs with these inputs in place of the timed ones; None if the reference fails."""


def runs_through(flat: Arrays, outputs: Arrays, ask: Ask) -> bool:
    """Whether the first half of these flat inputs reaches the last outputs, as in a scan."""
    changed = {name: values.copy() for name, values in flat.items()}
    for name, values in changed.items():
        values[: len(values) // 2] = patterns.nudged(random_for(name), values[: len(values) // 2])
    found = ask(changed)
    return not found or any(not np.array_equal(found[n][-64:], values[-64:]) for n, values in outputs.items())


def terms_that_count(inputs: Arrays, outputs: Arrays, ask: Ask, most: int) -> int:
    """How many inputs an output depends on, with a margin, where that is far fewer than the shapes allow.

    It changes just enough inputs for a sum of `most` terms to meet several, and counts the outputs that move.
    """
    share = _MARGIN / most
    changed = {}
    for name, values in inputs.items():
        changed[name] = values.copy()
        flat = changed[name].reshape(-1)
        hit = random_for(name, "terms").integers(0, len(flat), math.ceil(share * len(flat)))
        flat[hit] = flat[hit] * 0.5
    found = ask(changed)
    if not found:
        return most
    reached = max(np.mean((found[name] != values) & (values == values)) for name, values in outputs.items())
    if reached > 0.5 or min(map(len, outputs.values())) < 64:
        return most
    return min(math.ceil(_MARGIN * -math.log1p(-reached) / share) + 1, most)


def is_product(short: Arrays, outputs: Arrays, ask: Ask) -> bool:
    """Whether twice these 16-bit inputs give twice or four times the outputs, but for a bias or the like."""
    found = ask({name: _doubled(values) for name, values in short.items()})
    # With two large inputs and twice the outputs, one of them may be normalised, in 16 bits.
    sizes = [values.size for values in short.values()]
    factors = (4,) if sizes.count(max(sizes)) > 1 else (2, 4)
    return bool(
        found and all(any(is_near(v, found[n] / f, 0.15) for f in factors) for n, v in outputs.items())
    )


def is_near(values: np.ndarray, target: np.ndarray, share: float) -> bool:
    with np.errstate(all="ignore"):
        one, other = (sample_of(array).astype(np.float64) for array in (values, target))
        finite = np.isfinite(one) & np.isfinite(other)
        return bool(
            finite.any() and np.linalg.norm((one - other)[finite]) <= share * np.linalg.norm(other[finite])
        )


def is_rough(values: np.ndarray, finer: np.ndarray, dtype: np.dtype) -> bool:
    """Whether they are the same results, but most are further off than two roundings to `dtype`."""
    with np.errstate(all="ignore"):
        error, size = (np.median(np.abs(sample_of(array))) for array in (values - finer, finer))
    return bool(error > epsilon(dtype) * size) and is_near(values, finer, 0.25)


def ties(inputs: Arrays, outputs: Arrays, ask: Ask) -> Arrays:
    """How far each of these integers moves when the inputs change very little, and equal ones stay equal.

    It leaves out counts of which many move: in those, a tie cannot be told from a lost value.
    """
    moves = {name: np.zeros(len(values), np.float32) for name, values in outputs.items()}
    largest = max(values.size for values in inputs.values())
    rounded = [name for name, each in moves.items() if 2 * len(each) >= largest]
    # Beside an output that is rounded value by value, a smaller one is taken for its zero points.
    offsets = [name for name in moves if rounded and name not in rounded]

    def is_usable(name: str) -> bool:
        each = moves[name]
        if offsets:
            return bool(each.max() <= 2)
        most = _MOST_ROUNDED if name in rounded and each.max() <= 1 else _MOST_TIED
        return bool(np.count_nonzero(each) <= len(each) * most)

    for changed in _slightly_changed(inputs):
        found = ask(changed)
        if not found:
            return {}
        for name, values in outputs.items():
            np.maximum(moves[name], np.abs(found[name].astype(np.float32) - values), out=moves[name])
        if not any(map(is_usable, moves)):
            return {}
    usable = {name: each for name, each in moves.items() if each.any() and is_usable(name)}
    for offset in usable.keys() & offsets:
        for name in usable.keys() & rounded:
            if len(usable[name]) % len(usable[offset]) == 0:
                # A value's own tie may have hidden that of its zero point, by moving the other way.
                rows = usable[name].reshape(len(usable[offset]), -1)
                rows += usable[offset][:, None]
    return usable


def _slightly_changed(inputs: Arrays) -> Iterator[Arrays]:
    """Any two different values move apart in one of these, and together in another."""
    attempts = 16 if any(values.itemsize == 2 for values in inputs.values()) else 2
    for attempt in range(attempts):
        for sign in 1, -1:
            yield {
                name: _stepped(values, attempt, sign)
                if values.itemsize == 2
                else _scaled_by_value(values, values, str(attempt), sign * _TIED / 2)
                for name, values in inputs.items()
            }


def _stepped(values: np.ndarray, bit: int, sign: int) -> np.ndarray:
    """16-bit values, each moved to the next one up or down, as that bit of it says."""
    bits = values.view(np.uint16)
    steps = np.where(bits >> bit & 1, sign, -sign) * (values != 0)
    stepped = (bits + steps).astype(np.uint16).view(values.dtype)
    return np.where(np.isfinite(stepped), stepped, values)


def nudged_by_value(name: str, values: np.ndarray) -> np.ndarray:
    """As `patterns.nudged`, but equal values stay equal."""
    return _scaled_by_value(values, np.abs(values), name, patterns.NUDGE * math.sqrt(3))


def _scaled_by_value(values: np.ndarray, keys: np.ndarray, label: str, most: float) -> np.ndarray:
    """Each changed relatively by up to `most`, by an amount that only its key decides."""
    bits = keys.astype(np.float32).view(np.uint32)
    mixer = random_for(label).integers(1 << 30, 1 << 31, dtype=np.uint32) * np.uint32(2) + np.uint32(1)
    for _ in range(2):
        bits = (bits ^ bits >> 15) * mixer
    with np.errstate(all="ignore"):
        return (values * (1 + (bits / 2.0**31 - 1) * most)).astype(values.dtype)


def _doubled(values: np.ndarray) -> np.ndarray:
    """By one more in the exponent, since NumPy computes slowly in 16 bits. Zero becomes a tiny number."""
    return (values.view(np.uint16) + np.uint16(1 << ml_dtypes.finfo(values.dtype).nmant)).view(values.dtype)
