"""A process that calls a function ahead of its measurement, so that its compilers fill their caches.

Nothing that happens here is a result. Large inputs are hollow, and on a GPU the launches are only recorded.
"""

import gc
import os
import pickle
import resource
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.backends.function import libraries
from tuner.backends.function.calling import BoundCall, make_inputs
from tuner.backends.function.code import FUNCTION, INPUTS, FunctionCode
from tuner.backends.function.parcel import Parcel
from tuner.records.measurement import Failure
from tuner.records.values import Configuration, Workload
from tuner.system.process import Deadline

_CONTEXT_BYTES = 1 << 30
"""What a process with PyTorch takes of the GPU's memory, with room for a call's own arrays."""


@dataclass(frozen=True)
class Rehearsal:
    """One call to make."""

    variables: Workload
    configuration: Configuration
    parameters: tuple[str, ...]


@dataclass(frozen=True)
class Needs:
    """What a process takes that has loaded the function."""

    host_bytes: int
    gpu_bytes: int


class FunctionCompiler:
    """The object in such a process. One of them only makes the inputs, and describes them for the others."""

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        self._scratch = scratch
        self._inputs: dict[str, Any] = {}
        libraries.compile_for_each_call()
        if hasattr(os, "nice"):
            os.nice(10)  # The measuring worker must never wait for a core.

    def start(self, gpu: int | None, code: FunctionCode) -> None:
        """The user's own modules may hold large arrays, so they wait until `open`."""
        self._code = code
        libraries.show_only(gpu)

    def take_context(self, number: int) -> None:
        """Contexts are made one after another, so that starts before the function is known to need one."""
        from tuner.backends.function import rehearsal
        from tuner.backends.gpu.context import use_gpu
        from tuner.backends.gpu.driver import start_driver

        start_driver()
        if (number + 1) * _CONTEXT_BYTES < rehearsal.total_bytes() / 4:
            use_gpu(0)

    def prepare_triton(self) -> None:
        """Each compiler would else build Triton's helpers for the driver."""
        from tuner.backends.triton.internals import prepare_driver

        prepare_driver()

    def open(self, uses_gpu: bool) -> None:
        if uses_gpu:
            from tuner.backends.gpu.context import use_gpu
            from tuner.backends.gpu.driver import start_driver

            start_driver()
            use_gpu(0)
        self._uses_gpu = uses_gpu
        self._functions = self._code.load(self._scratch)
        gc.freeze()

    def look(self, first: Rehearsal) -> tuple[Needs, Parcel | None]:
        """Loads the function, and describes the first workload's inputs."""
        parcel = self._code.parcel
        self.open(uses_gpu=bool(parcel and any(storage.on_gpu for storage in parcel.storages)))
        host_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return Needs(host_bytes, _CONTEXT_BYTES + libraries.gpu_bytes()), self.describe(first.variables)

    def free_gpu_bytes(self, first: Rehearsal | None) -> int | None:
        """None if nothing so far has used the GPU, this call included, where one is given."""
        from tuner.backends.function import rehearsal
        from tuner.backends.gpu.context import use_gpu

        if first:
            with suppress(Failure):
                self._bound(self._made(first.variables), first)()
        if not rehearsal.has_context():
            return None
        use_gpu(0)
        return rehearsal.free_bytes()

    def describe(self, variables: Workload) -> Parcel | None:
        """The inputs of a workload, without the contents of the large ones."""
        inputs = self._made(variables)
        parcel = _described(inputs)
        del inputs
        libraries.release_memory()
        return parcel

    def _made(self, variables: Workload) -> dict[str, Any]:
        return make_inputs(self._functions.get(INPUTS), variables, self._code.where(INPUTS))

    def take(self, inputs: Parcel) -> None:
        self._inputs = {}
        self._inputs = inputs.open()

    def rehearse(self, rehearsal: Rehearsal, may_run: bool) -> bool:
        """False if it has to run on the GPU, and may not. Raises Failure."""
        call = self._bound(self._inputs, rehearsal)
        if not self._uses_gpu:
            call()
            return True
        from tuner.backends.function.rehearsal import run, spare_memory, without_running

        try:
            if may_run:
                run(call)
            return may_run or without_running(call)
        finally:
            call.forget()
            spare_memory()

    def _bound(self, inputs: dict[str, Any], rehearsal: Rehearsal) -> BoundCall:
        named = inputs, rehearsal.variables, rehearsal.configuration, rehearsal.parameters
        return BoundCall(self._functions[FUNCTION], self._code.where(FUNCTION), *named)


def _described(inputs: dict[str, Any]) -> Parcel | None:
    """None for inputs that cannot be pickled. The measuring worker then compiles by itself."""
    with suppress(pickle.PicklingError, TypeError, AttributeError, ValueError, RuntimeError):
        return Parcel.of(inputs, light=True)
    return None
