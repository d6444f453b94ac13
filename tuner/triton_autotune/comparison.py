"""Whether two tensors agree. They are compared piece by piece where they lie, which takes little memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

RTOL = {"float8": 0.25, "bfloat16": 3e-2, "float16": 1e-2, "float32": 1e-4, "float64": 1e-10}
"""By the coarsest type that a result was rounded to."""
_PIECES, _SMALLEST_PIECE, _LARGEST_PIECE = 16, 1 << 14, 1 << 22
_NEIGHBOURS, _SAMPLE = 64, 1 << 16
_MANY, _MEAN_SHARE = 1024, 0.25


@dataclass(frozen=True)
class Tolerance:
    rtol: float
    atol: float | None = None
    """None follows the size of the values."""


def rtol_of(dtype: torch.dtype) -> float:
    """0 for whole numbers."""
    if not (dtype.is_floating_point or dtype.is_complex):
        return 0.0
    return RTOL.get(str(dtype.to_real()).removeprefix("torch."), RTOL["float8"])


def same_bytes(one: torch.Tensor, other: torch.Tensor) -> bool:
    """Of two flat tensors of bytes."""
    words = len(one) // 8 * 8 * (one.storage_offset() % 8 == other.storage_offset() % 8 == 0)
    pairs = [(one[:words].view(torch.int64), other[:words].view(torch.int64))] if words else []
    return all(torch.equal(a, b) for a, b in [*pairs, (one[words:], other[words:])] if len(a))


def difference(
    found: torch.Tensor,
    expected: torch.Tensor,
    before: torch.Tensor,
    tolerance: Tolerance,
    *,
    where_written: bool = False,
) -> str | None:
    """Says how they differ, or returns None. `before` is the tensor as it was before the launch."""
    size = _piece_size(found)
    typical = _typical(expected, before, size) if tolerance.rtol and tolerance.atol is None else 0.0
    count, first, done = 0, "", 0
    for pieces in zip(*(_pieces(tensor, size) for tensor in (found, expected, before)), strict=True):
        got, wanted, old = (_numbers(piece, tolerance) for piece in pieces)
        wrong = _wrong(got, wanted, old, tolerance, typical)
        if where_written:
            wrong &= _unequal(got, old)
        if (here := int(wrong.sum())) and not count:
            at = int(wrong.to(torch.uint8).argmax())
            index = np.unravel_index(done + at, found.shape)
            place = ", ".join(str(int(part)) for part in index)
            first = f"first at [{place}], {got[at].item():.7g} against {wanted[at].item():.7g}"
        count, done = count + here, done + len(got)
    return f"{count:,} of {done:,} values, {first} (rtol {tolerance.rtol:.2g})" if count else None


def drift(found: torch.Tensor, expected: torch.Tensor, before: torch.Tensor, rtol: float) -> str | None:
    """Says so if many values are a little off. Rounding errors come near `rtol` only in a few."""
    size, figures = _piece_size(found), []
    for pieces in zip(*(_pieces(tensor, size) for tensor in (found, expected, before)), strict=True):
        got, wanted, old = (_numbers(piece, Tolerance(rtol)) for piece in pieces)
        sizes = _written_sizes(wanted, old)
        terms = sizes > 0, torch.where(sizes > 0, (got - wanted).abs(), 0), sizes
        figures.append(torch.stack([term.sum().double() for term in terms]))
    written, errors, total = torch.stack(figures).sum(0).tolist()
    is_off = written >= _MANY and errors > _MEAN_SHARE * rtol * total
    return f"its values are off by {errors / total:.2g} of their size on average" if is_off else None


def count_written(found: torch.Tensor, before: torch.Tensor) -> int:
    pairs = zip(*(_pieces(tensor, _piece_size(found)) for tensor in (found, before)), strict=True)
    return sum(int(_unequal(*(_numbers(piece, Tolerance(0)) for piece in pair)).sum()) for pair in pairs)


def is_regrouped(found: torch.Tensor, expected: torch.Tensor, before: torch.Tensor, rtol: float) -> bool:
    """Whether both are partial sums of one total, as when each block leaves its own for the caller to add."""
    if found.is_complex():
        return False
    size, figures = _piece_size(found), []
    for pieces in zip(*(_pieces(tensor, size) for tensor in (found, expected, before)), strict=True):
        got, wanted, old = (piece.reshape(-1).double() for piece in pieces)
        here, there = ((values != old) & ~values.isnan() for values in (got, wanted))
        got, wanted = torch.where(here, got, 0), torch.where(there, wanted, 0)
        alike = here & there & ((got - wanted).abs() <= rtol * wanted.abs())
        terms = here, there, here & there, alike, got - wanted, got * got + wanted * wanted
        figures.append(torch.stack([term.sum().double() for term in terms]))
    written_here, written_there, shared, agreeing, gap, squares = torch.stack(figures).sum(0).tolist()
    # One that merely skips work agrees wherever it writes, and one that misplaces results writes as many.
    is_split_otherwise = 0 < min(written_here, written_there) < max(written_here, written_there)
    return is_split_otherwise and 2 * agreeing <= shared and abs(gap) <= rtol * squares**0.5 < math.inf


def _unequal(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """NaN equals NaN here."""
    return (one != other) & ((one == one) | (other == other))


def _piece_size(tensor: torch.Tensor) -> int:
    return min(max(tensor.numel() // _PIECES, _SMALLEST_PIECE), _LARGEST_PIECE)


def _pieces(tensor: torch.Tensor, size: int) -> Iterator[torch.Tensor]:
    if tensor.numel() <= size:
        yield tensor
    elif len(tensor) == 1:
        yield from _pieces(tensor[0], size)
    else:
        for part in tensor.split(max(size * len(tensor) // tensor.numel(), 1)):
            yield from _pieces(part, size)


def _numbers(piece: torch.Tensor, tolerance: Tolerance) -> torch.Tensor:
    if rtol_of(piece.dtype):
        piece = piece.float() if piece.dtype.itemsize < 4 else piece
    elif tolerance.rtol or tolerance.atol:
        piece = piece.double()
    return piece.reshape(-1)


def _written_sizes(values: torch.Tensor, old: torch.Tensor) -> torch.Tensor:
    """0 where nothing was written: what `torch.empty` left there says nothing about the results."""
    return torch.where((values != old) & values.isfinite(), values.abs(), 0)


def _typical(expected: torch.Tensor, before: torch.Tensor, size: int) -> float:
    """Rounding errors of a sum follow the size of typical results, even where one cancels to near zero."""
    step, exact = expected.numel() // _SAMPLE | 1, Tolerance(1.0)
    samples = [
        torch.cat([_numbers(piece.reshape(-1)[::step], exact) for piece in _pieces(tensor, size)])
        for tensor in (expected, before)
    ]
    for sizes in (_written_sizes(*samples), samples[0].abs().nan_to_num(0, 0)):
        if len(sizes := sizes[sizes > 0]):
            return 1.5 * float(sizes.median())
    return 0.0


def _wrong(
    got: torch.Tensor, wanted: torch.Tensor, old: torch.Tensor, tolerance: Tolerance, typical: float
) -> torch.Tensor:
    if not (tolerance.rtol or tolerance.atol):
        return _unequal(got, wanted)
    allowed = tolerance.rtol * wanted.abs() + (tolerance.atol or 0)
    if tolerance.atol is None:
        # Rows can differ much in size, as those of attention do. The cap is for a mask of -1e30.
        sizes = torch.nn.functional.pad(_written_sizes(wanted, old), (0, -len(wanted) % _NEIGHBOURS))
        nearby = sizes.view(-1, _NEIGHBOURS).mean(1).clamp(typical, 1000 * typical)
        allowed += tolerance.rtol * nearby.repeat_interleave(_NEIGHBOURS)[: len(wanted)]
    close = ((got - wanted).abs() <= allowed) & wanted.isfinite()
    return ~(close | (got == wanted) | (got.isnan() & wanted.isnan()))
