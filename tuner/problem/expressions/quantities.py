"""Numbers that follow from a configuration, such as its blocks, for a search to learn from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tuner.problem.expressions.expression import Expression


@dataclass(frozen=True)
class Quantity:
    """The product of `factors`. It is NaN where `when` does not hold."""

    factors: Sequence[Expression]
    when: Expression | None = None
    then: Callable[[np.ndarray], np.ndarray] = np.asarray

    @property
    def names(self) -> set[str]:
        return {name for expression in (*self.factors, self.when) if expression for name in expression.names}

    def __call__(self, values: Mapping[str, Any], count: int) -> np.ndarray:
        """`values` are `as_floats`. A parameter's entry is a column of `count` values."""
        result = np.ones(count)
        for factor in self.factors:
            result *= factor.approximation(values)
        return self.then(np.where(self.when.approximation(values), result, np.nan) if self.when else result)


def of_launch(
    grid: Sequence[Expression],
    block: Sequence[Expression],
    shared: Expression,
    when: Expression,
    sm_count: int,
) -> list[Quantity]:
    busy_share = Quantity(grid, when, partial(_busy_share, max(sm_count, 1)))
    return [Quantity(grid, when), busy_share, Quantity(block, when), Quantity([shared], when)]


def _busy_share(sm_count: int, blocks: np.ndarray) -> np.ndarray:
    """Of the SMs, over all waves: 140 blocks take two waves on 132."""
    return blocks / (sm_count * np.maximum(np.ceil(blocks / sm_count), 1))
