"""Runs and times calls of a function on a GPU, and looks at its arrays where they lie."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
from cuda.bindings import driver

from tuner.backends.function import libraries
from tuner.backends.function.arrays import Place
from tuner.backends.function.host import CannotCapture, Sampling
from tuner.backends.function.memory import POISON, HostMemory, Memory, Saved, nudge_in_bits
from tuner.backends.gpu.binding import failures
from tuner.backends.gpu.calls import ok
from tuner.backends.gpu.context import GpuContext
from tuner.backends.gpu.memory import machine_errors
from tuner.backends.runtime import Launcher, Timer
from tuner.records.buffers import Errors, Expected
from tuner.records.build import Build
from tuner.records.hardware import Hardware
from tuner.records.measurement import Failure

_NO_ROOM = "cannot hold a copy of the function's inputs"
_MOST_PAIRS = 1 << 15


class GpuCalls(GpuContext):
    """A function's runtime on a GPU, and that GPU's `Memory`. `companions` processes compile beside it."""

    def __init__(self, hardware: Hardware, helpers: Build, companions: int) -> None:
        self.expected_processes = 1 + companions
        super().__init__(0, hardware, helpers)
        self._host = HostMemory()
        self._events = [ok(driver.cuEventCreate(0)) for _ in range(2)]

    def memory_of(self, place: Place) -> Memory:
        return self if place.on_gpu else self._host

    @contextmanager
    def on_poison(self) -> Iterator[None]:
        """Memory that is allocated in here holds poison, and not an earlier call's results."""
        self._last_run = time.monotonic()
        self.poison_free_memory()
        with libraries.poisoning_cupy(self.poison):
            yield

    def poison_free_memory(self) -> None:
        for place in libraries.free_places():
            self.poison(place)
        self.wait()

    def wait(self) -> None:
        """For every stream, since a function may use any."""
        with failures():
            ok(driver.cuCtxSynchronize())

    @contextmanager
    def graph_timer(self, call: Launcher, sampling: Sampling) -> Iterator[Timer]:
        """Raises CannotCapture."""
        before = [*sampling.restore, *self._lead_in(call, sampling)]
        with ExitStack() as stack:
            try:
                with libraries.on_stream(int(self._stream)):
                    sample = stack.enter_context(self._stopwatch.timer(before, [call] * sampling.batch))
            except Failure as failure:
                self.wait()
                libraries.forget_errors()
                raise CannotCapture from failure
            yield lambda: sample() / sampling.batch

    @contextmanager
    def timer(self, call: Launcher, sampling: Sampling) -> Iterator[Timer]:
        """By events, between which the host's part of the calls counts too."""
        before = [*sampling.restore, *self._lead_in(call, sampling), self.wait]
        start, stop = self._events

        def sample() -> float:
            with failures():
                for step in before:
                    step()
                ok(driver.cuEventRecord(start, self._stream))
                for _ in range(sampling.batch):
                    call()
                self.wait()
                ok(driver.cuEventRecord(stop, self._stream))
                ok(driver.cuEventSynchronize(stop))
                return ok(driver.cuEventElapsedTime(start, stop)) / sampling.batch

        yield sample

    def _lead_in(self, call: Launcher, sampling: Sampling) -> list[Launcher]:
        if not sampling.cold:
            return [call] if sampling.batch > 1 else []
        unused = self._room("unused", "", 8)
        cached = [place for place in sampling.cached if place.on_gpu and not place.address % 16]
        return [self._sweep, *(self._helper("sweep", p.address, p.nbytes // 16, unused) for p in cached)]

    def read(self, place: Place) -> np.ndarray:
        values = np.empty(place.nbytes, np.uint8)
        self._download(values, place.address)
        return values

    def save(self, place: Place) -> Saved:
        """A copy that would take much of what is left of the GPU's memory lies on the host."""
        with machine_errors(_NO_ROOM):
            if 2 * place.nbytes < ok(driver.cuMemGetInfo()):
                address = self._allocations.allocate(place.nbytes)
            else:
                address = int(ok(driver.cuMemAllocHost(place.nbytes)))
                self._allocations.callback(driver.cuMemFreeHost, address)
            ok(driver.cuMemcpyAsync(address, place.address, place.nbytes, self._stream))
        return Saved(place, Place(address, place.nbytes, True, None), self.digest(place))

    def have_changed(self, saved: Sequence[Saved]) -> list[bool]:
        digests = self._digests([each.original for each in saved])
        return [digest != each.digest for digest, each in zip(digests, saved, strict=True)]

    def digest(self, place: Place) -> int:
        return self._digests([place])[0]

    def restore(self, saved: Saved) -> None:
        with failures():
            ok(
                driver.cuMemcpyAsync(
                    saved.original.address, saved.copy.address, saved.copy.nbytes, self._stream
                )
            )

    def poison(self, place: Place) -> None:
        with failures():
            ok(driver.cuMemsetD8Async(place.address, POISON, place.nbytes, self._stream))

    def nudge(self, place: Place, dtype: np.dtype, step: float, seed: int) -> None:
        count = place.nbytes // dtype.itemsize
        with failures():
            self._helper("nudge", place.address, dtype.itemsize, count, *nudge_in_bits(dtype, step), seed)()

    def hold(self, values: np.ndarray) -> Place:
        """Uploads them, until `unload`."""
        with machine_errors("cannot hold the function's right results"):
            return Place(self._allocations.upload(values), values.nbytes, True, None)

    def errors(self, found: Place, dtype: np.dtype, right: Place, allowed: Expected) -> Errors:
        """Of real floats of this type. `right` holds the values of `allowed`."""
        values = allowed.values
        return self._errors(found.address, dtype, len(values), right.address, values.itemsize, allowed)

    def are_equal(self, one: Place, other: Place) -> bool:
        return len(set(self._digests([one, other]))) == 1

    def _digests(self, places: Sequence[Place]) -> list[int]:
        pairs = []
        for place in places:
            item_bytes = 1 if (place.address | place.nbytes) % 8 else 8
            pairs.append([place.address, 0, item_bytes, place.nbytes // item_bytes])
        batches = (pairs[start : start + _MOST_PAIRS] for start in range(0, len(pairs), _MOST_PAIRS))
        return [survey.digest for batch in batches for survey in self._surveys(batch)]
