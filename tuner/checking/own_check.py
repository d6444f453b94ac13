"""The user's own test of a result: `check` in a spec, or `check=` in the API."""

import pickle
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from tuner.checking.calling import asked_for, call_by_name, read_only
from tuner.checking.foreign import on_numpy
from tuner.checking.given import Check
from tuner.problem.functions import users_code
from tuner.problem.spec.problem import Problem
from tuner.records.buffers import Dataset
from tuner.records.measurement import Failure
from tuner.records.values import Configuration

_REASON_LENGTH, _LOG_LENGTH = 300, 4000


class OwnCheck:
    """It runs in the main process, where a lambda or a notebook's function can."""

    def __init__(self, problem: Problem, given: Check | None) -> None:
        self._problem, self._given = problem, given
        self._where = problem.kernel.check.where if problem.kernel.check and not given else "check"
        self._accepted: dict[bytes, set[bytes]] = {}

    @classmethod
    def of(cls, problem: Problem, given: Check | None) -> Self | None:
        return cls(problem, given) if given or problem.kernel.check else None

    @cached_property
    def _function(self) -> Check:
        named = self._problem.kernel.check
        function = self._given or (named and on_numpy(named.load()))
        assert function
        return function

    @cached_property
    def wanted(self) -> tuple[str, ...]:
        """The arrays that a worker must send back for it."""
        asked = asked_for(self._function)
        written = [name for name, array in self._problem.arrays.items() if array.argument.role != "input"]
        return tuple(name for name in written if asked is None or name in asked)

    def accepted(self, configuration: Configuration) -> set[bytes]:
        """The keys of results that have passed. Configurations that it cannot tell apart share one set."""
        asked, plain = asked_for(self._function), self._plain_values(configuration)
        told = [value for name, value in plain.items() if asked is None or name in asked]
        return self._accepted.setdefault(pickle.dumps([told, self._problem.shapes(configuration)]), set())

    def _plain_values(self, configuration: Configuration) -> dict[str, Any]:
        problem = self._problem
        lacking = dict.fromkeys(problem.kernel.parameters)
        return {**lacking, **problem.variables, **configuration, **problem.scalars(configuration)}

    def __call__(
        self, configuration: Configuration, dataset: Dataset, found: Mapping[str, np.ndarray]
    ) -> None:
        """Raises Failure for a wrong result."""
        inputs = {b.name: read_only(b.initial) for b in dataset.buffers if b.initial is not None}
        # An in-out array is given as found; its contents before the launch have a name of their own.
        before = {f"{name}_before": inputs[name] for name in found if name in inputs}
        given = {**self._plain_values(configuration), **inputs, **found}
        with users_code(self._where):
            try:
                returned = call_by_name(self._function, before, given)
                if isinstance(returned, np.ndarray):  # As a tensor's `.all()` is.
                    returned = returned[()]
                message = "it returned False" if returned is False or returned is np.False_ else None
            except AssertionError as error:
                message = str(error).strip() or "an assertion does not hold"
        if message:
            line = " ".join(message.split())[:_REASON_LENGTH]
            log = "\n".join([message[:_LOG_LENGTH] * (message != line), dataset.about]).strip()
            raise Failure("wrong_result", f"the check fails: {line}", log=log)
