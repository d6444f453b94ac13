"""How much of the variation in time each parameter explains by itself."""

from collections.abc import Mapping

import numpy as np

MIN_TRIALS = 8
_MAX_LEVELS = 32
_SWEEPS = 50


def importance(indices: Mapping[str, np.ndarray], times_ms: np.ndarray) -> dict[str, float]:
    """Each varying parameter's share of the variance of log time, largest first; empty if none can be told.

    The effects are fitted together. A search tries good values in each other's company, so taken one at a
    time, a parameter that does nothing would get the credit of those that it was tried with.
    """
    count = len(times_ms)
    if count < MIN_TRIALS or np.ptp(times_ms) == 0:
        return {}
    levels = {name: _levels(column) for name, column in indices.items() if np.ptp(column)}
    sizes = {name: np.bincount(column) for name, column in levels.items()}
    target = np.log(times_ms) - np.log(times_ms).mean()
    residual = target.copy()
    effects = {name: np.zeros(count) for name in levels}
    for _ in range(_SWEEPS):
        for name, column in levels.items():
            residual += effects[name]
            # The slight shrinking splits the credit between parameters that always vary together.
            effects[name] = (np.bincount(column, residual) / (1.02 * sizes[name]))[column]
            residual -= effects[name]

    freedom = {name: len(size) - 1 for name, size in sizes.items()}
    noise = residual @ residual / max(count - 1 - sum(freedom.values()), 1)
    # Each further value explains some noise by chance, which is taken off.
    shares = {name: max(effects[name] @ target - freedom[name] * noise, 0) for name in levels}
    total = max(target @ target, sum(shares.values()))
    return {name: float(shares[name] / total) for name in sorted(shares, key=lambda name: -shares[name])}


def _levels(column: np.ndarray) -> np.ndarray:
    """Each trial's level of one parameter, counted from 0.

    Where values are many, neighbours share a level, since a level for each trial would explain anything.
    """
    values, ranks = np.unique(column, return_inverse=True)
    return ranks * min(len(values), _MAX_LEVELS, len(column) // 2) // len(values)
