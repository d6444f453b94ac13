"""A spec's expressions as syntax trees, which are built and simplified here and never run as Python."""

import ast
import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import reduce
from typing import Any

from tuner.problem.expressions import Expression
from tuner.system.errors import InputError

Formula = ast.expr
Number = int | float


def constant(value: Number) -> Formula:
    return ast.Constant(value)


def call(function: str, *arguments: Formula) -> Formula:
    return ast.Call(ast.Name(function), list(arguments), [])


def product(*parts: Formula) -> Formula:
    return simplified(_multiplied([constant(1), *parts]))


def _multiplied(parts: Iterable[Formula]) -> Formula:
    return reduce(lambda left, right: ast.BinOp(left, ast.Mult(), right), parts)


def factors(formula: Formula) -> list[Formula]:
    if isinstance(formula, ast.BinOp) and isinstance(formula.op, ast.Mult):
        return factors(formula.left) + factors(formula.right)
    return [formula]


def names_in(*formulas: Formula | None) -> list[str]:
    """The variables that the formulas use, in order and once each. A function's name is not among them."""
    found = []
    for formula in filter(None, formulas):
        if isinstance(formula, ast.Name):
            found.append(formula.id)
        elif isinstance(formula, ast.Call):
            found += names_in(*formula.args)
        else:
            found += names_in(*(part for part in ast.iter_child_nodes(formula) if isinstance(part, ast.expr)))
    return list(dict.fromkeys(found))


def value_of(formula: Formula, values: Mapping[str, Any] | None = None) -> Any:
    """Evaluates a formula. Returns None if that fails, as it does for a name that `values` lacks."""
    with suppress(InputError):
        return Expression(ast.unparse(formula), "", values or {})(values or {})
    return None


def rewritten(formula: Formula, rule: Callable[[Formula], Formula | None]) -> Formula:
    """A copy in which each outermost part for which `rule` returns a formula is replaced by that formula."""
    replacement = rule(formula)
    if replacement is not None:
        return replacement
    return _map_parts(formula, lambda part: rewritten(part, rule))


def substituted(formula: Formula, meanings: Mapping[str, Formula]) -> Formula:
    """A copy in which each name that `meanings` has is replaced by its formula."""
    return rewritten(formula, lambda part: meanings.get(part.id) if isinstance(part, ast.Name) else None)


def _map_parts(formula: Formula, change: Callable[[Formula], Formula]) -> Formula:
    """A copy with `change` applied to each direct operand. A function's name is no operand."""

    def changed(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(changed, part))
        return change(part) if isinstance(part, ast.expr) else part

    fields = {name: part if name == "func" else changed(part) for name, part in ast.iter_fields(formula)}
    return type(formula)(**fields)


def simplified(formula: Formula) -> Formula:
    """Works out what is constant, and writes a division that rounds up as `ceil_div`."""
    formula = _map_parts(formula, simplified)
    if not isinstance(formula, ast.Constant) and not names_in(formula):
        value = value_of(formula)
        if value is not None:
            return constant(int(value) if value % 1 == 0 else value)
    match formula:
        case ast.IfExp(ast.Constant(test), if_true, if_false):
            return if_true if test else if_false
        case ast.BinOp(_, ast.Mult(), _):
            return _simplified_product(factors(formula))
        case ast.BinOp(part, ast.Add() | ast.Sub(), ast.Constant(0)):
            return part
        case ast.BinOp(ast.Constant(0), ast.Add(), part):
            return part
        case ast.BinOp(size, ast.FloorDiv(), step):
            return _simplified_quotient(size, step) or formula
        case ast.Call(ast.Name("ceil_div"), [size, ast.Constant(1)]):
            return size
    return formula


def _simplified_product(parts: list[Formula]) -> Formula:
    """The product, with all its constants gathered in one last factor."""
    numbers: list[Any] = [part.value for part in parts if isinstance(part, ast.Constant)]
    others = [part for part in parts if not isinstance(part, ast.Constant)]
    coefficient = math.prod(numbers)
    if not coefficient or not others:
        return constant(coefficient)
    if coefficient != 1:
        others.append(constant(coefficient))
    return _multiplied(others)


def _simplified_quotient(size: Formula, step: Formula) -> Formula | None:
    """A simpler form of `size // step`, if there is one."""
    match size, step:
        case _, ast.Constant(1):
            return size
        case ast.BinOp(rest, ast.Mult(), ast.Constant(int(factor))), ast.Constant(int(divisor)):
            if divisor and factor % divisor == 0:
                return product(rest, constant(factor // divisor))
    return _as_ceil_div(size, step)


def _as_ceil_div(size: Formula, step: Formula) -> Formula | None:
    """`size // step` as `ceil_div(n, step)`, if `size` is `n + step - 1` in one of its usual spellings."""
    match size:
        case ast.BinOp(ast.BinOp(rest, ast.Add(), added), ast.Sub(), ast.Constant(1)) | ast.BinOp(
            rest, ast.Add(), ast.BinOp(added, ast.Sub(), ast.Constant(1))
        ) if spec_value(added) == spec_value(step):
            return call("ceil_div", rest, step)
        case ast.BinOp(rest, ast.Add(), ast.Constant(int(added))) if added + 1 == spec_value(step):
            return call("ceil_div", rest, step)
    return None


def _with_ceil_div(formula: Formula) -> Formula:
    """Writes each division that rounds up as `ceil_div`, and leaves the constants as they were written."""
    formula = _map_parts(formula, _with_ceil_div)
    match formula:
        case ast.BinOp(size, ast.FloorDiv(), step):
            return _as_ceil_div(size, step) or formula
    return formula


def with_named_constants(formula: Formula, names: Mapping[Number, str]) -> Formula:
    """Replaces constant parts by the names of their values: `{256: "TILE"}` makes `n // 256` `n // TILE`.

    A part with a `sizeof` in it stays, since it has that value only by chance.
    """

    def rule(part: Formula) -> Formula | None:
        if names_in(part) or any(getattr(node, "kind", None) for node in ast.walk(part)):
            return None
        name = names.get(value_of(part))
        return ast.Name(name) if name else None

    return rewritten(_with_ceil_div(formula), rule)


def spec_value(formula: Formula) -> Any:
    """What a spec has for a formula: a number if it is constant, and otherwise its text."""
    formula = simplified(formula)
    return formula.value if isinstance(formula, ast.Constant) else ast.unparse(formula)
