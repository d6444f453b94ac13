"""What builds report, carried over to the configurations that have not been built."""

import math
from collections.abc import Iterable, Mapping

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
        self._reports: dict[Row, tuple[float, float]] = {}
        self._reported_lines = np.empty((len(features.kinds), 0), np.float32)

    def note(self, measurements: Iterable[Measurement]) -> None:
        for m in measurements:
            if m.registers and (row := self._space.row(m.params)) is not None:
                self._reports[row] = (
                    math.log(max(m.registers / _FEW_REGISTERS, 1), _MOST_REGISTERS / _FEW_REGISTERS),
                    math.log1p(max(m.spill_bytes or 0, 0) / _SLIGHT_SPILL_BYTES)
                    / math.log1p(_HEAVY_SPILL_BYTES / _SLIGHT_SPILL_BYTES),
                )

    def of(self, index: Mapping[Row, int], lines: np.ndarray) -> np.ndarray:
        """`index` gives each row's column in `lines`, its other features. A fit stands in for a build."""
        if not self._reports:
            return np.repeat(np.array([[0.5], [0]], np.float32), len(index), axis=1)
        self._catch_up(index, lines)
        reports, middle = np.array([*self._reports.values()]), self._reported_lines.mean(axis=1)
        known, usual = self._reported_lines - middle[:, None], reports.mean(axis=0)
        slopes = np.linalg.solve(known @ known.T + _RIDGE * np.eye(len(known)), known @ (reports - usual)).T
        result = slopes.astype(np.float32) @ lines + (usual - slopes @ middle).astype(np.float32)[:, None]
        for row in self._reports.keys() & index.keys():
            result[:, index[row]] = self._reports[row]
        return result.clip(0, 1)

    def _catch_up(self, index: Mapping[Row, int], lines: np.ndarray) -> None:
        new = list(self._reports)[self._reported_lines.shape[1] :]
        if all(row in index for row in new):
            more = lines[:, [index[row] for row in new]]
        else:
            more = self._features.of(self._space.array(new))
        self._reported_lines = np.hstack([self._reported_lines, more])
