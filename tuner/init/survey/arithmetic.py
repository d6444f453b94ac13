"""Translates a C++ expression into a formula that a spec can have."""

import ast
import copy
import re
from typing import Protocol

from tuner.init.survey.formulas import Formula, call, constant, simplified
from tuner.init.survey.tokens import Tokens, closing, items_inside, outermost

# From the loosest to the tightest.
_PRECEDENCE_LEVELS: list[dict[str, type]] = [
    {"||": ast.Or}, {"&&": ast.And}, {"|": ast.BitOr}, {"^": ast.BitXor}, {"&": ast.BitAnd},
    {"==": ast.Eq, "!=": ast.NotEq}, {"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE},
    {"<<": ast.LShift, ">>": ast.RShift}, {"+": ast.Add, "-": ast.Sub},
    {"*": ast.Mult, "/": ast.FloorDiv, "%": ast.Mod},
]  # fmt: skip
_UNARY_OPERATORS = {"-": ast.USub, "+": ast.UAdd, "!": ast.Not}
_NUMBER_TYPE = re.compile(r"const|unsigned|signed|u?int|long|short|char|float|double|bool|std|::|\w+_t")
_BYTES = {"char": 1, "bool": 1, "short": 2, "half": 2, "bfloat16": 2, "double": 8, "long": 8, "size_t": 8}
_BYTES |= {"int": 4, "unsigned": 4, "float": 4}


class Untranslatable(Exception):
    """The error for an expression that is not arithmetic, or not of a kind that a spec has."""


class NameResolver(Protocol):
    """What the names in an expression mean, which depends on where the expression stands."""

    def variable(self, tokens: Tokens) -> Formula: ...
    def is_floating(self, name: str) -> bool: ...
    def call_result(self, function: str, arguments: list[Tokens], tokens: Tokens) -> Formula: ...
    def resolve_type(self, tokens: Tokens) -> Tokens: ...
    def marked_macro(self, literal: str) -> Formula | None: ...


def translate(tokens: Tokens, resolver: NameResolver) -> Formula:
    """The formula for a C++ expression. Raises Untranslatable if there is none."""
    if not tokens:
        raise Untranslatable
    outer = list(outermost(tokens))
    question_mark = next((at for at in outer if tokens[at] == "?"), None)
    if question_mark is not None:
        colon = next((at for at in outer if at > question_mark and tokens[at] == ":"), 0)
        test = tokens[:question_mark]
        if_true = tokens[question_mark + 1 : colon]
        if_false = tokens[colon + 1 :]
        if "argc" in test or "argv" in test:  # As when the program is run without arguments.
            return translate(if_false if "argv" in if_true else if_true, resolver)
        return ast.IfExp(*(translate(part, resolver) for part in (test, if_true, if_false)))
    for level in _PRECEDENCE_LEVELS:
        for at in reversed(outer[1:]):
            operator, end = _operator_at(tokens, at)
            if operator in level and _ends_an_operand(tokens[:at]):
                left = translate(tokens[:at], resolver)
                right = translate(tokens[end:], resolver)
                return _binary(level[operator](), left, right)
    return _operand(tokens, resolver)


def _operator_at(tokens: Tokens, at: int) -> tuple[str | None, int]:
    """The token at `at` as an operator, and the index after it. Two `>` in a row are one `>>`."""
    token = tokens[at]
    is_template = token == "<" and closing(tokens, at) < len(tokens)
    is_second_of_shift = token == ">" and tokens[at - 1] == ">"
    if is_template or is_second_of_shift:
        return None, at + 1
    if token == ">" and ">" in tokens[at + 1 : at + 2]:
        return ">>", at + 2
    return token, at + 1


def _ends_an_operand(tokens: Tokens) -> bool:
    """Whether an operator after these tokens is a binary one, as in `a - 1` and not in `(int) -1`."""
    is_cast = tokens[0] == "(" and closing(tokens, 0) == len(tokens) - 1 and _is_number_type(tokens[1:-1])
    last = tokens[-1]
    return not is_cast and (last in (")", "]") or last[-1].isalnum() or last[-1] in "_.")


def _is_number_type(tokens: Tokens) -> bool:
    return all(map(_NUMBER_TYPE.fullmatch, tokens))


def _is_float(formula: Formula) -> bool:
    if vars(formula).get("is_floating"):  # A variable of such a type.
        return True
    if isinstance(formula, ast.BinOp):
        return isinstance(formula.op, ast.Div) or _is_float(formula.left) or _is_float(formula.right)
    if isinstance(formula, ast.UnaryOp):
        return _is_float(formula.operand)
    if isinstance(formula, ast.Call) and ast.unparse(formula.func) in ("sqrt", "min", "max", "abs"):
        return ast.unparse(formula.func) == "sqrt" or any(map(_is_float, formula.args))
    return isinstance(formula, ast.Constant) and isinstance(formula.value, float)


def _binary(operation: ast.AST, left: Formula, right: Formula) -> Formula:
    if isinstance(operation, ast.boolop):
        return ast.BoolOp(operation, [left, right])
    if isinstance(operation, ast.cmpop):
        return ast.Compare(left, [operation], [right])
    assert isinstance(operation, ast.operator)
    if isinstance(operation, ast.FloorDiv) and (_is_float(left) or _is_float(right)):
        return ast.BinOp(left, ast.Div(), right)
    return ast.BinOp(left, operation, right)


def _cast(type_tokens: Tokens, value: Formula) -> Formula:
    if "float" in type_tokens or "double" in type_tokens:
        return ast.BinOp(constant(1.0), ast.Mult(), value)
    return call("int", value) if _is_float(value) else value


def _operand(tokens: Tokens, resolver: NameResolver) -> Formula:
    """Translates an expression that has no binary operator outside its brackets."""
    first = tokens[0]
    if first in _UNARY_OPERATORS:
        return ast.UnaryOp(_UNARY_OPERATORS[first](), translate(tokens[1:], resolver))
    if first == "~":
        negated = ast.UnaryOp(ast.USub(), translate(tokens[1:], resolver))
        return ast.BinOp(negated, ast.Sub(), constant(1))
    if first in ("(", "{"):
        end = closing(tokens, 0)
        if end == len(tokens) - 1:
            return translate(tokens[1:-1], resolver)
        return _cast(tokens[1:end], translate(tokens[end + 1 :], resolver))
    if len(tokens) == 1 and not first.isidentifier():
        return resolver.marked_macro(first) or _literal(first)
    if first in ("true", "false"):
        return constant(int(first == "true"))
    last = list(outermost(tokens))[-1]
    if tokens[last] == "(":
        return _function_call(tokens, last, resolver)
    if not all(token.isidentifier() or token in (".", "->", "::") for token in tokens):
        raise Untranslatable
    variable = copy.copy(resolver.variable(["." if token == "->" else token for token in tokens]))
    vars(variable)["is_floating"] = resolver.is_floating(tokens[-1])
    return variable


def _function_call(tokens: Tokens, opening: int, resolver: NameResolver) -> Formula:
    """Translates a call, a `sizeof` or a cast such as `int(x)`, whose arguments start at `opening`."""
    callee = tokens[:opening]
    arguments = items_inside(tokens, opening)
    function = [callee[at] for at in outermost(callee) if callee[at] != "<"][-1]
    if tokens[0] == "sizeof":
        return ast.Constant(_size_of(resolver.resolve_type(tokens[opening + 1 : -1])), kind="sizeof")
    if len(arguments) == 1 and (tokens[0] == "static_cast" or _is_number_type(callee)):
        return _cast(callee, translate(arguments[0], resolver))
    if function in ("min", "max", "abs", "sqrt", "log2", "fmin", "fmax", "sqrtf", "log2f"):
        return call(function.strip("f"), *(translate(argument, resolver) for argument in arguments))
    if function in ("ceil", "ceilf", "floor", "floorf") and len(arguments) == 1:
        value = translate(arguments[0], resolver)
        match value:
            case ast.BinOp(size, ast.Div(), step) if function.startswith("ceil"):
                return call("ceil_div", _without_float_cast(size), _without_float_cast(step))
        if function.startswith("ceil"):
            value = call("round_up", value, ast.Constant(1))
        return call("int", value)
    return resolver.call_result(function, arguments, tokens)


def _without_float_cast(formula: Formula) -> Formula:
    match formula:
        case ast.BinOp(ast.Constant(1.0), ast.Mult(), inner):
            return inner
        case ast.Constant(float(value)) if value.is_integer():
            return constant(int(value))
    return simplified(formula)


def _literal(token: str) -> Formula:
    token = token.replace("'", "").lower()
    if match := re.fullmatch(r"(0x[\da-f]{1,32}|0b[01]{1,64}|[1-9]\d{0,19}|(0[0-7]{0,22}))[ulz]*", token):
        is_octal = bool(match[2])
        return constant(int(match[1], 8 if is_octal else 0))
    if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?[fl]?", token):
        return constant(float(token.rstrip("fl")))
    raise Untranslatable


def _size_of(type_tokens: Tokens) -> int:
    if "*" in type_tokens:
        return 8
    qualifiers = ("const", "std", "::", "unsigned", "signed")
    name = next((token for token in type_tokens if token not in qualifiers), "int")
    if match := re.fullmatch(r"u?int(\d+)_t", name):
        return int(match[1]) // 8
    if match := re.fullmatch(rf"(?:__)?(?:nv_)?u?({'|'.join(_BYTES)})([234]?)", name):
        lanes = int(match[2] or 1)
        return _BYTES[match[1]] * lanes
    raise Untranslatable
