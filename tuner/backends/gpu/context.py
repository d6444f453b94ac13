"""What every runtime on a GPU has: the context, a stream, a stopwatch, and the kernels of check.cu."""

import math
import struct
import time
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from cuda.bindings import driver

from tuner.backends.gpu.binding import failures
from tuner.backends.gpu.calls import BoundLaunch, ok, word
from tuner.backends.gpu.graphs import Stopwatch
from tuner.backends.gpu.memory import Allocations, machine_errors
from tuner.backends.gpu.monitor import Monitor
from tuner.backends.runtime import Launcher
from tuner.records.buffers import Errors, Expected
from tuner.records.build import Build
from tuner.records.hardware import Hardware

_NO_ROOM = "cannot hold copies of the tensors that the kernel writes"
_ITEMS_A_BLOCK = 4096


class ArraySurvey(NamedTuple):
    """What one look at an array shows."""

    digest: int
    differences: int
    """How many of its numbers differ from those that it was compared with."""


def real_type(dtype: np.dtype) -> np.dtype:
    """A complex number is compared as two floats."""
    return np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype


def use_gpu(index: int) -> None:
    """Makes the context current that PyTorch and CuPy use too."""
    with machine_errors(f"cannot use GPU {index}"):
        ok(driver.cuCtxSetCurrent(ok(driver.cuDevicePrimaryCtxRetain(ok(driver.cuDeviceGet(index))))))


class GpuContext:
    """One GPU in a measuring worker, whose driver has been started. `helpers` is the build of check.cu."""

    expected_processes = 1
    """More than this many on the GPU disturb a time."""

    def __init__(self, index: int, hardware: Hardware, helpers: Build) -> None:
        use_gpu(index)
        with machine_errors(f"cannot use GPU {index}"):
            # It waits for the plain copies of the default stream.
            self._stream = ok(driver.cuStreamCreate(0))
            self._stopwatch = Stopwatch(self._stream)
            self._helpers = ok(driver.cuModuleLoadData(helpers.image))
        self._hardware = hardware
        self._monitor = Monitor(hardware.uuid, self.expected_processes)
        self._tables: dict[np.dtype, int] = {}
        self._allocations = Allocations()
        self._spare: dict[tuple[str, str, int], int] = {}
        self._lasting = Allocations()
        self._last_run = time.monotonic()

    def disturbances(self) -> tuple[str, ...]:
        return self._monitor.since(self._last_run)

    def unload(self) -> None:
        """Gives back the memory of a workload."""
        self._allocations.close()
        self._spare.clear()

    def _helper(self, name: str, *arguments: int | float, blocks: int = 0, rows: int = 1) -> BoundLaunch:
        packed = [struct.pack("d", a) if isinstance(a, float) else word(a) for a in arguments]
        function = ok(driver.cuModuleGetFunction(self._helpers, name.encode()))
        return BoundLaunch(
            function, self._stream, packed, (blocks or 8 * self._hardware.sm_count, rows, 1), (256, 1, 1)
        )

    @cached_property
    def _sweep(self) -> BoundLaunch:
        nbytes = 3 * self._hardware.l2_bytes
        with machine_errors("cannot hold the buffer that empties L2"):
            zeros = int(ok(driver.cuMemAlloc(nbytes)))
            ok(driver.cuMemsetD8(zeros, 0, nbytes))
        return self._helper("sweep", zeros, nbytes // 16, zeros)

    def _table(self, dtype: np.dtype) -> int:
        """The value of each bit pattern of a short float."""
        if dtype.itemsize < 4 and dtype not in self._tables:
            with np.errstate(invalid="ignore"):
                values = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype).astype("f4")
            self._tables[dtype] = self._lasting.upload(values)
        return self._tables.get(dtype, 0)

    def _surveys(
        self, pairs: Sequence[Sequence[int]], steps: Sequence[Launcher] = (lambda: None,)
    ) -> list[ArraySurvey]:
        """Adds up a survey after each of the steps. A pair has the fields of check.cu's."""
        sums = np.zeros((len(pairs), 2), np.uint64)
        table = np.array(pairs, np.uint64)
        place = self._upload("survey", np.concatenate([sums.reshape(-1), table.reshape(-1)]))
        blocks = min(
            math.ceil(max(count for *_, count in pairs) / _ITEMS_A_BLOCK), 4 * self._hardware.sm_count
        )
        with failures():
            survey = self._helper("survey", place + sums.nbytes, place, blocks=blocks, rows=len(pairs))
            for step in steps:
                step()
                survey()
        self._download(sums, place)
        return list(map(ArraySurvey._make, sums.tolist()))

    def _errors(
        self, found: int, dtype: np.dtype, count: int, expected: int, expected_bytes: int, allowed: Expected
    ) -> Errors:
        """Of `count` real floats, against as many of `expected_bytes` each."""
        sums = np.zeros(len(Errors._fields))
        place = self._upload("limits", np.concatenate([sums, allowed.rows, allowed.columns]))
        rows = place + sums.nbytes
        columns = rows + allowed.rows.nbytes
        operands = found, expected, self._table(dtype)
        layout = dtype.itemsize, expected_bytes, count, rows, columns, len(allowed.columns)
        limits = float(allowed.rtol), float(allowed.atol)
        with failures():
            self._helper("compare_floats", *operands, *layout, *limits, place)()
        self._download(sums, place)
        return Errors(*sums.tolist())

    def _room(self, purpose: str, name: str, nbytes: int) -> int:
        key = purpose, name, nbytes
        if key not in self._spare:
            with machine_errors(_NO_ROOM):
                self._spare[key] = self._allocations.allocate(nbytes)
        return self._spare[key]

    def _upload(self, purpose: str, values: np.ndarray) -> int:
        pointer = self._room(purpose, "", values.nbytes)
        with failures():
            ok(driver.cuMemcpyHtoD(pointer, values.ctypes.data, values.nbytes))
        return pointer

    def _download(self, values: np.ndarray, pointer: int) -> None:
        with failures():
            ok(driver.cuMemcpyDtoH(values.ctypes.data, pointer, values.nbytes))

    def _copy(self, target: int, source: int, nbytes: int) -> None:
        ok(driver.cuMemcpyDtoDAsync(target, source, nbytes, self._stream))
