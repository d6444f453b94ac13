"""Runs and times calls of a function on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from tuner.backends.function import libraries
from tuner.backends.function.arrays import Place
from tuner.backends.function.memory import HostMemory, Memory
from tuner.backends.host.clock import HostClock
from tuner.backends.runtime import Launcher, Timer
from tuner.records.measurement import Failure


class CannotCapture(Exception):
    """A CUDA graph cannot hold the call."""


@dataclass(frozen=True)
class Sampling:
    """What one sample of a call is made of."""

    batch: int = 1
    restore: Sequence[Launcher] = ()
    """These come first, and are not timed."""
    cold: bool = False
    cached: Sequence[Place] = ()
    """What is read again once the cache has been emptied."""


class HostCalls:
    """The runtime of a function that uses no GPU."""

    def __init__(self) -> None:
        libraries.steady_malloc()
        self._clock = HostClock()
        self._memory = HostMemory()

    def memory_of(self, place: Place) -> Memory:
        if place.on_gpu:
            raise Failure("launch_error", "it has an array on the GPU, though the default has none")
        return self._memory

    @contextmanager
    def on_poison(self) -> Iterator[None]:
        """Memory that is allocated in here holds poison, and not an earlier call's results."""
        with libraries.poisoning_malloc():
            yield

    def wait(self) -> None:
        self._clock.reset_rounding()

    def timer(self, call: Launcher, sampling: Sampling) -> AbstractContextManager[Timer]:
        cached = [place.on_host() for place in sampling.cached]
        return self._clock.timer(call, sampling.batch, sampling.restore, sampling.cold, cached)

    def disturbances(self) -> tuple[str, ...]:
        return self._clock.disturbances()

    def unload(self) -> None:
        """It keeps nothing of a workload."""
