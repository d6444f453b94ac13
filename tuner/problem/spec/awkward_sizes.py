"""The sizes at which a configuration is checked beside its own: the least, odd ones, and just past a tile."""

import math
from collections.abc import Iterator, Mapping
from itertools import cycle, product

from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.reuse import Reuse, sizes_of
from tuner.problem.spec.scope import applies
from tuner.records.values import Configuration
from tuner.system.errors import InputError

Sizes = dict[str, int]

ELEMENTS = 1 << 18
"""A long variable is shortened until the arrays have about this many, so that its check costs little."""
_ODD = (13, 19, 11, 23, 17)
_LARGEST_TILE = 1 << 14
_LEAST_SURE_SIZE = 64
"""A smaller variable may be an exponent or a count of passes, which must not grow much."""


class AwkwardSizes:
    """For one configuration. Each size is moved to the next that `reuse` allows, such as a multiple of 8.

    `largest` has each variable's largest value in the run, so that its workloads share their checks.
    """

    def __init__(
        self, problem: SpecProblem, configuration: Configuration, reuse: Reuse, largest: Mapping[str, int]
    ) -> None:
        self._problem = problem
        self._reuse = reuse
        self._largest = largest
        variables = problem.variables
        self.own: Sizes = {n: v for n in sizes_of(problem.kernel) if type(v := variables[n]) is int}
        tiles = [v for v in configuration.values() if type(v) is int and 1 < v <= _LARGEST_TILE]
        self._tile = max(tiles, default=1)
        self._grains = sorted(
            {*(1 << power for power in range(15)), *tiles, *(v for v in self.own.values() if v > 0)}
        )
        self._odd = {
            name: min(odd, max(largest[name], 0) + 1 | 1) for name, odd in zip(self.own, cycle(_ODD))
        }

    def together(self) -> Iterator[tuple[str | None, Sizes]]:
        """Small workloads in which all variables differ, each with the one that is long in it, if one is."""
        odd = self._moved(self.own, self._odd)
        for name in self.own:
            yield name, self._moved(odd, {name: self._long(name, odd)})
        yield None, odd
        yield None, self._moved(odd, dict.fromkeys(self.own, 1))
        past = {name: min(_power_of_two(self._tile) + 1, self._long(name, odd)) for name in self.own}
        if len(self.own) > 1 and 0 < self._elements(past) <= ELEMENTS:
            yield None, self._moved(odd, past)

    def alone(self, name: str, base: Sizes) -> Iterator[Iterator[Sizes]]:
        """For each awkward value of one variable, the workloads to try in turn, the least round first."""
        for target in dict.fromkeys([self._odd[name], self._long(name, base), 1]):
            yield self._allowed(base, name, target)

    def _moved(self, base: Sizes, targets: Sizes) -> Sizes:
        for name, target in targets.items():
            base = next(self._allowed(base, name, target), base)
        return base

    def _allowed(self, base: Sizes, name: str, target: int) -> Iterator[Sizes]:
        """For ever coarser grains, the size nearest `target` that leaves the same remainder as its own."""
        own = self.own[name]
        most = 2 * max(own, target, self._tile)
        past = [(1 << power) + 1 for power in range(most.bit_length())]
        nearest_first = sorted({target, *past, max(own - 1, 1)}, key=lambda s: abs(math.log(s / target)))
        alike = [other for other, size in self.own.items() if size == own]
        seen = {own}
        for grain in self._grains:
            rounded = (size + (own - size) % grain for size in nearest_first)
            # A constraint may tie it to the variables that it equals.
            tries = product(
                (s for s in rounded if s != own and s <= most), dict.fromkeys([(name,), (*alike,)])
            )
            moved = (base | dict.fromkeys(names, size) for size, names in tries)
            sizes = next(filter(self._is_allowed, moved), None)
            if sizes and sizes[name] not in seen:
                seen.add(sizes[name])
                yield sizes

    def _is_allowed(self, sizes: Sizes) -> bool:
        return self._reuse.allows({name: size for name, size in sizes.items() if size != self.own[name]})

    def _long(self, name: str, base: Sizes) -> int:
        """Just past a power of two, which is past every tile, and past its own size where that is cheap."""
        largest = self._largest[name]
        size = _power_of_two(max(largest, self._tile))

        def elements(size: int) -> int:
            return self._elements(base | {name: size + 1})

        if elements(size) == elements(2 * size):  # No shape tells what it costs.
            return 1 + (max(largest, self._tile) if largest >= _LEAST_SURE_SIZE else largest)
        while size > 16 and elements(size) > ELEMENTS and elements(size // 2) < 0.75 * elements(size):
            size //= 2
        return size + 1

    def _elements(self, sizes: Sizes) -> int:
        values = {**self._problem.context, **sizes}
        shapes = [s for s in self._problem.kernel.shapes.values() if all(applies(e, values) for e in s)]
        try:
            return sum(math.prod(size(values) for size in shape) for shape in shapes)
        except InputError:
            return 0


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()
