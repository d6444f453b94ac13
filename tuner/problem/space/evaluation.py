"""Evaluates constraints and quantities on many rows at once."""

import math
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from tuner.problem.expressions import Expression
from tuner.problem.expressions.approximation import as_floats
from tuner.problem.expressions.bounds import may_hold, range_of
from tuner.problem.expressions.expression import Undefined
from tuner.problem.expressions.quantities import Quantity
from tuner.problem.space.axis import Axis, Constraint, Existence
from tuner.records.values import Value
from tuner.system.pieces import pieces

MANY_ROWS = 1 << 16
"""From this many rows on, sorting or searching them costs less than evaluating constraints on each."""
MAX_NUMBERED = 1 << 62
"""Fewer combinations than this can each be given a 64-bit number."""
_MAX_TABLE = 4_000_000
"""The most entries of a table that has one for each combination."""
_EXACT_AT_ONCE = 1 << 16
_APPROXIMATED_AT_ONCE = 1 << 13


class RowEvaluator:
    """An evaluator of expressions on an array of a space's rows.

    An expression names few parameters, so many rows look alike to it. It is evaluated for one of them.
    `columns` has the position of each parameter's axis, and the parameter's value at each index there.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        columns: Mapping[str, tuple[int, np.ndarray]],
        context: Mapping[str, Value],
    ) -> None:
        self._axes = axes
        self._columns = columns
        self._context = context
        self._undefined: dict[Constraint, None] = {}
        """The constraints that had no value on some row."""

    def quantity(self, quantity: Quantity, rows: np.ndarray) -> np.ndarray:
        """The quantity's value for each row; NaN where it has none."""
        names = quantity.names
        result = np.full(len(rows), np.nan)
        having = self._having(rows, names)
        distinct, alike = self._distinct(rows, having, names)
        with (
            suppress(KeyError, TypeError, ValueError, OverflowError, RecursionError),
            np.errstate(all="ignore"),
        ):
            values = {name: as_floats(self._context[name]) for name in names - self._columns.keys()}
            named = [(name, axis, as_floats(column)) for name, axis, column in self._named(names)]
            for piece in pieces(len(distinct), _APPROXIMATED_AT_ONCE):
                some = distinct[piece]
                for name, axis, column in named:
                    values[name] = column[rows[some, axis]]
                result[some] = quantity(values, len(some))
        result[having] = result[distinct][alike]
        return np.where(np.isfinite(result), result, np.nan)

    def satisfying(self, rows: np.ndarray, constraints: Sequence[Constraint]) -> np.ndarray:
        """The rows that break none of the constraints.

        One that divides by zero is not yet broken, since a later one may guard it. See `require_defined`.
        """
        for constraint in constraints:
            rows = self._kept(rows, constraint, constraint.names, partial(self._unless_undefined, constraint))
        return rows

    def require_defined(self, rows: np.ndarray) -> np.ndarray:
        """Returns these whole rows, which break no constraint. Raises where a constraint has no value."""
        for constraint in list(self._undefined):
            self._kept(rows, constraint, constraint.names, partial(_by_halves, constraint, None))
        return rows

    def _unless_undefined(self, constraint: Constraint, variables: dict[str, Any]) -> Any:
        return _by_halves(constraint, partial(self._undefined.setdefault, constraint), variables)

    def satisfiable(
        self, rows: np.ndarray, rule: Constraint, open_axes: Mapping[int, np.ndarray]
    ) -> np.ndarray:
        """The partial rows that may still meet `rule`, as far as interval arithmetic can tell.

        `open_axes` has, for each axis on which the rows have no value yet, the indices that they may take.
        """
        if not isinstance(rule, Expression) or any(self._axes[axis].absent is not None for axis in open_axes):
            return rows
        ranges = {}
        for name, axis, column in self._named(rule.names):
            if axis in open_axes:
                ranges[name] = range_of(column[open_axes[axis]])
        return self._kept(rows, rule, rule.names - ranges.keys(), partial(may_hold, rule, ranges=ranges))

    def _kept(
        self, rows: np.ndarray, rule: Constraint, names: set[str], holds: Callable[[dict[str, Any]], Any]
    ) -> np.ndarray:
        """The rows for which `holds` is true, given the values of `names`, and those that lack one."""
        keep = np.ones(len(rows), bool)
        # An existence rule is the one kind that also judges the rows that lack its parameter.
        bound = self._having(rows, set() if isinstance(rule, Existence) else names)
        distinct, alike = self._distinct(rows, bound, names)
        results = np.empty(len(distinct), bool)
        for piece in pieces(len(distinct), _EXACT_AT_ONCE):
            results[piece] = holds(self._variables(rows, distinct[piece], names))
        keep[bound] = results[alike]
        return rows if keep.all() else rows.compress(keep, axis=0)

    def _named(self, names: Set[str]) -> list[tuple[str, int, np.ndarray]]:
        """The parameters among `names`, each with the position of its axis and its values."""
        return [(name, *self._columns[name]) for name in names if name in self._columns]

    def _axes_of(self, names: Set[str]) -> set[int]:
        return {self._columns[name][0] for name in names & self._columns.keys()}

    def _having(self, rows: np.ndarray, names: Set[str]) -> np.ndarray:
        """The positions of the rows that lack none of the named parameters."""
        having = np.ones(len(rows), bool)
        for axis in self._axes_of(names):
            absent = self._axes[axis].absent
            if absent is not None:
                having &= rows[:, axis] != absent
        return np.flatnonzero(having)

    def _distinct(
        self, rows: np.ndarray, positions: np.ndarray, names: Set[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Groups the rows at `positions` by their values of the named parameters.

        Returns the position of one row of each group, and the number of each given row's group. Where
        grouping would not pay, each row is a group of its own.
        """
        axes = sorted(self._axes_of(names))
        sizes = [len(self._axes[axis].values) for axis in axes]
        count = math.prod(sizes)
        is_sparse = count > min(16 * len(positions), _MAX_TABLE)
        if not axes or (is_sparse and (len(positions) < MANY_ROWS or count >= MAX_NUMBERED)):
            return positions, np.arange(len(positions))
        combinations = np.ravel_multi_index(tuple(rows[positions, axis] for axis in axes), sizes)
        if is_sparse:
            _, firsts, alike = np.unique(combinations, return_index=True, return_inverse=True)
            return positions[firsts], alike
        one_of = np.full(count, -1)
        one_of[combinations] = positions
        occurs = one_of >= 0
        return one_of[occurs], (np.cumsum(occurs) - 1)[combinations]

    def _variables(self, rows: np.ndarray, positions: np.ndarray, names: Set[str]) -> dict[str, Any]:
        """The context, and for each named parameter a column of its values in the rows at `positions`."""
        variables: dict[str, Any] = dict(self._context)
        for name, axis, column in self._named(names):
            variables[name] = column[rows[positions, axis]]
        return variables


def _by_halves(constraint: Constraint, excuse: Callable[[], Any] | None, variables: dict[str, Any]) -> Any:
    """Finds the rows on which a constraint has no value. With `excuse` they pass; else the first raises."""
    try:
        return constraint(variables)
    except Undefined:
        columns = {name: values for name, values in variables.items() if isinstance(values, np.ndarray)}
        if not columns:
            if not excuse:
                raise
            excuse()
            return True
    count = len(next(iter(columns.values())))
    if count == 1:
        return _by_halves(
            constraint, excuse, variables | {name: values[0] for name, values in columns.items()}
        )
    results = np.empty(count, bool)
    for half in slice(count // 2), slice(count // 2, None):
        part = {name: values[half] for name, values in columns.items()}
        results[half] = _by_halves(constraint, excuse, variables | part)
    return results
