"""The ways in which a workload's arrays are filled, each with what the outputs must then hold."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np

from tuner.checking import patterns, tolerance
from tuner.checking.data import Data, random_for
from tuner.checking.edge_datasets import EdgeData, EdgeDatasets
from tuner.checking.expectations import LONG_FOR_16_BITS, MANY, Expectations, RightOutputs, Scales
from tuner.checking.oracle import Arrays
from tuner.records.buffers import Buffer, Dataset, Expected
from tuner.records.dtypes import is_exact
from tuner.records.measurement import Failure
from tuner.system.errors import InputError

SMALL_BYTES = 1 << 20
"""Up to this size, every configuration is checked on all data. Beyond it, only finalists are: a GPU keeps one
dataset beside the timed one, so with more, each would be uploaded again for every configuration."""
CHEAP_BYTES = 16 << 20
"""Up to this size, one more call of the reference is taken to cost little."""

_HINT = "a `range` on each input, such as [-1, 1], narrows it, and an `init` replaces it"


def buffers_of(data: Data, initial: Arrays, expected: dict[str, Expected]) -> list[Buffer]:
    return [
        Buffer(name, array.argument.role, array.dtype, array.shape, initial.get(name), expected.get(name))
        for name, array in data.problem.arrays.items()
    ]


class Datasets:
    """`outputs` are the oracle's for the data that is timed."""

    def __init__(self, data: Data, oracle: RightOutputs, outputs: Arrays) -> None:
        nbytes = sum(array.nbytes for array in data.problem.arrays.values())
        self._data = data
        self.is_small = nbytes <= SMALL_BYTES
        self._is_cheap = nbytes <= CHEAP_BYTES
        right = Expectations(data, oracle, outputs, self._is_cheap)
        self._right = right
        self._own = {name: array for name, array in data.generated.items() if not is_exact(array.dtype)}
        self._free = [name for name, array in self._own.items() if not array.argument.range]
        self._main = max(self._own, key=lambda name: math.prod(self._own[name].shape), default=None)
        self._terms = right.arithmetic.terms
        self._is_deaf = False
        self.timed = Dataset(
            buffers_of(data, data.initial, right.of(data.initial, right.outputs, right.scales))
        )

    def for_all(self) -> list[Dataset]:
        """What every configuration is checked on, the timed data first."""
        return [self.timed, *self._varied(), *(self._harder() if self.is_small else ())]

    def for_finalists(self) -> list[Dataset]:
        return [] if self.is_small else list(self._harder())

    def _harder(self) -> Iterator[Dataset]:
        yield from self._users_own()
        yield from self._special()
        if not self._is_deaf:
            yield from map(
                self._judged, EdgeDatasets(self._data, self._right, self._tried).all(self._is_cheap)
            )

    def _users_own(self) -> Iterator[Dataset]:
        right = self._right
        for function in self._data.problem.kernel.datasets:
            try:
                initial = self._data.other(function.name, self._data.users_own(function))
                outputs = right.answer(initial)
            except InputError:
                if self._data.problem.visitor is None:
                    raise
                continue  # It was written for the user's own sizes.
            except Failure as failure:
                message = f"the configuration that stands in for a reference fails on it: {failure.reason}"
                raise InputError(f"{function.where}: {message}") from failure
            expected = right.of(initial, outputs, right.scales_of(initial, outputs, may_cancel=True))
            yield Dataset(
                buffers_of(self._data, initial, expected), f"This showed on the data of {function.name}."
            )

    def _judged(self, edge: EdgeData) -> Dataset:
        """Equal or tiny values round alike, so errors have a bias by right, and only single ones count."""
        right = self._right
        scales = right.scales_of(*edge.tried, may_cancel=True, keeps_ties=True)
        expected = right.of(*edge.tried, scales, has_long_sums=edge.has_long_sums)
        expected = {name: replace(judged, judges_whole=False) for name, judged in expected.items()}
        dataset = self._dataset(edge.tried[0], expected, edge.about, edge.hint)
        return replace(dataset, for_own_check=edge.for_own_check)

    def _varied(self) -> Iterator[Dataset]:
        right = self._right
        for strength in patterns.STRENGTHS if right.types else patterns.STRENGTHS[-1:]:
            chosen = {
                name: patterns.varied(
                    random_for(name, "varied"), right.shapes[name], array.dtype, strength,
                    bounds=self._data.bounds(array), terms=self._terms, is_main=name == self._main,
                )
                for name, array in self._own.items()
            }  # fmt: skip
            tried = self._tried("varied", chosen)
            if not tried:
                if chosen:
                    continue
                return
            scales = right.scales_of(*tried)
            if strength.confined or not any(self._is_touchy(name, scales) for name in right.floats):
                about = "data with rows and blocks of different scale, offsets and heavy edges"
                dataset = self._dataset(
                    tried[0], right.of(*tried, scales), about if chosen else "other random data"
                )
                yield replace(dataset, for_own_check=strength.confined or not self._free)
                return

    def _special(self) -> Iterator[Dataset]:
        """Each is for one kind of fault, and is left out where it does not apply."""
        main = self._main
        right = self._right
        if not main or not right.types or self._is_deaf:
            return
        if main in self._free:
            yield from self._large(main) if right.is_default and right.floats else ()
            yield from self._negative(main)
        if not right.is_default or [*self._own] != right.inputs or len(right.floats) < len(right.types):
            return
        if all(replace(right.arithmetic, terms=1).rounding(dtype) <= 1e-5 for dtype in right.types.values()):
            yield from self._whole_numbers() if self._terms >= MANY else ()
        elif self._terms >= LONG_FOR_16_BITS and self._free == right.inputs:
            yield from self._few_ones(main)

    def _large(self, main: str) -> Iterator[Dataset]:
        """Where such data is ill-conditioned, as for attention, what is finite must only come out finite."""
        right = self._right
        values = patterns.large(random_for(main), right.shapes[main], self._own[main].dtype)
        tried = self._tried("large", {main: values})
        if not tried:
            return
        scales = right.scales_of(*tried, may_cancel=True)
        expected = {
            name: tolerance.plain(judged.values, 0, math.inf)
            if self._cancels(name, scales)
            else replace(judged, judges_whole=False)
            for name, judged in right.of(*tried, scales, has_long_sums=True).items()
            if name in right.floats
        }
        about = f"data with values of up to ±{patterns.LARGE} in {main}"
        yield self._dataset(tried[0], expected, about, f"`range: [-1, 1]` on {main} leaves it out")

    def _negative(self, main: str) -> Iterator[Dataset]:
        right = self._right
        if all(len(right.outputs[name]) >= math.prod(right.shapes[main]) for name in right.types):
            return
        values = patterns.negative(random_for(main), right.shapes[main], self._own[main].dtype)
        for factor in 1, 2.0 ** -(self._terms // MANY).bit_length():  # A long sum of them may overflow FP16.
            tried = self._tried("negative", {main: values * factor})
            if tried:
                expected = right.of(*tried, right.scales_of(*tried), has_long_sums=True)
                hint = f"a `range` on {main}, such as [0, 1], leaves it out"
                yield self._dataset(tried[0], expected, f"data with only negative values in {main}", hint)
                return

    def _few_ones(self, main: str) -> Iterator[Dataset]:
        """Sums so small that 16 bits hold them exactly. A lost or repeated term then changes them by one."""
        right = self._right
        types = [*right.types.values(), *(array.dtype for array in self._own.values())]
        most = min((2 << ml_dtypes.finfo(t).nmant for t in types if t.itemsize == 2), default=2048)
        ones = {name: np.ones(array.shape, array.dtype) for name, array in self._own.items() if name != main}
        pattern = partial(patterns.sparse, right.shapes[main], self._terms)
        about = f"data with zeros in {main}, but for the ends and the borders of tiles"
        tried = self._tried("sparse", ones | {main: pattern(most - 2)})
        if not tried:
            return
        initial, outputs = tried
        share = math.prod(right.shapes[main]) / max(map(len, outputs.values()))
        # Results that count nothing, such as a step function's, may rightly differ at zero.
        if all(dtype.itemsize > 1 for dtype in right.types.values()) and all(
            8 <= np.abs(values).max() <= most and not (values % 1).any() for values in outputs.values()
        ):
            expected = {name: tolerance.plain(values, 0, 0.4) for name, values in outputs.items()}
            yield replace(self._dataset(initial, expected, about), is_exact=True)
        elif share >= LONG_FOR_16_BITS and (tried := self._tried("sparse", {main: pattern(64, edge=8)})):
            scales = right.scales_of(*tried)
            if not any(self._cancels(name, scales) for name in scales):
                yield self._dataset(tried[0], right.of(*tried, scales), about)

    def _whole_numbers(self) -> Iterator[Dataset]:
        """Where the results are whole too, they are exact in any order."""
        chosen = {
            name: values
            for name, array in self._own.items()
            if (values := patterns.whole(random_for(name), array.shape, self._data.bounds(array))) is not None
        }
        if len(chosen) < len(self._own) or not (tried := self._tried("whole", chosen)):
            return
        most = 2**24 if len(self._free) == len(chosen) else 2**22
        if all(np.abs(values).max() <= most and not (values * 4 % 1).any() for values in tried[1].values()):
            dataset = self._dataset(tried[0], self._right.of_exact(tried[1]), "small round numbers")
            yield replace(dataset, is_exact=True)

    def _tried(self, label: str, chosen: Arrays) -> tuple[Arrays, Arrays] | None:
        """Other inputs and their outputs; None where it is the data that must give way."""
        initial = self._data.other(label, chosen)
        timed = self._data.initial
        right = self._right
        if all(_equal(values, timed[name]) for name, values in initial.items()):
            return None
        outputs = right.ask(initial)
        if outputs is None or right.overflows(outputs):
            return None
        # A reference may return results that were saved for the timed data.
        if label == "varied" and outputs:
            self._is_deaf = all(_repeats(values, right.outputs[name]) for name, values in outputs.items())
        return None if self._is_deaf else (initial, outputs)

    def _cancels(self, name: str, scales: Scales, factor: float = 2) -> bool:
        return scales[name].conditioning > factor * self._right.scales[name].conditioning

    def _is_touchy(self, name: str, scales: Scales) -> bool:
        """Whether 16-bit intermediates would spoil the results far more than on the timed data."""
        right = self._right
        is_short = right.arithmetic.rounding(right.types[name]) > 2**-12 and len(right.outputs[name]) >= 64
        return is_short and self._cancels(name, scales, 2.5)

    def _dataset(
        self, initial: Arrays, expected: dict[str, Expected], about: str, hint: str = _HINT
    ) -> Dataset:
        sentence = f"This showed on {about}, not on the data that is timed."
        sentence += f" If the kernel is not meant for such data: {hint}."
        return Dataset(buffers_of(self._data, initial, expected), sentence, for_own_check=False)


def is_constant(values: np.ndarray) -> bool:
    return bool((values[:MANY] == values[0]).all() and (values == values[0]).all())


def _repeats(values: np.ndarray, timed: np.ndarray) -> bool:
    return _equal(values, timed) and not is_constant(values)


def _equal(one: np.ndarray, other: np.ndarray) -> bool:
    """The first few values usually tell."""
    return one is other or (np.array_equal(one.flat[:64], other.flat[:64]) and np.array_equal(one, other))
