"""What builds report, carried over to the configurations that have not been built."""

import math
from collections.abc import Iterable, Mapping
from itertools import count, islice

import numpy as np

from tuner.problem.space import Row, Space
from tuner.records.measurement import Measurement
from tuner.search.features import Features, Kind

_FEW_REGISTERS, _MOST_REGISTERS = 16, 256
_SLIGHT_SPILL_BYTES, _HEAVY_SPILL_BYTES = 64, 4096
_RIDGE = 0.1


class Builds:
    """Two more features of a configuration, from 0 to 1: its registers, and how much it spills."""

    kinds = Kind.REGISTERS, Kind.SPILLS

    def __init__(self, space: Space, features: Features) -> None:
        self._space, self._features = space, features
        self._new: dict[Row, tuple[float, float]] = {}
        self._places: dict[Row, int] = {}
        """Each known row's place in the two arrays below. A study that steers may bring thousands."""
        self._reports = np.empty((0, len(self.kinds)))
        self._reported_lines = np.empty((len(features.kinds), 0), np.float32)
        self._index: Mapping[Row, int] = {}
        self._columns: list[int] = []

    def note(self, measurements: Iterable[Measurement]) -> None:
        for m in measurements:
            if m.registers and (row := self._space.row(m.params)) is not None:
                self._new[row] = (
                    math.log(max(m.registers / _FEW_REGISTERS, 1), _MOST_REGISTERS / _FEW_REGISTERS),
                    math.log1p(max(m.spill_bytes or 0, 0) / _SLIGHT_SPILL_BYTES)
                    / math.log1p(_HEAVY_SPILL_BYTES / _SLIGHT_SPILL_BYTES),
                )

    def of(self, index: Mapping[Row, int], lines: np.ndarray) -> np.ndarray:
        """`index` has the rows in the order of `lines`, their other features. A fit stands in for a build."""
        if self._new:
            self._catch_up(index, lines)
        if not self._places:
            return np.repeat(np.array([[0.5], [0]], np.float32), len(index), axis=1)
        result, columns = self._fitted(lines), self._columns_in(index)
        result[:, columns[columns >= 0]] = self._reports[columns >= 0].T
        return result.clip(0, 1)

    def _columns_in(self, index: Mapping[Row, int]) -> np.ndarray:
        """Of each known row, or -1. Most calls are about the same index as the last."""
        if index is not self._index:
            self._index, self._columns = index, []
        self._columns += [index.get(row, -1) for row in islice(self._places, len(self._columns), None)]
        return np.array(self._columns)

    def _fitted(self, lines: np.ndarray) -> np.ndarray:
        middle, usual = self._reported_lines.mean(axis=1), self._reports.mean(axis=0)
        known = self._reported_lines - middle[:, None]
        ridge = _RIDGE * np.eye(len(known))
        slopes = np.linalg.solve(known @ known.T + ridge, known @ (self._reports - usual)).T
        return slopes.astype(np.float32) @ lines + (usual - slopes @ middle).astype(np.float32)[:, None]

    def _catch_up(self, index: Mapping[Row, int], lines: np.ndarray) -> None:
        unknown = [row for row in self._new if row not in self._places]
        if all(row in index for row in unknown):
            more = lines[:, [index[row] for row in unknown]]
        else:
            more = self._features.of(self._space.array(unknown))
        self._reported_lines = np.hstack([self._reported_lines, more])
        self._places.update(zip(unknown, count(len(self._places))))
        self._reports = np.pad(self._reports, [(0, len(unknown)), (0, 0)])
        self._reports[[self._places[row] for row in self._new]] = [*self._new.values()]
        self._new.clear()
