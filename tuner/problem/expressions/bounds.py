"""Whether a constraint can still hold while some of its parameters have no value yet.

Each part of the expression gets the lowest and the highest value that it may take. With A = 3, and B and C
from 1 to 16, `A + B + C <= 4` cannot hold, so no combination of B and C needs to be tried.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any

import numpy as np

from tuner.problem.expressions.expression import Expression
from tuner.system.errors import InputError

Range = tuple[Any, Any]
"""The lowest and the highest value: numbers, or columns of them."""

_ANYTHING = (-np.inf, np.inf)
_EXACT = 2.0**53
"""From here on a float no longer tells whole numbers apart."""


def range_of(values: Sequence[Any] | np.ndarray) -> Range:
    """The lowest and the highest of `values`; unbounded unless all are numbers that a float holds exactly."""
    if not len(values) or not all(isinstance(value, int | float) and abs(value) < _EXACT for value in values):
        return _ANYTHING
    return float(min(values)), float(max(values))


def may_hold(expression: Expression, values: Mapping[str, Any], ranges: Mapping[str, Range]) -> Any:
    """For each row of `values`, whether the expression may hold with its other names within `ranges`.

    False is certain. True only means that the bounds do not rule it out.
    """
    with np.errstate(all="ignore"):
        return _truth(_Bounds(values, ranges).of(expression.tree))[1]


class _Bounds:
    """Interval arithmetic over an expression, in which a name has either known `values` or only a range."""

    def __init__(self, values: Mapping[str, Any], ranges: Mapping[str, Range]) -> None:
        self._values = values
        self._ranges = ranges

    def of(self, node: ast.expr) -> Range:
        if any(isinstance(part, ast.Name) and part.id in self._ranges for part in ast.walk(node)):
            low, high = self._of_open(node)
        else:
            low, high = self._of_known(node)
        low = np.asarray(low, float)
        high = np.asarray(high, float)
        is_sure = (abs(low) < _EXACT) & (abs(high) < _EXACT)
        return np.where(is_sure, low, -np.inf), np.where(is_sure, high, np.inf)

    def _of_known(self, node: ast.expr) -> Range:
        """The range of a part whose names all have values: its exact value, at both ends."""
        # An error here may be one that an `and` or another constraint would have kept from happening.
        with suppress(InputError, OverflowError):
            value = np.asarray(Expression(ast.unparse(node), "", self._values)(self._values), dtype=object)
            if set(map(type, value.flat)) <= {bool, int, float, np.bool_}:
                return value.astype(float), value.astype(float)
        return _ANYTHING

    def _of_open(self, node: ast.expr) -> Range:
        """The range of a part with a name that has no value yet."""
        match node:
            case ast.Name(name):
                return self._ranges[name]
            case ast.UnaryOp(ast.USub(), operand):
                low, high = self.of(operand)
                return -high, -low
            case ast.UnaryOp(ast.Not(), operand):
                surely, possibly = _truth(self.of(operand))
                return ~possibly, ~surely
            case ast.BinOp(left, op, right) if type(op) in _ARITHMETIC:
                return _ARITHMETIC[type(op)](self.of(left), self.of(right))
            case ast.Compare(left, [op], [right]):
                return _compared(op, self.of(left), self.of(right))
            case ast.BoolOp(op, operands):
                return reduce(_both if isinstance(op, ast.And) else _either, map(self.of, operands))
            case ast.IfExp(test, body, orelse):
                return _chosen(self.of(test), self.of(body), self.of(orelse))
            case ast.Call(ast.Name("min" | "max" as name), [_, *_] as operands):
                lows, highs = zip(*map(self.of, operands), strict=True)
                extreme = np.minimum if name == "min" else np.maximum
                return reduce(extreme, lows), reduce(extreme, highs)
            case ast.Call(ast.Name("abs"), [operand]):
                low, high = self.of(operand)
                return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
            case ast.Call(ast.Name("ceil_div"), [left, right]):
                low, high = _quotient(self.of(left), self.of(right))
                return np.floor(low), np.floor(high) + 1
        return _ANYTHING


def _truth(value: Range) -> Range:
    """Whether a value in this range is surely true, and whether it may be true."""
    low, high = value
    return (low > 0) | (high < 0), (low != 0) | (high != 0)


def _chosen(test: Range, body: Range, orelse: Range) -> Range:
    """The range of `body if test else orelse`."""
    surely, possibly = _truth(test)
    lowest = np.minimum(body[0], orelse[0])
    highest = np.maximum(body[1], orelse[1])
    low = np.where(surely, body[0], np.where(possibly, lowest, orelse[0]))
    high = np.where(surely, body[1], np.where(possibly, highest, orelse[1]))
    return low, high


def _both(first: Range, second: Range) -> Range:
    return _chosen(first, second, (0.0, 0.0))


def _either(first: Range, second: Range) -> Range:
    return _chosen(first, first, second)


def _compared(op: ast.cmpop, left: Range, right: Range) -> Range:
    """The range of a comparison: whether it surely holds, and whether it may hold."""
    if isinstance(op, ast.Gt | ast.GtE):
        left, right = right, left
    low, high = left
    other_low, other_high = right
    if isinstance(op, ast.Lt | ast.Gt):
        return high < other_low, low < other_high
    if isinstance(op, ast.LtE | ast.GtE):
        return high <= other_low, low <= other_high
    surely = (low == other_high) & (high == other_low)
    possibly = (low <= other_high) & (other_low <= high)
    return (surely, possibly) if isinstance(op, ast.Eq) else (~possibly, ~surely)


def _corners(operation: Callable[[Any, Any], Any], left: Range, right: Range) -> Range:
    """The range of an operation that has its extremes at the ends of its operands' ranges."""
    corners = [operation(one, other) for one in left for other in right]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _quotient(left: Range, right: Range, divide: Callable[[Any, Any], Any] = np.true_divide) -> Range:
    low, high = _corners(divide, left, right)
    is_never_zero, _ = _truth(right)
    return np.where(is_never_zero, low, -np.inf), np.where(is_never_zero, high, np.inf)


_ARITHMETIC: dict[type, Callable[[Range, Range], Range]] = {
    ast.Add: lambda left, right: _corners(np.add, left, right),
    ast.Sub: lambda left, right: _corners(np.subtract, left, right),
    ast.Mult: lambda left, right: _corners(np.multiply, left, right),
    ast.Div: _quotient,
    ast.FloorDiv: lambda left, right: _quotient(left, right, np.floor_divide),
}
