"""The default checks of Kernel Tuner 1.5, Helion 1.6 and torch.testing.

Each sees one launch, with standard normal inputs and zeroed outputs.
"""

from collections.abc import Callable

import numpy as np

_TORCH_RTOL = {"float32": 1.3e-6, "float16": 1e-3, "bfloat16": 1.6e-2}


def standard_normal(shape: tuple[int, ...], dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal(shape).astype(dtype)


def kernel_tuner(found: np.ndarray, expected: np.ndarray, dtype: str) -> bool:
    """`tune_kernel`'s atol and NumPy's rtol. It passes the expected values first."""
    return np.allclose(expected, found, atol=1e-6, rtol=1e-5)


def helion(found: np.ndarray, expected: np.ndarray, dtype: str) -> bool:
    """Its autotuner widens atol by the root mean square of the expected values, where that is above 1."""
    return np.allclose(found, expected, atol=1e-2 * max(1, np.sqrt(np.mean(expected**2))), rtol=1e-2)


def torch_testing(found: np.ndarray, expected: np.ndarray, dtype: str) -> bool:
    """`assert_close`, whose rtol follows the output's type. Integers must be equal."""
    if dtype not in _TORCH_RTOL:
        return np.array_equal(found, expected)
    return np.allclose(found, expected, atol=1e-5, rtol=_TORCH_RTOL[dtype])


PEERS: dict[str, Callable[[np.ndarray, np.ndarray, str], bool]] = {
    "Kernel Tuner": kernel_tuner,
    "Helion": helion,
    "torch.testing": torch_testing,
}


def accepted_by(found: np.ndarray, exact: np.ndarray) -> set[str]:
    """The peers that pass an output. Their reference is the exact result, rounded to its type."""
    wide, expected = found.astype(np.float64), exact.astype(found.dtype).astype(np.float64)
    return {name for name, accepts in PEERS.items() if accepts(wide, expected, found.dtype.name)}
