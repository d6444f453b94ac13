"""Whether a refused output may be another right answer, which only the user's check could accept."""

from collections.abc import Iterable

import numpy as np

_USE_CHECK = "if that is right too, leave it out of the reference and judge it with a `check`"


def other_answer(found: np.ndarray, wanted: np.ndarray, inputs: Iterable[np.ndarray]) -> str:
    """The end of a reason, or nothing. `wanted` is flat."""
    if found.dtype.kind == "c" or found.size != wanted.size:
        return ""
    found = found.astype(wanted.dtype)
    wanted = wanted.reshape(found.shape)
    if found.dtype.kind in "iu" and any(_point_at_equal_values(found, wanted, values) for values in inputs):
        return f"; only indices of equal values differ: {_USE_CHECK}"
    with np.errstate(all="ignore"):
        rtol = 0 if found.dtype.kind in "biu" else 1e-5
        is_permuted = np.allclose(np.sort(found, None), np.sort(wanted, None), rtol=rtol, atol=0)
    return f"; it is a permutation of the expected values: {_USE_CHECK}" if is_permuted else ""


def _point_at_equal_values(found: np.ndarray, wanted: np.ndarray, values: np.ndarray) -> bool:
    """As indices into the whole of `values`, into its rows or into its columns."""
    tables = [values.reshape(1, -1)]
    for rows in {found.size, found.size // found.shape[-1]}:
        if values.size % rows == 0:
            tables += [values.reshape(rows, -1), values.reshape(-1, rows).T]
    for table in tables:
        pair = [indices.reshape(len(table), -1) for indices in (found, wanted)]
        if all(indices.min() >= 0 and indices.max() < table.shape[1] for indices in pair):
            one, other = (np.take_along_axis(table, indices.astype(np.intp), 1) for indices in pair)
            if np.array_equal(one, other) and np.mean(table == one.flat[0]) < 0.5:
                return True
    return False
