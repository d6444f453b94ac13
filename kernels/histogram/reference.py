"""The histogram's data, and what it must compute."""

import math

import numpy as np

CHUNK = 1 << 18  # bincount widens what it gets to 64 bits, so it gets a cache's worth at a time.


def make_samples(shape: tuple[int, int], dtype: np.dtype, rng: np.random.Generator, DATA: str) -> np.ndarray:
    def uniform() -> np.ndarray:
        count = math.prod(shape)
        return (
            rng.bit_generator.random_raw(count * dtype.itemsize // 8 + 1).view(dtype)[:count].reshape(shape)
        )

    if DATA == "uniform":
        return uniform()
    if DATA == "skewed":  # A bit is set one time in eight, so a third of the samples fall in bin 0 of 256.
        return uniform() & uniform() & uniform()
    if DATA == "constant":
        return np.tile(rng.integers(0, np.iinfo(dtype).max, shape[1], dtype), (shape[0], 1))
    raise ValueError(f"DATA is uniform, skewed or constant, not '{DATA}'")


def histogram(samples: np.ndarray, BINS: int) -> dict[str, np.ndarray]:
    levels = np.iinfo(samples.dtype).max + 1
    bin_of_level = np.arange(levels) * BINS // levels
    counts = np.zeros((samples.shape[1], BINS), np.int64)
    for channel, values in zip(counts, samples.T, strict=True):
        chunks = (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))
        np.add.at(channel, bin_of_level, sum(np.bincount(chunk, minlength=levels) for chunk in chunks))
    return {"counts": counts}
