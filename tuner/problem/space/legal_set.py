"""The legal set: every combination of the axes' values that the constraints allow."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np

from tuner.problem.expressions import Expression
from tuner.problem.expressions.approximation import as_floats
from tuner.problem.expressions.bounds import may_hold, range_of
from tuner.problem.expressions.quantities import Quantity
from tuner.records.values import Configuration, Value, show
from tuner.system.errors import InputError
from tuner.system.pieces import pieces

MAX_LISTED = 4_000_000
MAX_VALUES = 10_000
_CHUNK, _APPROXIMATED = 1 << 16, 1 << 13
_QUICK_LOOK, _LARGE = 1 << 10, 1 << 16
_FEW = 1 << 16
"""Trying this many combinations costs less than working out which are hopeless."""

Row = tuple[int, ...]
"""A configuration as the index of its value on each axis. Arrays of rows have one axis a column."""


class Constraint(Protocol):
    text: str
    where: str
    names: set[str]

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """Whether it holds for each row. A parameter's entry in `values` is a column."""


@dataclass(frozen=True)
class Axis:
    """One categorical choice: a parameter, or a group of parameters that vary together."""

    name: str
    parameters: tuple[str, ...]
    values: tuple[tuple[Value | None, ...], ...]
    """None stands for a parameter that does not exist in a configuration."""
    when: Constraint | None = field(default=None, compare=False)
    """Where it exists, if not everywhere."""

    @cached_property
    def choices(self) -> list[Value | None]:
        """The values as Optuna sees them. It cannot store tuples, so a group's is text: `128x128x64`."""
        return [v[0] if len(v) == 1 or v[0] is None else "x".join(map(show, v)) for v in self.values]

    @property
    def offered(self) -> list[Value]:
        """Lacking it is no choice: such a trial lacks it too, as is usual in Optuna."""
        return [choice for choice in self.choices if choice is not None]

    @cached_property
    def absent(self) -> int | None:
        """The index of a configuration that lacks it."""
        return self.index({})

    @cached_property
    def _indices(self) -> dict[tuple[Value | None, ...], int]:
        return {value: index for index, value in enumerate(self.values)}

    def index(self, configuration: Mapping[str, Value]) -> int | None:
        return self._indices.get(tuple(configuration.get(name) for name in self.parameters))

    def column(self, parameter: str) -> np.ndarray:
        """The parameter's value at each index."""
        return np.array([value[self.parameters.index(parameter)] for value in self.values], dtype=object)


class _Existence:
    """A parameter has a value just where its condition holds."""

    def __init__(self, parameter: str, when: Constraint) -> None:
        self._parameter, self._when = parameter, when
        self.text, self.where, self.names = when.text, when.where, when.names | {parameter}

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return np.asarray(self._when(values), bool) == [
            value is not None for value in values[self._parameter]
        ]


class Space:
    """`context` holds the other names that constraints use. `only`, if given, lists all that may be legal.

    A constraint does not bind a configuration that lacks one of its parameters.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        constraints: Sequence[Constraint] = (),
        context: Mapping[str, Value] | None = None,
        only: Iterable[Mapping[str, Value]] | None = None,
        quantities: Sequence[Quantity] = (),
        estimates: Sequence[Quantity] = (),
    ) -> None:
        self.quantities, self.estimates = quantities, estimates
        self.axes, self.constraints, self.context = tuple(axes), tuple(constraints), dict(context or {})
        self.columns = {
            name: (position, axis.column(name))
            for position, axis in enumerate(self.axes)
            for name in axis.parameters
        }
        self._only = None if only is None else {row for row in map(self.row, only) if row is not None}
        existence = [_Existence(axis.parameters[0], axis.when) for axis in self.axes if axis.when]
        rules: list[Constraint] = [*existence, *self.constraints]
        # Each with the axes that it names. It is decided as soon as the last of them has a value.
        self._rules = sorted(
            ((rule, {self.columns[n][0] for n in rule.names if n in self.columns} or {0}) for rule in rules),
            key=lambda item: max(item[1]),
        )

    @cached_property
    def combinations(self) -> int:
        """How many configurations there would be without the constraints."""
        names = {name for axis in self.axes if axis.when for name in axis.when.names}
        deciding = [axis for axis in self.axes if names & set(axis.parameters)]
        total = 0
        for choices in itertools.product(*(axis.values for axis in deciding)):
            values = dict[str, Any](self.context)
            for axis, choice in zip(deciding, choices, strict=True):
                values.update(zip(axis.parameters, choice, strict=True))
            existing = [a for a in self.axes if a not in deciding and (not a.when or a.when(values))]
            total += math.prod(len(axis.values) - bool(axis.when) for axis in existing)
        return total

    def row(self, configuration: Mapping[str, Value]) -> Row | None:
        """None where a value is not on its axis. The row need not be legal."""
        indices = [index for axis in self.axes if (index := axis.index(configuration)) is not None]
        complete = len(indices) == len(self.axes) and configuration.keys() <= self.columns.keys()
        return tuple(indices) if complete else None

    def configuration(self, row: Sequence[int] | np.ndarray) -> Configuration:
        columns = self.columns.items()
        return Configuration({n: v for n, (axis, values) in columns if (v := values[row[axis]]) is not None})

    def suggested(self, suggest: Callable[[str, list[Any]], Any]) -> Row:
        """Asks for one choice after another, as an Optuna trial wants, and only for those that exist."""
        row, values = {}, dict[str, Any](self.context)
        for axis in sorted(self.axes, key=lambda axis: axis.when is not None):
            exists = not axis.when or axis.when(values)
            choice = suggest(axis.name, axis.offered) if exists else None
            row[axis.name] = axis.choices.index(choice)
            values.update(zip(axis.parameters, axis.values[row[axis.name]], strict=True))
        return tuple(row[axis.name] for axis in self.axes)

    def array(self, rows: Iterable[Row] | np.ndarray) -> np.ndarray:
        return np.array(list(rows), dtype=np.int16).reshape(-1, len(self.axes))

    def legal(self, rows: np.ndarray) -> np.ndarray:
        """The legal ones among `rows`."""
        if vars(self).get("listed") is not None and (numbers := self._listed_numbers) is not None:
            wanted = self._numbers(rows)
            return rows[numbers[np.searchsorted(numbers[:-1], wanted)] == wanted]
        if self._only is not None:
            rows = rows[[tuple(row) in self._only for row in rows.tolist()]]
        return self._satisfying(rows, [rule for rule, _ in self._rules])

    @cached_property
    def _listed_numbers(self) -> np.ndarray | None:
        """In a large space, looking a row up costs less than its constraints do."""
        if len(self.grid()) < _LARGE or math.prod(len(axis.values) for axis in self.axes) >> 62:
            return None
        return self._numbers(self.grid())

    def _numbers(self, rows: np.ndarray) -> np.ndarray:
        """Each row's place in the grid that has no constraints."""
        return np.ravel_multi_index(tuple(rows.T), [len(axis.values) for axis in self.axes])

    def members(self, configurations: Iterable[Mapping[str, Value]]) -> set[Configuration]:
        """The legal ones among `configurations`."""
        rows = self.array(row for row in map(self.row, configurations) if row is not None)
        return {self.configuration(row) for row in self.legal(rows).tolist()}

    def __contains__(self, configuration: Mapping[str, Value]) -> bool:
        return bool(self.members([configuration]))

    @cached_property
    def listed(self) -> np.ndarray | None:
        """Every legal row, in the order of the grid; None where they are too many to list."""
        if self._only is not None:
            return self.legal(self.array(sorted(self._only)))
        declared = list(range(len(self.axes)))
        rows = self._list(declared)
        if rows is None and (linked := self._linked_order()) != declared:
            # In another order, a division may come before the constraint that keeps its divisor from 0.
            with suppress(InputError):
                rows = self._list(linked)
            return None if rows is None else rows[np.lexsort(rows.T[::-1])]
        return rows

    @property
    def size(self) -> int | None:
        return None if self.listed is None else len(self.listed)

    def grid(self) -> np.ndarray:
        """`listed`, for a caller that cannot do without it."""
        if self.listed is None:
            raise InputError(
                f"the space has {self.combinations:,} combinations, and a grid lists at most {MAX_LISTED:,}; "
                "use --sampler=gp with --trials, or fewer values"
            )
        return self.listed

    def sample(self, random: np.random.Generator, count: int) -> np.ndarray:
        """Up to `count` distinct legal rows, in random order."""
        if self.listed is not None:
            return self.listed[random.choice(len(self.listed), min(count, len(self.listed)), replace=False)]
        return self._grown(random, max(4 * count, 1 << 14))[:count]

    def has_legal_rows(self) -> bool:
        """A large space is listed only if a quick look finds none."""
        random = np.random.default_rng(0)
        if not self._is_small and self._only is None:
            with suppress(InputError):  # Listing names the same mistake.
                if len(self._grown(random, _QUICK_LOOK)):
                    return True
        return len(self.sample(random, 1)) > 0

    def _grown(self, random: np.random.Generator, population: int) -> np.ndarray:
        """Growing a population axis by axis finds legal rows even where almost no combination is legal."""
        rows = np.zeros((1, len(self.axes)), np.int16)
        for position, indices in enumerate(self._possible):
            crossed = len(rows) * len(indices)
            picks = random.choice(crossed, min(crossed, population), replace=False)
            rows = rows[picks // max(len(indices), 1)]
            rows[:, position] = indices[picks % max(len(indices), 1)]
            rows = self._viable(rows, set(range(position)), position)
        return rows

    def neighbours(self, rows: Sequence[Row] | np.ndarray) -> np.ndarray:
        """The legal rows that differ on one axis from one of `rows`."""
        sizes = [len(axis.values) for axis in self.axes]
        origins = np.repeat(self.array(rows), sum(sizes), axis=0)
        changed, positions = origins.copy(), np.tile(np.repeat(np.arange(len(sizes)), sizes), len(rows))
        indices = np.concatenate([np.arange(size) for size in sizes])
        changed[np.arange(len(changed)), positions] = np.tile(indices, len(rows))
        return self.legal(changed[(changed != origins).any(axis=1)])

    def evaluate(self, quantity: Quantity, rows: np.ndarray) -> np.ndarray:
        """Its value for each row. NaN where a parameter is lacking, and where it is no number."""
        names = quantity.names
        result, having = np.full(len(rows), np.nan), self._having(rows, names)
        distinct, alike = self._distinct(rows, having, names)
        with (
            suppress(KeyError, TypeError, ValueError, OverflowError, RecursionError),
            np.errstate(all="ignore"),
        ):
            values = {name: as_floats(self.context[name]) for name in names - self.columns.keys()}
            named = [(n, axis, as_floats(v)) for n, (axis, v) in self.columns.items() if n in names]
            for piece in pieces(len(distinct), _APPROXIMATED):
                some = distinct[piece]
                values |= {name: column[rows[some, axis]] for name, axis, column in named}
                result[some] = quantity(values, len(some))
        result[having] = result[distinct][alike]
        return np.where(np.isfinite(result), result, np.nan)

    def _having(self, rows: np.ndarray, names: Set[str]) -> np.ndarray:
        """The positions of the rows that lack none of the named parameters."""
        having = np.ones(len(rows), bool)
        for axis in {self.columns[name][0] for name in names & self.columns.keys()}:
            if (absent := self.axes[axis].absent) is not None:
                having &= rows[:, axis] != absent
        return np.flatnonzero(having)

    def _distinct(
        self, rows: np.ndarray, positions: np.ndarray, names: Set[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fewer positions that have the same values of the named parameters, and which stands for each."""
        axes = sorted({self.columns[name][0] for name in names & self.columns.keys()})
        sizes = [len(self.axes[axis].values) for axis in axes]
        is_sparse = math.prod(sizes) > min(16 * len(positions), MAX_LISTED)
        if not axes or (is_sparse and (len(positions) < _LARGE or math.prod(sizes) >> 62)):
            return positions, np.arange(len(positions))
        combinations = np.ravel_multi_index(tuple(rows[positions, axis] for axis in axes), sizes)
        if is_sparse:
            _, firsts, alike = np.unique(combinations, return_index=True, return_inverse=True)
            return positions[firsts], alike
        one_of = np.full(math.prod(sizes), -1)
        one_of[combinations] = positions
        return one_of[one_of >= 0], (np.cumsum(one_of >= 0) - 1)[combinations]

    def _variables(self, rows: np.ndarray, positions: np.ndarray, names: Set[str]) -> dict[str, Any]:
        """The context, and a column for each named parameter."""
        named = {name: self.columns[name] for name in names if name in self.columns}
        return {**self.context, **{n: values[rows[positions, axis]] for n, (axis, values) in named.items()}}

    def _list(self, order: Sequence[int]) -> np.ndarray | None:
        rows = np.zeros((1, len(self.axes)), np.int16)
        for step, position in enumerate(order):
            indices = self._possible[position]
            if len(rows) * len(indices) > MAX_LISTED:
                return None
            crossed = np.repeat(rows, len(indices), axis=0)
            crossed[:, position] = np.tile(indices, len(rows))
            rows = self._viable(crossed, set(order[:step]), position)
        return rows

    def _linked_order(self) -> list[int]:
        """The axes so that each decides as many constraints as it can, which keeps the partial rows few."""
        order: list[int] = []

        def urgency(position: int) -> float:
            return sum(len(axes - {*order}) ** -2.0 for _, axes in self._rules if position in axes)

        while left := [position for position in range(len(self.axes)) if position not in order]:
            order.append(max(left, key=urgency))
        return order

    @cached_property
    def _is_small(self) -> bool:
        return math.prod(len(axis.values) for axis in self.axes) <= _FEW

    @cached_property
    def _possible(self) -> list[np.ndarray]:
        """The indices on each axis, without those that no values on the other axes can make legal."""
        possible = [np.arange(len(axis.values), dtype=np.int16) for axis in self.axes]
        for position in [] if self._is_small else [*reversed(range(len(self.axes)))] * 2:
            rows = np.zeros((len(possible[position]), len(self.axes)), np.int16)
            rows[:, position] = possible[position]
            for rule, axes in self._rules:
                if position in axes:
                    rows = self._hopeful(rows, rule, {a: possible[a] for a in axes - {position}})
            possible[position] = rows[:, position]
        return possible

    def _viable(self, rows: np.ndarray, earlier: set[int], position: int) -> np.ndarray:
        """Those that may still become legal, now that the axis at `position` has a value too."""
        touched = [(rule, axes - earlier - {position}) for rule, axes in self._rules if position in axes]
        rows = self._satisfying(rows, [rule for rule, open_axes in touched if not open_axes])
        for rule, open_axes in touched:
            if open_axes and not self._is_small:
                rows = self._hopeful(rows, rule, {axis: self._possible[axis] for axis in open_axes})
        return rows

    def _hopeful(self, rows: np.ndarray, rule: Constraint, open_axes: Mapping[int, np.ndarray]) -> np.ndarray:
        """Without the rows for which no choice among the indices on `open_axes` meets the rule."""
        if not isinstance(rule, Expression) or any(self.axes[axis].absent is not None for axis in open_axes):
            return rows
        named = {name: self.columns[name] for name in rule.names if name in self.columns}
        ranges = {n: range_of(v[open_axes[axis]]) for n, (axis, v) in named.items() if axis in open_axes}
        return self._kept(rows, rule, rule.names - ranges.keys(), partial(may_hold, rule, ranges=ranges))

    def _satisfying(self, rows: np.ndarray, constraints: Sequence[Constraint]) -> np.ndarray:
        for constraint in constraints:
            rows = self._kept(rows, constraint, constraint.names, constraint)
        return rows

    def _kept(
        self, rows: np.ndarray, rule: Constraint, names: set[str], holds: Callable[[dict[str, Any]], Any]
    ) -> np.ndarray:
        keep = np.ones(len(rows), bool)
        bound = self._having(rows, set() if isinstance(rule, _Existence) else names)
        some, alike = self._distinct(rows, bound, names)
        verdicts = np.empty(len(some), bool)
        for chunk in pieces(len(some), _CHUNK):
            verdicts[chunk] = holds(self._variables(rows, some[chunk], names))
        keep[bound] = verdicts[alike]
        return rows if keep.all() else rows.compress(keep, axis=0)
