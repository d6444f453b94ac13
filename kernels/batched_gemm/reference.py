"""What the batched GEMM must compute."""

import numpy as np


def batched_gemm(a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
    return {"c": a @ b}
