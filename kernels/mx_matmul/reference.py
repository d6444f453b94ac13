"""The block-scaled matmul's weights, their tiled form, and what it must compute."""

import ml_dtypes
import numpy as np

BLOCK = 32
"""Values along K that share a scale."""
PATCH_ROWS, PATCH_BLOCKS = 16, 4

_BYTES = np.arange(256, dtype=np.uint8)
_E8M0 = _BYTES.view(ml_dtypes.float8_e8m0fnu).astype(np.float32)
_VALUES_OF_BYTE = {
    "mxfp8": _BYTES.view(ml_dtypes.float8_e4m3fn).astype(np.float32),
    "mxfp4": np.stack([_BYTES & 15, _BYTES >> 4], 1).view(ml_dtypes.float4_e2m1fn).astype(np.float32),
}
_BAND = 128  # Rows that are decoded at a time, so that they stay in the cache.


def make_codes(shape: tuple[int, int], rng: np.random.Generator, FORMAT: str) -> np.ndarray:
    """Every code but NaN, which would hide a whole column of the result."""
    words = rng.bit_generator.random_raw((shape[0], shape[1] // 8))
    codes = words.view(np.uint8)
    if FORMAT == "mxfp8":
        codes -= codes & 0x7F == 0x7F
    return codes


def tile(codes: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Patches of 16 rows by 128 values: their codes, then their scales. Zeros fill the edges."""
    rows, blocks = scales.shape
    down, across = -(-rows // PATCH_ROWS), -(-blocks // PATCH_BLOCKS)

    def patches(matrix: np.ndarray) -> np.ndarray:
        block_bytes = matrix.shape[1] // blocks
        padded = np.pad(matrix, [(0, -rows % PATCH_ROWS), (0, -blocks % PATCH_BLOCKS * block_bytes)])
        return padded.reshape(down, PATCH_ROWS, across, -1).swapaxes(1, 2).reshape(down, across, -1)

    return np.concatenate([patches(codes), patches(scales)], axis=2)


def decode(codes: np.ndarray, scales: np.ndarray, FORMAT: str) -> np.ndarray:
    """The weights in BF16. That is exact, but for scales that take a value out of its range."""
    weights = np.empty((*scales.shape, BLOCK), ml_dtypes.bfloat16)
    with np.errstate(over="ignore"):
        for rows in (slice(top, top + _BAND) for top in range(0, len(codes), _BAND)):
            values = _VALUES_OF_BYTE[FORMAT].take(codes[rows], axis=0).reshape(weights[rows].shape)
            weights[rows] = values * _E8M0[scales[rows], None]
    return weights.reshape(len(codes), -1)


def mx_matmul(a: np.ndarray, codes: np.ndarray, scales: np.ndarray, FORMAT: str) -> dict[str, np.ndarray]:
    return {"c": a.astype(np.float32) @ decode(codes, scales, FORMAT).astype(np.float32).T}
