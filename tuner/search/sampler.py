"""The model-based search as an Optuna sampler, for any study over discrete parameters."""

import math
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from optuna import Study
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import BaseSampler, RandomSampler
from optuna.search_space import IntersectionSearchSpace
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tuner.problem.space import MAX_VALUES, Axis, Row, Space
from tuner.records.values import Value
from tuner.search.gp import GPSearch

Params = dict[str, Any]
_LEVELS = 256


class GPSampler(BaseSampler):
    """Proposes each combination once, knows that numbers are ordered, and learns from PRUNED and FAIL trials.

    >>> sampler = tuner.GPSampler({"bx": [32, 64, 128], "by": [1, 2, 4]}, lambda p: p["bx"] * p["by"] <= 256)
    >>> optuna.create_study(sampler=sampler).optimize(objective, n_trials=8)

    Trials that are still running steer the next ones away, so ask-and-tell can work in batches. The study
    stops when every legal combination has been tried. A continuous range is searched at 256 levels.

    Args:
        search_space: The choices of each categorical parameter. Without it, the space is learned from the
            first trial, which is then random and may be illegal.
        is_legal: Takes a dict of all parameters.
        seed: Makes the proposals repeatable.
    """

    def __init__(
        self,
        search_space: Mapping[str, Sequence[Any]] | None = None,
        is_legal: Callable[[Params], bool] | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        self._given = {
            name: CategoricalDistribution(choices) for name, choices in (search_space or {}).items()
        }
        self._is_legal = is_legal
        self._seed = int(np.random.default_rng(seed).integers(2**32))
        self._others = RandomSampler(seed)
        self._inferred = IntersectionSearchSpace(include_pruned=True)
        self._state: _State | None = None
        self._turn = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_state": None, "_turn": None}  # The model is rebuilt from the study.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _turn=threading.Lock())

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> dict[str, BaseDistribution]:
        return {**(self._given or self._inferred.calculate(study))}

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> Params:
        if not search_space:
            return {}
        with self._turn:
            if not self._state or self._state.key != (study.study_name, search_space):
                self._state = _State(study, search_space, self._is_legal, self._seed)
            return self._state.propose(study, trial.number)

    def sample_independent(
        self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution
    ) -> Any:
        return self._others.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        if self._state and self._state.is_exhausted():
            with suppress(RuntimeError):  # Outside study.optimize() there is nothing to stop.
                study.stop()


class _State:
    """The `GPSearch` behind a sampler, for one study and one search space."""

    def __init__(
        self,
        study: Study,
        distributions: dict[str, BaseDistribution],
        is_legal: Callable[[Params], bool] | None,
        seed: int,
    ) -> None:
        self.key = study.study_name, distributions
        self._choices = {name: _choices(distribution) for name, distribution in distributions.items()}
        self._axes = [_axis(name, choices) for name, choices in self._choices.items()]
        constraints = [_Legality(is_legal, self._axes, self._choices)] if is_legal else []
        self._search = GPSearch(Space(self._axes, constraints), seed)
        self._sign = -1 if study.direction == StudyDirection.MAXIMIZE else 1
        self._proposed: dict[int, Row] = {}
        self._learned: set[int] = set()

    def propose(self, study: Study, number: int) -> Params:
        """The parameters for the trial `number`; empty when every legal combination is taken."""
        self._catch_up(study)
        row = self._search.choose()
        if row is None:
            return {}
        self._search.take(row)
        self._proposed[number] = row
        return {
            name: choices[index] for (name, choices), index in zip(self._choices.items(), row, strict=True)
        }

    def _catch_up(self, study: Study) -> None:
        """Tells the search of the trials that have started or finished since the last proposal."""
        for trial in study.get_trials(deepcopy=False):
            if trial.number in self._learned:
                continue
            row = self._row(trial)
            if not row:
                continue
            if row not in self._search.taken:
                self._search.take(row)
            if trial.state.is_finished():
                self._learned.add(trial.number)
                if trial.state == TrialState.COMPLETE and trial.value is not None:
                    self._search.learn(row, self._sign * (trial.value or 0))
                else:
                    self._search.learn(row, math.inf)

    def _row(self, trial: FrozenTrial) -> Row | None:
        """The row of a trial's parameters or, if it lacks some so far, the row that was proposed for it."""
        with suppress(KeyError, ValueError):
            return tuple(choices.index(trial.params[name]) for name, choices in self._choices.items())
        return self._proposed.get(trial.number)

    def is_exhausted(self) -> bool:
        space = self._search.space
        return (
            space.size is not None
            and len(self._search.taken) >= space.size
            and self._search.first_free(space.grid()) is None
        )


class _Legality:
    """A Python predicate as a constraint of a space."""

    text = "is_legal"
    where = "is_legal"

    def __init__(
        self, is_legal: Callable[[Params], bool], axes: Sequence[Axis], choices: Mapping[str, list[Any]]
    ) -> None:
        self._is_legal = is_legal
        self._axes = axes
        self._choices = [dict(zip(axis.values, choices[axis.name], strict=True)) for axis in axes]
        self.names = {name for axis in axes for name in axis.parameters}

    def __call__(self, values: Mapping[str, Any]) -> list[bool]:
        columns = [
            map(choices.__getitem__, zip(*(values[name] for name in axis.parameters), strict=True))
            for axis, choices in zip(self._axes, self._choices, strict=True)
        ]
        names = [axis.name for axis in self._axes]
        return [self._is_legal(dict(zip(names, row, strict=True))) for row in zip(*columns, strict=True)]


def _choices(distribution: BaseDistribution) -> list[Any]:
    """The values to search of a distribution: all of them, or `_LEVELS` of a range that has too many."""
    if isinstance(distribution, CategoricalDistribution):
        return list(dict.fromkeys(distribution.choices))
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    low = distribution.low
    high = distribution.high
    step = distribution.step
    if step:
        count = round((high - low) / step) + 1
        if count <= MAX_VALUES:
            return [min(low + index * step, high) for index in range(count)]
    spaced = np.geomspace if distribution.log else np.linspace
    levels = spaced(low, high, _LEVELS).tolist()
    if step:
        levels = [min(low + round((level - low) / step) * step, high) for level in levels]
    return list(dict.fromkeys(levels))


def _axis(name: str, choices: Sequence[Any]) -> Axis:
    """The axis of one Optuna parameter.

    Choices such as `128x128x64`, which the tuner's own objective suggests, become a group of ordered numbers.
    """
    parts = [str(choice).split("x") for choice in choices]
    if len(set(map(len, parts))) == 1 and all(re.fullmatch(r"[1-9]\d*(x[1-9]\d*)+", str(c)) for c in choices):
        members = tuple(f"{name}[{position}]" for position in range(len(parts[0])))
        return Axis(name, members, tuple(tuple(map(int, numbers)) for numbers in parts))
    return Axis(name, (name,), tuple((c if isinstance(c, Value) else repr(c),) for c in choices))
