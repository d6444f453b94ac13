"""The few driver calls that measuring needs, with their errors as exceptions."""

import ctypes
import math
import uuid
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from tuner.errors import MachineError
from tuner.measure.driver import INSTALL_DRIVER, start_driver
from tuner.measure.monitor import driver_version
from tuner.problem.hardware import Hardware
from tuner.problem.resolved import TensorMap, Triple
from tuner.problem.tensor_maps import L2_PROMOTION, element_type, swizzle_mode


class CudaError(Exception):
    def __init__(self, status: driver.CUresult) -> None:
        super().__init__(f"{status.name}: {(driver.cuGetErrorString(status)[1] or b'').decode()}")


def ok(returned: tuple[Any, ...]) -> Any:
    """The value of a driver call, which returns its status first."""
    if returned[0]:
        raise CudaError(returned[0])
    return returned[1] if len(returned) > 1 else None


def describe_gpu(index: int) -> Hardware:
    start_driver()
    try:
        if index >= (count := ok(driver.cuDeviceGetCount())):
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


def encode(wanted: TensorMap, pointer: int, shape: Sequence[int], dtype: np.dtype) -> bytes:
    """The CUtensorMap of a whole row-major array. The driver takes the axes from the innermost on."""
    sizes, wide, narrow = shape[::-1], driver.cuuint64_t, driver.cuuint32_t
    strides = [wide(dtype.itemsize * math.prod(sizes[:axis])) for axis in range(1, len(sizes))]
    encoded = ok(
        driver.cuTensorMapEncodeTiled(
            driver.CUtensorMapDataType(element_type(dtype)),
            len(sizes),
            pointer,
            list(map(wide, sizes)),
            strides or [wide(0)],
            [narrow(min(size, 2**31)) for size in wanted.box[::-1]],
            [narrow(1)] * len(sizes),
            driver.CUtensorMapInterleave(0),
            driver.CUtensorMapSwizzle(swizzle_mode(wanted.swizzle_bytes)),
            driver.CUtensorMapL2promotion(L2_PROMOTION),
            driver.CUtensorMapFloatOOBfill(0),
        )
    )
    return ctypes.string_at(encoded.getPtr(), 128)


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
    ) -> None:
        if max(*grid, *block, *cluster, shared_bytes) >= 2**31:
            raise CudaError(driver.CUresult.CUDA_ERROR_INVALID_VALUE)
        self._function = function
        self._values = [ctypes.create_string_buffer(argument) for argument in arguments]
        self._pointers = (ctypes.c_void_p * len(arguments))(*map(ctypes.addressof, self._values))
        self._config = config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = grid
        config.blockDimX, config.blockDimY, config.blockDimZ = block
        config.sharedMemBytes, config.hStream = shared_bytes, stream
        attributes = []
        if cluster != (1, 1, 1):
            attribute = driver.CUlaunchAttribute()
            attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
            size = attribute.value.clusterDim
            size.x, size.y, size.z = cluster
            attributes.append(attribute)
            self._allow("NON_PORTABLE_CLUSTER_SIZE_ALLOWED", 1)
        if overlap:
            attribute = driver.CUlaunchAttribute()
            attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
            attribute.value.programmaticStreamSerializationAllowed = 1
            attributes.append(attribute)
        if attributes:
            config.attrs, config.numAttrs = attributes, len(attributes)
        # Launches may share a function, so its limit is only ever raised.
        limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if shared_bytes and shared_bytes > ok(driver.cuFuncGetAttribute(limit, function)):
            self._allow("MAX_DYNAMIC_SHARED_SIZE_BYTES", shared_bytes)

    def _allow(self, name: str, value: int) -> None:
        attribute = getattr(driver.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
        ok(driver.cuFuncSetAttribute(self._function, attribute, value))

    def __call__(self) -> None:
        ok(driver.cuLaunchKernelEx(self._config, self._function, ctypes.addressof(self._pointers), 0))
