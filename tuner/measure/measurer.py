"""One GPU or core, and the replaceable worker that measures on it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from tuner.backends.base import Backend
from tuner.measure.inspector import HOUSEKEEPING_S
from tuner.records.build import Build
from tuner.records.hardware import Hardware
from tuner.records.measurement import Failure
from tuner.system.background import Background
from tuner.system.errors import MachineError
from tuner.system.process import WorkerDied, WorkerTimedOut

WORKER = "tuner.measure.worker:MeasuringWorker"
PROCESS_ENDED = "the process ended with"
_HOST_LIBRARIES_A_WORKER = 250


class MeasurerLost(MachineError):
    """Its node is gone. That says nothing about what it was measuring."""


class Process(Protocol):
    """A `Worker`, here or on another node. There, `call` may also raise MeasurerLost."""

    def call(self, method: str, *arguments: Any, timeout_s: float) -> Any: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Processor:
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
    """Runs kernels in a worker process, which it replaces after a crash or a deadline.

    One thread at a time may use it, and any may close it. `helpers` is what its runtime needs built.
    """

    def __init__(self, processor: Processor, backend: Backend, helpers: Future[Build] | None) -> None:
        self._processor = processor
        self._backend = backend
        self._helpers = helpers
        self._worker: Process | None = processor.worker
        self._prepared = False
        self._closed = False
        self._loaded: object = None
        self._uses = 0
        self._lock = threading.RLock()
        self.retirements = 0
        """What a worker was told to remember is gone once this has changed."""
        self.has_tried_baseline = False
        self.has_finalists_data = False
        self.thread = Background()

    def open(self) -> None:
        """Has the worker take the device, starting one if need be."""
        if self._prepared:
            return
        processor = self._processor
        helpers = self._helpers.result() if self._helpers else None
        if helpers and helpers.error:
            raise MachineError(f"the toolchain cannot build for {processor.hardware.name}: {helpers.error}")
        self._set_up("open", self._backend, processor.gpu, processor.hardware, helpers)
        self._prepared = True

    def hold(self, owner: object, datasets: Sequence[object]) -> Any:
        """Gives the worker these datasets. Returns what it says of them."""
        self._loaded = None
        self.open()
        answer = self._set_up("load", datasets)
        self._loaded = owner
        self.has_finalists_data = False
        return answer

    def _set_up(self, method: str, *arguments: Any) -> Any:
        """No kernel runs here, so a worker that dies or hangs is the machine's fault."""
        worker = f"the measuring worker of {self._processor.name}"
        try:
            return self._ask(method, *arguments, timeout_s=HOUSEKEEPING_S)
        except WorkerDied as death:
            raise MachineError(f"{worker} ended with {death} as it started. {death.log}") from death
        except WorkerTimedOut as error:
            raise MachineError(f"{worker} does not start; check `nvidia-smi`") from error

    def require_energy_counter(self) -> None:
        ask_driver(self._processor.worker, "require_energy_counter", self._processor.hardware)

    def holds(self, owner: object) -> bool:
        return self._loaded is owner

    def let_go(self) -> None:
        """What the worker holds is of no more use."""
        self._loaded = None

    def call(self, method: str, *arguments: Any, timeout_s: float) -> Any:
        """Runs a kernel in the worker. Raises Failure, after which `hold` is needed again."""
        if method not in ("sample", "add", "release"):
            self._uses += 1
        try:
            # Loading a host library runs its constructors, which are the kernel's own code.
            first_step_s = HOUSEKEEPING_S if self._processor.gpu is not None else timeout_s + 30
            return self._ask(method, *arguments, timeout_s=first_step_s)
        except WorkerDied as death:
            failure = Failure("crash", f"{PROCESS_ENDED} {death}", fatal=True, log=death.log)
        except WorkerTimedOut:
            failure = Failure("timeout", f"it was still running after {timeout_s:.3g} s", fatal=True)
        except Failure as raised:
            failure = raised
        if failure.fatal:
            self.retire()
        raise failure

    @property
    def is_fresh(self) -> bool:
        """Whether no kernel has run in its worker."""
        return not self._uses

    def refresh(self) -> None:
        """Replaces a host worker that has loaded many libraries, which keeps memory flat."""
        if self._processor.gpu is None and self._uses >= _HOST_LIBRARIES_A_WORKER:
            self.retire()

    def close(self) -> None:
        self._closed = True
        self.thread.close()
        self.retire()

    def _ask(self, method: str, *arguments: Any, timeout_s: float) -> Any:
        with self._lock:
            self._require_open()
            worker = self._worker or self._processor.restart()
            self._worker = worker
        try:
            return worker.call(method, *arguments, timeout_s=timeout_s)
        except WorkerDied:
            self._require_open()  # The end of the run is no fault of the kernel.
            raise

    def _require_open(self) -> None:
        if self._closed:
            raise MeasurerLost(f"{self._processor.name} is closed")

    def retire(self) -> None:
        """The next `hold` starts another worker."""
        with self._lock:
            worker = self._worker
            self._worker = None
            self._loaded = None
            self._prepared = False
            self._uses = 0
            self.retirements += 1
            if worker:
                worker.close()
