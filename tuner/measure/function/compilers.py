"""The build pool of a function. A build is a call in another process, which fills the compilers' caches."""

import threading
import time
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial

from tuner.backends.function import libraries
from tuner.backends.function.code import FunctionCode
from tuner.backends.function.parcel import Parcel
from tuner.build.cache import Cache
from tuner.build.pool import BuildPool, InMemory
from tuner.measure.device_pool import installed_bytes
from tuner.measure.function.compiler import Rehearsal
from tuner.measure.function.turns import Turns
from tuner.measure.inspector import HOUSEKEEPING_S
from tuner.measure.supervision import FIRST_TIMEOUT_S
from tuner.records.build import COMPILE_LIMIT_S, Build, FunctionProgram, Program, Rehearsed, Toolchain
from tuner.records.measurement import Failure
from tuner.records.values import Workload
from tuner.system.background import in_background
from tuner.system.errors import InputError, TunerError
from tuner.system.forking import Template
from tuner.system.process import Worker, WorkerDied, WorkerTimedOut

COMPILER = "tuner.measure.function.compiler:FunctionCompiler"
LIMIT_S = 60.0
LONGER = 10
"""A call may compile for this long, or this many times as long as any so far. The first may take more."""
_PROCESS_BYTES = 1 << 30
_DESCRIPTIONS_KEPT = 32


@dataclass
class _Compiler:
    """One process, and how far it has come."""

    started: Future[Worker]
    is_open: bool = False
    inputs: Parcel | None = None

    def close(self) -> None:
        def end(started: Future[Worker]) -> None:
            if not started.exception():
                started.result().close()

        self.started.add_done_callback(end)


class FunctionPool(BuildPool):
    """Starts `jobs` compilers at once, since loading a library takes seconds. They use the GPU `gpu`.

    With no jobs, and wherever a compiler fails, the measuring worker compiles by itself.
    """

    def __init__(
        self,
        toolchain: Toolchain,
        cache: Cache,
        code: FunctionCode,
        gpu: int | None,
        jobs: int,
        timeout_s: float | None,
    ) -> None:
        super().__init__(toolchain, "", InMemory(), max(jobs, 1), lambda: None)
        self.turns = Turns()
        self.target = ""
        """The model that the compilers build for."""
        self._helpers = BuildPool(toolchain, "", cache, 1, lambda: None)
        self._code = code.lightened()
        self._gpu = gpu
        self._timeout_s = timeout_s
        self._uses_gpu = False
        self._longest_s = 0.0
        self._maker = self._owned(Worker(COMPILER, computes=False))
        self._making = threading.Lock()
        self._described: dict[str, Parcel | None] = {}
        self.compilers = min(jobs, installed_bytes() // 2 // _PROCESS_BYTES)
        self._room = threading.Semaphore()
        if self.compilers:
            self._template = Template(partial(libraries.import_slow_ones, code.libraries))
            self._owned(self._template.worker)
            if gpu is not None and "triton" in code.libraries:
                helper = self._owned(Worker(COMPILER, computes=False))
                in_background(partial(_prepare_triton, helper))
        self._compilers = [self._started(number) for number in range(self.compilers)]

    def look(self, first: Rehearsal) -> bool:
        """Whether the function uses the GPU. Raises InputError if it cannot be loaded or given inputs."""
        what = "loading the function and making its inputs"
        try:
            self._maker.call("start", self._gpu, self._code, timeout_s=HOUSEKEEPING_S)
            needs, inputs = self._maker.call("look", first, timeout_s=HOUSEKEEPING_S)
        except WorkerDied as death:
            raise InputError(f"{what} ended with {death}. {death.log}") from death
        except WorkerTimedOut as error:
            raise InputError(f"{what} took over {HOUSEKEEPING_S} s") from error
        self._described[repr(first.variables)] = inputs
        most = installed_bytes() // 2 // needs.host_bytes
        free_bytes = None if self._gpu is None else self._free_gpu_bytes(first)
        if free_bytes is not None:
            self._uses_gpu = True
            most = min(most, free_bytes // 2 // needs.gpu_bytes)
        while len(self._compilers) > most:
            self._compilers.pop().close()
        self.compilers = len(self._compilers)
        self._room = threading.Semaphore(max(self.compilers, 1))
        return self._uses_gpu

    def _free_gpu_bytes(self, first: Rehearsal) -> int | None:
        """A function whose inputs lie on the host may still use the GPU, which only a call shows."""
        ask = partial(self._maker.call, "free_gpu_bytes", timeout_s=COMPILE_LIMIT_S)
        try:
            free_bytes = ask(None)
            return ask(first) if free_bytes is None else free_bytes
        except (WorkerDied, WorkerTimedOut):
            return None

    def submit(self, program: Program, *, retry: bool = False, arch: str | None = None) -> Future[Build]:
        if isinstance(program, FunctionProgram):
            return super().submit(program, arch=arch)
        return self._helpers.submit(program, retry=retry, arch=arch)

    def _compile(self, program: Program, arch: str) -> Build:
        assert isinstance(program, FunctionProgram)
        is_ours = self.compilers and arch == self.target
        inputs = self._inputs_of(program.variables) if is_ours else None
        if inputs is None:
            return self._left_to_measurer()
        with self._room:
            with self._lock:
                compiler = self._compilers.pop() if self._compilers else self._started(0)
            try:
                build = self._rehearsed(compiler, inputs, program)
            except (WorkerDied, WorkerTimedOut, TunerError) as error:
                compiler.close()
                if not isinstance(error, WorkerTimedOut):
                    return self._left_to_measurer()
                # The measuring worker gives the verdict, but does not wait as long again.
                return Rehearsed(first_call_s=min(LONGER * self._longest_s, LIMIT_S) or FIRST_TIMEOUT_S)
            with self._lock:
                self._compilers.append(compiler)
        return build

    def _limit_s(self) -> float:
        usual_s = LIMIT_S if self._longest_s else COMPILE_LIMIT_S
        return max(self._timeout_s or usual_s, LONGER * self._longest_s)

    def _left_to_measurer(self) -> Build:
        return Rehearsed(first_call_s=self._limit_s())

    def _rehearsed(self, compiler: _Compiler, inputs: Parcel, program: FunctionProgram) -> Build:
        call = partial(compiler.started.result().call, timeout_s=HOUSEKEEPING_S)
        limit_s = self._limit_s()
        if not compiler.is_open:
            call("open", self._uses_gpu)
            compiler.is_open = True
        if compiler.inputs is not inputs:
            call("take", inputs)
            compiler.inputs = inputs
        rehearsal = Rehearsal(program.variables, program.configuration, program.parameters)
        seconds = 0.0

        def rehearse(may_run: bool) -> bool:
            nonlocal seconds
            started = time.monotonic()
            is_done = call("rehearse", rehearsal, may_run, timeout_s=limit_s)
            seconds += time.monotonic() - started
            return is_done

        try:
            if not (self._uses_gpu and rehearse(may_run=False)):
                with self.turns.other_work():
                    rehearse(may_run=True)
        except Failure as failure:
            if failure.fatal:
                raise
            return self._left_to_measurer()
        self._longest_s = max(self._longest_s, seconds)
        # A compiler that keeps nothing on disk does it all again, and a new worker must load its libraries.
        first_call_s = max(LONGER * seconds, 2 * self._longest_s)
        return Rehearsed(compile_ms=round(1e3 * seconds, 1), first_call_s=first_call_s)

    def _inputs_of(self, variables: Workload) -> Parcel | None:
        key = repr(variables)
        if key in self._described:
            return self._described.get(key)
        with self._making:
            if key not in self._described:
                inputs = None
                # The measuring worker meets the same fault, and reports it.
                with suppress(WorkerDied, WorkerTimedOut, TunerError), self.turns.other_work(urgent=True):
                    inputs = self._maker.call("describe", variables, timeout_s=HOUSEKEEPING_S)
                if len(self._described) >= _DESCRIPTIONS_KEPT:
                    del self._described[next(iter(self._described))]
                self._described[key] = inputs
            return self._described[key]

    def _started(self, number: int) -> _Compiler:
        def start() -> Worker:
            worker = self._owned(self._template.fork(COMPILER))
            worker.call("start", self._gpu, self._code, timeout_s=HOUSEKEEPING_S)
            if self._gpu is not None and not libraries.GPU_LIBRARIES.isdisjoint(self._code.libraries):
                worker.call("take_context", number, timeout_s=HOUSEKEEPING_S)
            return worker

        return _Compiler(in_background(start))

    def __exit__(self, *_: object) -> None:
        self._helpers.__exit__()
        super().__exit__()


def _prepare_triton(worker: Worker) -> None:
    with closing(worker):
        worker.call("prepare_triton", timeout_s=HOUSEKEEPING_S)
