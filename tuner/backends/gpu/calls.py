"""The few driver calls that measuring needs, with their errors as exceptions."""

import ctypes
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from cuda.bindings import driver

from tuner.backends.gpu import launching
from tuner.backends.gpu.driver import INSTALL_DRIVER, start_driver
from tuner.backends.gpu.monitor import driver_version
from tuner.backends.gpu.tensor_maps import L2_PROMOTION, element_type
from tuner.records.hardware import Hardware
from tuner.records.steps import StridedMap, TensorMap, Triple
from tuner.system.errors import MachineError


class CudaError(Exception):
    """A driver call has failed."""

    def __init__(self, status: driver.CUresult) -> None:
        self.status = status
        super().__init__(f"{status.name}: {(driver.cuGetErrorString(status)[1] or b'').decode()}")


def ok(returned: tuple[Any, ...]) -> Any:
    """The value of a driver call, which returns its status first."""
    if returned[0]:
        raise CudaError(returned[0])
    return returned[1] if len(returned) > 1 else None


def describe_gpu(index: int) -> Hardware:
    start_driver()
    try:
        count = ok(driver.cuDeviceGetCount())
        if index >= count:
            raise MachineError(f"there is no GPU {index}: this machine shows {count}, numbered from 0")
        device = ok(driver.cuDeviceGet(index))
    except (CudaError, RuntimeError) as error:
        raise MachineError(f"the NVIDIA driver does not work ({error}); {INSTALL_DRIVER}") from error

    def attribute(name: str) -> int:
        return ok(
            driver.cuDeviceGetAttribute(
                getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), device
            )
        )

    return Hardware(
        name=ok(driver.cuDeviceGetName(256, device)).split(b"\0")[0].decode(),
        arch=10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        sm_count=attribute("MULTIPROCESSOR_COUNT"),
        max_threads=attribute("MAX_THREADS_PER_BLOCK"),
        max_shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        l2_bytes=attribute("L2_CACHE_SIZE"),
        driver=driver_version() or f"for CUDA {ok(driver.cuDriverGetVersion())}",
        uuid=f"GPU-{uuid.UUID(bytes=bytes(ok(driver.cuDeviceGetUuid(device)).bytes))}",
    )


def word(value: int) -> bytes:
    """A pointer or a 64-bit count, as a kernel argument."""
    return value.to_bytes(8, "little")


@contextmanager
def as_cuda_errors() -> Iterator[None]:
    try:
        yield
    except launching.DriverError as error:
        raise CudaError(driver.CUresult(error.status)) from error


def encode(wanted: TensorMap, pointer: int, shape: Sequence[int], dtype: np.dtype) -> bytes:
    """The CUtensorMap of a whole array."""
    box = [min(size, 2**31) for size in wanted.box]
    codes = (element_type(dtype), wanted.swizzle_bytes, L2_PROMOTION)
    with as_cuda_errors():
        return bytes(launching.tensor_map(ctypes.c_void_p(pointer), shape, dtype.itemsize, box, codes)[0])


def encode_strided(wanted: StridedMap, pointer: int) -> bytes:
    """The CUtensorMap of a view."""
    codes = wanted.element_type, wanted.swizzle_bytes, L2_PROMOTION
    with as_cuda_errors():
        encoded, _ = launching.tensor_map(
            ctypes.c_void_p(pointer), wanted.shape, wanted.item_bytes, wanted.box, codes, wanted.strides,
            wanted.fills_with_nan,
        )  # fmt: skip
    return bytes(encoded)


class BoundLaunch:
    """A kernel with its arguments packed once. Calling it queues one launch."""

    def __init__(
        self,
        function: driver.CUfunction,
        stream: driver.CUstream,
        arguments: Sequence[bytes],
        grid: Triple,
        block: Triple,
        shared_bytes: int = 0,
        cluster: Triple = (1, 1, 1),
        overlap: bool = False,
        cooperative: bool = False,
    ) -> None:
        if max(*grid, *block, *cluster, shared_bytes) >= 2**31:
            raise CudaError(driver.CUresult.CUDA_ERROR_INVALID_VALUE)
        self._stream = int(stream)
        self._values = [ctypes.create_string_buffer(argument) for argument in arguments]
        sizes = grid, block, cluster, shared_bytes
        with as_cuda_errors():
            self._launch = launching.kernel_launch(
                ctypes.c_void_p(int(function)), sizes, overlap, self._values, cooperative
            )

    def __call__(self) -> None:
        status = self._launch(self._stream)
        if status:
            raise CudaError(driver.CUresult(status))
