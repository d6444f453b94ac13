"""What the matmul must compute."""

import numpy as np


def matmul(a: np.ndarray, b: np.ndarray, TRANSPOSE_A: bool = False, TRANSPOSE_B: bool = False) -> np.ndarray:
    a, b = a.astype(np.float32), b.astype(np.float32)
    return (a.T if TRANSPOSE_A else a) @ (b.T if TRANSPOSE_B else b)
