"""Parameter values, and configurations of them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Value = bool | int | float | str
Workload = Mapping[str, Value]

ABSENT = "-"
"""In a table, the value of a parameter that a configuration lacks."""
IDENTIFIER = r"[A-Za-z_][A-Za-z0-9_]*"
_INTEGER = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[+-]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][+-]?[0-9]+)?")


class Configuration(dict[str, Value]):
    """A value for each parameter that exists in it, by name. It is hashable, so never change one."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def parse_value(text: str) -> Value:
    """A word of a conf or a cell of a table: a number, a truth value, or else the text itself."""
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
        return float(text)
    return {"true": True, "false": False}.get(text.casefold(), text)


def value_like(text: str, examples: list[Value]) -> Value:
    """Reads `text` as a value of the examples' type, or raises ValueError with what was expected.

    Text ends up in a macro, so one that the spec does not list must be a plain name. That keeps a conf or
    a CSV from carrying code.
    """
    listed = [example for example in examples if show(example) == text]
    listed = listed or [example for example in examples if show(example).casefold() == text.casefold()]
    if listed:
        return listed[0]
    value, types = parse_value(text), {type(example) for example in examples}
    if types == {bool}:
        if value not in (0, 1):
            raise ValueError("true or false")
        return bool(value)
    if types == {int}:
        if isinstance(value, bool | str) or value != int(value) or abs(value) >= 2**63:
            raise ValueError("a whole number")
        return int(value)
    if types and types <= {int, float}:
        if isinstance(value, bool | str):
            raise ValueError("a number")
        return float(value)
    if isinstance(value, str) and not re.fullmatch(rf"{IDENTIFIER}(::{IDENTIFIER})*", value):
        raise ValueError("a number or a plain name")
    return value


def show(value: Any) -> str:
    if value is None:
        return ABSENT
    return str(value).lower() if isinstance(value, bool) else str(value)


def show_all(values: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={show(value)}" for name, value in values.items())


def first_few(names: Sequence[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    text = "; ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def in_order(values: Iterable[Any]) -> list[Any]:
    """The distinct ones: numbers, then text, then None."""
    return sorted(set(values), key=lambda value: (value is None, isinstance(value, str), value))


def names_in(configurations: Iterable[Mapping[str, Value]]) -> list[str]:
    """Every parameter that any of them has."""
    return list(dict.fromkeys(name for names in dict.fromkeys(map(tuple, configurations)) for name in names))


def varying_in(workloads: Sequence[Workload]) -> list[str]:
    """The variables that do not have one value in them all."""
    return [name for name in names_in(workloads) if len({w.get(name) for w in workloads}) > 1]


def macro_text(value: Value) -> str:
    return str(int(value)) if isinstance(value, bool) else str(value)
