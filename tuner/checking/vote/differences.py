"""In what way two configurations' results for one array differ, once they are known to."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tuner.checking.tolerance import components, sample_of
from tuner.records.dtypes import is_exact

MOST_TIED = 0.05
"""Ties are rare. If a larger share of the values differs, the two round in different ways."""
_FEW = 16
"""So many may be ties in an array of any size, if nudged inputs show each to be one."""


@dataclass(frozen=True)
class Written:
    """An array after one launch, and which of its numbers that launch wrote. Both are flat."""

    values: np.ndarray
    mask: np.ndarray
    shape: tuple[int, ...]
    rtol: float

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray, rtol: float) -> "Written":
        values = components(after)
        bits = f"u{values.itemsize}"
        mask = values.view(bits) != components(before).view(bits)
        if not is_exact(values.dtype) and values.itemsize < 4:
            values = values.astype(np.float32)
        return cls(values, mask, after.shape, rtol)

    @cached_property
    def own(self) -> np.ndarray:
        """The numbers that it wrote."""
        return self.values[self.mask]

    @cached_property
    def totals(self) -> tuple[float, float]:
        """Their sum, and the sum of their squares."""
        wide = self.own.astype(np.float64)
        with np.errstate(all="ignore"):
            return float(wide.sum()), float(np.einsum("i,i", wide, wide))

    @cached_property
    def typical(self) -> float:
        sizes = np.abs(sample_of(self.own).astype(np.float64))
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        return float(np.median(sizes)) if len(sizes) else 0.0

    def is_close(self, mine: np.ndarray, others: np.ndarray) -> np.ndarray:
        if not self.rtol:
            return mine == others
        with np.errstate(all="ignore"):
            return np.isclose(others, mine, self.rtol, self.rtol * self.typical, equal_nan=True)


def share_alike(one: Written, other: Written) -> float:
    """Of the places that both wrote. 1 if there are none."""
    both = one.mask & other.mask
    if not both.any():
        return 1.0
    return float(one.is_close(sample_of(one.values[both]), sample_of(other.values[both])).mean())


def is_part_of(part: Written, whole: Written) -> bool:
    """Whether it wrote some of what the other wrote, and nothing else."""
    # A result that happens to equal what was there before looks unwritten.
    beyond = int(np.count_nonzero(part.mask & ~whole.mask))
    return beyond <= len(part.own) / 100 and share_alike(whole, part) > 0.99


def leaves_out_a_triangle(part: Written, whole: Written) -> bool:
    """Whether it skips only tiles on one side of the diagonal, as kernels for causal masks do."""
    if (
        len(whole.shape) < 2
        or whole.shape[-1] != whole.shape[-2]
        or math.prod(whole.shape) != len(whole.mask)
    ):
        return False
    size = whole.shape[-1]
    rows, columns = np.nonzero((whole.mask & ~part.mask).reshape(-1, size, size).any(axis=0))
    return bool(len(rows) and ((rows < columns).all() or (rows > columns).all()))


def have_one_total(one: Written, other: Written) -> bool:
    """Whether both add up to the same."""
    total, squares = one.totals
    other_total, other_squares = other.totals
    return abs(total - other_total) <= one.rtol * math.sqrt(squares + other_squares) < math.inf


def have_one_extreme(one: Written, other: Written) -> bool:
    """Whether the coarser is a selection from the finer with the same end, as maxima of larger tiles are."""
    finer, coarser = sorted((one.own, other.own), key=len, reverse=True)
    if not len(coarser) or not np.isin(sample_of(coarser), finer).all():
        return False
    return bool(finer.max() == coarser.max() or finer.min() == coarser.min())


def is_permutation(one: Written, other: Written) -> bool:
    if len(one.own) != len(other.own):
        return False
    return bool(one.is_close(np.sort(one.own), np.sort(other.own)).all())


def are_ties(one: Written, other: Written, is_rounded: bool, nudged: Iterable[Written]) -> bool:
    """Whether they differ only in a few values that lie on the edge between two results.

    Integers that a kernel `is_rounded` to may differ by one. Otherwise the first must give the other's value
    in one of its `nudged` results, whose inputs are changed by next to nothing.
    """
    places = _rare_differences(one, other)
    if places is None:
        return False
    wanted = other.values[places].astype(np.float64)
    with np.errstate(all="ignore"):
        gaps = np.abs(one.values[places] - wanted)
        is_rare = len(places) <= max(MOST_TIED * len(one.own), 1)
        if is_rare and is_rounded and is_exact(one.values.dtype) and (gaps == 1).all():
            return True
        is_tie = np.zeros(len(places), bool)
        for result in nudged:
            is_tie |= np.abs(result.values[places] - wanted) < gaps / 4
            if is_tie.all():
                return True
    return False


def _rare_differences(one: Written, other: Written) -> np.ndarray | None:
    """Where they differ, if those are few places, which both have written."""
    if len(one.values) != len(other.values):
        return None
    places = np.flatnonzero(one.values != other.values)
    places = places[~one.is_close(one.values[places], other.values[places])]
    # A result that equals the old content looks unwritten too, but then the other is next to that content.
    skipped = places[~(one.mask[places] & other.mask[places])]
    if (np.abs(one.values[skipped].astype(np.float64) - other.values[skipped]) != 1).any():
        return None
    return places if 0 < len(places) <= max(MOST_TIED * len(one.own), _FEW) else None
