"""How much of the variation in time each parameter explains by itself."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

MIN_TRIALS = 8
_MAX_LEVELS = 32
_RIDGE = 0.02
"""It splits the credit evenly between parameters that always vary together."""
_LEAST_SHARE = 0.02
_CORRELATED = 0.9


@dataclass(frozen=True)
class Importance:
    """The main effects of a study's parameters on log time. It is empty where the trials are too few."""

    shares: dict[str, float] = field(default_factory=dict)
    """Each varying parameter's share of the variance, largest first."""
    confounded: list[list[str]] = field(default_factory=list)
    """Groups whose effects fall on the same trials, so that any of a group may deserve all of its share."""


def importance(indices: Mapping[str, np.ndarray], times_ms: np.ndarray) -> Importance:
    """By ridge regression on one-hot levels.

    The effects are fitted together. A search tries good values in each other's company, so taken one at a
    time, a parameter that does nothing would get the credit of those that it was tried with.
    """
    count = len(times_ms)
    levels = {name: _levels(indices[name]) for name in sorted(indices) if count and np.ptp(indices[name])}
    if count < MIN_TRIALS or np.ptp(times_ms) == 0 or not levels:
        return Importance()
    target = np.log(times_ms) - np.log(times_ms).mean()
    effects = _effects(levels, target)
    residual = target - sum(effects.values())

    freedom = {name: int(column.max()) for name, column in levels.items()}
    noise = residual @ residual / max(count - 1 - sum(freedom.values()), 1)
    # Each further value explains some noise by chance, which is taken off.
    explained = {name: max(effects[name] @ target - freedom[name] * noise, 0) for name in levels}
    total = max(target @ target, sum(explained.values()))
    shares = {name: round(float(part / total), 4) for name, part in explained.items()}
    shares = dict(sorted(shares.items(), key=lambda item: -item[1]))
    return Importance(shares, _confounded(shares, effects))


def _levels(column: np.ndarray) -> np.ndarray:
    """Each trial's level of one parameter, counted from 0.

    Where values are many, neighbours share a level, since a level for each trial would explain anything.
    """
    values, ranks = np.unique(column, return_inverse=True)
    return ranks * min(len(values), _MAX_LEVELS, len(column) // 2) // len(values)


def _effects(levels: Mapping[str, np.ndarray], target: np.ndarray) -> dict[str, np.ndarray]:
    """What each parameter adds to each trial. The normal equations need only counts of pairs of levels."""
    sizes = {name: int(column.max()) + 1 for name, column in levels.items()}

    def pairs(one: str, other: str) -> np.ndarray:
        counts = np.bincount(levels[one] * sizes[other] + levels[other], minlength=sizes[one] * sizes[other])
        return counts.reshape(sizes[one], sizes[other])

    gram = np.block([[pairs(one, other) for other in levels] for one in levels])
    sums = np.concatenate([np.bincount(column, target) for column in levels.values()])
    solution = np.linalg.solve(gram + _RIDGE * np.diag(gram.diagonal()), sums)
    parts = np.split(solution, np.cumsum([*sizes.values()])[:-1])
    return {name: part[column] for (name, column), part in zip(levels.items(), parts, strict=True)}


def _confounded(shares: Mapping[str, float], effects: Mapping[str, np.ndarray]) -> list[list[str]]:
    groups: list[list[str]] = []
    for name in (name for name, share in shares.items() if share >= _LEAST_SHARE):
        for group in groups:
            if np.corrcoef(effects[group[0]], effects[name])[0, 1] > _CORRELATED:
                group.append(name)
                break
        else:
            groups.append([name])
    return [group for group in groups if len(group) > 1]
