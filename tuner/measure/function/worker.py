"""The measuring worker of a function. It loads the user's code, makes the inputs, and judges each call."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner.backends.base import Backend
from tuner.backends.function import libraries
from tuner.backends.function.backend import PythonFunctions
from tuner.backends.function.calling import BoundCall
from tuner.backends.function.code import BASELINE, FunctionCode
from tuner.backends.function.host import CannotCapture, HostCalls, Sampling
from tuner.backends.runtime import Launcher, Timer
from tuner.measure.function import old_results
from tuner.measure.function.caller import Caller, FunctionDataset, unless_fatal
from tuner.measure.function.inputs import Changes
from tuner.measure.function.inspector import FunctionInspector
from tuner.measure.inspector import HOUSEKEEPING_S, Evidence
from tuner.measure.worker import VETTING_LAUNCHES, Baseline, Instructions, Report, TimingWorker
from tuner.records.buffers import Dataset
from tuner.records.build import Build
from tuner.records.candidate import Candidate, FunctionCandidate
from tuner.records.hardware import Hardware
from tuner.system.errors import InputError, did_you_mean
from tuner.system.process import Deadline

if TYPE_CHECKING:
    from tuner.backends.function.gpu import GpuCalls

BY_EVENTS = "a CUDA graph cannot hold {}, so events timed it"


class FunctionWorker(TimingWorker):
    """Its methods raise Failure for what a call does, and InputError for the user's other code."""

    _inspector: FunctionInspector
    _runtime: "HostCalls | GpuCalls"

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        super().__init__(scratch, deadline)
        libraries.compile_for_each_call()
        self._has_chosen = False
        self._gpu: GpuCalls | None = None
        self._caller: Caller | None = None
        self._trusts_graphs = True
        self._flags: set[str] = set()

    def describe_gpu(self, index: int) -> Hardware:
        self._choose(index)
        return super().describe_gpu(0)

    def preload(self, code: FunctionCode) -> None:
        """Does the slow imports while the run is still being set up."""
        code.import_ahead(self._scratch)
        if "triton" in sys.modules:
            libraries.hash_triton()

    def open(self, backend: Backend, gpu: int | None, hardware: Hardware, helpers: Build | None) -> None:
        assert isinstance(backend, PythonFunctions) and backend.code
        self._take(hardware)
        self._runtime = HostCalls()
        if gpu is not None:
            from tuner.backends.function.gpu import GpuCalls

            assert helpers
            self.describe_gpu(gpu)
            self._gpu = GpuCalls(hardware, helpers, backend.companions)
            self._runtime = self._gpu
        self._code = backend.code
        self._functions = backend.code.load(self._scratch)
        gc.freeze()  # A collection would walk through all of PyTorch, in the middle of a sample.

    def _choose(self, gpu: int) -> None:
        if not self._has_chosen:
            libraries.show_only(gpu)
            self._has_chosen = True

    def load(self, datasets: Sequence[Dataset]) -> None:
        (dataset,) = datasets
        assert isinstance(dataset, FunctionDataset)
        self._unload()
        self._caller = Caller(self._runtime, self._deadline, self._code, self._functions, dataset)
        self._inspector = FunctionInspector(self._caller)
        self._trusts_graphs = True

    def _unload(self) -> None:
        """The next workload may get some of the same arrays."""
        if self._caller:
            self._caller.make_ready()
            self._caller = None
            vars(self).pop("_inspector", None)
            gc.collect()
        self._runtime.unload()
        libraries.release_memory()

    def find_old_results(self, default: FunctionCandidate, instructions: Instructions) -> None:
        """Comes before `expect`, for inputs that the caller has made."""
        caller = self._caller_for(default)
        with unless_fatal():
            old_results.poison_outputs_among_inputs(caller, instructions.timeout_s)

    def expect(self, default: FunctionCandidate, instructions: Instructions) -> None:
        self._caller_for(default)
        self._inspector.expect(instructions.timeout_s)

    def learn(self, default: FunctionCandidate, instructions: Instructions) -> None:
        """Finds out from the default what holds for all configurations. It stops where that fails."""
        caller = self._caller_for(default)
        inspector = self._inspector
        timeout_s = instructions.timeout_s
        passes = partial(inspector.passes, caller.default, timeout_s)
        with unless_fatal():
            inspector.note_defaults_types(timeout_s)
            if passes():
                old_results.poison_reused_results(caller, timeout_s, passes)
                self._trusts_graphs = not self._gpu or self._graph_computes_the_same(
                    caller.default, instructions
                )
        caller.default.forget()

    def start_decoy(self, default: FunctionCandidate, instructions: Instructions) -> None:
        self._caller_for(default)
        self._inspector.decoy.start(instructions.timeout_s)

    def _graph_computes_the_same(self, call: BoundCall, instructions: Instructions) -> bool:
        """A graph misses what a call does on the host, and on a stream that it does not join."""
        evidence = Evidence(instructions.timeout_s)
        with unless_fatal():
            self._inspector.before_timing(call, evidence)
            with self._timer(call, 1, instructions) as sample:
                sample()
            self._flags.clear()
            self._inspector.after_timing(call, evidence)
            return True
        return False

    def _caller_for(self, default: FunctionCandidate) -> Caller:
        caller = self._inspector.caller
        caller.default.first_call_s = default.first_call_s
        return caller

    def check(self, candidate: Candidate, instructions: Instructions) -> Report:
        with self._inspector.bound(candidate) as call:
            self._inspector.before_timing(call, instructions.evidence())
        return Report()

    check_all = check

    def vet(self, candidate: Candidate, instructions: Instructions) -> Report:
        with self._inspector.bound(candidate) as call:
            self._inspector.run_repeatedly(call, VETTING_LAUNCHES, instructions.evidence())
        return Report()

    def _contestant(self, contestant: Candidate | Baseline) -> AbstractContextManager[Launcher]:
        if isinstance(contestant, Candidate):
            return self._inspector.bound(contestant)
        return self._inspector.bound_role(BASELINE, self._inspector.caller.dataset.default, HOUSEKEEPING_S)

    def _disturbances(self) -> tuple[str, ...]:
        flags = sorted(self._flags)
        self._flags.clear()
        return (*flags, *self._runtime.disturbances())

    def _used_up(self) -> Changes:
        """What the latest call changes, and the next must find restored."""
        written = self._inspector.written
        return Changes(
            [storage for storage in written.storages if not storage.starts_poisoned], written.containers
        )

    def _prepares_each_run(self, instructions: Instructions) -> bool:
        used_up = self._used_up()
        return instructions.policy.l2 != "warm" or bool(used_up.storages or used_up.containers)

    def _sampling(self, batch: int, instructions: Instructions) -> Sampling:
        inputs = self._inspector.caller.inputs
        rotating = instructions.policy.rotating or ()
        for name in rotating:
            if name not in inputs.values:
                raise InputError(f"rotate: unknown input '{name}'{did_you_mean(name, inputs.values)}")
        staying = [
            s for s in inputs.storages if not any(inputs.owner_of[name] in rotating for name in s.arrays)
        ]
        cached = [storage.place for storage in staying] if rotating else []
        return Sampling(batch, inputs.restoring(self._used_up()), instructions.policy.l2 != "warm", cached)

    @contextmanager
    def _timer(
        self, launch: Launcher, batch: int, instructions: Instructions, baseline: Baseline | None = None
    ) -> Iterator[Timer]:
        sampling = self._sampling(batch, instructions)
        self._inspector.caller.make_ready()
        self._deadline.allow(instructions.timeout_s)
        with ExitStack() as stack:
            timer = self._graph_timer(stack, launch, sampling)
            timer = timer or stack.enter_context(self._runtime.timer(launch, sampling))
            yield partial(self._sample, timer, instructions)

    def _graph_timer(self, stack: ExitStack, call: Any, sampling: Sampling) -> Timer | None:
        if not self._gpu:
            return None
        if not isinstance(call, BoundCall):  # It does nothing, and the steps around it are what is timed.
            return stack.enter_context(self._gpu.graph_timer(call, sampling))
        inspector = self._inspector
        arrays = [result.place for result in inspector.results.values() if result.is_array]
        is_on_gpu = (
            bool(arrays) and all(place.on_gpu for place in arrays) and not inspector.written.containers
        )
        call.is_in_graph = False
        if is_on_gpu and self._trusts_graphs and call.can_be_captured:
            try:
                timer = stack.enter_context(self._gpu.graph_timer(call, sampling))
            except CannotCapture:
                call.can_be_captured = False
            else:
                for place in inspector.fresh_results(call):
                    self._gpu.poison(place)
                self._gpu.poison_free_memory()
                call.is_in_graph = True
                return timer
        self._flags.add(BY_EVENTS.format(call.name))
        return None
