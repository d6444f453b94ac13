"""What runs on the nodes. Compilers and kernels stay in workers of their own, as they do on one machine.

So a Ray process that dies is a fault of its node, and never of a configuration.
"""

import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import tuner
from tuner.backends.host.runtime import this_cpu
from tuner.backends.registry import BACKENDS
from tuner.build.pool import COMPILER, compile_in
from tuner.cluster.bundle import Bundle, moved
from tuner.measure.gpu_lock import reserved
from tuner.measure.measurer import ask_driver
from tuner.measure.worker import Baseline
from tuner.records.build import Build, Program, Toolchain
from tuner.records.hardware import Hardware
from tuner.system.errors import MachineError, TunerError
from tuner.system.files import under
from tuner.system.process import Worker, WorkerDied, WorkerTimedOut

LINGER_S = 3
"""A node that goes down may kill a worker first. Waiting this long, its parent goes too and blames nobody."""


@dataclass(frozen=True)
class Survey:
    """What a node says of itself."""

    version: str
    toolchain: str
    """Its description, or why there is none."""
    cpu: Hardware


def survey(language: str, backend: str) -> Survey:
    try:
        toolchain = BACKENDS[language].find_toolchain(backend).description
    except MachineError as error:
        toolchain = str(error)
    return Survey(tuner.__version__, toolchain, this_cpu())


def build(
    bundle: Bundle, program: Program, language: str, backend: str, description: str, arch: str
) -> Build | TunerError:
    """`language` is the kernel's, whose toolchain also builds its alternatives and the tuner's checks."""
    toolchain = _toolchain(language, backend)
    worker = _compiler()
    if toolchain.description != description:
        return MachineError(f"its toolchain changed to '{toolchain.description}' during the run")
    root = worker.scratch / bundle.key
    if not root.exists():
        bundle.unpack(root)
    under(root, program.path.parent).mkdir(parents=True, exist_ok=True)  # For the tuner's own check.cu.
    try:
        built = compile_in(worker, moved(program, root), toolchain, arch)
    except TunerError as error:
        return error
    if not built.repeatable:
        _compiler.cache_clear()
        time.sleep(LINGER_S)
    return built


@cache
def _toolchain(language: str, backend: str) -> Toolchain:
    return BACKENDS[language].find_toolchain(backend)


@cache
def _compiler() -> Worker:
    """It ends with this process, and takes its files along."""
    return Worker(COMPILER, computes=False)


class MeasuringActor:
    """The actor that holds a GPU or a core. It returns its errors, which Ray would wrap if it raised them."""

    def __init__(self, factory: str, beside_baseline: Bundle) -> None:
        self._factory = factory
        self._bundle = beside_baseline
        self._worker: Worker | None = None
        self._stack = ExitStack()

    def open(self, on_gpu: bool) -> Hardware | TunerError:
        """Ray shows the actor its own GPU as number 0."""
        worker = self._started()
        if not on_gpu:
            return this_cpu()
        try:
            hardware = ask_driver(worker, "describe_gpu", 0)
            self._stack.enter_context(reserved(hardware, hardware.name))
        except TunerError as error:
            return error
        return hardware

    def call(self, method: str, arguments: tuple[Any, ...], timeout_s: float) -> Any:
        worker = self._started()
        try:
            return worker.call(method, *(self._here(a, worker) for a in arguments), timeout_s=timeout_s)
        except WorkerDied as death:
            if str(death).startswith(("SIGKILL", "SIGTERM", "SIGHUP")):
                time.sleep(LINGER_S)
            return death
        except (WorkerTimedOut, TunerError) as error:
            return error

    def retire(self) -> None:
        worker = self._worker
        self._worker = None
        if worker:
            worker.close()

    def _started(self) -> Worker:
        if not self._worker:
            self._worker = Worker(self._factory)
            self._bundle.unpack(self._worker.scratch / "files")
        return self._worker

    @staticmethod
    def _here(argument: Any, worker: Worker) -> Any:
        if not isinstance(argument, Baseline):
            return argument
        path = under(worker.scratch / "files", argument.function.path)
        return replace(argument, function=replace(argument.function, path=path))
