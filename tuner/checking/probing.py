"""Asks the reference what the arrays' shapes and types leave open about its arithmetic."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from tuner.checking import patterns
from tuner.checking.data import random_for
from tuner.checking.oracle import Arrays
from tuner.checking.tolerance import sample_of
from tuner.records.dtypes import epsilon

_TIED = 2.0**-12
_MOST_TIED = 0.05

Ask = Callable[[Arrays], Arrays | None]
"""Gives the outputs with these inputs in place of the timed ones; None if the reference fails."""


def runs_through(flat: Arrays, outputs: Arrays, ask: Ask) -> bool:
    """Whether the first half of these flat inputs reaches the last outputs, as in a scan."""
    changed = {name: values.copy() for name, values in flat.items()}
    for name, values in changed.items():
        values[: len(values) // 2] = patterns.nudged(random_for(name), values[: len(values) // 2])
    found = ask(changed)
    return not found or any(not np.array_equal(found[n][-64:], values[-64:]) for n, values in outputs.items())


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
        return bool(np.linalg.norm(one - other) <= share * np.linalg.norm(other))


def is_rough(values: np.ndarray, finer: np.ndarray, dtype: np.dtype) -> bool:
    """Whether they are the same results, but most are further off than two roundings to `dtype`."""
    with np.errstate(all="ignore"):
        error, size = (np.median(np.abs(sample_of(array))) for array in (values - finer, finer))
    return bool(error > epsilon(dtype) * size) and is_near(values, finer, 0.25)


def ties(inputs: Arrays, outputs: Arrays, ask: Ask) -> Arrays:
    """How far each of these integers moves when the inputs change very little. It leaves out arrays where
    many do: those are counts, in which a tie cannot be told from a lost value."""
    moves = {name: np.zeros(len(values), np.float32) for name, values in outputs.items()}
    for attempt in "ab":
        changes = {
            name: values * (random_for(name, attempt).random(values.shape, np.float32) - 0.5) * _TIED
            for name, values in inputs.items()
        }
        for sign in 1, -1:
            found = ask({name: values + sign * changes[name] for name, values in inputs.items()})
            if not found:
                return {}
            for name, values in outputs.items():
                np.maximum(moves[name], np.abs(found[name].astype(np.float32) - values), out=moves[name])
            if all(np.count_nonzero(each) > len(each) * _MOST_TIED for each in moves.values()):
                return {}
    return {
        name: each for name, each in moves.items() if 0 < np.count_nonzero(each) <= len(each) * _MOST_TIED
    }


def _doubled(values: np.ndarray) -> np.ndarray:
    """By one more in the exponent, since NumPy computes slowly in 16 bits. Zero becomes a tiny number."""
    return (values.view(np.uint16) + np.uint16(1 << ml_dtypes.finfo(values.dtype).nmant)).view(values.dtype)
