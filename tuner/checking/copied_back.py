"""Compares what two runs of a program have copied back from the GPU. A copy is bytes, and has no type."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from tuner.checking.comparison import describe, errors_of, is_right
from tuner.checking.tolerance import Arithmetic, by_rounding, overridden, plain, sample_of, scale_of
from tuner.problem.spec.schema import Tolerance
from tuner.records.command import CopiedBack, Copy
from tuner.records.measurement import Failure

ASSUMED_TERMS = 1024
"""Nothing shows how long a program's sums are. This allows FP32 results to differ by about 2e-4."""
_WIDEST_OCTAVES = 48
_FEW_VALUES = 16
_LITTLE = 1e-3
_STEPS_IN_DOUBT = 1024
"""So many of a double's least steps are within the tolerance even if its low half is a float."""
_LARGEST_INDEX = 1 << 24
_INTEGER_WORD = re.compile(r"(un)?signed|u?(char|short|int|long|longlong)[1-4]?|bool|const|volatile")
_ANOTHER_PROBLEM = "A constant that changes the problem's size cannot be tuned."


@dataclass(frozen=True)
class RightResults:
    """What one process of the default has copied back, with the numbers of the copies that vary by run."""

    copied: CopiedBack
    tolerance: Tolerance = field(default_factory=Tolerance)
    unsteady: frozenset[int] = frozenset()


def steady_part(
    first: Sequence[CopiedBack], second: Sequence[CopiedBack], tolerance: Tolerance
) -> list[RightResults] | None:
    """From two runs of the default. None if they do not even make the same copies."""
    whole = [RightResults(copied, tolerance) for copied in first]
    try:
        require_right(second, whole)
    except Failure:
        if list(map(_sizes, first)) != list(map(_sizes, second)):
            return None
        return [
            replace(right, unsteady=frozenset(number for number, _ in _differences(found, right)))
            for found, right in zip(second, whole, strict=True)
        ]
    return whole


def require_right(found: Sequence[CopiedBack], wanted: Sequence[RightResults]) -> None:
    """Processes may start in any order. Raises Failure."""
    if len(found) != len(wanted):
        reason = f"{len(found)} of its processes copy results back, and {len(wanted)} of the default's"
        raise Failure("wrong_result", reason if found else "it copies nothing back, and the default does")
    unmatched = list(found)
    for right in wanted:
        faults = []
        for copied in unmatched:
            fault = _fault_of(copied, right)
            if not fault:
                unmatched.remove(copied)
                break
            faults.append(fault)
        else:
            raise faults[0]


def _fault_of(found: CopiedBack, right: RightResults) -> Failure | None:
    """The same bytes may come in other pieces, where a constant is the size of a chunk."""
    total = sum(_sizes(found))
    wanted = sum(_sizes(right.copied))
    if total != wanted:
        reason = f"it copies back {total:,} bytes, and the default {wanted:,}"
        return Failure("wrong_result", reason, log=_ANOTHER_PROBLEM)
    return next((failure for _, failure in _differences(found, right)), None)


def _sizes(copied: CopiedBack) -> list[int]:
    return [copy.nbytes for copy in copied.copies]


def _bytes_of(copied: CopiedBack) -> np.ndarray:
    return (
        np.asarray(np.memmap(copied.path, mode="r")) if copied.path.stat().st_size else np.empty(0, np.uint8)
    )


def _differences(found: CopiedBack, right: RightResults) -> Iterator[tuple[int, Failure]]:
    """For each of the default's copies, from 1 on, that is not matched."""
    copies = right.copied.copies
    got = _bytes_of(found)
    wanted = _bytes_of(right.copied)
    hashes = iter([copy for copy in found.copies if copy.hashed])
    ends = np.cumsum([0 if copy.hashed else copy.nbytes for copy in copies])
    are_integers = right.tolerance == Tolerance() and _take_only_integers(right.copied.kernels)

    @cache
    def alike(nbytes: int) -> np.ndarray:
        own = (end for end, copy in zip(ends, copies, strict=True) if copy == Copy(nbytes))
        return np.concatenate([wanted[end - nbytes : end] for end in own])

    for number, copy in enumerate(copies, 1):
        name = "the result" if len(copies) == 1 else f"copy_{number}"
        failure = None
        if copy.hashed and next(hashes, None) != copy:
            log = "Only the first 2 GiB are kept, so later copies must be equal bit for bit."
            failure = Failure("wrong_result", f"{name} differs from the default's", log=log)
        elif not copy.hashed:
            part = slice(ends[number - 1] - copy.nbytes, ends[number - 1])
            if number not in right.unsteady and not np.array_equal(got[part], wanted[part]):
                failure = _compared(name, got[part], wanted[part], right.tolerance, alike, are_integers)
        if failure and number not in right.unsteady:
            yield number, failure


def _take_only_integers(kernels: Sequence[str]) -> bool:
    """Then their results are integers, though a large one looks like a float.

    An `extern "C"` kernel shows no parameters, and an array of bytes may hold anything.
    """
    lists = [re.search(r"\(([^()]*)\)$", kernel) for kernel in kernels]
    parameters = " ".join(found[1] if found else "unknown" for found in lists)
    has_array = re.search(r"(int|long)[1-4]?\*", parameters)
    return bool(has_array) and all(map(_INTEGER_WORD.fullmatch, re.findall(r"\w+", parameters)))


def _compared(
    name: str,
    got: np.ndarray,
    wanted: np.ndarray,
    tolerance: Tolerance,
    alike: Callable[[int], np.ndarray],
    are_integers: bool,
) -> Failure | None:
    """`alike` gives all of the default's copies of one size."""
    if len(got) != len(wanted):
        return Failure("wrong_result", f"{name} has another size than the default's", log=_ANOTHER_PROBLEM)
    dtype = likely_type(wanted)
    if are_integers:
        return _compared_as(np.dtype(f"i{dtype.itemsize}"), name, got, wanted, tolerance)
    if dtype == np.float64 or len(wanted) % 8 or len(wanted) > 8 * _FEW_VALUES:
        return _compared_as(dtype, name, got, wanted, tolerance)
    return _compared_in_doubt(dtype, name, got, wanted, tolerance, alike(len(wanted)))


def _compared_in_doubt(
    dtype: np.dtype, name: str, got: np.ndarray, wanted: np.ndarray, tolerance: Tolerance, series: np.ndarray
) -> Failure | None:
    """A double's low half is random bits, so a few doubles may look like floats or integers by chance."""
    in_a_series = _are_numbers(wanted.view(np.float64)) and _are_doubles(series)
    if not (in_a_series or _are_doubles(wanted)):
        return _compared_as(dtype, name, got, wanted, tolerance)
    as_doubles = _compared_as(np.dtype(np.float64), name, got, wanted, tolerance)
    if len(series) > 8 * _FEW_VALUES and likely_type(series) == np.float64:
        return as_doubles
    steps = got.view(np.int64) - wanted.view(np.int64)
    if not as_doubles and (abs(steps.astype(float)) <= _STEPS_IN_DOUBT).all():
        return None
    failure = _compared_as(dtype, name, got, wanted, tolerance)
    if failure or dtype != np.float32:
        return failure
    # Each half gets a scale of its own, or random bits that read as a large float would hide any error.
    for half in (0, 1):
        found, right = (data.view(dtype)[half::2].copy().view(np.uint8) for data in (got, wanted))
        failure = failure or _compared_as(dtype, f"{name}[{half}::2]", found, right, tolerance)
    return failure


def _compared_as(
    dtype: np.dtype, name: str, got: np.ndarray, wanted: np.ndarray, tolerance: Tolerance
) -> Failure | None:
    values = wanted.view(dtype)
    expected = plain(values, 0.0, 0.0)
    if dtype.kind == "f":
        scale = scale_of(values, values.shape, None)
        usual = by_rounding(values, dtype, Arithmetic((), ASSUMED_TERMS), scale, scale)
        expected = overridden(usual, scale, tolerance.rtol, tolerance.atol)
    errors = errors_of(got.view(dtype), expected)
    if is_right(errors, expected):
        return _compare_integers_among(name, got.view(dtype), values) if dtype.kind == "f" else None
    reason, _ = describe(name, got.view(dtype), expected, errors, -1, "the default's")
    log = f"The program copies these {len(wanted):,} bytes back from the GPU. They look like {dtype}."
    if dtype.kind == "f" and errors.norm < _LITTLE:
        log += " The error is small. If another order of the sums explains it, widen the spec's `tolerance`."
    return Failure("wrong_result", reason, log=log, errors=(errors.largest, errors.norm))


def _compare_integers_among(name: str, got: np.ndarray, wanted: np.ndarray) -> Failure | None:
    """A count in a struct of floats reads as a subnormal float or as NaN, which any tolerance would pass."""
    about = np.finfo(wanted.dtype)
    found, right = (values.view(f"i{wanted.itemsize}") for values in (got, wanted))
    limit = 2 << about.nmant
    are_integers = found != right
    for words in (found, right):
        are_integers &= (-limit // 4 < words) & (words < limit)
    if not are_integers.any():
        return None
    sizes = np.abs(wanted)
    fades_out = ((sizes >= 2 * about.tiny) & (sizes < 2.0**26 * about.tiny)).any()
    if fades_out:  # Such floats are subnormal by right.
        return None
    at = are_integers.argmax()
    reason = f"{name} differs from the default's: {name}[{at}] = {found[at]} for {right[at]}"
    return Failure("wrong_result", reason, log="It looks like an integer among floats, so it must be equal.")


def likely_type(data: np.ndarray) -> np.dtype:
    """FP32 or FP64 where the bytes are such numbers beyond doubt. Else integers, which must be equal."""
    if len(data) % 4:
        return np.dtype(np.uint8)
    if len(data) % 8 == 0:
        pairs = sample_of(data.view(np.uint64))
        # FP32 read as FP64 has exponents eight times as far apart, but may still be in range.
        low_halves = pairs.astype(np.uint32).view(np.float32)
        if not (pairs >> 32).any():
            return np.dtype(np.int64)
        is_single = _are_numbers(low_halves)
        if not is_single and _are_doubles(data):
            return np.dtype(np.float64)
    words = sample_of(data.view(np.uint32))
    if _are_numbers(words.view(np.float32)) and not _are_short_values(words):
        return np.dtype(np.float32)
    return np.dtype(np.int32)


def _are_doubles(data: np.ndarray) -> bool:
    """An index with a float behind it looks like one, but its low half is a small number."""
    pairs = sample_of(data.view(np.uint64))
    low = pairs.astype(np.uint32).view(np.int32).astype(np.int64)
    may_be_indices = np.abs(low).max() < _LARGEST_INDEX
    # So is that of a double near a round number, whose high half ends in zeros, or just below it in ones.
    is_near_round = np.mean(pairs >> 32 & 0xFF == np.where(low < 0, 0xFF, 0)) > 0.95
    is_round = is_near_round and (low.min() < 0 or not low.any())
    return bool(is_round or not may_be_indices) and _are_numbers(pairs.view(np.float64))


def _are_numbers(values: np.ndarray) -> bool:
    """Small integers are subnormal as floats, and random bits have any exponent."""
    with np.errstate(all="ignore"):
        sizes = np.abs(values[values != 0].astype(np.float64))
        largest = 1e30 if len(sizes) >= _FEW_VALUES else 1e12  # A few random words may well look like floats.
        usual = sizes[(sizes > 1 / largest) & (sizes < largest)]
    if not len(usual) or len(usual) < 0.95 * len(sizes):
        return False
    low, high = np.quantile(np.log2(usual), [0.1, 0.9])
    return bool(high - low <= _WIDEST_OCTAVES)


def _are_short_values(words: np.ndarray) -> bool:
    """Whether the low half of a word is a value like the high half, as in an image or an array of FP16."""
    words = words[words != 0]
    high = np.bincount(words >> 24, minlength=256)
    low = np.bincount(words >> 8 & 0xFF, minlength=256)
    return bool(np.minimum(high, low).sum() > len(words) / 2)
