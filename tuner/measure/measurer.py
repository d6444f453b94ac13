"""One GPU or core, and the replaceable worker that measures on it."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from tuner.background import Background
from tuner.build.binary import Build
from tuner.errors import MachineError
from tuner.measure.bench import HOUSEKEEPING_S
from tuner.measure.buffers import Buffer
from tuner.measure.device import MeasurerLost
from tuner.measure.measurement import Failure
from tuner.problem.hardware import Hardware
from tuner.process import WorkerDied, WorkerTimedOut

BENCH = "tuner.measure.bench:Bench"
_HOST_LIBRARIES_A_WORKER = 250


class Process(Protocol):
    """A `Worker`, here or on another node. There, `call` may also raise MeasurerLost."""

    def call(self, method: str, *arguments: Any, timeout_s: float) -> Any: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Seat:
    """A GPU or a core that this run has to itself."""

    name: str
    hardware: Hardware
    gpu: int | None
    """The GPU's number, as its worker sees it."""
    worker: Process
    restart: Callable[[], Process]
    """Starts the worker that follows a crash."""


def ask_driver(worker: Process, method: str, *arguments: Any) -> Any:
    """In a worker: a driver that crashes or hangs then takes nothing else with it."""
    try:
        return worker.call(method, *arguments, timeout_s=120)
    except WorkerDied as death:
        raise MachineError(
            f"asking the NVIDIA driver ended with {death}; check `nvidia-smi`. {death.log}"
        ) from death
    except WorkerTimedOut as error:
        raise MachineError("the NVIDIA driver does not answer; check `nvidia-smi`") from error


class Measurer:
    """One thread at a time may use it, and any may close it. `helpers` is a GPU's build of check.cu."""

    def __init__(self, seat: Seat, helpers: Future[Build] | None) -> None:
        self._seat, self._helpers = seat, helpers
        self._worker: Process | None = seat.worker
        self._prepared = self._closed = False
        self._loaded: object = None
        self._uses = 0
        self._lock = threading.RLock()
        self.has_tried_baseline = False
        self.thread = Background()

    def hold(self, owner: object, buffers: list[Buffer]) -> None:
        """Gives the worker these buffers, starting one if need be."""
        seat, self._loaded = self._seat, None
        try:
            if self._helpers and not self._prepared:
                if (helpers := self._helpers.result()).error:
                    raise MachineError(
                        f"the toolchain cannot build for {seat.hardware.name}: {helpers.error}"
                    )
                self._ask("use_gpu", seat.gpu, seat.hardware, helpers, timeout_s=HOUSEKEEPING_S)
                self._prepared = True
            self._ask("load", buffers, timeout_s=HOUSEKEEPING_S)
        except WorkerDied as death:
            raise MachineError(
                f"the measuring worker of {seat.name} ended with {death} as it started. {death.log}"
            ) from death
        except WorkerTimedOut as error:
            raise MachineError(
                f"the measuring worker of {seat.name} does not start; check `nvidia-smi`"
            ) from error
        self._loaded = owner

    def holds(self, owner: object) -> bool:
        return self._loaded is owner

    def call(self, method: str, *arguments: Any, timeout_s: float) -> Any:
        """Runs a kernel in the worker. Raises Failure, after which `hold` is needed again."""
        self._uses += method != "sample"
        try:
            # Loading a host library runs its constructors, which are the kernel's own code.
            first_step_s = HOUSEKEEPING_S if self._seat.gpu is not None else timeout_s + 30
            return self._ask(method, *arguments, timeout_s=first_step_s)
        except WorkerDied as death:
            failure = Failure("crash", f"the process ended with {death}", fatal=True, log=death.log)
        except WorkerTimedOut:
            failure = Failure("timeout", f"it was still running after {timeout_s:.3g} s", fatal=True)
        except Failure as raised:
            failure = raised
        if failure.fatal:
            self._retire()
        raise failure

    def refresh(self) -> None:
        """Replaces a host worker that has loaded many libraries, which keeps memory flat."""
        if self._seat.gpu is None and self._uses >= _HOST_LIBRARIES_A_WORKER:
            self._retire()

    def close(self) -> None:
        self._closed = True
        self.thread.close()
        self._retire()

    def _ask(self, method: str, *arguments: Any, timeout_s: float) -> Any:
        with self._lock:
            self._require_open()
            worker = self._worker = self._worker or self._seat.restart()
        try:
            return worker.call(method, *arguments, timeout_s=timeout_s)
        except WorkerDied:
            self._require_open()  # The end of the run is no fault of the kernel.
            raise

    def _require_open(self) -> None:
        if self._closed:
            raise MeasurerLost(f"{self._seat.name} is closed")

    def _retire(self) -> None:
        with self._lock:
            worker, self._worker = self._worker, None
            self._loaded, self._prepared, self._uses = None, False, 0
            if worker:
                worker.close()
