"""The declarations of a preprocessed file. The preprocessor has settled macros, includes and #if by then."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from tuner.init.survey.tokens import Words, closing, inside, outermost

_ATTRIBUTES = {"__attribute__", "alignas", "__declspec"}
_RECORDS = {"struct", "class", "union", "enum"}
_TYPE_WORDS = {"int", "unsigned", "long", "short", "char", "float", "double", "bool", "const", "void"}
_TYPE_WORDS |= {"__restrict__", "__restrict", "typename", "class"}
Place = tuple[str, int]
"""A file and a line."""


@dataclass(frozen=True)
class Parameter:
    """Of a function or a template."""

    name: str
    kind: Words
    default: Words

    @property
    def is_type(self) -> bool:
        return bool({"typename", "class", "template"} & set(self.kind[:1])) and "::" not in self.kind


@dataclass(eq=False)
class Declaration:
    words: Words
    namespace: tuple[str, ...]
    first: Place
    last: Place
    has_c_linkage: bool
    names: list[str] = field(default_factory=list)
    attributes: dict[str, list[Words]] = field(default_factory=dict)
    template: list[Parameter] = field(default_factory=list)
    parameters: list[Parameter] | None = None
    """None for what is no function."""
    body: int = 0
    """Where a function's body starts among the words, if it has one."""

    @property
    def name(self) -> str:
        return "::".join([*self.namespace, *self.names[:1]])

    @property
    def is_kernel(self) -> bool:
        return bool(self.attributes.keys() & {"global", "tile_global"})

    @property
    def is_specialisation(self) -> bool:
        return self.words[:3] == ["template", "<", ">"]

    @property
    def is_host_function(self) -> bool:
        on_device = self.attributes.keys() & {"global", "tile_global", "device", "tile"}
        return self.parameters is not None and not on_device and "constexpr" not in self.words


class Outline:
    def __init__(self, words: list[str], where: list[Place]) -> None:
        self.declarations = list(_declarations(words, where))

    @cached_property
    def by_name(self) -> dict[str, list[Declaration]]:
        found = defaultdict(list)
        for declaration in self.declarations:
            for name in declaration.names:
                found[name].append(declaration)
        return dict(found)

    def kernels(self) -> list[Declaration]:
        """Without GPU kernels, the functions that a host spec could name."""
        defined = [d for d in self.declarations if d.body]
        plain = [d for d in defined if d.names != ["main"] and d.parameters and "operator" not in d.words]
        plain = [d for d in plain if "void" in d.words[: d.words.index(d.names[0])]]
        return [d for d in defined if d.is_kernel] or [d for d in plain if d.has_c_linkage] or plain

    def used_by(self, kernel: Declaration, template: Words = ()) -> list[Declaration]:
        """The kernel and all that it and its `template` arguments may refer to, going by names."""
        used, waiting, seen = {kernel}, [kernel.words, template], set(kernel.names)
        while waiting:
            for word in {"operator", *waiting.pop()} - seen:
                seen.add(word)
                for other in self.by_name.get(word, []):
                    if other not in used and not (
                        kernel.is_kernel and (other.is_host_function or other.is_kernel)
                    ):
                        used.add(other)
                        waiting.append(other.words)
        return [d for d in self.declarations if d in used]


def _declarations(words: list[str], where: list[Place]) -> Iterator[Declaration]:
    scopes: list[list[str]] = []
    at = 0
    while at < len(words):
        start = at = at + (words[at : at + 2] == ["inline", "namespace"])
        if words[at] in ("}", ";") or words[at].startswith("#"):
            scopes, at = scopes[: len(scopes) - (words[at] == "}")], at + 1
            continue
        while at < len(words) and words[at] != ";":
            if words[at] == "{" and (words[start] == "namespace" or words[start:at] == ["extern", '"C"']):
                scopes.append([word for word in words[start + 1 : at] if word != "::"])
                break
            if words[at] in ("(", "[", "{"):
                ends_function = words[at] == "{" and _is_function(words[start:at])
                at = closing(words, at)
                if ends_function:
                    break
            at += 1
        at = min(at, len(words) - 1)
        if words[at] != "{":
            outer = [name for scope in scopes for name in scope]
            in_c = '"C"' in outer or '"C"' in words[start : start + 3]
            namespace = tuple(name for name in outer if name.isidentifier())
            yield _read(Declaration(words[start : at + 1], namespace, where[start], where[at], in_c))
        at += 1


def _bare(words: Words) -> list[int]:
    """The outermost places, without attributes and a template's head."""
    kept, skipped = [], -1
    for at in outermost(words):
        if words[at] in _ATTRIBUTES or words[at] in ("template", "decltype"):
            skipped = at + 1
        elif at != skipped:
            kept.append(at)
    return kept


def _is_function(head: Words) -> bool:
    bare = [head[at] for at in _bare(head)]
    return "operator" in bare or ("(" in bare and "=" not in bare[: bare.index("(")])


def _read(declaration: Declaration) -> Declaration:
    words = declaration.words
    for at in outermost(words):
        if words[at : at + 3] == ["__attribute__", "(", "("]:
            for item in filter(None, inside(words, at + 2)):
                declaration.attributes[item[0]] = inside(item, 1) if item[1:] else []
        elif words[at : at + 2] == ["template", "<"]:
            declaration.template = [_parameter(item) for item in inside(words, at + 1)]
    bare = _bare(words)
    outer = [words[at] for at in bare]
    head = outer[: outer.index("{")] if "{" in outer else outer
    if (
        "(" in head[1:]
        and "typedef" not in head
        and ("=" not in head[: head.index("(")] or "operator" in head)
    ):
        opening = head.index("(")
        names = [word for word in head[:opening] if word.isidentifier()]
        declaration.names = ["operator"] if "operator" in head else names[-1:] or ["operator"]
        items = inside(words, bare[opening])
        declaration.parameters = [_parameter(item) for item in items if list(item) != ["void"]]
        declaration.body = bare[len(head)] if "{" in outer else 0
        return declaration
    is_value = False
    for before, word, after in zip(["", *outer], outer, outer[1:], strict=False):
        is_value = word == "=" or (is_value and word != ",")
        if (
            word.isidentifier()
            and not is_value
            and (before in _RECORDS or after in (";", ",", "=", "[", "{"))
        ):
            declaration.names.append(word)
    if "enum" in head and "{" in outer:
        declaration.names += [item[0] for item in inside(words, bare[len(head)]) if item]
    return declaration


def _parameter(words: Words) -> Parameter:
    end = next((at for at in outermost(words) if words[at] == "="), len(words))
    head = [words[at] for at in outermost(words[:end]) if words[at] not in _ATTRIBUTES]
    named = [word for word in head if word.isidentifier()]
    if "(" in head and words[(opening := words.index("(")) + 1 : opening + 2] == ["*"]:
        named += [word for word in words[opening : closing(words, opening)] if word.isidentifier()]
    is_named = len([word for word in named if word != "const"]) > 1 and named[-1] not in _TYPE_WORDS
    name = named[-1] if is_named and head[-2:-1] != ["::"] else ""
    return Parameter(name, [word for word in words[:end] if word != name], words[end + 1 :])
