"""The declarations of a preprocessed file. The preprocessor has settled macros, includes and #if by then."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tuner.init.survey.tokens import Tokens, closing, find_outermost, items_inside, outermost

_ATTRIBUTES = {"__attribute__", "alignas", "__declspec"}
_RECORDS = {"struct", "class", "union", "enum"}
_TYPE_KEYWORDS = {"int", "unsigned", "long", "short", "char", "float", "double", "bool", "const", "void"}
_TYPE_KEYWORDS |= {"__restrict__", "__restrict", "typename", "class"}


class SourceLine(NamedTuple):
    """A line of a source file, counted from 1."""

    file: str
    line: int


NO_LINE = SourceLine("", 0)


@dataclass(frozen=True)
class DeclaredParameter:
    """A parameter of a C++ function or template. An unnamed one has an empty name."""

    name: str
    type_tokens: Tokens
    default: Tokens

    @property
    def is_type(self) -> bool:
        """Whether it stands for a type, as `typename T` does and `typename T::Index n` does not."""
        has_keyword = any(token in ("typename", "class", "template") for token in self.type_tokens[:1])
        return has_keyword and "::" not in self.type_tokens


@dataclass(eq=False)
class Declaration:
    """A function, type, variable or `using` at the top level of a file or a namespace."""

    tokens: Tokens
    namespace: tuple[str, ...]
    first: SourceLine
    last: SourceLine
    has_c_linkage: bool
    names: list[str] = field(default_factory=list)
    """All that it declares: `int a, b;` and an enum have several."""
    attributes: dict[str, list[Tokens]] = field(default_factory=dict)
    """The arguments of each `__attribute__`. The preprocessor turns `__global__` into the one `global`."""
    template: list[DeclaredParameter] = field(default_factory=list)
    parameters: list[DeclaredParameter] | None = None
    """None unless it is a function."""
    body_start: int = 0
    """The index of the token that opens a function's body; 0 if it has none."""

    @property
    def name(self) -> str:
        return "::".join([*self.namespace, *self.names[:1]])

    @property
    def has_body(self) -> bool:
        return self.body_start > 0

    @property
    def is_kernel(self) -> bool:
        return bool(self.attributes.keys() & {"global", "tile_global"})

    @property
    def is_specialisation(self) -> bool:
        return self.tokens[:3] == ["template", "<", ">"]

    @property
    def is_host_function(self) -> bool:
        on_device = self.attributes.keys() & {"global", "tile_global", "device", "tile"}
        return self.parameters is not None and not on_device and "constexpr" not in self.tokens


class Outline:
    """The top-level declarations of a file, found from its tokens and the line of each."""

    def __init__(self, tokens: list[str], lines: list[SourceLine]) -> None:
        self.declarations = list(_declarations(tokens, lines))

    @cached_property
    def by_name(self) -> dict[str, list[Declaration]]:
        found = defaultdict(list)
        for declaration in self.declarations:
            for name in declaration.names:
                found[name].append(declaration)
        return dict(found)

    def kernels(self) -> list[Declaration]:
        """The GPU kernels or, if there are none, the functions that a host spec could name."""
        defined = [d for d in self.declarations if d.has_body]
        gpu_kernels = [d for d in defined if d.is_kernel]
        host_kernels = [d for d in defined if _could_be_host_kernel(d)]
        with_c_linkage = [d for d in host_kernels if d.has_c_linkage]
        return gpu_kernels or with_c_linkage or host_kernels

    def used_by(self, kernel: Declaration, template: Tokens = ()) -> list[Declaration]:
        """The kernel and all that it and its `template` arguments may refer to, going by names."""
        used = {kernel}
        waiting = [kernel.tokens, template]
        seen = set(kernel.names)
        while waiting:
            # An operator is used without being named, so all of them count.
            for token in {"operator", *waiting.pop()} - seen:
                seen.add(token)
                for other in self.by_name.get(token, []):
                    is_out_of_reach = kernel.is_kernel and (other.is_host_function or other.is_kernel)
                    if other not in used and not is_out_of_reach:
                        used.add(other)
                        waiting.append(other.tokens)
        return [d for d in self.declarations if d in used]

    def tokens_used_by(self, kernel: Declaration, template: Tokens = ()) -> list[str]:
        """The tokens of all the declarations that `used_by` finds."""
        return [token for declaration in self.used_by(kernel, template) for token in declaration.tokens]


def _could_be_host_kernel(function: Declaration) -> bool:
    if function.names == ["main"] or not function.parameters or "operator" in function.tokens:
        return False
    before_name = function.tokens[: function.tokens.index(function.names[0])]
    return "void" in before_name


def _declarations(tokens: list[str], lines: list[SourceLine]) -> Iterator[Declaration]:
    scopes: list[list[str]] = []  # The open namespaces and `extern "C"` blocks.
    at = 0
    while at < len(tokens):
        if tokens[at : at + 2] == ["inline", "namespace"]:
            at += 1
        if tokens[at] == "}" and scopes:
            scopes.pop()
        if tokens[at] in ("}", ";") or tokens[at].startswith("#"):
            at += 1
            continue
        start = at
        while at < len(tokens) and tokens[at] != ";":
            if tokens[at] == "{" and (tokens[start] == "namespace" or tokens[start:at] == ["extern", '"C"']):
                scopes.append([token for token in tokens[start + 1 : at] if token != "::"])
                break
            if tokens[at] in ("(", "[", "{"):
                is_function_body = tokens[at] == "{" and _is_function(tokens[start:at])
                at = closing(tokens, at)
                if is_function_body:
                    break
            at += 1
        at = min(at, len(tokens) - 1)
        if tokens[at] != "{":
            enclosing = [name for scope in scopes for name in scope]
            has_c_linkage = '"C"' in enclosing or '"C"' in tokens[start : start + 3]
            namespace = tuple(name for name in enclosing if name.isidentifier())
            declaration = Declaration(
                tokens[start : at + 1], namespace, lines[start], lines[at], has_c_linkage
            )
            _read_attributes_and_template(declaration)
            _read_names_and_parameters(declaration)
            yield declaration
        at += 1


def _without_attributes(tokens: Tokens) -> list[int]:
    """The indices of the outermost tokens, but for attributes, `template <…>` and `decltype(…)`."""
    kept = []
    skipped_bracket = -1
    for at in outermost(tokens):
        if tokens[at] in _ATTRIBUTES or tokens[at] in ("template", "decltype"):
            skipped_bracket = at + 1
        elif at != skipped_bracket:
            kept.append(at)
    return kept


def _is_function(head: Tokens) -> bool:
    """Whether the tokens before a `{` are those of a function, and not of a type or an initializer."""
    outer = [head[at] for at in _without_attributes(head)]
    return "operator" in outer or ("(" in outer and "=" not in outer[: outer.index("(")])


def _read_attributes_and_template(declaration: Declaration) -> None:
    tokens = declaration.tokens
    for at in outermost(tokens):
        if tokens[at : at + 3] == ["__attribute__", "(", "("]:
            for item in filter(None, items_inside(tokens, at + 2)):
                declaration.attributes[item[0]] = items_inside(item, 1) if len(item) > 1 else []
        elif tokens[at : at + 2] == ["template", "<"]:
            declaration.template = [_parameter(item) for item in items_inside(tokens, at + 1)]


def _read_names_and_parameters(declaration: Declaration) -> None:
    tokens = declaration.tokens
    indices = _without_attributes(tokens)
    outer = [tokens[at] for at in indices]
    has_braces = "{" in outer
    head = outer[: outer.index("{")] if has_braces else outer
    brace = indices[len(head)] if has_braces else 0
    is_function = (
        "(" in head[1:]
        and "typedef" not in head
        and ("=" not in head[: head.index("(")] or "operator" in head)
    )
    if not is_function:
        declaration.names = _declared_names(outer)
        if "enum" in head and has_braces:
            declaration.names += [item[0] for item in items_inside(tokens, brace) if item]
        return
    opening = head.index("(")
    identifiers = [token for token in head[:opening] if token.isidentifier()]
    if "operator" in head or not identifiers:
        declaration.names = ["operator"]
    else:
        declaration.names = [identifiers[-1]]
    items = items_inside(tokens, indices[opening])
    declaration.parameters = [_parameter(item) for item in items if list(item) != ["void"]]
    declaration.body_start = brace


def _declared_names(outer: list[str]) -> list[str]:
    """The types and variables that are declared by a statement with these outermost tokens."""
    names = []
    in_initializer = False
    for before, token, after in zip(["", *outer], outer, outer[1:], strict=False):
        if token == "=":
            in_initializer = True
        elif token == ",":
            in_initializer = False
        is_declared = before in _RECORDS or after in (";", ",", "=", "[", "{")
        if token.isidentifier() and is_declared and not in_initializer:
            names.append(token)
    return names


def _parameter(tokens: Tokens) -> DeclaredParameter:
    end = find_outermost(tokens, ["="], default=len(tokens))
    head = [tokens[at] for at in outermost(tokens[:end]) if tokens[at] not in _ATTRIBUTES]
    identifiers = [token for token in head if token.isidentifier()]
    if "(" in head:
        opening = tokens.index("(")
        if tokens[opening + 1 : opening + 2] == ["*"]:  # As in `float (*rows)[4]`.
            identifiers += [t for t in tokens[opening : closing(tokens, opening)] if t.isidentifier()]
    without_const = [token for token in identifiers if token != "const"]
    is_named = len(without_const) > 1 and identifiers[-1] not in _TYPE_KEYWORDS and head[-2:-1] != ["::"]
    name = identifiers[-1] if is_named else ""
    type_tokens = [token for token in tokens[:end] if token != name]
    return DeclaredParameter(name, type_tokens, default=tokens[end + 1 :])
