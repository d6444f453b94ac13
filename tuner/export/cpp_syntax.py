"""Names, values and expressions in C++. The functions that expressions become are in numbers.hpp."""

import ast
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path

from tuner.problem.expressions import Expression
from tuner.records.values import Value, show
from tuner.system.errors import InputError

_RESERVED = re.compile(
    "alignas|alignof|and|and_eq|asm|auto|bitand|bitor|bool|break|case|catch|char|char8_t|char16_t|char32_t|"
    "class|co_await|co_return|co_yield|compl|concept|const|const_cast|consteval|constexpr|constinit|continue|"
    "contract_assert|decltype|default|delete|do|double|dynamic_cast|else|enum|explicit|export|extern|false|"
    "float|for|friend|goto|if|inline|int|long|mutable|namespace|new|noexcept|not|not_eq|nullptr|operator|or|"
    "or_eq|private|protected|public|register|reinterpret_cast|requires|return|short|signed|sizeof|static|"
    "static_assert|static_cast|struct|switch|template|this|thread_local|throw|true|try|typedef|typeid|"
    "typename|union|unsigned|using|virtual|void|volatile|wchar_t|while|xor|xor_eq|"
    # Compilers' own keywords, and macros that have no arguments.
    "typeof|linux|unix|i386|errno|stdin|stdout|stderr|math_errhandling|"
    # The generated code's own names.
    "entry|vs_baseline|ok|steps|stream|workload|policy|plan|select|run|error|arguments|detail|p|"
    "exchange|find_arch|arch_|textures_|workspaces_|size_t"
)
_FUNCTIONS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide",
    ast.FloorDiv: "floor_divide", ast.Mod: "modulo",
    ast.Pow: "power", ast.LShift: "shift_left", ast.RShift: "shift_right",
    ast.BitAnd: "bits_and", ast.BitOr: "bits_or", ast.BitXor: "bits_xor", ast.And: "both", ast.Or: "either",
    ast.Not: "is_not", ast.USub: "negative", ast.UAdd: "positive", ast.Eq: "equals", ast.NotEq: "differs",
    ast.Lt: "less", ast.LtE: "at_most", ast.Gt: "greater", ast.GtE: "at_least",
}  # fmt: skip


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """In lower case, since a parameter's own name is a macro wherever the kernel is compiled."""
    chosen: dict[str, str] = {}
    for name in names:
        identifier = name.lower().replace(".", "_")
        identifier = "v" * identifier.startswith("__") + identifier  # Such names are the compiler's.
        while _RESERVED.fullmatch(identifier) or identifier in chosen.values():
            identifier += "_"
        chosen[name] = identifier
    return chosen


def template(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


def braces(*items: object) -> str:
    return "{" + ", ".join(map(str, items)) + "}"


def scalar_type(dtype: str) -> str:
    """A float of 16 bits is held as a float until it is passed."""
    other = "float" if "float" in dtype else f"std::{dtype}_t"
    return {"float64": "double", "bool": "bool"}.get(dtype, other)


def type_of(values: Sequence[Value], whole: str) -> str:
    if any(isinstance(value, str) for value in values):
        return "std::string_view"
    if all(isinstance(value, bool) for value in values):
        return "bool"
    if any(isinstance(value, float) for value in values):
        return "double"
    return whole if all(abs(int(value)) < 2**31 for value in values) else "std::int64_t"


def literal(value: Value, kind: str = "") -> str:
    if isinstance(value, str) or kind == "std::string_view":
        escaped = re.sub(rb"[^\w .,:<>*+=-]", lambda match: b"\\%03o" % match[0][0], show(value).encode())
        return f'"{escaped.decode()}"'
    return show(value)


def translate(expression: Expression, places: Mapping[str, str]) -> str:
    """`places` gives the C++ for each name."""

    def call(function: str, *operands: ast.expr) -> str:
        parts = [visit(operand) for operand in operands]
        return reduce(lambda left, right: _called(function, left, right), parts)

    def visit(node: ast.expr) -> str:
        match node:
            case ast.Name(id=name):
                return f"number({places.get(name, name)})"
            case ast.Constant(value=str(text)):
                return f"number(std::string_view{{{literal(text)}}})"
            case ast.Constant(value=math.inf):
                return "number(HUGE_VAL)"
            case ast.Constant(value=bool() | float() as value):
                return f"number({literal(value)})"
            case ast.Constant(value=int(value)) if value < 2**63:
                return f"number(std::int64_t{{{value}}})"
            case ast.UnaryOp(op=op, operand=operand):
                return f"{_FUNCTIONS[type(op)]}({visit(operand)})"
            case (
                ast.BinOp(left=left, op=op, right=right)
                | ast.Compare(left=left, ops=[op], comparators=[right])
            ):
                return call(_FUNCTIONS[type(op)], left, right)
            case ast.BoolOp(op=op, values=values):
                return call(_FUNCTIONS[type(op)], *values)
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return _called("pick", visit(test), visit(body), visit(orelse))
            case ast.Call(func=ast.Name(id="abs" | "int" as name), args=[operand]):
                return f"{name}_({visit(operand)})"
            case ast.Call(func=ast.Name(id=name), args=operands) if name not in ("sqrt", "log2"):
                return call(f"{name}_", *operands)
        raise InputError(f"{expression.where}: '{ast.unparse(node)}' cannot be evaluated in constexpr C++17")

    return visit(expression.tree)


def _called(function: str, *operands: str) -> str:
    """With -Wall, GCC remarks on every line of more than 4,096 characters."""
    separator = ", " if sum(map(len, operands)) < 400 else ",\n      "
    return f"{function}({separator.join(operands)})"
