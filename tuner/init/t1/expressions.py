"""A T1 file's expressions. They are written in Python, and are only ever parsed here."""

import ast
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tuner.init.survey.formulas import Formula, call, constant, rewritten
from tuner.problem.expressions import Expression
from tuner.records.values import Value
from tuner.system.errors import InputError

MAX_VALUES = 10_000
MAX_LENGTH = 100_000


def parsed(text: object, where: str) -> Formula:
    """The syntax tree of a Python expression. `where` says in errors which key it is from."""
    text = " ".join(str(text).split())
    if len(text) > MAX_LENGTH:
        raise InputError(f"{where}: longer than the limit of {MAX_LENGTH:,} characters")
    try:
        tree = ast.parse(text, mode="eval").body
        ast.unparse(tree)  # Everything else that walks it goes no deeper than this does.
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"{where}: cannot read '{text:.200}'") from error
    return tree


class ValueListReader:
    """An interpreter for a parameter's Values: lists, `range`, comprehensions, and sums of them."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._count = 0
        """The values made so far, counting those that a comprehension only loops over."""

    def read(self, text: object) -> list[Value]:
        values = list(dict.fromkeys(self._list(parsed(text, self._where), {})))
        if not values:
            raise InputError(f"{self._where}: there are no values")
        return values

    def _list(self, node: Formula, names: Mapping[str, Value]) -> Sequence[Value]:
        values: Sequence[Value]
        match node:
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                values = [self._value(item, names) for item in items]
            case ast.BinOp(left, ast.Add(), right):
                return [*self._list(left, names), *self._list(right, names)]
            case ast.Call(ast.Name("list" | "tuple"), [inner], []):
                return self._list(inner, names)
            case ast.Call(ast.Name("range") | ast.Attribute(attr="arange"), bounds, []):
                try:
                    values = range(*(self._value(bound, names) for bound in bounds))[: MAX_VALUES + 1]
                except (TypeError, ValueError) as error:
                    raise InputError(f"{self._where}: cannot evaluate a range: {error}") from error
            case ast.ListComp(item, loops) | ast.GeneratorExp(item, loops):
                return self._comprehension(item, loops, names)
            case _:
                raise InputError(
                    f"{self._where}: '{ast.unparse(node):.200}' is no list, range or comprehension"
                )
        self._count += len(values)
        if self._count > MAX_VALUES:
            raise InputError(f"{self._where}: more than the limit of {MAX_VALUES:,} values")
        return values

    def _comprehension(
        self, item: Formula, loops: list[ast.comprehension], names: Mapping[str, Value]
    ) -> list[Value]:
        if not loops:
            return [self._value(item, names)]
        values = []
        for value in self._list(loops[0].iter, names):
            inner = {**names, ast.unparse(loops[0].target): value}
            if all(self._value(test, inner) for test in loops[0].ifs):
                values += self._comprehension(item, loops[1:], inner)
        return values

    def _value(self, node: Formula, names: Mapping[str, Value]) -> Any:
        value = Expression(ast.unparse(_translated(node, {}, [])), self._where, names)(names)
        if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"{self._where}: {value} is no finite number")
        return value


def formula_of(
    text: object,
    where: str,
    parameters: Mapping[str, list[Value]],
    sizes: Sequence[Formula],
    names: Collection[str],
) -> Formula:
    """Translates a T1 expression into a spec's, and raises InputError if a spec could not evaluate that.

    `sizes` are ProblemSize's items, and `names` all that the expression may use.
    """
    formula = _translated(parsed(text, where), parameters, sizes)
    Expression(ast.unparse(formula), where, names)
    return formula


def _translated(formula: Formula, parameters: Mapping[str, list[Any]], sizes: Sequence[Formula]) -> Formula:
    """Rewrites what only T1 has, such as `ProblemSize[0]`, `math.ceil` and lambdas, in a spec's terms."""

    def translate(part: Formula) -> Formula:
        return rewritten(part, rule)

    def rule(part: Formula) -> Formula | None:
        match part:
            case ast.Lambda(_, body):
                return translate(body)
            case ast.Subscript(ast.Name(), ast.Constant(str(name))) if name in parameters:
                return ast.Name(name)
            case ast.Subscript(ast.Name("ProblemSize"), ast.Constant(int(axis))) if axis < len(sizes):
                return sizes[axis]
            case ast.Name("ProblemSize") if len(sizes) == 1:
                return sizes[0]
            case ast.Call(ast.Attribute(ast.Name("math" | "np" | "numpy"), function), arguments, []):
                return translate(call(function, *arguments))
            case ast.Call(ast.Name("max" | "min" as function), [ast.Name(name)], []) if name in parameters:
                numbers = [value for value in parameters[name] if not isinstance(value, str)]
                return constant(max(numbers, default=0) if function == "max" else min(numbers, default=0))
            case ast.Call(ast.Name("ceil"), [ast.BinOp(size, ast.Div(), step)], []):
                return call("ceil_div", translate(size), translate(step))
            case ast.Call(ast.Name("ceil"), [value], []):
                return call("int", call("round_up", translate(value), constant(1)))
            case ast.Call(ast.Name("floor"), [value], []):
                return call("int", ast.BinOp(translate(value), ast.FloorDiv(), constant(1)))
            case ast.Call(ast.Name("pow"), [base, exponent], []):
                return ast.BinOp(translate(base), ast.Pow(), translate(exponent))
        return None

    try:
        return translate(formula)
    except RecursionError:
        return formula  # Expression refuses what is this deep.
