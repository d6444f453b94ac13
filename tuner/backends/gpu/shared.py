"""Runs GPU kernels on memory that another process has filled, and looks at it without copying it back."""

import ctypes
import math
from collections.abc import Sequence

import numpy as np
from cuda.bindings import driver

from tuner.backends.gpu.binding import DeviceArray, failures
from tuner.backends.gpu.calls import ok
from tuner.backends.gpu.context import ArraySurvey, real_type
from tuner.backends.gpu.memory import machine_errors
from tuner.backends.gpu.runtime import GpuRuntime
from tuner.backends.runtime import Launcher
from tuner.records.buffers import Buffer, Errors, Expected, SharedBuffer
from tuner.records.build import Build
from tuner.records.hardware import Hardware


def count_of(buffer: Buffer) -> int:
    return buffer.nbytes // real_type(buffer.dtype).itemsize


class SharedRuntime(GpuRuntime):
    """A GPU runtime whose arrays are `SharedBuffer`s.

    Of each array that kernels write, it holds two copies: the start, which launches are restored to, and a
    result that is kept for comparing. Their addresses last until `unload`, so timers outlive a `load`.
    """

    expected_processes = 2

    def __init__(self, index: int, hardware: Hardware, helpers: Build) -> None:
        super().__init__(index, hardware, helpers)
        self._arrays = {}
        self._mapped: dict[bytes, int] = {}

    def load(self, buffers: Sequence[Buffer]) -> None:
        """Takes what the memory holds now as the start. Sets `loaded`, a survey of that."""
        self._arrays = {}
        for buffer in buffers:
            assert isinstance(buffer, SharedBuffer)
            self._arrays[buffer.name] = DeviceArray(buffer, self._map(buffer.handle) + buffer.offset)
        self.loaded = self._survey(dict.fromkeys(self._arrays, 0))
        self.poisoned = set()
        for name, array in self._arrays.items():
            buffer = array.buffer
            assert isinstance(buffer, SharedBuffer)
            with failures():
                if buffer.starts_poisoned and self.loaded[name].differences:
                    ok(driver.cuMemsetD8Async(array.pointer, buffer.poison, array.nbytes, self._stream))
                    self.poisoned.add(name)
                if buffer.is_written:
                    self._copy(self._copy_of("start", name), array.pointer, array.nbytes)
        self._wait()

    def unload(self) -> None:
        """Gives back the memory of both processes."""
        super().unload()
        self._mapped.clear()

    def use(self, buffers: Sequence[Buffer]) -> None:
        """There is only one dataset."""

    def survey(self) -> dict[str, ArraySurvey]:
        """Of every array. Those that may be written are compared with their start."""
        arrays = self._arrays.items()
        return self._survey({n: self._copy_of("start", n) if a.buffer.is_written else 0 for n, a in arrays})

    def repeats_itself(self, launch: Launcher, launches: int) -> bool:
        """Whether each of these launches leaves just what the arrays hold now. The host waits only once."""
        written = [array for array in self._arrays.values() if array.buffer.is_written]
        others = dict.fromkeys((array.buffer.name for array in written), 0)
        if not others:
            return True

        def launch_again() -> None:
            for array in written:
                self._restore(array)
            launch()

        once = self._survey(others)
        added_up = self._survey(others, [launch_again] * launches)
        return all(launches * once[name].digest % 2**64 == added_up[name].digest for name in others)

    def keep(self, names: Sequence[str]) -> None:
        for name in names:
            array = self._arrays[name]
            with failures():
                self._copy(self._copy_of("kept", name), array.pointer, array.nbytes)
        self._wait()

    def read_kept(self, name: str) -> np.ndarray:
        buffer = self._arrays[name].buffer
        values = np.empty(buffer.shape, buffer.dtype)
        self._download(values, self._copy_of("kept", name))
        return values

    def energies(self, name: str, width: int, *, of_change: bool) -> tuple[np.ndarray, np.ndarray]:
        """The sums of squares of each row and column: of what is kept, or of the array's change from that."""
        array = self._arrays[name]
        dtype = real_type(array.buffer.dtype)
        count = count_of(array.buffer)
        rows = math.ceil(count / width)
        kept = self._copy_of("kept", name)
        operands = (array.pointer, kept) if of_change else (kept, 0)
        common = *operands, self._copy_of("start", name), self._table(dtype), dtype.itemsize, count
        sums = np.zeros(rows + width)
        place = self._upload("sums", sums)
        with failures():
            self._helper("energies", *common, rows, width, width, 1, place)()
            self._helper("energies", *common, width, 1, rows, width, place + 8 * rows)()
        self._download(sums, place)
        return sums[:rows], sums[rows:]

    def errors(self, name: str, allowed: Expected) -> Errors:
        """Of an array of floats against what is kept."""
        array = self._arrays[name]
        dtype = real_type(array.buffer.dtype)
        kept = self._copy_of("kept", name)
        return self._errors(array.pointer, dtype, count_of(array.buffer), kept, dtype.itemsize, allowed)

    def _restore(self, array: DeviceArray) -> None:
        self._copy(array.pointer, self._copy_of("start", array.buffer.name), array.nbytes)

    def _survey(
        self, others: dict[str, int], steps: Sequence[Launcher] = (lambda: None,)
    ) -> dict[str, ArraySurvey]:
        """Adds up a survey after each of the steps."""
        pairs = []
        for name, other in others.items():
            array = self._arrays[name]
            item_bytes = real_type(array.buffer.dtype).itemsize
            pairs.append([array.pointer, other, item_bytes, array.nbytes // item_bytes])
        return dict(zip(others, self._surveys(pairs, steps), strict=True))

    def _map(self, handle: bytes) -> int:
        if handle not in self._mapped:
            opened = driver.CUipcMemHandle()
            ctypes.memmove(opened.getPtr(), handle, len(handle))
            lazily = driver.CUipcMem_flags.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
            with machine_errors("a second process cannot use this GPU's memory"):
                self._mapped[handle] = int(ok(driver.cuIpcOpenMemHandle(opened, lazily)))
            self._allocations.callback(driver.cuIpcCloseMemHandle, self._mapped[handle])
        return self._mapped[handle]

    def _copy_of(self, purpose: str, name: str) -> int:
        return self._room(purpose, name, self._arrays[name].nbytes)

    def _wait(self) -> None:
        """The other process may write as soon as it has its answer."""
        with failures():
            ok(driver.cuStreamSynchronize(self._stream))
