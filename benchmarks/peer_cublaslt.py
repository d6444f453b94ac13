"""The matmul by one of the algorithms that cuBLASLt's heuristic proposes. It has the form of a baseline."""

from collections.abc import Callable
from functools import cache

import numpy as np
from cuda.bindings import driver
from nvmath import CudaDataType
from nvmath.bindings import cublas, cublasLt

CANDIDATES, WORKSPACE_BYTES = 16, 32 << 20
ONE, ZERO = np.ones(1, np.float32), np.zeros(1, np.float32)
TYPES = {"float16": "CUDA_R_16F", "bfloat16": "CUDA_R_16BF", "float32": "CUDA_R_32F"}


@cache
def _library() -> tuple[int, int]:
    return cublasLt.create(), int(driver.cuMemAlloc(WORKSPACE_BYTES)[1])


def _layout(dtype: str, rows: int, columns: int, transposed: bool = False) -> int:
    """cuBLASLt is column-major, so it sees the transpose of what is stored."""
    sizes = (rows, columns) if transposed else (columns, rows)
    return cublasLt.matrix_layout_create(CudaDataType[TYPES[dtype]], *sizes, sizes[0])


def matmul(
    stream: int, c: int, a: int, b: int, m: int, n: int, k: int, candidate: int,
    INPUT: str, OUTPUT: str, TRANSPOSE_A: bool, TRANSPOSE_B: bool,
) -> Callable[[], None]:  # fmt: skip
    handle, workspace = _library()
    product = cublasLt.matmul_desc_create(cublas.ComputeType.COMPUTE_32F, CudaDataType.CUDA_R_32F)
    for name, transposed in [("TRANSA", TRANSPOSE_B), ("TRANSB", TRANSPOSE_A)]:
        operation = np.array([transposed], np.int32)
        cublasLt.matmul_desc_set_attribute(
            product, cublasLt.MatmulDescAttribute[name], operation.ctypes.data, 4
        )
    left, right, out = (
        _layout(INPUT, k, n, TRANSPOSE_B),
        _layout(INPUT, m, k, TRANSPOSE_A),
        _layout(OUTPUT, m, n),
    )
    wishes, room = cublasLt.matmul_preference_create(), np.array([WORKSPACE_BYTES], np.uint64)
    attribute = cublasLt.MatmulPreferenceAttribute.MAX_WORKSPACE_BYTES
    cublasLt.matmul_preference_set_attribute(wishes, attribute, room.ctypes.data, 8)
    found, count = np.zeros(CANDIDATES, cublasLt.matmul_heuristic_result_dtype), np.zeros(1, np.int32)
    cublasLt.matmul_algo_get_heuristic(
        handle, product, left, right, out, out, wishes, CANDIDATES, found.ctypes.data, count.ctypes.data
    )
    if candidate >= count[0]:
        raise IndexError(f"cuBLASLt has only {count[0]} candidates")

    def launch() -> None:
        cublasLt.matmul(
            handle, product, ONE.ctypes.data, b, left, a, right, ZERO.ctypes.data, c, out, c, out,
            found[candidate:].ctypes.data, workspace, WORKSPACE_BYTES, stream,
        )  # fmt: skip

    return launch
