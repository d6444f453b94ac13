"""What every search shares: it proposes only legal configurations, and none of them twice."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from tuner.problem.space import Row, Space
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration

_MAX_FRUITLESS_SAMPLES = 20
"""A space too large to list counts as used up after this many samples in a row with nothing new."""


class Search(ABC):
    """A strategy that proposes configurations of a space and is told their results.

    A subclass implements `choose`, and `learn` if results matter to it. A row is taken once it has been
    proposed, claimed or observed.
    """

    learns = True
    """Whether results change its proposals, so that it should not be asked far ahead."""

    def __init__(self, space: Space, seed: int) -> None:
        self.space = space
        self.random = np.random.default_rng(seed)
        self.taken: set[Row] = set()
        self._shuffled = self._shuffle()

    def propose(self) -> Configuration | None:
        """The next configuration to measure; None when every legal one is taken."""
        row = self.choose()
        if row is None:
            return None
        self.take(row)
        return self.space.configuration(row)

    def claim(self, configuration: Configuration) -> None:
        """Marks a configuration as being measured, although the search did not propose it."""
        row = self.space.row(configuration)
        if row is not None and row not in self.taken:
            self.take(row)

    def observe(self, measurement: Measurement) -> None:
        """Tells the search a result, whether or not it proposed the configuration."""
        row = self.space.row(measurement.params)
        if row is not None:
            self.claim(measurement.params)
            self.learn(row, measurement.score)

    @abstractmethod
    def choose(self) -> Row | None:
        """A legal row that is not taken; None if there is none."""

    def take(self, row: Row) -> None:
        self.taken.add(row)

    def learn(self, row: Row, time_ms: float) -> None:  # noqa: B027
        """Takes in the result of a row. `time_ms` is infinite for a failure."""

    def first_free(self, rows: Iterable[np.ndarray]) -> Row | None:
        """The first of `rows` that is not taken."""
        for indices in rows:
            row = tuple(indices.tolist())
            if row not in self.taken:
                return row
        return None

    def random_row(self) -> Row | None:
        return self.first_free(self._shuffled)

    def _shuffle(self) -> Iterator[np.ndarray]:
        """The legal rows in random order. Of a space too large to list, one sample after another."""
        if self.space.listed is not None:
            yield from self.space.sample(self.random, len(self.space.listed))
            return
        fruitless = 0
        while fruitless < _MAX_FRUITLESS_SAMPLES:
            rows = self.space.sample(self.random, 1024)
            fruitless = fruitless + 1 if self.first_free(rows) is None else 0
            yield from rows


class GridSearch(Search):
    """A search that proposes every legal configuration, in the order of the grid."""

    learns = False

    def __init__(self, space: Space, seed: int) -> None:
        super().__init__(space, seed)
        self._rows = iter(space.grid())

    def choose(self) -> Row | None:
        return self.first_free(self._rows)


class RandomSearch(Search):
    """A search that proposes legal configurations in random order."""

    learns = False

    def choose(self) -> Row | None:
        return self.random_row()
