"""Whether an output is right, and if not, how it is wrong. check.cu makes the same sums on a GPU."""

import math
from collections.abc import Iterator

import numpy as np

from tuner.checking.tolerance import ROUNDINGS, components
from tuner.records.buffers import Errors, Expected
from tuner.records.dtypes import is_exact

NORM = 3.0
BIAS = 1.1
"""In roundings. Each has an allowance for small outputs, where chance does not average out."""
_CHUNK = 1 << 13
"""With more values, glibc gives the memory back after each chunk, and a comparison takes far longer."""
_LISTED = 6
_ROUGH = "That is little. If the kernel or the reference is meant to be this rough, set a `tolerance`."


def errors_of(found: np.ndarray, expected: Expected) -> Errors:
    flat = components(found)
    if is_exact(found.dtype) and np.array_equal(flat, expected.values):
        return Errors(finite=len(flat))
    parts = np.array([_sums(*chunk, expected.rtol) for chunk in _chunks(flat, expected)], np.float64)
    return Errors(float(parts[:, 0].max()), *map(float, parts[:, 1:].sum(axis=0)))


def _chunks(flat: np.ndarray, expected: Expected) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """What was found, what is wanted, and how far apart the two may be."""
    width = len(expected.columns)
    rows = max(_CHUNK // width, 1)
    for row in range(0, len(expected.rows), rows):
        part = slice(row * width, (row + rows) * width)
        wanted = expected.values[part]
        with np.errstate(all="ignore"):
            allowed = expected.atol + expected.rtol * np.abs(wanted, dtype=np.float64)
            local = np.outer(expected.rows[row : row + rows], expected.columns).reshape(-1)[: len(wanted)]
            found = flat[part].astype(wanted.dtype, copy=False)
        yield found, wanted, np.maximum(allowed, local, out=allowed)


def _wrong(found: np.ndarray, wanted: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    if is_exact(found.dtype):  # Large integers can differ by less than a float tells.
        return (found != wanted) & ~(np.maximum(np.abs(found.astype(np.float64) - wanted), 1) <= allowed)
    with np.errstate(all="ignore"):
        error = np.abs(np.subtract(found, wanted, dtype=np.float64))
        return ~(
            np.isfinite(error) & (error <= allowed) | (found == wanted) | np.isnan(found) & np.isnan(wanted)
        )


def _sums(found: np.ndarray, wanted: np.ndarray, allowed: np.ndarray, rtol: float) -> Errors:
    given = found, wanted, allowed
    with np.errstate(all="ignore"):
        found = found.astype(np.float64)
        wanted = wanted.astype(np.float64)
        error = found - wanted
        is_clear = not is_exact(given[0].dtype) and (np.abs(error) < allowed).all()
        wrong = 0 if is_clear else np.count_nonzero(_wrong(*given))
        if not is_clear and not (finite := np.isfinite(error)).all():
            found, wanted, allowed, error = (array[finite] for array in (found, wanted, allowed, error))
        allowed = np.maximum(allowed, 1e-300)
        share = error / allowed
        weight = wanted * rtol / allowed
        pairs = (error, error), (wanted, wanted), (share, share), (share, weight), (weight, weight)
        # einsum and not BLAS, whose threads would spin on while the next host kernel is timed.
        products = [np.einsum("i,i", one, other) for one, other in pairs]
    too_large = np.count_nonzero(np.abs(found) > np.abs(wanted))
    return Errors._make([np.abs(error).max(initial=0), wrong, len(error), *products, too_large])


def is_right(errors: Errors, expected: Expected) -> bool:
    return not (errors.wrong or _fault_of_the_whole(errors, expected))


def _fault_of_the_whole(errors: Errors, expected: Expected) -> str | None:
    if not (expected.judges_whole and errors.finite):
        return None
    chance = ROUNDINGS / math.sqrt(errors.finite)
    norm = ROUNDINGS * math.sqrt(errors.share_squares / errors.finite)
    bias = ROUNDINGS * errors.weighted_shares / math.sqrt(errors.weight_squares * errors.finite or 1)
    if abs(bias) > BIAS + chance:
        slope = errors.weighted_shares / errors.weight_squares * expected.rtol
        return f"it is {abs(slope):.2g} too {'large' if bias > 0 else 'small'} on average, relatively"
    if norm > NORM + chance:
        return f"its error has the norm {errors.norm:.2g}, {norm / NORM:.2g} times what rounding explains"
    if (
        expected.judges_rounding
        and bias < -0.2
        and errors.finite >= 200
        and errors.too_large < errors.finite / 100
    ):
        return "it is always too small, as when a conversion cuts bits off in place of rounding"
    return None


def describe(
    name: str,
    found: np.ndarray,
    expected: Expected,
    errors: Errors,
    poison: int,
    other: str = "the reference",
) -> tuple[str, str]:
    """A line on how it is wrong, and a few on where. `poison` is the byte that it was filled with."""
    sizes = f"Its largest error is {errors.largest:.3g}, and its error's norm {errors.norm:.3g}."
    if not errors.wrong:
        reason = f"{name} differs from {other}: {_fault_of_the_whole(errors, expected)}"
        return reason, f"No single element is far off. {sizes} If that is intended, set a `tolerance`."
    flat = components(found)
    wrong = np.concatenate([_wrong(*chunk) for chunk in _chunks(flat, expected)])
    first = int(wrong.argmax())
    index = ", ".join(map(str, np.unravel_index(first * found.size // len(flat), found.shape)))
    share = f"{int(errors.wrong):,} of {len(flat):,} values"
    wrong = np.asarray(wrong.reshape(*found.shape, -1).any(axis=-1))
    places = "\n".join(_places(name, wrong))
    if (flat[first : first + 1].view(np.uint8) == poison).all():
        if is_border(wrong):
            return border_reason(name), places
        return f"{name} is not written: {share} are wrong, first {name}[{index}]", places
    if errors.finite == len(flat):
        is_little = errors.norm < 1e-3 and expected.judges_whole
        places = "\n".join(filter(None, [places, sizes, _ROUGH if is_little else ""]))
    got = flat[first].item()
    wanted = expected.values[first].item()
    cause = "holds NaN" if math.isnan(got) else f"differs from {other}"
    row, column = divmod(first, len(expected.columns))
    allowed = max(expected.atol + expected.rtol * abs(wanted), expected.rows[row] * expected.columns[column])
    within = f" ± {allowed:.2g}" if 0 < allowed < math.inf else ""
    return f"{name} {cause}: {share}, first {name}[{index}] = {got:.7g} for {wanted:.7g}{within}", places


def is_border(left: np.ndarray) -> bool:
    """Whether these are the elements around a box, with at most an eighth of each axis on either side."""
    if left.all() or not left.any():
        return False
    box = []
    for axis, size in enumerate(left.shape):
        inside = np.flatnonzero(~left.all(axis=tuple(other for other in range(left.ndim) if other != axis)))
        before = inside[0]
        after = size - 1 - inside[-1]
        if bool(before) != bool(after) or max(before, after) > max(size // 8, 1):
            return False
        box.append(slice(before, size - after))
    return not left[tuple(box)].any()


def border_reason(name: str) -> str:
    return f"{name} is not written at its border: if the kernel is meant to leave that, make {name} inout"


def _places(name: str, wrong: np.ndarray) -> Iterator[str]:
    words = {1: ["elements"], 2: ["rows", "columns"]}.get(wrong.ndim)
    for axis, size in enumerate(wrong.shape):
        hit = np.flatnonzero(wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis)))
        what = words[axis] if words else f"indices of axis {axis}"
        if size > 1:
            yield f"Wrong {what} of {name}: {_indices(hit, size)}."


def _indices(hit: np.ndarray, size: int) -> str:
    if len(hit) == size:
        return f"all {size:,}"
    breaks = np.flatnonzero(np.diff(hit) > 1)
    starts = hit[np.append(0, breaks + 1)]
    ends = hit[np.append(breaks, -1)]
    runs = [f"{a} to {b}" if a < b else str(a) for a, b in zip(starts[:_LISTED], ends[:_LISTED], strict=True)]
    edges = [edge for edge, touches in (("first", hit[0] == 0), ("last", hit[-1] == size - 1)) if touches]
    at_edge = f", the {' and the '.join(edges)}" if len(edges) == len(starts) else ""
    if len(starts) > _LISTED:
        runs.append("…")
    return f"{', '.join(runs)} ({len(hit):,} of {size:,}{at_edge})"
