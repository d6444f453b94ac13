"""Runs GPU kernels on a workload's arrays, times them, and looks at what they left."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
from cuda.bindings import driver

from tuner.backends.gpu.binding import Bound, DeviceArray, bind, failures
from tuner.backends.gpu.calls import BoundLaunch, ok
from tuner.backends.gpu.context import GpuContext
from tuner.backends.gpu.memory import Allocations, Contents, machine_errors
from tuner.backends.gpu.rotation import RotatingCopies
from tuner.backends.runtime import Launcher, Rotation, Timer, digest_of
from tuner.records.buffers import GUARD_BYTES, Buffer, Errors, Finding
from tuner.records.build import Build
from tuner.records.candidate import Candidate
from tuner.records.dtypes import is_exact
from tuner.records.hardware import Hardware

_NO_ROOM = "cannot hold three copies of every array on the GPU"
_QUICKLY_READ_BYTES = 1 << 18
_RECORD = 1 + len(Errors._fields)
"""Words of 8 bytes for each array: its finding, and its errors."""


class GpuRuntime(GpuContext):
    """Holds a workload's arrays between guard bands, and launches cubins on them."""

    def __init__(self, index: int, hardware: Hardware, helpers: Build) -> None:
        super().__init__(index, hardware, helpers)
        self._own_initial: dict[int, int] = {}
        self._checks: dict[tuple[Any, ...], BoundLaunch] = {}

    def load(self, buffers: Sequence[Buffer]) -> None:
        self.unload()
        self._checks.clear()
        self._guards = {buffer.name: buffer.guard(position) for position, buffer in enumerate(buffers)}
        self._timed = Contents(self._allocations)
        self._other = Contents(self._allocations)
        self._timed_buffers = buffers
        self._in_other: Sequence[Buffer] = ()
        with machine_errors(_NO_ROOM):
            self._records = self._allocations.allocate(8 * _RECORD * len(buffers))
            self._arrays = {
                b.name: DeviceArray(b, self._allocations.guarded(b, self._guards[b.name])) for b in buffers
            }
            self._timed.fill(buffers)
        self._usual_pointers = {array.pointer for array in self._arrays.values()}
        self._copies = RotatingCopies(self._allocations, self._hardware.l2_bytes)
        self.use(buffers)

    def use(self, buffers: Sequence[Buffer]) -> None:
        is_timed = buffers is self._timed_buffers
        if not is_timed and buffers is not self._in_other:
            with machine_errors(_NO_ROOM):
                self._other.fill(buffers, self._timed)
            self._in_other = buffers
        self._pointers = (self._timed if is_timed else self._other).pointers
        with failures():
            for buffer in buffers:
                array = self._arrays[buffer.name]
                if array.buffer.shape == buffer.shape:
                    array = DeviceArray(buffer, array.pointer)
                    self._arrays[buffer.name] = array
                    if not buffer.is_written:
                        self._restore(array)

    @contextmanager
    def reshaped(self, buffers: Sequence[Buffer]) -> Iterator[None]:
        usual = {buffer.name: self._arrays[buffer.name] for buffer in buffers}
        with Allocations() as allocations:
            allocations.callback(self._arrays.update, usual)
            with failures():
                for buffer in buffers:
                    pointer = allocations.guarded(buffer, self._guards[buffer.name])
                    self._arrays[buffer.name] = DeviceArray(buffer, pointer)
                    if buffer.initial is not None:
                        self._own_initial[pointer] = allocations.upload(buffer.initial)
                        allocations.callback(self._own_initial.pop, pointer)
            yield

    @contextmanager
    def narrowed(self, buffers: Sequence[Buffer]) -> Iterator[None]:
        whole = self._arrays, self._copies
        with Allocations() as allocations:
            self._arrays = {b.name: DeviceArray(b, self._arrays[b.name].pointer) for b in buffers}
            self._copies = RotatingCopies(allocations, self._hardware.l2_bytes)
            try:
                yield
            finally:
                self._arrays, self._copies = whole

    def bind(self, candidate: Candidate) -> AbstractContextManager[Bound]:
        return bind(candidate, dict(self._arrays), self._stream)

    def _restore(self, array: DeviceArray) -> None:
        buffer = array.buffer
        if buffer.initial is None:
            ok(driver.cuMemsetD8Async(array.pointer, buffer.poison, array.nbytes, self._stream))
        else:
            initial = self._own_initial.get(array.pointer) or self._pointers[buffer.name, "initial"]
            ok(driver.cuMemcpyDtoDAsync(array.pointer, initial, array.nbytes, self._stream))

    def baseline_arguments(self) -> dict[str, Any]:
        return {"stream": int(self._stream)} | {name: array.pointer for name, array in self._arrays.items()}

    def run(self, launch: Launcher, *, keep_scratch: bool = False) -> None:
        if not keep_scratch:
            self._last_run = time.monotonic()
        for array in self._arrays.values():
            if array.buffer.is_written and not (keep_scratch and array.buffer.is_plain_scratch):
                self._restore(array)
        steps: list[Launcher] = (
            [launch.upload, launch, launch.download] if isinstance(launch, Bound) else [launch]
        )
        for step in steps:
            step()  # If it is refused, `bind` reports what it asked for.
        with failures():
            ok(driver.cuStreamSynchronize(self._stream))

    @cached_property
    def _neighbour(self) -> BoundLaunch:
        with machine_errors(_NO_ROOM):
            return self._helper("neighbour", int(ok(driver.cuMemAlloc(1024))), blocks=1)

    def timer(self, launch: Launcher, batch: int, cold: bool) -> AbstractContextManager[Timer]:
        # An untimed launch before a batch gives its first launch the same start as the others.
        lead_in: list[Launcher] = []
        if cold:
            lead_in = [self._sweep]
        elif batch > 1:
            lead_in = [launch]
        return self._timer(launch, self._arrays.values(), lead_in, [launch] * batch, batch)

    def rotating_timer(
        self, launch: Launcher, batch: int, rotation: Rotation
    ) -> AbstractContextManager[Timer]:
        """It empties L2 first, so small arrays need no more copies than there are launches."""
        arrays = self._arrays
        restored = [a for a in arrays.values() if a.buffer.needs_restoring]
        moving = [
            a for a in arrays.values() if rotation.moves(a.buffer) and a.pointer in self._usual_pointers
        ]
        # What a launch uses up cannot be restored for the next where it has no copies.
        has_variables = isinstance(launch, Bound) and launch.uploads
        is_alone = bool(restored) and (
            has_variables or any(array.pointer not in self._usual_pointers for array in restored)
        )
        sets = self._copies.walk(moving, 1 if is_alone else batch + 1)
        launches = [launch, *(self._moved(launch, {**arrays, **copy}, rotation) for copy in sets[1:])]
        batch = max(len(sets) - 1, 1) if restored else batch
        warm_up = [] if is_alone else [launch]
        lead_in: list[Launcher] = [self._sweep, *warm_up, self._neighbour]
        timed = [step for n in range(batch) for step in (launches[(n + 1) % len(sets)], self._neighbour)]
        used = [*arrays.values(), *(array for copy in sets[1:] for array in copy.values())]
        # The neighbours' own time moves between 0.9 and 1.3 µs within a run, so each sample measures it anew.
        return self._timer(launch, used, lead_in, timed, batch, [self._neighbour] * batch)

    def _moved(self, launch: Launcher, arrays: dict[str, DeviceArray], rotation: Rotation) -> Launcher:
        if rotation.bind_baseline:
            pointers = {name: array.pointer for name, array in arrays.items()}
            return rotation.bind_baseline(self.baseline_arguments() | pointers)
        assert isinstance(launch, Bound) and launch.steps_on
        return Bound(launch.steps_on(arrays))

    @contextmanager
    def _timer(
        self,
        launch: Launcher,
        used: Iterable[DeviceArray],
        lead_in: list[Launcher],
        timed: list[Launcher],
        batch: int,
        less: Sequence[Launcher] = (),
    ) -> Iterator[Timer]:
        restoring: list[Launcher] = [partial(self._restore, a) for a in used if a.buffer.needs_restoring]
        if restoring and isinstance(launch, Bound):
            restoring.append(launch.upload)
        with self._stopwatch.timer([*restoring, *lead_in], timed, less) as sample:
            yield lambda: sample() / batch
            if isinstance(launch, Bound):
                launch.download()

    def inspect(self) -> tuple[dict[str, Finding], dict[str, Errors]]:
        records = np.zeros((len(self._arrays), _RECORD))
        with failures():
            ok(driver.cuMemsetD8Async(self._records, 0, records.nbytes, self._stream))
            for position, array in enumerate(self._arrays.values()):
                for check in self._checks_of(array, self._records + 8 * _RECORD * position):
                    if check not in self._checks:
                        self._checks[check] = self._helper(*check)
                    self._checks[check]()
            ok(driver.cuMemcpyDtoH(records.ctypes.data, self._records, records.nbytes))
        findings = {}
        errors = {}
        for (name, array), record in zip(self._arrays.items(), records, strict=True):
            findings[name] = Finding(int(record.view(np.uint32)[0]))
            if array.buffer.expected and (name, "values") in self._pointers:
                errors[name] = Errors(*record[1:].tolist())
        return findings, errors

    def _checks_of(self, array: DeviceArray, record: int) -> Iterator[tuple[Any, ...]]:
        """The kernels of check.cu to launch, each with its arguments."""
        buffer = array.buffer
        start = array.pointer
        nbytes = array.nbytes
        yield (
            "check_guards",
            start - GUARD_BYTES,
            start + nbytes,
            GUARD_BYTES,
            self._guards[buffer.name],
            record,
        )
        if not buffer.is_written:
            yield (
                "compare_bytes",
                start,
                self._pointers[buffer.name, "initial"],
                nbytes,
                int(Finding.INSIDE),
                record,
            )
        expected = buffer.expected
        if not expected or (buffer.name, "values") not in self._pointers:
            return
        values = self._pointers[buffer.name, "values"]
        if is_exact(buffer.dtype):
            yield "compare_bytes", start, values, nbytes, int(Finding.SUSPECT), record
            return
        rows, columns = (self._pointers[buffer.name, part] for part in ("rows", "columns"))
        count = len(expected.values)
        limits = float(expected.rtol), float(expected.atol)
        layout = nbytes // count, expected.values.itemsize, count, rows, columns, len(expected.columns)
        yield "compare_floats", start, values, self._table(buffer.dtype), *layout, *limits, record + 8

    def read(self, name: str) -> np.ndarray:
        source = self._arrays[name]
        array = np.empty(source.buffer.shape, source.buffer.dtype)
        with failures():
            ok(driver.cuMemcpyDtoH(array.ctypes.data, source.pointer, array.nbytes))
        return array

    def digest(self, name: str) -> bytes:
        array = self._arrays[name]
        if array.nbytes <= _QUICKLY_READ_BYTES:
            return digest_of(self.read(name))
        total = np.zeros(1, np.uint64)
        with failures():
            ok(driver.cuMemsetD8Async(self._records, 0, total.nbytes, self._stream))
            self._helper("digest", array.pointer, array.nbytes, self._records)()
            ok(driver.cuMemcpyDtoH(total.ctypes.data, self._records, total.nbytes))
        return total.tobytes()
