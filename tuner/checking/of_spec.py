"""What is right for a spec: its reference or else its default's results, and its check."""

from typing import Any

from tuner.checking.data import Data
from tuner.checking.default_results import DefaultResults
from tuner.checking.foreign import on_numpy
from tuner.checking.given import Check
from tuner.checking.oracle import AllOf, Arrays, Oracle, RunOn
from tuner.checking.own_check import OwnCheck
from tuner.records.values import Configuration


class Reference(Oracle):
    """The user's function that computes the right outputs."""

    def __init__(self, data: Data) -> None:
        self._data = data

    def expected(self, inputs: Arrays, run: RunOn | None) -> Arrays:
        if inputs is self._data.initial:
            return self._data.reference_outputs
        return self._data.reference(inputs)


def oracle_of(data: Data) -> Oracle:
    oracles: list[Oracle] = []
    if data.compared:
        oracles.append(Reference(data) if data.has_reference else DefaultResults(data))
    if data.has_check:
        oracles.append(_own_check(data))
    return AllOf(oracles)


def _own_check(data: Data) -> OwnCheck:
    problem = data.problem
    named = problem.kernel.check

    def load() -> Check:
        if data.given_check:
            return data.given_check
        assert named
        return on_numpy(named.load())

    def values_of(configuration: Configuration) -> dict[str, Any]:
        lacking = dict.fromkeys(problem.kernel.parameters)
        return {**lacking, **problem.variables, **configuration, **problem.scalars(configuration)}

    where = named.where if named and not data.given_check else "check"
    written = [name for name, array in problem.arrays.items() if array.argument.role != "input"]
    return OwnCheck(load, where, written, values_of, problem.shapes)
