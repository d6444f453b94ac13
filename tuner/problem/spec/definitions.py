"""Finds the constants that C or C++ source gives a literal value, and writes other values in their place."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from tuner.records.values import IDENTIFIER, Value

_NOT_CODE = re.compile(
    r"""//(?:\\\r?\n|[^\n])*|/\*.*?(?:\*/|\Z)|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n])*'""",
    re.DOTALL,
)
_LITERAL = (
    r"(?P<value>true|false|-?(?:0[xX][0-9a-fA-F']+|(?:\d[\d']*\.?\d*|\.\d+)(?:[eE][-+]?\d+)?))[uUlLfF]{0,3}"
)
_MACRO = re.compile(
    rf"(?:^|\xbf)[ \t]*#[ \t]*define[ \t]+(?P<name>{IDENTIFIER})[ \t]+\(?[ \t]*{_LITERAL}[ \t]*\)?[ \t]*\r?$",
    re.MULTILINE,
)
_DECLARATION = re.compile(
    r"\b(?:const|constexpr)\b[\w\s:]{1,200}(?:[={(][^;]{1,2000})?;|\benum\b[\w\s:]{0,200}\{[^{}]*\}"
)
_DECLARATOR = re.compile(rf"(?P<name>{IDENTIFIER})\s*(?:=\s*\(?|[{{(])\s*{_LITERAL}\s*[)}}]?\s*[,;}}]")


@dataclass(frozen=True)
class Definition:
    """A `#define`, a `const`, a `constexpr` or an enumerator. `start` and `end` enclose its digits."""

    name: str
    value: Value
    start: int
    end: int
    line: int


def code_of(data: bytes) -> str:
    """One character for each byte, with spaces in the place of comments and strings."""
    return _NOT_CODE.sub(lambda match: re.sub(r"[^\r\n]", " ", match[0]), data.decode("latin-1"))


def definitions_in(data: bytes) -> list[Definition]:
    code = code_of(data)
    matches = {match.start("value"): match for match in [*_MACRO.finditer(code), *_declarators(code)]}
    found = []
    line = 1
    counted = 0
    for start, match in sorted(matches.items()):
        line += code.count("\n", counted, start)
        counted = start
        found.append(Definition(match["name"], _value_of(match["value"]), start, match.end("value"), line))
    return found


def _declarators(code: str) -> Iterator[re.Match[str]]:
    """Each that follows the type or a comma outside all brackets: `B = 2` in `const int A = f(1), B = 2;`."""
    position = 0
    while declaration := _DECLARATION.search(code, position):
        text = declaration[0]
        is_enum = text.startswith("enum")
        position = declaration.start() + 1  # What seemed one may be a function with constants inside.
        if code[max(position - 200, 0) : position - 1].rstrip().endswith(("(", ",", "<")):
            continue  # A parameter's default.
        for match in _DECLARATOR.finditer(code, *declaration.span()):
            before = code[declaration.start() : match.start()]
            depth = sum(map(before.count, "([{")) - sum(map(before.count, ")]}"))
            is_first = re.fullmatch(r"[\w\s:]*\{?\s*" if is_enum else r"[\w\s:]*\s", before)
            if depth == is_enum and (is_first or before.rstrip().endswith(",")):
                yield match


def _value_of(text: str) -> Value:
    text = text.replace("'", "").lower()
    if text in ("true", "false"):
        return text == "true"
    if "x" in text:
        return int(text, 16)
    if re.fullmatch(r"-?0[0-7]+", text):
        return int(text, 8)
    return int(text) if re.fullmatch(r"-?\d+", text) else float(text)


def rewritten(data: bytes, definitions: Iterable[Definition], values: Mapping[str, Value]) -> bytes:
    """Only the digits of the values that differ are changed."""
    for definition in sorted(definitions, key=lambda definition: -definition.start):
        value = values.get(definition.name, definition.value)
        if value != definition.value:
            data = (
                data[: definition.start] + _literal(value, definition.value).encode() + data[definition.end :]
            )
    return data


def _literal(value: Value, old: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower() if isinstance(old, bool) else str(int(value))
    return str(float(value) if isinstance(old, float) else value)
