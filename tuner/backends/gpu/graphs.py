"""A sample is one launch of a CUDA graph that holds the timed work between two events.

Python launches more slowly than a small kernel runs, so the host stays out of the timed region altogether.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cuda.bindings import driver

from tuner.backends.gpu.binding import failures
from tuner.backends.gpu.calls import ok
from tuner.backends.runtime import Launcher, Timer

_IN_GRAPH = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
_RELAXED = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED


class Stopwatch:
    def __init__(self, stream: driver.CUstream) -> None:
        self._stream = stream
        self._events = [ok(driver.cuEventCreate(0)) for _ in range(3)]

    @contextmanager
    def timer(
        self, before: Sequence[Launcher], timed: Sequence[Launcher], less: Sequence[Launcher] = ()
    ) -> Iterator[Timer]:
        """Its samples are the ms of all of `timed`, less those of `less`."""
        parts = [before, timed, less] if less else [before, timed]
        with failures():
            ok(driver.cuStreamBeginCapture(self._stream, _RELAXED))
            try:
                for steps, event in zip(parts, self._events, strict=False):
                    for step in steps:
                        step()
                    ok(driver.cuEventRecordWithFlags(event, self._stream, _IN_GRAPH))
            finally:
                captured = driver.cuStreamEndCapture(self._stream)
            instantiated = driver.cuGraphInstantiate(ok(captured), 0)
            driver.cuGraphDestroy(captured[1])
            graph = ok(instantiated)

        def elapsed(part: int) -> float:
            return ok(driver.cuEventElapsedTime(*self._events[part : part + 2]))

        def sample() -> float:
            with failures():
                ok(driver.cuGraphLaunch(graph, self._stream))
                ok(driver.cuStreamSynchronize(self._stream))
                return elapsed(0) - elapsed(1) if less else elapsed(0)

        try:
            yield sample
        finally:
            driver.cuGraphExecDestroy(graph)
