"""Numbers that follow from a configuration, such as its blocks, for a search to learn from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from tuner.problem.expressions.expression import Expression


@dataclass(frozen=True)
class Quantity:
    """A number that follows from a configuration: `then` of the product of `factors`.

    It is NaN where `when` does not hold.
    """

    factors: Sequence[Expression]
    when: Expression | None = None
    then: Callable[[np.ndarray], np.ndarray] = np.asarray

    @property
    def names(self) -> set[str]:
        names = {name for factor in self.factors for name in factor.names}
        if self.when:
            names |= self.when.names
        return names

    def __call__(self, values: Mapping[str, Any], count: int) -> np.ndarray:
        """Its value for `count` configurations, given a column of `as_floats` for each parameter."""
        result = np.ones(count)
        for factor in self.factors:
            result *= factor.approximation(values)
        if self.when:
            result = np.where(self.when.approximation(values), result, np.nan)
        return self.then(result)


def of_launch(
    grid: Sequence[Expression],
    block: Sequence[Expression],
    shared: Expression,
    when: Expression,
    sm_count: int,
) -> list[Quantity]:
    """A launch's blocks, the share of the SMs that they keep busy, a block's threads and shared memory."""
    busy_share = Quantity(grid, when, partial(_busy_share, max(sm_count, 1)))
    return [Quantity(grid, when), busy_share, Quantity(block, when), Quantity([shared], when)]


def _busy_share(sm_count: int, blocks: np.ndarray) -> np.ndarray:
    """The share of the SMs that are busy, over all waves: 140 blocks take two waves on 132 SMs, so 53%."""
    return blocks / (sm_count * np.maximum(np.ceil(blocks / sm_count), 1))
