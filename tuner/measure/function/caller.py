"""Calls the user's functions on one workload's inputs, each time from the same start."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tuner.backends.function import libraries
from tuner.backends.function.arrays import Place
from tuner.backends.function.calling import BoundCall, make_inputs
from tuner.backends.function.code import FUNCTION, INPUTS, FunctionCode
from tuner.measure.function.inputs import Changes, HeldInputs
from tuner.measure.function.results import Result, results_of
from tuner.measure.inspector import HOUSEKEEPING_S
from tuner.records.buffers import Dataset
from tuner.records.measurement import Failure
from tuner.records.values import Configuration, Workload
from tuner.system.process import Deadline

if TYPE_CHECKING:
    from tuner.backends.function.gpu import GpuCalls
    from tuner.backends.function.host import HostCalls


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionDataset(Dataset):
    """One workload. It has no buffers, since the worker makes the inputs."""

    variables: Workload
    parameters: tuple[str, ...]
    default: Configuration
    rtol: float | None
    atol: float | None


class Caller:
    """Holds one workload's inputs. Its methods raise Failure for whatever a call may cause."""

    def __init__(
        self,
        runtime: "HostCalls | GpuCalls",
        deadline: Deadline,
        code: FunctionCode,
        functions: Mapping[str, Any],
        dataset: FunctionDataset,
    ) -> None:
        self.runtime = runtime
        self.code = code
        self.functions = functions
        self.dataset = dataset
        self._deadline = deadline
        with runtime.on_poison():  # An output from `torch.empty` would hold an earlier workload's results.
            values = make_inputs(functions.get(INPUTS), dataset.variables, code.where(INPUTS))
        self.inputs = HeldInputs(values, runtime)
        self.default = self.bind(FUNCTION, dataset.default)
        self.default.require_use_of(dataset.parameters)
        self.reused: list[Place] = []
        """Arrays that every call writes and returns."""
        self.latest_call_s = 0.0
        self._is_clean = True

    def bind(self, role: str, configuration: Configuration) -> BoundCall:
        dataset = self.dataset
        named = self.inputs.values, dataset.variables, configuration, dataset.parameters
        return BoundCall(self.functions[role], self.code.where(role), *named)

    def make_ready(self) -> None:
        """Restores the inputs, and poisons what an earlier call has left where the next will write."""
        if not self._is_clean:
            self.restore(self.inputs.changes())
        self._is_clean = False
        self.inputs.reset()
        for place in self.reused:
            self.runtime.memory_of(place).poison(place)
        libraries.seed()

    def restore(self, changes: Changes) -> None:
        """`changes` must be all that there are."""
        self.inputs.restore(changes)
        self._is_clean = True

    def call(self, call: BoundCall, timeout_s: float, nudge: float = 0.0) -> None:
        call.forget()
        self.make_ready()
        if nudge:
            self.inputs.nudge(nudge)
        self.call_as_it_is(call, timeout_s)

    def call_as_it_is(self, call: BoundCall, timeout_s: float) -> None:
        self._deadline.allow(timeout_s + call.first_call_s)
        started = time.monotonic()
        try:
            with self.runtime.on_poison():
                call()
        finally:
            self.runtime.wait()  # A fault on the GPU is the cause of whatever the call has raised.
        self.latest_call_s = time.monotonic() - started
        call.first_call_s = 0.0
        self._deadline.allow(HOUSEKEEPING_S)

    def results(self, call: BoundCall, changes: Changes) -> dict[str, Result]:
        self._deadline.allow(HOUSEKEEPING_S)
        found = results_of(call, self.inputs, changes)
        self.runtime.wait()
        return found

    def outputs(
        self, call: BoundCall, timeout_s: float, nudge: float = 0.0, inputs: Collection[str] = ()
    ) -> dict[str, np.ndarray]:
        """Copies of a call's results. A nudge changes all inputs, so only these `inputs` then count."""
        self.call(call, timeout_s, nudge)
        changes = self.inputs.changes()
        written = [s for s in changes.storages if not nudge or any(name in inputs for name in s.arrays)]
        found = self.results(call, Changes(written, changes.containers))
        outputs = {name: result.read(self.runtime) for name, result in found.items()}
        call.forget()
        self.restore(changes)
        return outputs


@contextmanager
def unless_fatal() -> Iterator[None]:
    """Ignores a Failure that the worker survives."""
    try:
        yield
    except Failure as failure:
        if failure.fatal:
            raise
