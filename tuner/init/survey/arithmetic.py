"""Turns C arithmetic into a spec's."""

import ast
import re
from typing import Protocol

from tuner.init.survey.formulas import Formula, call, constant, tidy
from tuner.init.survey.tokens import Words, closing, inside, outermost

# From the loosest to the tightest.
_LEVELS: list[dict[str, type]] = [
    {"||": ast.Or}, {"&&": ast.And}, {"|": ast.BitOr}, {"^": ast.BitXor}, {"&": ast.BitAnd},
    {"==": ast.Eq, "!=": ast.NotEq}, {"<": ast.Lt, "<=": ast.LtE, ">": ast.Gt, ">=": ast.GtE},
    {"<<": ast.LShift, ">>": ast.RShift}, {"+": ast.Add, "-": ast.Sub},
    {"*": ast.Mult, "/": ast.FloorDiv, "%": ast.Mod},
]  # fmt: skip
_NUMBER_TYPE = re.compile(r"const|unsigned|signed|u?int|long|short|char|float|double|bool|std|::|\w+_t")
_BYTES = {"char": 1, "bool": 1, "short": 2, "half": 2, "bfloat16": 2, "double": 8, "long": 8, "size_t": 8}
_BYTES |= {"int": 4, "unsigned": 4, "float": 4}


class Unreadable(Exception):
    """It is not arithmetic, or not of a kind that a spec has."""


class Names(Protocol):
    def variable(self, words: Words) -> Formula: ...
    def result(self, function: str, arguments: list[Words], words: Words) -> Formula: ...
    def type_named(self, words: Words) -> Words: ...
    def number(self, word: str) -> Formula | None: ...


def translate(words: Words, names: Names) -> Formula:
    if not words:
        raise Unreadable
    outer = list(outermost(words))
    if marks := [at for at in outer if words[at] == "?"]:
        colon = next((at for at in outer if at > marks[0] and words[at] == ":"), 0)
        test, body, other = words[: marks[0]], words[marks[0] + 1 : colon], words[colon + 1 :]
        if "argc" in test or "argv" in test:  # As when it is run without arguments.
            return translate(other if "argv" in body else body, names)
        return ast.IfExp(*(translate(part, names) for part in (test, body, other)))
    for level in _LEVELS:
        for at in reversed(outer[1:]):
            word, end = words[at], at + 1
            if word == ">" and ">" in (words[at - 1], *words[at + 1 : at + 2]):
                word, end = ">>" if words[at - 1] != ">" else "", at + 2
            is_template = word == "<" and closing(words, at) < len(words)
            if word in level and not is_template and _ends_an_operand(words[:at]):
                return _joined(level[word](), translate(words[:at], names), translate(words[end:], names))
    return _operand(words, names)


def _ends_an_operand(words: Words) -> bool:
    is_cast = words[0] == "(" and closing(words, 0) == len(words) - 1 and _is_number_type(words[1:-1])
    return not is_cast and (words[-1] in (")", "]") or words[-1][-1].isalnum() or words[-1][-1] in "_.")


def _is_number_type(words: Words) -> bool:
    return all(map(_NUMBER_TYPE.fullmatch, words))


def _is_float(formula: Formula) -> bool:
    if isinstance(formula, ast.BinOp):
        return isinstance(formula.op, ast.Div) or _is_float(formula.left) or _is_float(formula.right)
    return isinstance(formula, ast.Constant) and isinstance(formula.value, float)


def _joined(operation: ast.AST, left: Formula, right: Formula) -> Formula:
    if isinstance(operation, ast.boolop):
        return ast.BoolOp(operation, [left, right])
    if isinstance(operation, ast.cmpop):
        return ast.Compare(left, [operation], [right])
    assert isinstance(operation, ast.operator)
    is_exact = isinstance(operation, ast.FloorDiv) and (_is_float(left) or _is_float(right))
    return ast.BinOp(left, ast.Div() if is_exact else operation, right)


def _cast(kind: Words, value: Formula) -> Formula:
    if {"float", "double"} & set(kind):
        return ast.BinOp(constant(1.0), ast.Mult(), value)
    return call("int", value) if _is_float(value) else value


def _operand(words: Words, names: Names) -> Formula:
    first, last = words[0], list(outermost(words))[-1]
    if first in ("-", "+", "!"):
        sign = {"-": ast.USub, "+": ast.UAdd, "!": ast.Not}[first]
        return ast.UnaryOp(sign(), translate(words[1:], names))
    if first == "~":
        return ast.BinOp(ast.UnaryOp(ast.USub(), translate(words[1:], names)), ast.Sub(), constant(1))
    if first in ("(", "{"):
        if (end := closing(words, 0)) == len(words) - 1:
            return translate(words[1:-1], names)
        return _cast(words[1:end], translate(words[end + 1 :], names))
    if len(words) == 1 and not first.isidentifier():
        return names.number(first) or _literal(first)
    if first in ("true", "false"):
        return constant(int(first == "true"))
    if words[last] != "(":
        if not all(word.isidentifier() or word in (".", "->", "::") for word in words):
            raise Unreadable
        return names.variable(["." if word == "->" else word for word in words])
    arguments = inside(words, last)
    function = [words[at] for at in outermost(words[:last]) if words[at] != "<"][-1]
    if first == "sizeof":
        return ast.Constant(_size_of(names.type_named(words[last + 1 : -1])), kind="sizeof")
    if len(arguments) == 1 and (first == "static_cast" or _is_number_type(words[:last])):
        return _cast(words[:last], translate(arguments[0], names))
    if function in ("min", "max", "abs", "sqrt", "log2", "fmin", "fmax", "sqrtf", "log2f"):
        return call(function.strip("f"), *(translate(argument, names) for argument in arguments))
    if function in ("ceil", "ceilf", "floor", "floorf") and len(arguments) == 1:
        match value := translate(arguments[0], names):
            case ast.BinOp(size, ast.Div(), step) if function.startswith("ceil"):
                return call("ceil_div", _whole(size), _whole(step))
        return call("int", value)
    return names.result(function, arguments, words)


def _whole(formula: Formula) -> Formula:
    match formula:
        case ast.BinOp(ast.Constant(1.0), ast.Mult(), inner):
            return inner
        case ast.Constant(float(value)) if value.is_integer():
            return constant(int(value))
    return tidy(formula)


def _literal(word: str) -> Formula:
    word = word.replace("'", "").lower()
    if match := re.fullmatch(r"(0x[\da-f]{1,32}|0b[01]{1,64}|[1-9]\d{0,19}|(0[0-7]{0,22}))[ulz]*", word):
        return constant(int(match[1], 8 if match[2] else 0))
    if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?[fl]?", word):
        return constant(float(word.rstrip("fl")))
    raise Unreadable


def _size_of(kind: Words) -> int:
    name = next((word for word in kind if word not in ("const", "std", "::", "unsigned", "signed")), "int")
    if "*" in kind:
        return 8
    if match := re.fullmatch(r"u?int(\d+)_t", name):
        return int(match[1]) // 8
    if match := re.fullmatch(rf"(?:__)?(?:nv_)?u?({'|'.join(_BYTES)})([234]?)", name):
        return _BYTES[match[1]] * int(match[2] or 1)
    raise Unreadable
