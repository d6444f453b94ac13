"""Configurations as the model sees them: for each parameter, a few ways in which two values differ."""

from collections.abc import Iterator

import numpy as np

from tuner.problem.space import Space

RANK, IDENTITY, ALIGNMENT = range(3)


class Features:
    """A feature is one number a configuration. RANK features differ by distance, the others by equality."""

    def __init__(self, space: Space) -> None:
        self._tables: list[tuple[int, np.ndarray]] = []
        kinds = []
        for axis, column in space.columns.values():
            exists = np.array([value is not None for value in column])
            for kind, known in _views(column[exists]):
                if np.ptp(known) > 0:
                    # A parameter that does not exist is unlike any value, and equally far from both ends.
                    table = np.full(len(column), 0.5 if kind == RANK else -1, np.float32)
                    table[exists] = known
                    self._tables.append((axis, table))
                    kinds.append(kind)
        self.kinds = np.array(kinds, int)

    def of(self, rows: np.ndarray) -> np.ndarray:
        """A line a feature, a column a row."""
        return np.array([table[rows[:, axis]] for axis, table in self._tables], np.float32).reshape(
            -1, len(rows)
        )


def _views(column: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    numeric = not any(isinstance(value, str) for value in column)
    levels = sorted(set(column), key=None if numeric else str)
    index = {value: position for position, value in enumerate(levels)}
    rank = np.array([index[value] for value in column]) / max(len(levels) - 1, 1)
    yield IDENTITY, rank
    if numeric and len(levels) > 2:
        yield RANK, rank
        # Hardware comes in powers of two, so 64 may be more like 128 than like 80.
        is_power = [value % 1 == 0 and int(value).bit_count() <= 1 for value in column]
        yield ALIGNMENT, np.array(is_power, float)
        # Values that step by an alignment also differ in how well aligned they are.
        if not all(is_power) and all(value > 0 and value % 8 == 0 for value in column):
            twos = np.array([(int(value) & -int(value)).bit_length() for value in column])
            yield RANK, (twos - twos.min()) / max(np.ptp(twos), 1)
