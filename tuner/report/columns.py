"""A study's trials as columns, which are quick to compute with and small to embed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tuner.problem.space import Space
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration, Value, in_order
from tuner.report.redaction import without_output
from tuner.run.results import StudyResult
from tuner.study.stored import StoredStudy, Trial


@dataclass(frozen=True)
class ParameterColumn:
    """One parameter's value in each trial of a study."""

    name: str
    values: list[Value | None]
    """Those that were tried: numbers in order, then text, then None for trials that lack it."""
    indices: np.ndarray
    """Each trial's place in `values`."""

    @property
    def present(self) -> np.ndarray:
        """Which trials have it."""
        count = len(self.values) - 1 if None in self.values else len(self.values)
        return self.indices < count


@dataclass(frozen=True)
class Columns:
    """A study as the report uses it: its result, and its trials as columns in one order."""

    stored: StoredStudy
    result: StudyResult
    space: Space
    measurements: list[Measurement]
    """Those of the latest space. The rest cannot win, so a chart with them would contradict the verdict."""
    numbers: list[int]
    """As `tuner trials` and `tuner explain` know them."""
    parameters: list[ParameterColumn]
    times_ms: np.ndarray
    """Infinite for a failure."""

    @classmethod
    def load(cls, study: StoredStudy, with_logs: bool = False) -> "Columns":
        read = study.trials()
        if not with_logs:
            read = [_redacted(trial, study) for trial in read]
        snapshot = _Snapshot(study.database, study.name, study.attributes, read)
        result = StudyResult.load(snapshot)
        space = study.space
        legal = space.members(m.params for m in result.measurements)
        trials = [trial for trial in snapshot.read if trial.measurement.params in legal]
        measurements = [trial.measurement for trial in trials]
        numbers = [trial.number for trial in trials]
        parameters = [_parameter(name, [m.params.get(name) for m in measurements]) for name in space.columns]
        times_ms = np.array([m.time_ms or np.inf for m in measurements])
        return cls(study, result, space, measurements, numbers, parameters, times_ms)

    @cached_property
    def positions(self) -> dict[Configuration, int]:
        return {m.params: position for position, m in enumerate(self.measurements)}

    @cached_property
    def median_ms(self) -> float | None:
        """The median time of the valid trials. It stands in for the default's where a study has none."""
        valid = self.times_ms[np.isfinite(self.times_ms)]
        return float(np.median(valid)) if len(valid) else None

    @property
    def winner(self) -> int | None:
        """The winner's position among the trials."""
        return self.positions.get(self.result.best.params) if self.result.best else None

    @property
    def fastest(self) -> int | None:
        """The fastest trial's position, in a study whose winner is chosen by something other than time."""
        best = self.result.best
        return self.positions.get(best.fastest.params) if best and best.fastest else None


@dataclass(frozen=True)
class _Snapshot(StoredStudy):
    """A study whose trials are read once, so that the verdict and the charts agree while a run writes."""

    read: list[Trial]

    def trials(self) -> list[Trial]:
        return self.read


def _redacted(trial: Trial, study: StoredStudy) -> Trial:
    if trial.measurement.ok:
        return trial
    return replace(trial, measurement=without_output(trial.measurement, study.attributes))


def _parameter(name: str, column: list[Value | None]) -> ParameterColumn:
    values = in_order(column)
    places = {value: place for place, value in enumerate(values)}
    return ParameterColumn(name, values, np.array([places[value] for value in column], dtype=int))
