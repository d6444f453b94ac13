"""What builds report, carried over to the configurations that have not been built."""

import math
from collections.abc import Iterable, Mapping
from itertools import count, islice

import numpy as np

from tuner.problem.space import Row, Space
from tuner.records.measurement import Measurement
from tuner.search.features import Features, Kind

_FEW_REGISTERS = 16
_MOST_REGISTERS = 256
_SLIGHT_SPILL_BYTES = 64
_HEAVY_SPILL_BYTES = 4096
_RIDGE = 0.1


class Builds:
    """Two more features of a configuration, from 0 to 1: its registers, and how much it spills."""

    kinds = Kind.REGISTERS, Kind.SPILLS

    def __init__(self, space: Space, features: Features) -> None:
        self._space = space
        self._features = features
        self._new: dict[Row, tuple[float, float]] = {}
        self._places: dict[Row, int] = {}
        """Each known row's place in the two arrays below. A study that steers may bring thousands."""
        self._reports = np.empty((0, len(self.kinds)))
        self._reported_matrix = np.empty((len(features.kinds), 0), np.float32)
        self._index: Mapping[Row, int] = {}
        self._columns: list[int] = []

    def note(self, measurements: Iterable[Measurement]) -> None:
        """Records the registers and spills of each measurement. A later one of a row replaces an earlier."""
        for measurement in measurements:
            if not measurement.registers:
                continue
            row = self._space.row(measurement.params)
            if row is not None:
                registers = _register_feature(measurement.registers)
                spills = _spill_feature(measurement.spill_bytes or 0)
                self._new[row] = registers, spills

    def of(self, index: Mapping[Row, int], matrix: np.ndarray) -> np.ndarray:
        """The two features of each row: as its build reported them, or else as a regression predicts them.

        `matrix` has the rows' other features, and `index` each row's column in it.
        """
        if self._new:
            self._catch_up(index, matrix)
        if not self._places:
            return np.repeat(np.array([[0.5], [0]], np.float32), len(index), axis=1)
        result = self._predicted(matrix)
        columns = self._columns_in(index)
        result[:, columns[columns >= 0]] = self._reports[columns >= 0].T
        return result.clip(0, 1)

    def _columns_in(self, index: Mapping[Row, int]) -> np.ndarray:
        """Each known row's column in `index`, or -1. Cached, since most calls have the same index."""
        if index is not self._index:
            self._index = index
            self._columns = []
        self._columns += [index.get(row, -1) for row in islice(self._places, len(self._columns), None)]
        return np.array(self._columns)

    def _predicted(self, matrix: np.ndarray) -> np.ndarray:
        """The two features by a ridge regression of the known builds' on their other features."""
        mean_features = self._reported_matrix.mean(axis=1)
        mean_report = self._reports.mean(axis=0)
        known = self._reported_matrix - mean_features[:, None]
        ridge = _RIDGE * np.eye(len(known))
        slopes = np.linalg.solve(known @ known.T + ridge, known @ (self._reports - mean_report)).T
        intercepts = mean_report - slopes @ mean_features
        return slopes.astype(np.float32) @ matrix + intercepts.astype(np.float32)[:, None]

    def _catch_up(self, index: Mapping[Row, int], matrix: np.ndarray) -> None:
        """Moves what was noted since the last call into the arrays of known builds."""
        unknown = [row for row in self._new if row not in self._places]
        if all(row in index for row in unknown):
            more = matrix[:, [index[row] for row in unknown]]
        else:
            more = self._features.of(self._space.array(unknown))
        self._reported_matrix = np.hstack([self._reported_matrix, more])
        self._places.update(zip(unknown, count(len(self._places))))
        self._reports = np.pad(self._reports, [(0, len(unknown)), (0, 0)])
        self._reports[[self._places[row] for row in self._new]] = [*self._new.values()]
        self._new.clear()


def _register_feature(registers: int) -> float:
    return math.log(max(registers / _FEW_REGISTERS, 1), _MOST_REGISTERS / _FEW_REGISTERS)


def _spill_feature(spill_bytes: int) -> float:
    heavy = math.log1p(_HEAVY_SPILL_BYTES / _SLIGHT_SPILL_BYTES)
    return math.log1p(max(spill_bytes, 0) / _SLIGHT_SPILL_BYTES) / heavy
