"""The program's GPU: what it is, and memory on it that a worker can open too."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from cuda.bindings import driver

from tuner.backends.gpu.calls import CudaError, ok
from tuner.records.hardware import Hardware
from tuner.triton_autotune.layout import CannotIsolate

RUNNER = "tuner.triton_autotune.runner:Runner"
_BUSY_CYCLES = 2_000_000


class DoesNotFit(Exception):
    pass


def current_index() -> int:
    return torch.cuda.current_device()


@cache
def describe(index: int) -> Hardware:
    card = torch.cuda.get_device_properties(index)
    return Hardware(
        card.name,
        10 * card.major + card.minor,
        card.multi_processor_count,
        max_shared_bytes=card.shared_memory_per_block_optin,
        l2_bytes=card.L2_cache_size,
        driver=f"for CUDA {ok(driver.cuDriverGetVersion())}",
        uuid=f"GPU-{card.uuid}",
    )


def holds(tensor: Any) -> bool:
    return tensor.is_cuda and tensor.device.index == current_index()


def is_capturing() -> bool:
    return torch.cuda.is_current_stream_capturing()


def synchronize() -> None:
    torch.cuda.synchronize()


def is_address(number: int) -> bool:
    asked = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_MEMORY_TYPE
    return 1 << 32 <= number < 1 << 57 and not driver.cuPointerGetAttribute(asked, number)[0]


class _Allocation:
    def __init__(self, pointer: int, nbytes: int) -> None:
        self.__cuda_array_interface__ = {
            "shape": (nbytes,),
            "typestr": "|u1",
            "data": (pointer, False),
            "version": 2,
        }
        weakref.finalize(self, _free, pointer).atexit = False


def _free(pointer: int) -> None:
    driver.cuCtxSynchronize()
    driver.cuMemFree(pointer)


def allocate(nbytes: int) -> torch.Tensor:
    """Bytes that are freed with their last view. Torch would keep its own, and cannot share all of them."""
    status, pointer = driver.cuMemAlloc(nbytes)
    if status:
        torch.cuda.empty_cache()
        status, pointer = driver.cuMemAlloc(nbytes)
    if status:
        raise DoesNotFit
    return torch.as_tensor(_Allocation(int(pointer), nbytes), device="cuda")


def handle_of(memory: torch.Tensor) -> bytes:
    try:
        handle = ok(driver.cuIpcGetMemHandle(memory.data_ptr()))
    except CudaError as error:
        raise CannotIsolate(f"this GPU's memory cannot be shared with another process ({error})") from error
    return ctypes.string_at(handle.getPtr(), driver.CU_IPC_HANDLE_SIZE)


def time_on_gpu(work: Callable[[], object]) -> float:
    """The ms that the GPU spends on what `work` queues, without the time that Python takes to queue it."""
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    torch.cuda._sleep(_BUSY_CYCLES)
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop)
