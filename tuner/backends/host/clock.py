"""Times calls with the CPU's clock, and notices when other processes were in the way."""

import ctypes
import resource
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from time import perf_counter, process_time

import numpy as np

from tuner.backends.runtime import Launcher, Timer

BUSY = "the machine was busy"
_SWEEP_BYTES = 128 << 20
_libc = ctypes.CDLL(None)


def was_busy(wall_s: float, cpu_s: float, preemptions: int) -> bool:
    """Whether other processes had this one's core for a fifth of the time, and not because it slept."""
    return preemptions > 1 and cpu_s < 0.8 * wall_s


class HostClock:
    """The stopwatch of whatever runs on the CPU."""

    def __init__(self) -> None:
        self._usage = np.zeros(3)
        self._float_mode = ctypes.create_string_buffer(256)
        _libc.fegetenv(self._float_mode)

    def reset_rounding(self) -> None:
        """A rounding mode that one kernel has set is not the next one's."""
        _libc.fesetenv(self._float_mode)

    @cached_property
    def _sweep(self) -> np.ndarray:
        return np.ones(_SWEEP_BYTES // 8, np.int64)

    @contextmanager
    def timer(
        self,
        launch: Launcher,
        batch: int,
        restore: Sequence[Launcher],
        cold: bool,
        cached: Sequence[np.ndarray],
    ) -> Iterator[Timer]:
        """If `cold`, each sample empties the cache, and then reads the bytes that are to be `cached`."""

        def sample() -> float:
            usage = _usage()
            for step in restore:
                step()
            if cold:
                self._sweep.sum()
                for values in cached:
                    values.max()
            elif batch > 1:
                launch()
            started = time.perf_counter_ns()
            for _ in range(batch):
                launch()
            elapsed_ns = time.perf_counter_ns() - started
            self.reset_rounding()
            self._usage += _usage() - usage
            return elapsed_ns / 1e6 / batch

        yield sample

    def disturbances(self) -> tuple[str, ...]:
        usage = self._usage
        self._usage = np.zeros(3)
        return (BUSY,) if was_busy(*usage) else ()


def _usage() -> np.ndarray:
    return np.array([perf_counter(), process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw])
