"""A kernel's launch in its file, and the values that the code around it gives to the names in it."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise

from tuner.init.survey.arithmetic import Unreadable, translate
from tuner.init.survey.formulas import Formula, call, constant, filled, names_in, value_of
from tuner.init.survey.outline import Declaration, Outline
from tuner.init.survey.tokens import Words, closing, inside, outermost, places, split, text_of

MAX_DEPTH, MAX_LOOKUPS, MAX_LAUNCHES = 16, 5000, 16
_ALLOCATORS = {"cudaMalloc", "cudaMallocManaged", "cudaMallocAsync", "cuMemAlloc_v2"}
_DEVICE = {"multiProcessorCount": ast.Name("device.sm_count"), "maxThreadsPerBlock": constant(1024)}
_DEVICE |= {"warpSize": constant(32)}
_CEIL_DIV = re.compile(r"i?(ceil_?div\w*|div_?(up|ceil)\w*|cdiv)", re.IGNORECASE)


class HostCode:
    """A variable that has a constant value, or none that can be found, stays a name: `$` and its own."""

    def __init__(self, outline: Outline, marks: Mapping[str, str], kept: Collection[str] = ()) -> None:
        self.outline, self.marks, self.kept, self.lookups = outline, marks, kept, 0
        self.values: dict[str, Formula | None] = {}
        self.globals: set[str] = set()
        self.labels: dict[str, str] = {}
        """The variable that a call's unknown result was put in."""
        self.dim3 = {name for d in outline.declarations for name in _declared_dim3(d.words)}

    def named(self, name: str, value: Formula | None) -> Formula:
        name = f"${name}"
        while value and (other := self.values.get(name)) and ast.dump(other) != ast.dump(value):
            name += "_"
        self.values[name] = value or self.values.get(name)
        return ast.Name(name)

    def launch_of(self, kernel: Declaration) -> "Launch | None":
        """Where the file chooses among a template's instances, the one that has the size of the block."""

        def value(formula: Formula | None) -> object:
            return formula and value_of(self.known(formula))

        def fits_block(launch: Launch) -> bool:
            threads = value(Text([*launch.sizes, [], []][1], launch.site).axes()[0])
            return bool(threads) and threads in (
                value(Text(w, launch.site).formula()) for w in launch.template
            )

        launches = list(islice(self._launches(kernel), MAX_LAUNCHES))
        # The others may be those of an overload.
        launches = [one for one in launches if len(one.arguments) == len(kernel.parameters or [])] or launches
        return next(filter(fits_block, launches), launches[0]) if launches else None

    def known(self, formula: Formula) -> Formula:
        """With the values of the variables that have one."""
        return filled(formula, {name: value for name, value in self.values.items() if value})

    def _launches(self, kernel: Declaration) -> Iterator["Launch"]:
        for function, at in self.mentions(kernel):
            words, end, template = function.words, at + 1, []
            if words[end] == "<":
                template, end = inside(words, end), closing(words, end) + 1
            site = Site(self, function, at)
            if words[end : end + 1] == ["<<<"]:
                stop = next(places(words[end:], ">", ">", ">", "("), 0) + end
                yield Launch(site, template, split(words[end + 1 : stop]), inside(words, stop + 3))
            for start in places(words[:at], "cudaLaunchCooperativeKernel", "("):
                if at < closing(words, start + 1) and len(given := inside(words, start + 1)) > 3:
                    listed = next(places(words, given[3][-1], "["), 0)
                    items = (
                        inside(words, words.index("{", listed)) if listed and "{" in words[listed:] else []
                    )
                    yield Launch(site, template, [*given[1:3], *given[4:5]], [item[-1:] for item in items])

    def mentions(self, function: Declaration) -> Iterator[tuple[Declaration, int]]:
        """In the bodies of other functions."""
        for other in self.outline.declarations:
            if other.body and other is not function:
                yield from (
                    (other, at) for at in places(other.words[:-1], function.names[0]) if at > other.body
                )

    def copied_to(self, symbol: str) -> "Text | None":
        for function in self.outline.declarations:
            for at in places(function.words, "cudaMemcpyToSymbol", "(", symbol, ",", "&"):
                return Text(inside(function.words, at + 1)[1][1:], Site(self, function, at))
        return None


@dataclass(frozen=True)
class Text:
    """An expression, and where it stands."""

    words: Words
    site: "Site"

    def formula(self) -> Formula | None:
        with suppress(Unreadable, RecursionError):
            return translate(self.words, self.site)
        return None

    def member(self, name: str, index: int) -> "Text":
        """Of a struct or a vector."""
        words, last = self.words, [0, *outermost(self.words)][-1]
        if words and words[last] in ("(", "{") and (words[last] == "{" or re.match("dim3|make_", words[0])):
            items = inside(words, last)
            designated = [item[3:] for item in items if list(item[:3]) == [".", name, "="]]
            return Text([*designated, *items[index:], ["1"]][0], self.site)
        return Text([*words, ".", name], self.site)

    def axes(self) -> list[Formula | None]:
        """Of a grid or a block, which may be a plain number."""
        if self.words[:1] in (["dim3"], ["{"]) or (self.words and self.words[-1] in self.site.code.dim3):
            return [self.member(axis, index).formula() for index, axis in enumerate("xyz")]
        return [self.formula(), constant(1), constant(1)]

    def allocated_bytes(self) -> Formula | None:
        """For a pointer."""
        words, site = self.words, self.site
        if words and words[0] == "(":  # A cast.
            words = words[closing(words, 0) + 1 :]
        for at in reversed(range(site.at) if words else ()):
            if site.words[at] in _ALLOCATORS and site.words[at + 1] == "(":
                target, *sizes = inside(site.words, at + 1) or [[]]
                if sizes and f" & {' '.join(words)} " in f" {' '.join(target)} ":
                    return Text(sizes[0], replace(site, at=at)).formula()
        earlier = next(site.definitions(words), None) if words else None
        return earlier.allocated_bytes() if earlier else None


@dataclass(frozen=True)
class Site:
    """A place in a function."""

    code: HostCode
    function: Declaration
    at: int
    depth: int = 0
    caller: "tuple[Site, list[Words], list[Words]] | None" = None
    """Where it is called, with the template's arguments and its own. By default, the file's first call."""

    @property
    def words(self) -> Words:
        return self.function.words

    def number(self, word: str) -> Formula | None:
        return ast.Name(self.code.marks[word]) if word in self.code.marks else None

    def variable(self, words: Words) -> Formula:
        name = "".join(words).rpartition("::")[2]
        if name in self.code.kept:
            return ast.Name(name)
        if words[-1] in _DEVICE:
            return _DEVICE[words[-1]]
        if any(places(self.words, "&", name, ",", "cudaDevAttrMultiProcessorCount")):
            return _DEVICE["multiProcessorCount"]
        fallback = None
        for text in self.definitions(re.split(r"(\.)", name)):
            if (formula := text.formula()) is None:
                continue
            if isinstance(formula, ast.Name) and self.code.values.get(formula.id, True) is None:
                if "(" in formula.id:
                    self.code.labels.setdefault(formula.id, name)
                fallback = fallback or formula  # An earlier assignment may give the default.
            elif names_in(formula):
                return formula
            elif value_of(formula) or "." in name or not any(places(self.words, "&", name)):
                found = self.code.named(name, formula)
                self.code.globals.update(names_in(found) * (text.site.function.parameters is None))
                return found
        is_unset_axis = words[0] in self.code.dim3 and words[-1] in ("y", "z")
        return fallback or (constant(1) if is_unset_axis else self.code.named(name, None))

    def result(self, function: str, arguments: list[Words], words: Words) -> Formula:
        if _CEIL_DIV.fullmatch(function) and len(arguments) == 2:
            return call("ceil_div", *(translate(argument, self) for argument in arguments))
        for known in self.code.outline.by_name.get(function, []) if self.depth < MAX_DEPTH else ():
            if known.body and known.words.count("return") == 1 and not {"for", "while"} & set(known.words):
                at = known.words.index("return")
                return translate(
                    _value(known.words, at + 1),
                    Site(self.code, known, at, self.depth + 1, (self, [], arguments)),
                )
        return self.code.named(text_of(words), None)

    def type_named(self, words: Words) -> Words:
        """With a template's parameter or an alias replaced by what it stands for."""
        if len(words) != 1 or self.depth > MAX_DEPTH:
            return words
        for alias in (d.words for d in self.code.outline.by_name.get(words[0], [])):
            if alias[0] in ("typedef", "using"):
                meaning = alias[1:-2] if alias[0] == "typedef" else alias[3:-1]
                return replace(self, depth=self.depth + 1).type_named(meaning)
        text = next(self.definitions(words), None)
        return text.site.type_named(text.words) if text else words

    def definitions(self, path: Words) -> Iterator[Text]:
        """What a variable, or a member of one, was set to before this place; the latest first."""
        self.code.lookups += 1
        if self.depth > MAX_DEPTH or self.code.lookups > MAX_LOOKUPS:
            return
        name, words = path[0], self.words
        for at in reversed(range(max(self.function.body, 1), self.at)):
            if words[at] != name or words[at - 1] in (".", "->"):
                continue
            site = replace(self, at=at, depth=self.depth + 1)
            if list(words[at : at + len(path) + 1]) == [*path, "="]:
                yield Text(_value(words, at + len(path) + 1), site)
            elif words[at + 1] == "=":
                yield from self._members(Text(_value(words, at + 2), site), path)
            elif words[at + 1] in ("(", "{") and (words[at - 1].isidentifier() or name in self.code.dim3):
                yield from self._members(
                    Text(["{", *words[at + 2 : closing(words, at + 1)], "}"], site), path
                )
        declared = (self.function.template, self.function.parameters or [])
        for side, parameters in enumerate(declared):
            for index, parameter in enumerate(parameters):
                if parameter.name == name:
                    site, *given = self.caller or self._first_call() or (self, [], [])
                    value = [*given[side][index:], parameter.default][0]
                    yield from (
                        self._members(Text(value, replace(site, depth=self.depth + 1)), path) if value else ()
                    )
                    return
        for other in (
            self.code.outline.by_name.get(name, []) if self.function.body or self.at < len(words) else ()
        ):
            if other.parameters is None or other.words[0] == "dim3":
                yield from Site(
                    self.code, replace(other, parameters=None), len(other.words), self.depth + 1
                ).definitions(path)

    def _members(self, text: Text, path: Words) -> Iterator[Text]:
        for member in path[2::2]:
            is_plain = path[0] in self.code.dim3 and text.words[:1] not in (["dim3"], ["{"])
            if is_plain and text.words and text.words[-1] not in self.code.dim3:
                text = text if member == "x" else Text(["1"], self)
            elif member in ("x", "y", "z", "w") or "." in text.words or text.words[-1:] != ["}"]:
                text = text.member(member, max("xyzw".find(member), 0))
            else:
                # A struct's braces give its members in the order of their declaration.
                owners = (
                    d.words
                    for d in self.code.outline.declarations
                    if d.words[0] in ("struct", "typedef", "template")
                )
                lists = (
                    [w for w, after in pairwise(o) if after in (";", ",") and w.isidentifier()]
                    for o in owners
                )
                if not (order := next((names for names in lists if member in names), None)):
                    return
                text = text.member(member, order.index(member))
        yield text

    def _first_call(self) -> "tuple[Site, list[Words], list[Words]] | None":
        for function, at in self.code.mentions(self.function) if self.function.names else ():
            words, end, template = function.words, at + 1, []
            if words[end] == "<":
                template, end = inside(words, end), closing(words, end) + 1
            if words[end : end + 1] == ["("]:
                return Site(self.code, function, at), template, inside(words, end)
        return None


@dataclass(frozen=True)
class Launch:
    site: Site
    template: list[Words]
    sizes: list[Words]
    """The grid, the block and perhaps the shared bytes."""
    arguments: list[Words]


def _value(words: Words, start: int) -> Words:
    ends = (at for at in outermost(words, start) if words[at] in (";", ",", ")", "}"))
    return words[start : next(ends, len(words))]


def _declared_dim3(words: Words) -> Iterator[str]:
    for at in places(words, "dim3"):
        if words[at - 1] == "=":
            yield words[at - 2]
        elif words[at + 1 : at + 2] != ["("]:
            end = next((i for i in outermost(words, at) if words[i] in (";", ")")), len(words))
            items = (
                [word for word in item if word not in ("&", "const")] for item in split(words[at + 1 : end])
            )
            yield from (item[0] for item in items if item)
