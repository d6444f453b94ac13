"""Which names a kernel and its launches depend on. It goes by names alone: the runs then judge them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import IntEnum

from tuner.records.values import IDENTIFIER

_NAME = re.compile(rf"(?<![\w.]){IDENTIFIER}")
_MACRO = re.compile(rf"^[ \t]*#[ \t]*define[ \t]+({IDENTIFIER})((?:\\\r?\n|.)*)", re.MULTILINE)
_CONSTANT = re.compile(rf"\b(?:const|constexpr|using)\b[\w\s:]{{0,100}}?\b({IDENTIFIER})\s*=([^;]{{1,500}});")
_TYPE = re.compile(rf"\b(?:struct|class)\s+({IDENTIFIER})[^;{{}}()]{{0,200}}\{{")
_CALLED = re.compile(rf"\b({IDENTIFIER})\s*\(")
_BODY = re.compile(r"\s*(?:const\s*|noexcept\s*)*\{")
_LAUNCH = re.compile(rf"\b({IDENTIFIER})\s*(<[^;<]{{0,500}}?>)?\s*<<<([^;]*?)>>>([^;]*)")
_LAUNCH_CALL = re.compile(r"\bcudaLaunch(?:Cooperative)?Kernel\s*\(([^;]*)")
_SHAPES = re.compile(r"__shared__[^;]*|#\s*pragma\s+unroll.*|__launch_bounds__\s*\([^{;]*?\)")
_NO_FUNCTIONS = {"if", "for", "while", "switch", "catch", "constexpr", "__launch_bounds__"}


class Use(IntEnum):
    """How a kernel uses a name. The lower, the likelier it is a knob and no part of the problem."""

    SHAPE = 0
    """For its block, its shared memory, its unrolling or its template arguments."""
    INSIDE = 1
    GRID = 2
    ARGUMENT = 3


class Sources:
    """The code of a project's files, without comments and strings."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._functions: dict[str, list[str]] = defaultdict(list)
        self._values: dict[str, set[str]] = defaultdict(set)
        """What a macro or a constant is computed from."""
        self._types: dict[str, list[str]] = defaultdict(list)
        self._kernels: set[str] = set()
        for text in texts:
            for name, value in [*_MACRO.findall(text), *_CONSTANT.findall(text)]:
                self._values[name].update(_NAME.findall(value))
            partners = _partners(text)
            for match in _TYPE.finditer(text):
                self._types[match[1]].append(text[match.start() : partners.get(match.end() - 1, match.end())])
            for name, code in _functions(text, partners):
                self._functions[name].append(code)
                if "__global__" in code:
                    self._kernels.add(name)

    def has_kernel(self, name: str) -> bool:
        return name in self._kernels

    def uses(self, kernel: str) -> dict[str, Use]:
        found: dict[Use, set[str]] = defaultdict(set)
        for code in self._reached_from(kernel):
            found[Use.INSIDE].update(_NAME.findall(code))
            found[Use.SHAPE].update(_NAME.findall(" ".join(_SHAPES.findall(code))))
        for function, parts in self._launches_of(kernel):
            for use, text in parts.items():
                found[use].update(_computed_from(text, function))
        uses: dict[str, Use] = {}
        for use in Use:
            for name in self._with_values(found[use]):
                uses.setdefault(name, use)
        return uses

    def _reached_from(self, kernel: str) -> Iterator[str]:
        seen = {kernel}
        waiting = [kernel]
        while waiting:
            name = waiting.pop()
            on_gpu = [
                code for code in self._functions.get(name, []) if re.search("__(?:global|device)__", code)
            ]
            for code in [*on_gpu, *self._types.get(name, [])]:
                yield code
                new = self._with_values(_NAME.findall(code)) - seen
                seen |= new
                waiting += new

    def _launches_of(self, kernel: str) -> Iterator[tuple[str, dict[Use, str]]]:
        """Each with the function that it is in. A launch through a pointer may be of any kernel."""
        for function in (code for codes in self._functions.values() for code in codes):
            for name, template, configuration, arguments in _LAUNCH.findall(function):
                if name == kernel or name not in self._kernels:
                    grid, *block = _split(configuration)
                    yield (
                        function,
                        {Use.SHAPE: " ".join([template, *block]), Use.GRID: grid, Use.ARGUMENT: arguments},
                    )
            for arguments in _LAUNCH_CALL.findall(function) if kernel in function else ():
                parts = _split(arguments)
                yield (
                    function,
                    {Use.SHAPE: " ".join([*parts[:1], *parts[2:3]]), Use.GRID: " ".join(parts[1:2])},
                )

    def _with_values(self, names: Iterable[str]) -> set[str]:
        found = set(names)
        waiting = list(found)
        while waiting:
            new = self._values.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found


def _partners(text: str) -> dict[int, int]:
    """For each opening bracket, the position after the one that closes it."""
    partners = {}
    opened: dict[str, list[int]] = {")": [], "}": []}
    for match in re.finditer(r"[(){}]", text):
        if match[0] in "({":
            opened[")" if match[0] == "(" else "}"].append(match.start())
        elif opened[match[0]]:
            partners[opened[match[0]].pop()] = match.end()
    return partners


def _functions(text: str, partners: dict[int, int]) -> Iterator[tuple[str, str]]:
    """Each one's name, and its code from the end of what comes before it."""
    for match in _CALLED.finditer(text):
        body = _BODY.match(text, partners.get(match.end() - 1, len(text)))
        if body and match[1] not in _NO_FUNCTIONS:
            start = max(text.rfind(mark, max(match.start() - 500, 0), match.start()) for mark in ";{}")
            head = re.sub(r"(?m)^[ \t]*#.*", "", text[max(start + 1, match.start() - 500) : match.start()])
            yield match[1], head + text[match.start() : partners.get(body.end() - 1, len(text))]


def _split(text: str) -> list[str]:
    """At the commas outside all brackets."""
    parts = [""]
    depth = 0
    for letter in text:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and not depth:
            parts.append("")
        else:
            parts[-1] += letter
    return parts


def _computed_from(text: str, function: str) -> set[str]:
    """Its names, and those from which the function's variables among them get their values."""
    found = set(_NAME.findall(text))
    waiting = list(found)
    while waiting:
        name = waiting.pop()
        assigned = rf"\b{name}(?:\.[xyz])?\s*[-+*/]?=(?!=)([^;]*)|\bdim3\b[^;]*?\b{name}\s*([({{][^;]*)"
        values = " ".join(_split(plain or built)[0] for plain, built in re.findall(assigned, function))
        new = set(_NAME.findall(values)) - found
        found |= new
        waiting += new
    return found
