"""The processes that a program keeps warm between one kernel and the next, and ends when none follows."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tuner.build.pool import available_cores
from tuner.system.process import Worker
from tuner.triton_autotune import gpu
from tuner.triton_autotune.compilers import Compilers

IDLE_S, MAX_JOBS = 20, 32


class Workers:
    def __init__(self, jobs: int) -> None:
        self.runner = Worker(gpu.RUNNER)
        self.compilers = Compilers(jobs)

    def replace_runner(self) -> None:
        self.runner.close()
        self.runner = Worker(gpu.RUNNER)

    def close(self) -> None:
        self.runner.close()
        self.compilers.close()


class _Keeper:
    def __init__(self) -> None:
        self._forget()
        atexit.register(self.close)
        os.register_at_fork(after_in_child=self._forget)  # A child's exit must not end its parent's workers.

    def _forget(self) -> None:
        self._lock = threading.RLock()
        self._workers: Workers | None = None
        self._timer = threading.Timer(IDLE_S, self.close)

    @contextmanager
    def lend(self, jobs: int | None) -> Iterator[Workers]:
        with self._lock:
            self._timer.cancel()
            workers = self._workers = self._workers or Workers(jobs or min(available_cores(), MAX_JOBS))
            try:
                yield workers
            except BaseException:  # After Ctrl-C they may be in the middle of anything.
                self.close()
                raise
            self._timer = threading.Timer(IDLE_S, self.close)
            self._timer.daemon = True
            self._timer.start()

    def close(self) -> None:
        with self._lock:
            if self._workers:
                self._workers.close()
            self._workers = None


warm_workers = _Keeper().lend
