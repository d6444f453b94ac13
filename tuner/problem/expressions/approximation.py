"""Expressions over columns of floats: far quicker than the exact evaluator, and near enough for a search."""

import ast
from collections.abc import Callable, Mapping
from functools import reduce
from operator import itemgetter
from typing import Any

import numpy as np

_Operation = Callable[..., Any]


def _on_integers(operation: _Operation) -> _Operation:
    return lambda *operands: operation(*(np.asarray(o).astype(np.int64) for o in operands)).astype(float)


def _as_number(operation: _Operation) -> _Operation:
    return lambda *operands: np.asarray(operation(*operands), float)


_OPERATIONS: dict[object, _Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: lambda a, b: np.floor(np.divide(a, b)),
    ast.Mod: lambda a, b: a - b * np.floor(np.divide(a, b)),
    ast.Pow: np.power,
    ast.BitAnd: _on_integers(np.bitwise_and),
    ast.BitOr: _on_integers(np.bitwise_or),
    ast.BitXor: _on_integers(np.bitwise_xor),
    ast.LShift: lambda a, b: a * np.exp2(b),
    ast.RShift: lambda a, b: np.floor(a / np.exp2(b)),
    ast.Eq: _as_number(lambda a, b: a == b),
    ast.NotEq: _as_number(lambda a, b: a != b),
    ast.Lt: _as_number(np.less),
    ast.LtE: _as_number(np.less_equal),
    ast.Gt: _as_number(np.greater),
    ast.GtE: _as_number(np.greater_equal),
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Not: _as_number(np.logical_not),
    ast.And: lambda *operands: reduce(lambda a, b: np.where(a, b, a), operands),
    ast.Or: lambda *operands: reduce(lambda a, b: np.where(a, a, b), operands),
    ast.IfExp: lambda *operands: as_floats(np.where(*operands)),
    "ceil_div": lambda a, b: np.ceil(np.divide(a, b)),
    "round_up": lambda a, b: np.ceil(np.divide(a, b)) * b,
    "gcd": _on_integers(np.gcd),
    "min": lambda *operands: reduce(np.minimum, operands),
    "max": lambda *operands: reduce(np.maximum, operands),
    "abs": np.abs,
    "int": np.trunc,
    "sqrt": np.sqrt,
    "log2": np.log2,
}


def as_floats(value: Any) -> Any:
    """Converts a value or a column to floats. Text stays as it is, and a missing value becomes NaN."""
    if isinstance(value, np.ndarray) and value.dtype == float:
        return value
    column = np.asarray(value, object)
    return column if any(isinstance(item, str) for item in column.flat) else column.astype(float)


class Approximation:
    """An `Expression`'s tree as a list of NumPy operations on floats.

    Formulas are written out in the tree, so parts of it repeat. Each distinct part is computed once.
    """

    def __init__(self, tree: ast.expr) -> None:
        self._steps: list[tuple[_Operation, tuple[int, ...]]] = []
        self._numbers: dict[object, int] = {}
        self._result = self._number_of(tree)

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """Evaluates it on `values`, which have been through `as_floats`.

        What cannot be computed is NaN or infinite, or raises TypeError.
        """
        results: list[Any] = [{"true": 1.0, "false": 0.0, **values}]
        with np.errstate(all="ignore"):
            for operation, operands in self._steps:
                results.append(operation(*(results[number] for number in operands)))
        return results[self._result]

    def _number_of(self, node: ast.expr) -> int:
        """Adds the steps that compute `node`, and returns its result's number. Result 0 is the values."""
        kind: object
        match node:
            case ast.Name(name):
                return self._step(name, itemgetter(name), (0,))
            case ast.Constant(value):
                return self._step((value,), lambda: as_floats(value), ())
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                kind = type(op)
                operands = [left, right]
            case ast.UnaryOp(unary, operand):
                kind = type(unary)
                operands = [operand]
            case ast.BoolOp(joining, operands):
                kind = type(joining)
            case ast.IfExp(test, body, orelse):
                kind = ast.IfExp
                operands = [test, body, orelse]
            case ast.Call(ast.Name(kind), operands):
                pass
        numbers = tuple(map(self._number_of, operands))
        return self._step((kind, numbers), _OPERATIONS[kind], numbers)

    def _step(self, key: object, operation: _Operation, operands: tuple[int, ...]) -> int:
        """Adds a step unless one with this `key` exists, and returns its result's number."""
        if key not in self._numbers:
            self._steps.append((operation, operands))
            self._numbers[key] = len(self._steps)
        return self._numbers[key]
