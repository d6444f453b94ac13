"""The two parameters on which the heat map opens."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np

from tuner.report.columns import Columns, ParameterColumn


def heat_pair(study: Columns, shares: Mapping[str, float]) -> list[str]:
    """The pair of most importance that fills a grid, and if possible one that the winner has.

    The two most important may belong to different kernels of a spec, or move in step as a group's do. Their
    map would be one row and one column, or a diagonal. Where no pair fills a grid, one parameter is shown.
    """
    valid = np.isfinite(study.times_ms)
    winner = study.winner
    varying = [p for p in study.parameters if len(p.values) > 1]

    def rank(*parameters: ParameterColumn) -> tuple[bool, float]:
        in_winner = winner is not None and all(p.present[winner] for p in parameters)
        return in_winner, sum(shares.get(p.name, 0) for p in parameters)

    varying.sort(key=rank, reverse=True)
    for one, other in sorted(combinations(varying, 2), key=lambda pair: rank(*pair), reverse=True):
        both = valid & one.present & other.present
        xs = one.indices[both]
        ys = other.indices[both]
        filled_cells = len(np.unique(xs * len(other.values) + ys))
        if filled_cells > max(len(np.unique(xs)), len(np.unique(ys))):
            return [one.name, other.name]
    candidates = varying or study.parameters
    if not candidates:
        return []
    return [candidates[0].name, candidates[0].name]
