"""Checks any number of configurations and peers on one workload's buffers, and times them in turn."""

import random
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from statistics import median
from typing import Any, TypeVar

from tuner.checking.data import Data
from tuner.checking.datasets import Datasets
from tuner.measure.device_pool import DevicePool
from tuner.measure.timing import Policy
from tuner.measure.worker import Baseline, Instructions
from tuner.problem.functions import NamedFunction
from tuner.problem.spec.problem import SpecProblem
from tuner.records.candidate import Candidate
from tuner.records.values import Configuration, Value

TIMEOUT_S = 120
Timer = Callable[[], float]
_Name = TypeVar("_Name", bound=Hashable)


class Ring:
    def __init__(self, devices: DevicePool, problem: SpecProblem) -> None:
        self._devices, self._problem, self._measurer = devices, problem, devices.measurers[0]
        data = Data(problem)
        self._measurer.hold(self, [Datasets(data, data.reference, data.reference_outputs).timed])

    def __enter__(self) -> "Ring":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if not error:
            self._measurer.call("release", timeout_s=TIMEOUT_S)

    def own(self, params: Mapping[str, Value], *, cold: bool = False) -> Timer:
        configuration = Configuration(params)
        build = self._devices.build(self._problem.program(configuration)).result()
        return self._enter(Candidate(build, self._problem.steps(configuration)), cold)

    def peer(self, function: NamedFunction | None = None, *, cold: bool = False, **arguments: Any) -> Timer:
        """Without a function, the kernel's own baseline. Raises Failure if the result is wrong."""
        problem = self._problem
        function = function or problem.kernel.baseline
        assert function
        return self._enter(
            Baseline(function, problem.scalars(problem.first) | arguments, problem.variables), cold
        )

    def _enter(self, contestant: Candidate | Baseline, cold: bool) -> Timer:
        rules = Instructions(Policy(cold_l2=cold), validate=False, timeout_s=TIMEOUT_S)
        number = self._measurer.call("hold", contestant, rules, timeout_s=TIMEOUT_S)
        return partial(self._measurer.call, "sample", number, timeout_s=TIMEOUT_S)


def in_turn(timers: Mapping[_Name, Timer], rounds: int) -> dict[_Name, float]:
    """The median µs of each, over rounds in random order."""
    samples: dict[_Name, list[float]] = {name: [] for name in timers}
    for _ in range(rounds):
        for name in random.sample(list(timers), len(timers)):
            samples[name].append(timers[name]())
    return {name: round(1e3 * median(times), 3) for name, times in samples.items()}


def fastest(timers: Mapping[_Name, Timer], rounds: int) -> Timer:
    times = in_turn(timers, rounds)
    return timers[min(times, key=times.__getitem__)]
