"""The same product by cuBLAS, on the same buffers and stream."""

from collections.abc import Callable
from functools import cache

import numpy as np
from cuda.bindings import driver
from nvmath import CudaDataType
from nvmath.bindings import cublas

WORKSPACE_BYTES = 32 << 20  # The size that NVIDIA recommends for Hopper.
ONE, ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)
OPERATIONS = {False: cublas.Operation.N, True: cublas.Operation.T}
TYPES = {
    "float16": CudaDataType.CUDA_R_16F,
    "bfloat16": CudaDataType.CUDA_R_16BF,
    "float32": CudaDataType.CUDA_R_32F,
}


@cache
def _handle(stream: int) -> int:
    handle = cublas.create()
    cublas.set_stream(handle, stream)
    error, workspace = driver.cuMemAlloc(WORKSPACE_BYTES)
    if error:
        raise MemoryError(f"no room for the cuBLAS workspace: {error.name}")
    cublas.set_workspace(handle, int(workspace), WORKSPACE_BYTES)
    return handle


def cuBLAS(
    stream: int, c: int, a: int, b: int, m: int, n: int, k: int,
    INPUT: str = "float16", OUTPUT: str = "float32", TRANSPOSE_A: bool = False, TRANSPOSE_B: bool = False,
) -> Callable[[], None]:  # fmt: skip
    handle = _handle(stream)
    compute, algorithm = cublas.ComputeType.COMPUTE_32F, cublas.GemmAlgo.DEFAULT
    a_row, b_row = m if TRANSPOSE_A else k, k if TRANSPOSE_B else n

    def launch() -> None:
        # cuBLAS is column-major, so it is asked for the transpose: C' = B' * A'.
        cublas.gemm_ex(
            handle, OPERATIONS[TRANSPOSE_B], OPERATIONS[TRANSPOSE_A], n, m, k,
            ONE.ctypes.data, b, TYPES[INPUT], b_row, a, TYPES[INPUT], a_row,
            ZERO.ctypes.data, c, TYPES[OUTPUT], n, compute, algorithm,
        )  # fmt: skip

    return launch
