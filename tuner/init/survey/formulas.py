"""Trees of a spec's expressions: built, filled in and tidied, never run as Python."""

import ast
import operator
from collections.abc import Callable, Mapping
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
    return tidy(reduce(lambda left, right: ast.BinOp(left, ast.Mult(), right), parts, constant(1)))


def factors(formula: Formula) -> list[Formula]:
    if isinstance(formula, ast.BinOp) and isinstance(formula.op, ast.Mult):
        return factors(formula.left) + factors(formula.right)
    return [formula]


def names_in(*formulas: Formula) -> list[str]:
    found = []
    for formula in formulas:
        below = formula.args if isinstance(formula, ast.Call) else ast.iter_child_nodes(formula)
        found += [formula.id] if isinstance(formula, ast.Name) else names_in(*filter(_is_formula, below))  # type: ignore[arg-type]
    return list(dict.fromkeys(found))


def _is_formula(node: ast.AST) -> bool:
    return isinstance(node, ast.expr)


def value_of(formula: Formula, values: Mapping[str, Any] | None = None) -> Any:
    """None if it has none."""
    with suppress(InputError):
        return Expression(ast.unparse(formula), "", values or {})(values or {})
    return None


def rewritten(formula: Formula, rule: Callable[[Formula], Formula | None]) -> Formula:
    """From the top down: a part for which `rule` gives something is replaced by that."""
    found = rule(formula)
    return _with_parts(formula, lambda part: rewritten(part, rule)) if found is None else found


def filled(formula: Formula, meanings: Mapping[str, Formula]) -> Formula:
    return rewritten(formula, lambda part: meanings.get(part.id) if isinstance(part, ast.Name) else None)


def _with_parts(formula: Formula, change: Callable[[Formula], Formula]) -> Formula:
    def changed(part: Any) -> Any:
        return (
            [*map(changed, part)] if isinstance(part, list) else change(part) if _is_formula(part) else part
        )

    fields = {name: part if name == "func" else changed(part) for name, part in ast.iter_fields(formula)}
    return type(formula)(**fields)


def tidy(formula: Formula) -> Formula:
    """Works out what is constant, and writes a division that rounds up as `ceil_div`."""
    formula = _with_parts(formula, tidy)
    if (
        not isinstance(formula, ast.Constant)
        and not names_in(formula)
        and (value := value_of(formula)) is not None
    ):
        return constant(int(value) if value % 1 == 0 else value)
    match formula:
        case ast.IfExp(ast.Constant(test), body, other):
            return body if test else other
        case ast.BinOp(_, ast.Mult(), _):
            parts = factors(formula)
            number = reduce(operator.mul, [p.value for p in parts if isinstance(p, ast.Constant)], 1)
            parts = [p for p in parts if not isinstance(p, ast.Constant)] + [constant(number)] * (number != 1)
            return (
                reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), parts)
                if number and parts
                else constant(number)
            )
        case ast.BinOp(part, ast.Add() | ast.Sub(), ast.Constant(0)) | ast.BinOp(
            ast.Constant(0), ast.Add(), part
        ):
            return part
        case ast.BinOp(size, ast.FloorDiv(), step):
            return _quotient(size, step) or formula
        case ast.Call(ast.Name("ceil_div"), [size, ast.Constant(1)]):
            return size
    return formula


def with_ceil_div(formula: Formula) -> Formula:
    """As `tidy` does it, but with the constants left as they were written."""
    match formula := _with_parts(formula, with_ceil_div):
        case ast.BinOp(size, ast.FloorDiv(), step):
            return _rounding_up(size, step) or formula
    return formula


def _rounding_up(size: Formula, step: Formula) -> Formula | None:
    match size:
        case ast.BinOp(ast.BinOp(rest, ast.Add(), added), ast.Sub(), ast.Constant(1)) | ast.BinOp(
            rest, ast.Add(), ast.BinOp(added, ast.Sub(), ast.Constant(1))
        ) if written(added) == written(step):
            return call("ceil_div", rest, step)
        case ast.BinOp(rest, ast.Add(), ast.Constant(int(added))) if added + 1 == written(step):
            return call("ceil_div", rest, step)
    return None


def _quotient(size: Formula, step: Formula) -> Formula | None:
    match size, step:
        case _, ast.Constant(1):
            return size
        case ast.BinOp(rest, ast.Mult(), ast.Constant(int(times))), ast.Constant(int(by)) if (
            by and times % by == 0
        ):
            return product(rest, constant(times // by))
    return _rounding_up(size, step)


def with_names(formula: Formula, names: Mapping[Number, str]) -> Formula:
    """Puts a name in place of each constant part that has its value, but for the size of a type."""

    def rule(part: Formula) -> Formula | None:
        if names_in(part) or any(getattr(node, "kind", None) for node in ast.walk(part)):
            return None
        return ast.Name(name) if (name := names.get(value_of(part))) else None

    return rewritten(with_ceil_div(formula), rule)


def written(formula: Formula) -> Any:
    """As a spec has it: a number, or text."""
    formula = tidy(formula)
    return formula.value if isinstance(formula, ast.Constant) else ast.unparse(formula)
