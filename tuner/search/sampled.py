"""Searches with any Optuna sampler, in a study that lives in memory."""

import math
from contextlib import suppress
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.trial import TrialState

from tuner.problem.space import Row, Space
from tuner.search.base import Search

ASKS = 4
MAX_HISTORY = 1000


class SampledSearch(Search):
    """A search that asks an Optuna sampler.

    Samplers repeat themselves and know no constraints. So after `ASKS` answers in a row that are taken or
    illegal, it proposes a neighbour of the last.
    """

    def __init__(self, space: Space, seed: int, sampler: BaseSampler) -> None:
        super().__init__(space, seed)
        self._distributions: dict[str, BaseDistribution] = {
            axis.name: CategoricalDistribution(axis.offered) for axis in space.axes
        }
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study(sampler=sampler)
        optuna.logging.set_verbosity(verbosity)
        self._running: dict[Row, optuna.Trial] = {}
        self._history: list[tuple[float, Row]] = []

    def choose(self) -> Row | None:
        self._catch_up()
        for _ in range(ASKS):
            trial = self._study.ask()
            row = self.space.suggested(trial.suggest_categorical)
            legal = len(self.space.legal(self.space.array([row])))
            if legal and row not in self.taken:
                self._running[row] = trial
                return row
            # Samplers learn to avoid what is PRUNED, and ignore what FAILed.
            self._tell(trial, None, TrialState.FAIL if legal else TrialState.PRUNED)
        neighbour = self.first_free(self.random.permutation(self.space.neighbours([row])))
        return neighbour or self.random_row()

    def learn(self, row: Row, time_ms: float) -> None:
        trial = self._running.pop(row, None)
        if trial:
            self._tell(trial, *_outcome(time_ms))
        else:
            self._history.append((time_ms, row))

    def _catch_up(self) -> None:
        """Adds results that the sampler did not ask for; of a long history, an even share and the best."""
        history = sorted(self._history)
        self._history = []
        stride = len(history) // MAX_HISTORY + 1
        for time_ms, row in history[:50] + history[50::stride]:
            value, state = _outcome(time_ms)
            params: dict[str, Any] = {
                axis.name: axis.choices[i]
                for axis, i in zip(self.space.axes, row, strict=True)
                if i != axis.absent
            }
            distributions = {name: self._distributions[name] for name in params}
            self._study.add_trial(
                optuna.trial.create_trial(
                    state=state, value=value, params=params, distributions=distributions
                )
            )

    def _tell(self, trial: optuna.Trial, value: float | None, state: TrialState) -> None:
        # Exhaustive samplers end by calling study.stop(), which raises outside study.optimize().
        with suppress(RuntimeError):
            self._study.tell(trial, value, state)


def _outcome(time_ms: float) -> tuple[float | None, TrialState]:
    return (time_ms, TrialState.COMPLETE) if math.isfinite(time_ms) else (None, TrialState.PRUNED)
