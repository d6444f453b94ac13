"""A workload's arrays on the GPU: those that kernels get, and the contents to fill and compare them with.

Beside the live arrays it holds the timed data and one other dataset. An output that starts poisoned needs no
copy to be restored from, so that comes to one more copy of the arrays than the timed data alone would take.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

import numpy as np
from cuda.bindings import driver

from tuner.backends.gpu.calls import CudaError, ok
from tuner.records.buffers import GUARD_BYTES, Buffer
from tuner.records.dtypes import is_exact
from tuner.system.errors import MachineError, OutOfGpuMemory


@contextmanager
def machine_errors(what: str) -> Iterator[None]:
    try:
        yield
    except CudaError as error:
        is_full = error.status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (OutOfGpuMemory if is_full else MachineError)(f"{what}: {error}") from error


class Allocations(ExitStack):
    """Device memory that is freed together."""

    def allocate(self, nbytes: int) -> int:
        pointer = int(ok(driver.cuMemAlloc(nbytes)))
        self.callback(driver.cuMemFree, pointer)
        return pointer

    def upload(self, array: np.ndarray) -> int:
        pointer = self.allocate(array.nbytes)
        ok(driver.cuMemcpyHtoD(pointer, array.ctypes.data, array.nbytes))
        return pointer

    def guarded(self, buffer: Buffer, guard: int) -> int:
        """Where an array starts between its guard bands."""
        start = self.allocate(buffer.allocation)
        ok(driver.cuMemsetD8(start, guard, buffer.allocation))
        return start + GUARD_BYTES


@dataclass
class Contents:
    """Device copies of the arrays of one dataset. The next dataset takes over the same memory."""

    allocations: Allocations
    pointers: dict[tuple[str, str], int] = field(default_factory=dict)
    _sources: dict[tuple[str, str], np.ndarray] = field(default_factory=dict)
    _room: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)

    def fill(self, buffers: Sequence[Buffer], timed: "Contents | None" = None) -> None:
        """What `timed` holds already is shared with it."""
        self.pointers = {}
        for buffer in buffers:
            parts = {"initial": buffer.initial}
            # An in-out array has no spare copy, so on the timed data only the CPU compares it.
            expected = buffer.expected
            if expected and (timed or buffer.initial is None):
                parts["values"] = expected.values
                if not is_exact(buffer.dtype):
                    parts |= {"rows": expected.rows, "columns": expected.columns}
            for part, array in parts.items():
                if array is not None:
                    key = buffer.name, part
                    is_shared = timed and timed._sources.get(key) is array
                    self.pointers[key] = timed.pointers[key] if timed and is_shared else self._put(key, array)

    def _put(self, key: tuple[str, str], array: np.ndarray) -> int:
        if self._sources.get(key) is not array:
            if self._room.get(key, (0, 0))[1] < array.nbytes:
                self._room[key] = self.allocations.allocate(array.nbytes), array.nbytes
            ok(driver.cuMemcpyHtoD(self._room[key][0], array.ctypes.data, array.nbytes))
            self._sources[key] = array
        return self._room[key][0]
