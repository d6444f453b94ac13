"""Which of the edge patterns a workload gets, and how its results are judged on each."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tuner.checking import edge_patterns, patterns
from tuner.checking.data import Data, random_for
from tuner.checking.expectations import MANY, Expectations
from tuner.checking.oracle import Arrays
from tuner.records.dtypes import is_exact

Tried = tuple[Arrays, Arrays]
"""Inputs, and the right outputs for them."""


@dataclass(frozen=True)
class EdgeData:
    """One filling of the inputs."""

    tried: Tried
    about: str
    hint: str
    """How a spec can rule such data out."""
    has_long_sums: bool = True
    """Whether the rounding errors of a sum may all have one sign, or a sum may be longer than usual."""
    for_own_check: bool = False


class EdgeDatasets:
    """`try_with` takes a label and the chosen arrays, and gives None where results are not finite."""

    def __init__(
        self, data: Data, right: Expectations, try_with: Callable[[str, Arrays], Tried | None]
    ) -> None:
        self._data = data
        self._right = right
        self._try_with = try_with
        inputs = {name: array for name, array in data.generated.items() if array.argument.role != "scratch"}
        self._integers = {name: array for name, array in inputs.items() if is_exact(array.dtype)}
        self._floats = {name: array for name, array in inputs.items() if array.dtype.kind not in "biuc"}
        self._main = max(self._floats, key=lambda name: math.prod(self._floats[name].shape), default="")

    def all(self, is_cheap: bool) -> Iterator[EdgeData]:
        """Where each call of the reference is slow, the small sizes that finalists run at get the rest."""
        if self._floats and is_cheap:
            yield from self._ties()
        if not self._right.types:  # A user's check was not written for the rest.
            return
        if self._floats:
            yield from self._tail()
        if self._floats and is_cheap:
            yield from self._shared()
            yield from self._one_sign()
            yield from self._zeros()
            yield from self._spread()
            yield from self._small_in_turn()
            yield from self._near_top()
            yield from self._saturating()
        if self._integers and is_cheap:
            yield from self._of_integers()

    def _each_float(self, label: str, make: Callable[[str], np.ndarray]) -> Tried | None:
        return self._try_with(label, {name: make(name) for name in self._floats})

    def _bounds(self, name: str) -> patterns.Bounds | None:
        return self._data.bounds(self._data.generated[name])

    def _without_zero(self) -> str:
        _, high = self._bounds(self._main) or (-1, 1)
        return f"`range: [{high / 8:g}, {high:g}]` on {self._main} leaves it out"

    def _ties(self) -> Iterator[EdgeData]:
        def make(name: str) -> np.ndarray:
            return edge_patterns.tied(random_for(name, "ties"), self._right.shapes[name], self._bounds(name))

        tried = self._each_float("ties", make)
        if tried:
            hint = "no `range` leaves ties out, but an `init` does"
            yield EdgeData(tried, "data with few distinct values, and so with ties", hint, for_own_check=True)

    def _shared(self) -> Iterator[EdgeData]:
        """For integers that come of comparing two arrays, as a value's bucket among boundaries does."""
        right = self._right
        others = [name for name in right.inputs if name != self._main]
        if not others or len(right.floats) == len(right.types):
            return
        arrays = self._data.other("shared", {})
        values = edge_patterns.shared(
            random_for(self._main, "shared"),
            arrays[self._main],
            [arrays[name] for name in others if arrays[name].dtype.kind != "c"],
            self._bounds(self._main),
        )
        tried = self._try_with("shared", {self._main: values})
        if tried:
            about = f"data in which values of {self._main} equal those of {' or '.join(others)}"
            yield EdgeData(tried, about, f"an `init` on {self._main} leaves it out")

    def _one_sign(self) -> Iterator[EdgeData]:
        """For a reduction over a range about zero, whose mean is otherwise always near zero."""
        main = self._main
        low, high = self._bounds(main) or (0, 0)
        shape = self._right.shapes[main]
        if not low < 0 < high or math.prod(shape) <= min(map(len, self._right.outputs.values())):
            return
        tried = self._try_with("sign", {main: random_for(main, "sign").uniform(low, low / 16, shape)})
        if tried:
            about = f"data with only negative values in {main}"
            yield EdgeData(tried, about, f"`range: [0, {high:g}]` on {main} leaves it out")

    def _zeros(self) -> Iterator[EdgeData]:
        def make(name: str) -> np.ndarray:
            return edge_patterns.with_zeros(
                random_for(name, "zeros"), self._right.shapes[name], self._bounds(name)
            )

        tried = self._each_float("zeros", make)
        if tried:
            about = "data with exact zeros and whole rows of them"
            yield EdgeData(tried, about, self._without_zero(), has_long_sums=False)

    def _spread(self) -> Iterator[EdgeData]:
        ranged = [name for name in self._floats if self._bounds(name)]
        for ends in (True, False) if ranged else (False,):
            chosen = {
                name: edge_patterns.spread(
                    random_for(name, "spread"),
                    self._right.shapes[name],
                    array.dtype,
                    self._bounds(name),
                    ends=ends,
                )
                for name, array in self._floats.items()
            }
            tried = self._try_with("spread", chosen)
            if tried:
                about = "data whose sizes span many powers of ten"
                hint = self._without_zero()
                if ends:
                    about += f", with runs at both ends of the range of {' and '.join(ranged)}"
                    hint += ", and a narrower range the ends"
                yield EdgeData(tried, about, hint)
                return

    def _small_in_turn(self) -> Iterator[EdgeData]:
        shape = self._right.shapes[self._main]
        alike = [name for name in self._floats if self._right.shapes[name] == shape]
        if len(alike) < 2:
            return
        chosen = {
            name: edge_patterns.small_in_turn(
                random_for(name, "turn"),
                shape,
                self._floats[name].dtype,
                self._bounds(name),
                turn,
                len(alike),
            )
            for turn, name in enumerate(alike)
        }
        tried = self._try_with("turn", chosen)
        if tried:
            about = f"data in which one of {' and '.join(alike)} is tiny at a time"
            yield EdgeData(tried, about, "a `range` on each that starts above zero leaves it out")

    def _near_top(self) -> Iterator[EdgeData]:
        """For a gate or a decay beside a larger or equal input. By itself, such data is nearly constant."""
        free = [math.prod(array.shape) for name, array in self._floats.items() if not self._bounds(name)]
        chosen = {
            name: edge_patterns.near_top(
                random_for(name, "top"), self._right.shapes[name], array.dtype, bounds
            )
            for name, array in self._floats.items()
            if (bounds := self._bounds(name)) and math.prod(array.shape) <= max(free, default=0)
        }
        tried = chosen and self._try_with("top", chosen)
        if tried:
            about = f"data with all of {' and '.join(chosen)} near the top of its range"
            yield EdgeData(tried, about, "a `range` that ends lower leaves it out")

    def _saturating(self) -> Iterator[EdgeData]:
        """Only where the reference saturates. One that wraps round says nothing of such values."""
        main = self._main
        narrow = [name for name, dtype in self._right.types.items() if is_exact(dtype) or dtype.itemsize == 1]
        if not narrow or self._bounds(main) or self._floats[main].dtype.itemsize == 1:
            return
        values = edge_patterns.huge(
            random_for(main, "huge"), self._right.shapes[main], self._floats[main].dtype
        )
        tried = self._try_with("huge", {main: values})
        smaller = tried and self._try_with("huge", {main: values * 0.73})
        if tried and smaller and all(np.mean(tried[1][name] == smaller[1][name]) > 0.9 for name in narrow):
            about = f"data with values in {main} that saturate the result"
            yield EdgeData(tried, about, f"`range: [-1, 1]` on {main} leaves it out")

    def _tail(self) -> Iterator[EdgeData]:
        """For a reduction whose result is no plain sum, such as a norm."""
        main = self._main
        shape = self._right.shapes[main]
        if math.prod(shape) < MANY * max(map(len, self._right.outputs.values())):
            return
        low, high = self._bounds(main) or (0, 1)
        values = edge_patterns.only_tail(random_for(main, "tail"), shape, self._bounds(main))
        tried = self._try_with("tail", {main: values})
        if tried:
            about = f"data in which only the last {edge_patterns.TAIL} terms of {main} and a few others count"
            yield EdgeData(
                tried, about, "a `range` bounds those, and an `init` leaves it out", not low <= 0 <= high
            )

    def _of_integers(self) -> Iterator[EdgeData]:
        problem = self._data.problem
        scalars = [int(s) for s in problem.scalars(problem.first).values() if isinstance(s, np.integer)]
        for hot in False, True:
            chosen = {
                name: edge_patterns.integers(
                    random_for(name, "integers"),
                    array.shape,
                    array.dtype,
                    self._data.range_of(array),
                    scalars,
                    hot=hot,
                )
                for name, array in self._integers.items()
            }
            tried = self._try_with("integers", chosen)
            if tried:
                names = " and ".join(self._integers)
                about = "one value nearly everywhere" if hot else "runs, and the first and the last value"
                hint = "a narrower `range` leaves out the ends, and an `init` all of it"
                yield EdgeData(tried, f"data with {about} in {names}", hint)
