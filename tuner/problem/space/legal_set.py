"""The legal set: every combination of the axes' values that the constraints allow."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from tuner.problem.expressions.quantities import Quantity
from tuner.problem.space.axis import Axis, Constraint, Existence, Row
from tuner.problem.space.evaluation import MANY_ROWS, MAX_NUMBERED, RowEvaluator
from tuner.records.values import Configuration, Value, in_order, names_in
from tuner.system.errors import InputError

MAX_LISTED = 4_000_000
MAX_VALUES = 10_000
_QUICK_SAMPLE = 1 << 10
_FEW = 1 << 16
"""Trying this many combinations costs less than working out which cannot be legal."""


class Space:
    """The legal configurations: the combinations of the axes' values that meet the constraints.

    A constraint does not bind a configuration that lacks one of its parameters.

    Args:
        context: The values of the other names that constraints use, such as the workload's.
        only: If given, no configuration outside it is legal.
        quantities: Numbers that follow from a configuration, for a search to learn from.
        estimates: The spec's rough formulas for a configuration's time.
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
        self.axes = tuple(axes)
        self.constraints = tuple(constraints)
        self.context = dict(context or {})
        self.quantities = quantities
        self.estimates = estimates
        self.columns = {
            name: (position, axis.column(name))
            for position, axis in enumerate(self.axes)
            for name in axis.parameters
        }
        """For each parameter, the position of its axis and its value at each index there."""
        self._evaluator = RowEvaluator(self.axes, self.columns, self.context)
        self._only = None if only is None else {row for row in map(self.row, only) if row is not None}
        existence = [Existence(axis.parameters[0], axis.when) for axis in self.axes if axis.when]
        rules: list[Constraint] = [*existence, *self.constraints]
        self._rules: list[tuple[Constraint, set[int]]] = []
        """Each rule with the axes that it names. It is decided as soon as the last of them has a value."""
        for rule in rules:
            named = {self.columns[name][0] for name in rule.names if name in self.columns}
            self._rules.append((rule, named or {0}))
        self._rules.sort(key=lambda item: max(item[1]))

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
            # One value of a conditional axis stands for lacking it.
            total += math.prod(len(axis.values) - 1 if axis.when else len(axis.values) for axis in existing)
        return total

    def row(self, configuration: Mapping[str, Value]) -> Row | None:
        """The configuration's row, legal or not; None if it has a parameter or value that no axis has."""
        indices = []
        for axis in self.axes:
            index = axis.index(configuration)
            if index is None:
                return None
            indices.append(index)
        return tuple(indices) if configuration.keys() <= self.columns.keys() else None

    def configuration(self, row: Sequence[int] | np.ndarray) -> Configuration:
        values = {}
        for name, (axis, column) in self.columns.items():
            value = column[row[axis]]
            if value is not None:
                values[name] = value
        return Configuration(values)

    def suggested(self, suggest: Callable[[str, list[Any]], Any]) -> Row:
        """The row that `suggest` picks, as an Optuna trial does: an axis at a time, of those that exist."""
        row = {}
        values = dict[str, Any](self.context)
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
        is_listed = vars(self).get("listed") is not None  # Reading `self.listed` would list the space.
        numbers = self._listed_numbers if is_listed else None
        if numbers is not None:
            wanted = self._numbers(rows)
            return rows[numbers[np.searchsorted(numbers[:-1], wanted)] == wanted]
        if self._only is not None:
            rows = rows[[tuple(row) in self._only for row in rows.tolist()]]
        rows = self._evaluator.satisfying(rows, [rule for rule, _ in self._rules])
        return self._evaluator.require_defined(rows)

    @cached_property
    def _listed_numbers(self) -> np.ndarray | None:
        """The sorted `_numbers` of the legal rows, where looking a row up beats evaluating its rules."""
        if len(self.grid()) < MANY_ROWS or math.prod(len(axis.values) for axis in self.axes) >= MAX_NUMBERED:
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
        if rows is not None:
            return rows
        reordered = self._most_constrained_first()
        if reordered == declared:
            return None
        rows = self._list(reordered)
        return None if rows is None else rows[np.lexsort(rows.T[::-1])]

    @property
    def size(self) -> int | None:
        """How many rows are legal; None where they are too many to list."""
        return None if self.listed is None else len(self.listed)

    def grid(self) -> np.ndarray:
        """Every legal row, as `listed` has them. Raises InputError where they are too many to list."""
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
        return self._sample_by_axis(random, max(4 * count, 1 << 14))[:count]

    def has_legal_rows(self) -> bool:
        """Whether any legal row is found. A large space is listed only if a small sample has none."""
        random = np.random.default_rng(0)
        if not self._is_small and self._only is None:
            with suppress(InputError):  # Listing names the same mistake.
                if len(self._sample_by_axis(random, _QUICK_SAMPLE)):
                    return True
        return len(self.sample(random, 1)) > 0

    def _sample_by_axis(self, random: np.random.Generator, population: int) -> np.ndarray:
        """Random legal rows, built an axis at a time from up to `population` partial rows.

        Unlike drawing whole rows, this finds some even where almost no combination is legal.
        """
        rows = np.zeros((1, len(self.axes)), np.int16)
        for position, indices in enumerate(self._possible):
            crossed = len(rows) * len(indices)
            picks = random.choice(crossed, min(crossed, population), replace=False)
            rows = rows[picks // max(len(indices), 1)]
            rows[:, position] = indices[picks % max(len(indices), 1)]
            rows = self._viable(rows, set(range(position)), position)
        return self._evaluator.require_defined(rows)

    def neighbours(self, rows: Sequence[Row] | np.ndarray) -> np.ndarray:
        """The legal rows that differ on one axis from one of `rows`."""
        sizes = [len(axis.values) for axis in self.axes]
        origins = np.repeat(self.array(rows), sum(sizes), axis=0)
        changed = origins.copy()
        positions = np.tile(np.repeat(np.arange(len(sizes)), sizes), len(rows))
        indices = np.concatenate([np.arange(size) for size in sizes])
        changed[np.arange(len(changed)), positions] = np.tile(indices, len(rows))
        return self.legal(changed[(changed != origins).any(axis=1)])

    def evaluate(self, quantity: Quantity, rows: np.ndarray) -> np.ndarray:
        """The quantity's value for each row. NaN where a parameter is lacking, and where it is no number."""
        return self._evaluator.quantity(quantity, rows)

    def _list(self, order: Sequence[int]) -> np.ndarray | None:
        """Every legal row, built an axis at a time in `order`; None if the partial rows become too many."""
        rows = np.zeros((1, len(self.axes)), np.int16)
        for step, position in enumerate(order):
            indices = self._possible[position]
            if len(rows) * len(indices) > MAX_LISTED:
                return None
            crossed = np.repeat(rows, len(indices), axis=0)
            crossed[:, position] = np.tile(indices, len(rows))
            rows = self._viable(crossed, set(order[:step]), position)
        return self._evaluator.require_defined(rows)

    def _most_constrained_first(self) -> list[int]:
        """An order in which each axis decides as many constraints as it can, which keeps partial rows few."""
        order: list[int] = []

        def priority(position: int) -> float:
            return sum(len(axes - {*order}) ** -2.0 for _, axes in self._rules if position in axes)

        left = list(range(len(self.axes)))
        while left:
            order.append(max(left, key=priority))
            left.remove(order[-1])
        return order

    @cached_property
    def _is_small(self) -> bool:
        return math.prod(len(axis.values) for axis in self.axes) <= _FEW

    @cached_property
    def _possible(self) -> list[np.ndarray]:
        """The indices on each axis, without those that no values on the other axes can make legal."""
        possible = [np.arange(len(axis.values), dtype=np.int16) for axis in self.axes]
        if self._is_small:
            return possible
        backwards = list(reversed(range(len(self.axes))))
        # Two passes, since narrowing one axis may narrow those that were looked at before it.
        for position in backwards + backwards:
            rows = np.zeros((len(possible[position]), len(self.axes)), np.int16)
            rows[:, position] = possible[position]
            for rule, axes in self._rules:
                if position in axes:
                    others = {axis: possible[axis] for axis in axes - {position}}
                    rows = self._evaluator.satisfiable(rows, rule, others)
            possible[position] = rows[:, position]
        return possible

    def _viable(self, rows: np.ndarray, earlier: set[int], position: int) -> np.ndarray:
        """The partial rows that may still become legal, with values on `earlier` and now on `position`."""
        touched = [(rule, axes - earlier - {position}) for rule, axes in self._rules if position in axes]
        rows = self._evaluator.satisfying(rows, [rule for rule, open_axes in touched if not open_axes])
        for rule, open_axes in touched:
            if open_axes and not self._is_small:
                indices = {axis: self._possible[axis] for axis in open_axes}
                rows = self._evaluator.satisfiable(rows, rule, indices)
        return rows


def space_of(configurations: Sequence[Configuration], source: str) -> Space:
    """The space that has just these. `source` names them in a message."""
    axes = []
    for name in names_in(configurations):
        values = in_order(configuration.get(name) for configuration in configurations)
        if len(values) > MAX_VALUES:
            raise InputError(f"{source}: {name} has more than the limit of {MAX_VALUES:,} values")
        axes.append(Axis(name, (name,), tuple((value,) for value in values)))
    return Space(axes, only=configurations)
