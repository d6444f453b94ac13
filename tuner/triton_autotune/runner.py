"""The worker that launches configurations on the copies. It uses Triton's launcher, and no torch."""

import ctypes
import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import triton
from cuda.bindings import driver
from triton.backends.nvidia.driver import CudaDriver, CudaLauncher, CudaUtils
from triton.compiler import CompiledKernel

from tuner.backends.gpu.calls import CudaError, ok
from tuner.measure import timing
from tuner.records.measurement import Failure
from tuner.system.errors import MachineError
from tuner.system.process import Deadline
from tuner.triton_autotune.layout import Pointer, Span, with_tensors

L2_MULTIPLE = 3


@dataclass(frozen=True)
class Block:
    """The program's memory that the worker opens."""

    gpu: int
    handle: bytes
    work: int
    start: int
    """The offsets of the copy that kernels run on, and of the one that it is restored from."""


@dataclass(frozen=True)
class Launch:
    files: dict[str, str]
    key: str
    signature: dict[str, Any]
    grid: tuple[int, int, int]
    arguments: tuple[Any, ...]


class _Driver(CudaDriver):
    """Triton's own asks torch for these."""

    def __init__(self, gpu: int, capability: tuple[int, int]) -> None:
        self.utils, self.launcher_cls = CudaUtils(), CudaLauncher
        self.get_current_device, self.get_device_capability = lambda: gpu, lambda _: capability


class Runner:
    """Launches are known by a number. Its methods raise Failure."""

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        self._deadline = deadline
        self._kernels: dict[int, tuple[Any, Launch]] = {}
        self._graphs: dict[int, Any] = {}

    def open(self, block: Block, arch: int, l2_bytes: int) -> bool:
        """False if the GPU has no room for this process."""
        try:
            ok(driver.cuInit(0))
            self._device = ok(driver.cuDeviceGet(block.gpu))
            ok(driver.cuCtxSetCurrent(ok(driver.cuDevicePrimaryCtxRetain(self._device))))
            handle = driver.CUipcMemHandle()
            ctypes.memmove(handle.getPtr(), block.handle, len(block.handle))
            lazily = driver.CUipcMem_flags.CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS
            self._mapped = int(ok(driver.cuIpcOpenMemHandle(handle, lazily)))
            self._sweep = ok(driver.cuMemAlloc(L2_MULTIPLE * l2_bytes)), 0, L2_MULTIPLE * l2_bytes // 4
            self._stream = ok(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
            self._events = [ok(driver.cuEventCreate(0)) for _ in range(2)]
        except CudaError as error:
            if driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY.name in str(error):
                return False
            raise MachineError(f"a second process cannot use the GPU ({error})") from error
        self._work, self._start = self._mapped + block.work, self._mapped + block.start
        self._scratch = Span(0, 0)
        triton.runtime.driver.set_active(_Driver(block.gpu, divmod(arch, 10)))
        triton.set_allocator(self._allocate_scratch)
        return True

    def close(self) -> None:
        """Gives back all that it holds on the GPU. The process stays, for the next call."""
        self._kernels.clear()
        self._graphs.clear()
        gc.collect()  # Newer Tritons unload a kernel when it is collected, which needs the context.
        driver.cuIpcCloseMemHandle(self._mapped)
        driver.cuDevicePrimaryCtxRelease(self._device)

    def _allocate_scratch(self, size: int, *_: object) -> Pointer:
        if size > len(self._scratch):  # The smaller one stays, since a graph may use it.
            start = int(ok(driver.cuMemAlloc(size := max(size, 2 * len(self._scratch)))))
            self._scratch = Span(start, start + size)
        return Pointer(self._scratch.start)

    def load(self, number: int, launch: Launch) -> dict[str, int]:
        """Returns what the kernel uses."""
        if number not in self._kernels:
            source = SimpleNamespace(signature=launch.signature, constants={})
            with _refusals():
                kernel = CompiledKernel(source, launch.files, launch.key)
                kernel._init_handles()
            arguments = with_tensors(launch.arguments, lambda pointer: replace(pointer, base=self._work))
            self._kernels[number] = kernel, replace(launch, arguments=arguments)
        kernel = self._kernels[number][0]
        return {
            "registers": kernel.n_regs,
            "shared_bytes": kernel.metadata.shared,
            "spill_bytes": 4 * kernel.n_spills,
        }

    def _launch(self, number: int) -> None:
        kernel, launch = self._kernels[number]
        with _refusals():
            kernel[launch.grid](*launch.arguments, stream=int(self._stream))

    def run(self, number: int) -> None:
        self._launch(number)
        with _crashes():
            ok(driver.cuStreamSynchronize(self._stream))

    def time(self, number: int, written: Sequence[Span], best_ms: float, limit_s: float) -> list[float]:
        def sample() -> float:
            self._deadline.allow(limit_s)
            return self.sample(number, written)

        if timing.is_hopeless(first := sample(), best_ms, 0):
            return [first]
        return timing.collect(sample, timing.Policy(), best_ms)

    def sample(self, number: int, written: Sequence[Span]) -> float:
        """One launch on an empty L2, as Triton times it. A graph keeps the busy host out of the time."""
        with _crashes():
            if number not in self._graphs:
                self._graphs[number] = self._record(number, written)
            ok(driver.cuGraphLaunch(self._graphs[number], self._stream))
            ok(driver.cuStreamSynchronize(self._stream))
            return max(ok(driver.cuEventElapsedTime(*self._events)), 1e-6)

    def _record(self, number: int, written: Sequence[Span]) -> Any:
        stream, in_graph = self._stream, driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        ok(driver.cuStreamBeginCapture(stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED))
        try:
            for span in written:
                ok(
                    driver.cuMemcpyDtoDAsync(
                        self._work + span.start, self._start + span.start, len(span), stream
                    )
                )
            ok(driver.cuMemsetD32Async(*self._sweep, stream))
            ok(driver.cuEventRecordWithFlags(self._events[0], stream, in_graph))
            self._launch(number)
            ok(driver.cuEventRecordWithFlags(self._events[1], stream, in_graph))
        finally:
            captured = driver.cuStreamEndCapture(stream)
        return ok(driver.cuGraphInstantiate(ok(captured), 0))


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Triton's launcher raises many kinds.
        raise Failure("launch_error", str(error).partition(". Reducing")[0]) from error


@contextmanager
def _crashes() -> Iterator[None]:
    try:
        yield
    except CudaError as error:
        raise Failure("crash", str(error), fatal=True) from error
