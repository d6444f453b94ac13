"""The processes that a program keeps warm between one kernel and the next, and ends when none follows.

They are started before the rest of the tuner loads, so this module imports little.
"""

import atexit
import os
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.backends.gpu.driver import driver_is_absent
from tuner.backends.triton import internals
from tuner.system.background import in_background
from tuner.system.cores import available_cores
from tuner.system.process import Worker
from tuner.triton_autotune.settings import Settings

if TYPE_CHECKING:
    from tuner.measure.device_pool import DevicePool
    from tuner.records.hardware import Hardware
    from tuner.triton_autotune.pool import CallBuildPool

MEASURER = "tuner.measure.shared.worker:SharedMemoryWorker"
MAX_JOBS = 32
GPU_IDLE_S = 10
IDLE_S = 20
"""After this long without a kernel to tune, the worker that holds GPU memory ends, and then the rest."""
FIRST_CALL_S = 120
"""Compilers that were started ahead wait this long for a program's first kernel."""
_RANKS_HERE = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")


def _start_compiler() -> Worker:
    return Worker("tuner.triton_autotune.helpers:WarmCompiler", computes=False)


def _start_measurer() -> Worker:
    return Worker(MEASURER, computes=False)


def _prepare(method: str, *arguments: str) -> None:
    # If it fails, the program's own attempt gives the message.
    with (
        suppress(Exception),
        closing(Worker("tuner.triton_autotune.helpers:Preparer", computes=False)) as worker,
    ):
        worker.call(method, *arguments, timeout_s=60)


def _is_missing(storage: str) -> bool:
    return ":" not in storage and not Path(storage).expanduser().exists()


def _ranks_here() -> int:
    counts = (os.environ.get(name, "") for name in _RANKS_HERE)
    return max([1, *(int(count) for count in counts if count.isdecimal())])


class Processes:
    """A build pool and a measurer for each GPU, whose first workers start at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._jobs = settings.jobs or min(available_cores(), MAX_JOBS)
        self._installation_key = in_background(internals.installation_key)
        self._database: Future[None] | None = None
        if _is_missing(settings.storage):
            self._database = in_background(partial(_prepare, "make_database", settings.storage))
        self._spare_measurers: list[Worker] = []
        # Further compilers start when a build gets a core.
        share = settings.jobs or min(max(available_cores() // _ranks_here(), 1), MAX_JOBS)
        self._spare_compilers = [_start_compiler() for _ in range(share)]
        self._stack = ExitStack()
        self._pool: CallBuildPool | None = None
        self._devices: dict[int, DevicePool] = {}

    @property
    def pool(self) -> "CallBuildPool":
        from tuner.triton_autotune.pool import CallBuildPool

        if not self._pool:
            pool = CallBuildPool(
                self._jobs, not self._settings.jobs, self._next_compiler, self._installation_key
            )
            self._pool = self._stack.enter_context(pool)
        return self._pool

    def start_measurer(self) -> None:
        """Not before the program's first call, since it may still set CUDA_VISIBLE_DEVICES."""
        if not (self._spare_measurers or self._devices):
            self._spare_measurers.append(_start_measurer())

    def devices_for(self, index: int, hardware: "Hardware") -> "DevicePool":
        from tuner.backends.triton.captured import CapturedCalls
        from tuner.measure.device_pool import pools_by_model
        from tuner.measure.measurer import Processor

        if index not in self._devices:
            pool = self.pool
            worker = self._spare_measurers.pop() if self._spare_measurers else _start_measurer()
            processor = Processor(f"GPU {index}", hardware, index, worker, _start_measurer)
            (self._devices[index],) = pools_by_model(
                self._stack, [processor], CapturedCalls(), pool, remote=False
            )
        return self._devices[index]

    def wait_for_database(self) -> None:
        if self._database:
            self._database.result()

    def release_gpus(self) -> None:
        for devices in self._devices.values():
            devices.measurers[0].retire()

    def close(self) -> None:
        self._stack.close()
        for worker in [*self._spare_measurers, *self._spare_compilers]:
            worker.close()

    def _next_compiler(self) -> Worker:
        try:
            return self._spare_compilers.pop(0)
        except IndexError:
            return _start_compiler()


class WarmWorkers:
    """Lends the processes to one call at a time, and ends them when they have been idle."""

    def __init__(self) -> None:
        self._forget()
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._forget)  # A child's exit must not end its parent's workers.

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._processes: Processes | None = None
        self._timers: list[threading.Timer] = []
        self._has_looked = False
        self.nothing_is_stored = False
        """Whether the database was missing, and no call has been tuned since."""

    def start_if_nothing_is_stored(self, for_a_call: bool) -> None:
        """Without a database, the first call is all but sure to need them."""
        if not (self._has_looked or driver_is_absent() or internals.interprets()):
            self._has_looked = True
            settings = Settings.read()
            self.nothing_is_stored = _is_missing(settings.storage) and not (
                settings.stored_only or settings.winners
            )
        if self.nothing_is_stored:
            with self.lent(Settings.read(), IDLE_S if for_a_call else FIRST_CALL_S) as processes:
                if for_a_call:
                    processes.start_measurer()
                else:
                    in_background(partial(_prepare, "make_tritons_driver"))

    @contextmanager
    def lent(self, settings: Settings, idle_s: float = IDLE_S) -> Iterator[Processes]:
        with self._lock:
            for timer in self._timers:
                timer.cancel()
            self._processes = self._processes or Processes(settings)
            try:
                yield self._processes
            except (KeyboardInterrupt, SystemExit):  # They may be in the middle of anything.
                self.close()
                raise
            finally:
                self._timers = [
                    threading.Timer(GPU_IDLE_S, self._release_gpus),
                    threading.Timer(idle_s, self.close),
                ]
                for timer in self._timers:
                    timer.daemon = True
                    timer.start()

    def close(self) -> None:
        with self._lock:
            if self._processes and self._is_still_due():
                self._processes.close()
                self._processes = None

    def _release_gpus(self) -> None:
        with self._lock:
            if self._processes and self._is_still_due():
                self._processes.release_gpus()

    def _is_still_due(self) -> bool:
        """A timer may have waited for the lock while another call used the processes."""
        thread = threading.current_thread()
        return not isinstance(thread, threading.Timer) or thread in self._timers


WORKERS = WarmWorkers()
