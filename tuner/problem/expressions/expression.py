"""Arithmetic over parameters, workload and device, in Python's syntax but without running Python.

A name may stand for a whole column of values (a NumPy array of objects). That evaluates a constraint on a
million configurations at once, with the same results as one at a time.
"""

import ast
import math
import operator
import threading
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, reduce
from typing import Any

import numpy as np
from simpleeval import InvalidExpression, SimpleEval

from tuner.problem.expressions.approximation import Approximation
from tuner.records.dtypes import DTYPES
from tuner.records.values import Value
from tuner.system.errors import InputError, did_you_mean

MAX_LENGTH = 10_000
MAX_NODES = 10_000
_NOT_FINITE = {"inf": "1e999", "-inf": "-1e999", "nan": "1e999 * 0"}
"""Python's syntax has no word for YAML's `.inf` and `.nan`."""


def _power(base: Any, exponent: Any) -> Any:
    if abs(exponent) * math.log2(max(abs(base), 1)) > 256:
        raise OverflowError("the result is too large")
    return base**exponent


def _on_numbers(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    # Unary plus refuses text, which `*` and `%` would otherwise repeat or format without bound.
    return lambda left, right: function(+left, +right)


def _elementwise(function: Callable[..., Any], arity: int = 2) -> Callable[..., Any]:
    """`function`, made to take columns as well as single values."""
    over_columns = np.frompyfunc(function, arity, 1)

    def apply(*operands: Any) -> Any:
        if len(operands) != arity:
            raise TypeError(f"a function got {len(operands)} arguments and takes {arity}")
        return over_columns(*(np.asarray(operand, dtype=object) for operand in operands))

    return apply


_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.RShift: operator.rshift,
    ast.Pow: _elementwise(_power),
    ast.LShift: _elementwise(lambda value, bits: value * _power(2, bits)),
}
_COMPARISONS = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{node: _on_numbers(function) for node, function in _ARITHMETIC.items()},
    **{node: _elementwise(function) for node, function in _COMPARISONS.items()},
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: _elementwise(operator.not_, 1),
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ceil_div": _elementwise(lambda size, step: -(-size // step)),
    "round_up": _elementwise(lambda size, step: -(-size // step) * step),
    "gcd": _elementwise(math.gcd),
    "min": lambda *values: reduce(_elementwise(min), values),
    "max": lambda *values: reduce(_elementwise(max), values),
    "abs": _elementwise(abs, 1),
    "int": _elementwise(int, 1),
    "sqrt": _elementwise(math.sqrt, 1),
    "log2": _elementwise(math.log2, 1),
}
_STRUCTURE = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.And, ast.Or, ast.Load)


class _Evaluator(SimpleEval):
    """An evaluator for single values and for columns.

    `and`, `or` and `if` skip an operand row by row, so that `B != 0 and A % B == 0` is safe.
    """

    def __init__(self) -> None:
        super().__init__(operators=_OPERATORS, functions=FUNCTIONS)
        self.names: Mapping[str, Any] = {}

    def _replace(self, values: Any, rows: Any, node: ast.expr) -> Any:
        """`values`, with the value of `node` where `rows` is true."""
        if not isinstance(rows, np.ndarray):
            return self._eval(node) if rows else values
        rows = rows.astype(bool)
        of_all_rows = self.names
        result = np.full(len(rows), values, dtype=object)
        if rows.any():
            self.names = {n: v[rows] if isinstance(v, np.ndarray) else v for n, v in of_all_rows.items()}
            result[rows] = self._eval(node)
            self.names = of_all_rows
        return result

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        result = self._eval(node.values[0])
        for operand in node.values[1:]:
            undecided = result if isinstance(node.op, ast.And) else _OPERATORS[ast.Not](result)
            result = self._replace(result, undecided, operand)
        return result

    def _eval_ifexp(self, node: ast.IfExp) -> Any:
        test = self._eval(node.test)
        where_true = self._replace(None, test, node.body)
        return self._replace(where_true, _OPERATORS[ast.Not](test), node.orelse)

    def _eval_compare(self, node: ast.Compare) -> Any:
        return self.operators[type(node.ops[0])](self._eval(node.left), self._eval(node.comparators[0]))


class _OfThread(threading.local):
    """Each thread's own evaluator, since an evaluator holds the values of the call that is under way."""

    def __init__(self) -> None:
        self.evaluator = _Evaluator()


_of_thread = _OfThread()


class _Lowering(ast.NodeTransformer):
    """A rewrite of a tree into the few kinds of node that the evaluator and the exports know.

    It turns `device.x` into a name, chained comparisons and `in` into `and` and `or`, and `sizeof` into `if`.
    """

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("sizeof"), [ast.Name() | ast.Constant() as dtype], []):
                size: ast.expr = dtype  # An unknown type stays text, which arithmetic refuses.
                for name, known in DTYPES.items():
                    is_known = ast.Compare(dtype, [ast.Eq()], [ast.Constant(name)])
                    size = ast.IfExp(is_known, ast.Constant(known.itemsize), size)
                return size
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        return ast.Name(ast.unparse(node), ast.Load())

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        lefts = [node.left, *node.comparators[:-1]]
        links = [self._link(*link) for link in zip(lefts, node.ops, node.comparators, strict=True)]
        return ast.BoolOp(ast.And(), links)

    @staticmethod
    def _link(left: ast.expr, op: ast.cmpop, right: ast.expr) -> ast.expr:
        """One comparison of a chain. `x in (1, 2)` becomes `x == 1 or x == 2`."""
        if not (isinstance(op, ast.In | ast.NotIn) and isinstance(right, ast.Tuple | ast.List | ast.Set)):
            return ast.Compare(left, [op], [right])
        matches = [ast.Compare(left, [ast.Eq()], [item]) for item in right.elts]
        found = ast.BoolOp(ast.Or(), [ast.Constant(False), *matches])
        return found if isinstance(op, ast.In) else ast.UnaryOp(ast.Not(), found)


class Undefined(InputError):
    """An expression has no value for some of the given ones, as where it divides by zero."""


class Expression:
    """A checked expression. `where` starts every error about it, and `known` lists its possible names."""

    def __init__(self, text: Value, where: str, known: Collection[str], *, any_case: bool = False) -> None:
        self.where = where
        self.names: set[str] = set()
        self.text = " ".join(str(text).split())
        if isinstance(text, float):
            self.text = _NOT_FINITE.get(self.text, self.text)
        if len(self.text) > MAX_LENGTH:
            raise InputError(f"{where}: the expression is longer than the limit of {MAX_LENGTH} characters")
        try:
            self.tree = _Lowering().visit(ast.parse(self.text, mode="eval").body)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise InputError(f"{where}: cannot read '{self.text}'{self._syntax_hint()}") from error
        self._check(known, any_case)

    def _syntax_hint(self) -> str:
        if self.text.count("(") != self.text.count(")"):
            return ": its brackets do not match (in a YAML list, put quotes around one with a comma)"
        return ": expressions use Python's operators (and, or, not, ==, //)"

    def _check(self, known: Collection[str], any_case: bool) -> None:
        """Refuses all but arithmetic over the known names and functions, and collects `names`."""
        spellings = {name.casefold(): name for name in known} if any_case else {}
        callees = set()
        for count, node in enumerate(ast.walk(self.tree)):
            if count > MAX_NODES:  # Lowering repeats operands, so nesting can multiply them.
                raise InputError(f"{self.where}: the expression is nested too deeply")
            if isinstance(node, ast.Call):
                name = ast.unparse(node.func)
                if name == "sizeof":
                    raise InputError(f"{self.where}: sizeof takes one type, or a variable that holds one")
                if name not in FUNCTIONS:
                    hint = did_you_mean(name, [*FUNCTIONS, "sizeof"])
                    raise InputError(f"{self.where}: unknown function '{name}'{hint}")
                callees.add(node.func)
            elif isinstance(node, ast.Name):
                if node not in callees:
                    self._resolve(node, known, spellings)
            elif not (
                isinstance(node, _STRUCTURE)
                or type(node) in _OPERATORS
                or (isinstance(node, ast.Constant) and isinstance(node.value, Value))
            ):
                raise InputError(f"{self.where}: '{self.text}' is not plain arithmetic or comparison")

    def _resolve(self, node: ast.Name, known: Collection[str], spellings: Mapping[str, str]) -> None:
        """Gives a name its known spelling and adds it to `names`, or raises if it is unknown."""
        if node.id not in known:
            node.id = spellings.get(node.id.casefold(), node.id)
        if node.id in known:
            self.names.add(node.id)
        elif node.id.casefold() in ("true", "false"):
            node.id = node.id.casefold()
        else:
            raise InputError(f"{self.where}: unknown name '{node.id}'{did_you_mean(node.id, known)}")

    def __call__(self, values: Mapping[str, Any]) -> Any:
        evaluator = _of_thread.evaluator
        evaluator.names = {"true": True, "false": False, **{name: values[name] for name in self.names}}
        try:
            return evaluator.eval(self.text, previously_parsed=self.tree)
        except (ArithmeticError, ValueError) as error:
            raise Undefined(
                f"{self.where}: cannot evaluate '{self.text}': {error}{self._for_given(values)}"
            ) from error
        except (TypeError, RecursionError, InvalidExpression) as error:
            raise InputError(f"{self.where}: cannot evaluate '{self.text}': {error}") from error

    @cached_property
    def approximation(self) -> Approximation:
        return Approximation(self.tree)

    def count(self, values: Mapping[str, Value], least: int = 1) -> int:
        """The value, which must be a whole number of at least `least`."""
        value = self(values)
        if not isinstance(value, int | float) or value % 1 or value < least:
            raise InputError(
                f"{self.where}: '{self.text}' is {value!r}{self._for_given(values)}; "
                f"it must be a whole number of at least {least}"
            )
        return int(value)

    def _for_given(self, values: Mapping[str, Any]) -> str:
        """Names the values in a message, unless they are columns."""
        if not self.names or any(isinstance(values[name], np.ndarray) for name in self.names):
            return ""
        return " for " + ", ".join(f"{name}={values[name]}" for name in sorted(self.names))
