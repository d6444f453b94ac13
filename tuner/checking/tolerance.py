"""How far a right result may be off. docs/checking.md gives the reasons for each figure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import ml_dtypes
import numpy as np

from tuner.records.buffers import Expected
from tuner.records.dtypes import epsilon, is_exact

ROUNDINGS = 12
"""An element may be off by this many roundings of the size of its neighbourhood."""
_LONGEST_BLOCKED_SUM = 1 << 16
_NARROW = 16
_SINGLE = 2.0**-24
_CHUNK = 1 << 18
_FAST_STEPS = 128
_UPDATING_STEPS = 16
"""The errors of FP32 that fast intrinsics may have, and those of scaling a value and adding to it."""


class Shaped(Protocol):
    """An array, or what describes one that lies on a device."""

    @property
    def dtype(self) -> np.dtype: ...

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def size(self) -> int: ...


class Energies(NamedTuple):
    """The sums of the finite squares of each row and each column."""

    rows: np.ndarray
    columns: np.ndarray


@dataclass(frozen=True)
class Arithmetic:
    """What is known of how the outputs are computed."""

    inputs: Sequence[Shaped]
    terms: int
    """How many values one result may sum over."""
    is_product: bool = False
    """Whether it is at most a sum of products of two inputs, which needs no 16-bit intermediate."""
    coarsest: float = 0.0
    """The rounding of the kernel's coarsest instruction, where its code is known."""

    def rounding(self, output: np.dtype, steps: int = _FAST_STEPS) -> float:
        """The relative error of one step, or of a whole sum where that is more."""
        types = [output, *(array.dtype for array in self.inputs if not is_exact(array.dtype))]
        short = [epsilon(dtype) / 2 for dtype in types if dtype.itemsize == 2]
        if all(epsilon(dtype) < _SINGLE for dtype in types):
            return max((4096 + self._growth) * 2.0**-53, self.coarsest)
        wide = max((steps + self._growth) * _SINGLE, self.coarsest)
        if any(dtype.itemsize == 1 for dtype in types[1:]):
            wide = max(wide, 2.0**-12)  # Tensor cores sum FP8 products in 14 bits.
        return wide if self.is_product and output.itemsize > 2 else max([wide, *short])

    @property
    def _growth(self) -> float:
        # Errors grow with the length's root, or with the length where terms have one sign or are cut off.
        return math.sqrt(self.terms) + min(self.terms, _LONGEST_BLOCKED_SUM) / 16


@dataclass(frozen=True)
class Scale:
    """The size of the numbers that each output is made from: its row's factor times its column's."""

    rows: np.ndarray
    columns: np.ndarray
    overall: float
    conditioning: float
    """How many times more the outputs change, relatively, than the inputs."""


def components(array: np.ndarray) -> np.ndarray:
    flat = np.ascontiguousarray(array).reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def widened(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Flat, in a type that holds the output's and that a device can compare with."""
    wide = dtype if is_exact(dtype) or dtype.itemsize >= 4 else np.dtype(np.float32)
    with np.errstate(all="ignore"):
        return components(values.astype(wide, copy=False))


def terms_of(outputs: Sequence[int], inputs: Sequence[Shaped]) -> int:
    """A result sums over at most an input's longest axis, or over its share of a reduction."""
    shares = [array.size // min(outputs) for array in inputs]
    return max([1, *shares, *(max(array.shape) for array in inputs if len(array.shape) > 1)])


def rows_of(count: int, shape: Sequence[int]) -> tuple[int, bool]:
    """The width of the rows that `count` real numbers are judged in, and whether the array has such rows."""
    width = shape[-1] * count // math.prod(shape)
    has_rows = len(shape) > 1 and width >= _NARROW
    return width if has_rows else _NARROW, has_rows


def scale_of(values: np.ndarray, shape: Sequence[int], response: np.ndarray | None) -> Scale:
    """`response` is how the values change for a relative change of the inputs. It shows what cancels."""
    width, has_rows = rows_of(len(values), shape)
    of_response = None if response is None else energies_of(response, width)
    return scale_from(energies_of(values, width), of_response, len(values), has_rows)


def scale_from(values: Energies, response: Energies | None, count: int, has_rows: bool) -> Scale:
    """The same from sums, which a device can make."""
    rows, columns = values
    width = len(columns)
    own = rows.sum()
    if response is not None:
        rows = np.maximum(rows, (rows + response.rows) / 2)
        columns = np.maximum(columns, (columns + response.columns) / 2)
    total = float(rows.sum())
    if not total:
        return Scale(np.zeros(len(rows)), np.ones(width), 0.0, 1.0)
    sizes = np.sqrt(rows / min(width, count))
    # The largest few are left out, or one huge value would excuse errors everywhere.
    overall = math.sqrt(np.mean(np.minimum(sizes, 16 * np.median(sizes[sizes > 0])) ** 2))
    factors = np.sqrt(np.maximum(columns / columns.mean(), 1)) if has_rows else np.ones(width)
    return Scale(sizes, factors, overall, math.sqrt(total / own) if own else math.inf)


def energies_of(values: np.ndarray, width: int) -> Energies:
    rows = []
    columns = np.zeros(width)
    step = max(_CHUNK // width, 1) * width
    for start in range(0, len(values), step):
        with np.errstate(all="ignore"):
            squares = np.square(values[start : start + step], dtype=np.float64)
        if not np.isfinite(squares.sum()):
            squares[~np.isfinite(squares)] = 0
        if len(squares) % width:
            squares = np.append(squares, np.zeros(-len(squares) % width))
        table = squares.reshape(-1, width)
        rows.append(np.einsum("ij->i", table))
        columns += np.einsum("ij->j", table)
    return Energies(np.concatenate(rows), columns)


def by_rounding(
    values: np.ndarray,
    dtype: np.dtype,
    arithmetic: Arithmetic,
    scale: Scale,
    timed: Scale,
    is_update: bool = False,
) -> Expected:
    """The default. `timed` is the scale on the timed data: formulas such as exp(x) - 1 keep errors of that
    size however small x is. The scales of an update, such as an optimiser's step, are those of its change."""
    allowed = allowance(len(values), dtype, arithmetic, scale, timed, is_update)
    return replace(
        allowed, values=values, judges_rounding=dtype.itemsize == 2 and _often_rounds_up(values, dtype)
    )


def allowance(
    count: int, dtype: np.dtype, arithmetic: Arithmetic, scale: Scale, timed: Scale, is_update: bool = False
) -> Expected:
    """What `by_rounding` allows, without the values, which may lie on a device."""
    limits = ml_dtypes.finfo(dtype)
    rounding = arithmetic.rounding(dtype)
    sizes = np.maximum(scale.rows, max(scale.overall, timed.overall) / 4)
    own = epsilon(dtype) / 8 if dtype.itemsize == 1 else 0.0
    share = max((a.size for a in arithmetic.inputs), default=0) // count
    if share > _LONGEST_BLOCKED_SUM:  # A running total absorbs its small terms.
        own = max(own, min(share / 64, 2**15) * min(epsilon(dtype) / 2, _SINGLE))
    relative = Arithmetic((), arithmetic.terms).rounding(dtype, _UPDATING_STEPS) if is_update else rounding
    # FP32 and BF16 arithmetic may flush subnormal numbers to zero.
    least = float(limits.smallest_subnormal if limits.nexp < 8 else limits.smallest_normal)
    return Expected(
        np.empty(0),
        ROUNDINGS * max(relative, own),
        least * (1.5 if dtype.itemsize == 1 else ROUNDINGS),
        ROUNDINGS * rounding * sizes,
        scale.columns,
        judges_whole=True,
    )


def _often_rounds_up(values: np.ndarray, dtype: np.dtype) -> bool:
    with np.errstate(all="ignore"):
        sample = sample_of(values)
        return bool(np.mean(np.abs(sample.astype(dtype).astype(values.dtype)) > np.abs(sample)) > 0.15)


def sample_of(values: np.ndarray) -> np.ndarray:
    return values[:: len(values) // 65536 | 1]


def plain(values: np.ndarray, rtol: float, atol: float) -> Expected:
    return Expected(values, rtol, atol, np.zeros(-(-len(values) // 65536)), np.ones(min(len(values), 65536)))


def as_given(
    values: np.ndarray, dtype: np.dtype, arithmetic: Arithmetic, rtol: float | None, atol: float | None
) -> Expected:
    """For a spec with a `tolerance`, on the timed data. The half that it leaves out is generous."""
    if rtol is None:
        own = {"float16": 1e-2, "bfloat16": 3e-2, "float32": 1e-4, "complex64": 1e-4}.get(dtype.name, 1e-11)
        floats = [epsilon(array.dtype) for array in arithmetic.inputs if array.dtype.itemsize > 1]
        summing = 16 * min(max([epsilon(dtype), *floats]), 2 * _SINGLE) * math.sqrt(arithmetic.terms)
        rtol = max(epsilon(dtype) if dtype.itemsize == 1 else own, 2 * max(floats, default=0), summing)
    if atol is None:
        # Rounding errors of a sum follow the size of typical results, even where one cancels to near zero.
        sizes = np.abs(sample_of(values))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        typical = float(np.median(sizes)) if len(sizes) else 0.0
        atol = rtol * 1.5 * typical + float(ml_dtypes.finfo(dtype).smallest_subnormal)
    return plain(values, rtol, atol)


def carried_over(given: Expected, values: np.ndarray, scale: Scale, timed: Scale) -> Expected:
    """A spec's `atol` was chosen for the timed data, so it grows where other data gives larger numbers."""
    growth = np.maximum(scale.rows / timed.overall, 1) if timed.overall else np.ones(len(scale.rows))
    return replace(given, values=values, rows=2 * given.atol * growth, columns=scale.columns)


def overridden(usual: Expected, scale: Scale, rtol: float | None, atol: float | None) -> Expected:
    """The user's tolerance, if any, on the user's own data. A missing `atol` follows the results' size."""
    if rtol is None and atol is None:
        return usual
    rtol = usual.rtol if rtol is None else rtol
    rows = np.zeros(len(scale.rows))
    if atol is None:
        atol = 1.5 * rtol * scale.overall + usual.atol
        rows = 2 * rtol * scale.rows
    return Expected(usual.values, rtol, atol, rows, scale.columns)
