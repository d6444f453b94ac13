"""Checks factors by what they must satisfy, since right ones differ where pivots are nearly tied.

The factors are multiplied with one vector of random signs and not with each other. That takes N * N steps a
matrix in place of N**3, and a wrong element still shows in full. `a[m, j]` is column j of matrix m.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

ROUNDINGS = 8
"""Times N + 1, the error that is allowed in units of the type's epsilon."""
VALUES_AT_ONCE = 1 << 19
"""With fewer, the threads spend their time waiting for Python's lock."""

Verdicts = Iterator[tuple[str, np.ndarray]]
"""A fault, and for each matrix or line of it whether it is free of that."""


def check_lu(a: np.ndarray, a_before: np.ndarray, pivots: np.ndarray, info: np.ndarray) -> None:
    _check_in_pieces(_verdicts_on_lu, a, a_before, pivots, info)


def check_qr(a: np.ndarray, a_before: np.ndarray, tau: np.ndarray) -> None:
    _check_in_pieces(_verdicts_on_qr, a, a_before, tau)


def _verdicts_on_lu(factors: np.ndarray, given: np.ndarray, pivots: np.ndarray, info: np.ndarray) -> Verdicts:
    count, n = pivots.shape
    yield "a pivot is not a row from the diagonal down", (pivots > np.arange(n)) & (pivots <= n)
    is_zero = factors.diagonal(axis1=1, axis2=2) == 0
    first_zero = np.where(is_zero.any(axis=1), is_zero.argmax(axis=1) + 1, 0)
    yield "info does not name the first pivot that is zero", info == first_zero

    in_upper, tolerance = np.tri(n, dtype=bool), _tolerance(factors)
    upper, lower = _widened(np.where(in_upper, factors, 0)), _widened(np.where(in_upper, 0, factors))
    upper_sizes, lower_sizes = np.abs(upper), np.abs(lower)
    # Complex pivots are chosen by |re| + |im|.
    most = np.sqrt(2) if np.iscomplexobj(factors) else 1
    yield "a pivot is not the largest of its column", lower_sizes <= most + tolerance

    weights = _weights(upper_sizes)
    product, bound = _times(upper, weights), _times(upper_sizes, np.abs(weights))
    product, bound = product + _times(lower, product), bound + _times(lower_sizes, bound)
    wanted, each = _times(_widened(given), weights), np.arange(count)
    for row, other in enumerate(pivots.T - 1):
        wanted[each, row], wanted[each, other] = wanted[each, other], wanted[each, row]
    yield "L U is not P A", np.abs(product - wanted) <= tolerance * bound


def _verdicts_on_qr(factors: np.ndarray, given: np.ndarray, tau: np.ndarray) -> Verdicts:
    n, tolerance = tau.shape[1], _tolerance(factors)
    factors, given, tau = _widened(factors), _widened(given), _widened(tau)
    yield "R's diagonal is not real", factors.diagonal(axis1=1, axis2=2).imag == 0
    is_usual = (tau.real >= 1 - tolerance) & (np.abs(tau - 1) <= 1 + tolerance)
    yield "a reflector has not LAPACK's sign", is_usual | (tau == 0)

    in_upper = np.tri(n, dtype=bool)
    vectors = np.where(in_upper, np.eye(n), factors)
    conjugates = vectors.conj()
    lengths = np.einsum("mki,mki->mk", conjugates, vectors).real
    yield "Q is not orthogonal", np.abs(np.abs(tau) ** 2 * lengths - 2 * tau.real) <= 4 * tolerance

    weights = _weights(np.abs(given))
    product = _times(np.where(in_upper, factors, 0), weights)
    for k in reversed(range(n)):
        product -= vectors[:, k] * (tau[:, k] * np.einsum("mi,mi->m", conjugates[:, k], product))[:, None]
    yield "Q R is not A", np.abs(product - _times(given, weights)) <= np.sqrt(n) * tolerance


def _check_in_pieces(verdicts_on: Callable[..., Verdicts], *arrays: np.ndarray) -> None:
    step = VALUES_AT_ONCE // arrays[0][0].size

    def check(start: int) -> None:
        with np.errstate(all="ignore"):
            for fault, holds in verdicts_on(*(array[start : start + step] for array in arrays)):
                assert holds.all(), f"in matrix {start + np.argwhere(~holds)[0, 0]}, {fault}"

    with ThreadPoolExecutor() as threads:
        list(threads.map(check, range(0, len(arrays[0]), step)))


def _tolerance(factors: np.ndarray) -> float:
    return ROUNDINGS * (factors.shape[1] + 1) * float(np.finfo(factors.dtype).eps)


def _widened(values: np.ndarray) -> np.ndarray:
    return values.astype(np.result_type(values, np.float64), copy=False)


def _weights(sizes: np.ndarray) -> np.ndarray:
    """A random sign for each column, over its size: a small column counts as much as a large one."""
    largest = sizes.max(axis=2)
    return np.random.default_rng(0).choice([-1, 1], largest.shape) / np.where(largest > 0, largest, 1)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("mji,mj->mi", matrices, vectors)
