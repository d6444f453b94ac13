"""The caller's GPU: what it is, and memory on it that a worker can open too."""

import ctypes
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from cuda.bindings import driver

from tuner.backends.gpu.calls import CudaError, ok
from tuner.measure.shared.layout import Span
from tuner.records.hardware import Hardware, typical_hardware
from tuner.system.errors import MachineError, OutOfGpuMemory

_BUSY_CYCLES = 2_000_000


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


def current_hardware() -> Hardware:
    """Constraints see a typical GPU where there is no NVIDIA one, as under TRITON_INTERPRET."""
    is_nvidias = torch.cuda.is_available() and not torch.version.hip
    return describe(current_index()) if is_nvidias else typical_hardware("sm_90")


def holds(tensor: Any) -> bool:
    return tensor.is_cuda and tensor.device.index == current_index()


def is_capturing() -> bool:
    return torch.cuda.is_current_stream_capturing()


def synchronize() -> None:
    torch.cuda.synchronize()


def free_bytes() -> int:
    """What no process has taken of the GPU's memory."""
    return torch.cuda.mem_get_info()[0]


def allocations() -> list[Span]:
    """The memory of each tensor that is alive."""
    spans = []
    for segment in torch.cuda.memory_snapshot():
        start = segment["address"]
        for block in segment["blocks"]:
            if block["state"] == "active_allocated" and segment["device"] == current_index():
                spans.append(Span(start, start + block["size"]))
            start += block["size"]
    return spans


def allocation_at(address: int) -> Span | None:
    """What the driver has allocated there, also for another library than PyTorch."""
    status, start, nbytes = driver.cuMemGetAddressRange(address)
    return None if status else Span(int(start), int(start) + nbytes)


class _Bytes:
    """Device memory, in the form that `torch.as_tensor` takes."""

    def __init__(self, span: Span) -> None:
        self.__cuda_array_interface__ = {
            "shape": (len(span),),
            "typestr": "|u1",
            "data": (span.start, False),
            "version": 2,
        }


def bytes_at(span: Span) -> torch.Tensor:
    """A view of memory that its owner keeps alive."""
    return torch.as_tensor(_Bytes(span), device="cuda")


def allocate(nbytes: int) -> torch.Tensor:
    """Bytes that are freed with their last view. Torch would keep its own, and cannot share all of them."""
    status, pointer = driver.cuMemAlloc(nbytes)
    if status:
        torch.cuda.empty_cache()
        status, pointer = driver.cuMemAlloc(nbytes)
    if status:
        raise OutOfGpuMemory("cannot hold copies of the tensors")
    memory = _Bytes(Span(int(pointer), int(pointer) + nbytes))
    weakref.finalize(memory, _free, pointer).atexit = False
    return torch.as_tensor(memory, device="cuda")


def _free(pointer: int) -> None:
    driver.cuCtxSynchronize()
    driver.cuMemFree(pointer)


def share(address: int) -> tuple[bytes, int]:
    """The IPC handle of the allocation that holds this address, and the address's offset in it."""
    whole = allocation_at(address)
    start = whole.start if whole else address
    try:
        handle = ok(driver.cuIpcGetMemHandle(start))
    except CudaError as error:
        raise MachineError(f"this memory cannot be shared with another process ({error})") from error
    return ctypes.string_at(handle.getPtr(), driver.CU_IPC_HANDLE_SIZE), address - start


def time_on_gpu(work: Callable[[], object]) -> float:
    """The ms that the GPU spends on what `work` queues, without the time that Python takes to queue it."""
    start = torch.cuda.Event(enable_timing=True)
    stop = torch.cuda.Event(enable_timing=True)
    torch.cuda._sleep(_BUSY_CYCLES)
    start.record()
    work()
    stop.record()
    stop.synchronize()
    return start.elapsed_time(stop)
