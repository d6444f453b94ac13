"""Traces the variables in an expression back through the file's assignments and calls, to a formula."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from tuner.init.survey.arithmetic import Untranslatable, translate
from tuner.init.survey.formulas import Formula, call, constant, names_in, substituted, value_of
from tuner.init.survey.outline import Declaration, Outline
from tuner.init.survey.tokens import (
    Tokens,
    closing,
    find_outermost,
    items_inside,
    occurrences,
    outermost,
    split_at_commas,
    text_of,
)

MAX_DEPTH = 16
MAX_LOOKUPS = 5000
_ALLOCATORS = {"cudaMalloc", "cudaMallocManaged", "cudaMallocAsync", "cuMemAlloc_v2"}
_DEVICE_PROPERTIES = {
    "multiProcessorCount": ast.Name("device.sm_count"),
    "maxThreadsPerBlock": constant(1024),
    "warpSize": constant(32),
}
_CEIL_DIV = re.compile(r"i?(ceil_?div\w*|div_?(up|ceil)\w*|cdiv)", re.IGNORECASE)


class HostCode:
    """A file's code, and the variables that tracing has reached in it.

    Tracing ends at a variable that is set to a constant, or whose value cannot be found. It stays in the
    formula as a host variable, `$n` for `n`, so that it can later become a size or a parameter of the spec.
    """

    def __init__(self, outline: Outline, marks: Mapping[str, str], untraced: Collection[str] = ()) -> None:
        self.outline = outline
        self.marks = marks
        """The macro that each specially spelt number in the code came from."""
        self.untraced = untraced
        """The names that stay in formulas as they are."""
        self.lookups = 0
        self.values: dict[str, Formula | None] = {}
        """The value of each host variable, or None if it is unknown."""
        self.globals: set[str] = set()
        """The host variables that are set outside any function."""
        self.result_names: dict[str, str] = {}
        """For each call whose result is unknown, the variable that the result was put in."""
        self.dim3_names = {name for d in outline.declarations for name in _declared_dim3(d.tokens)}

    def add_variable(self, name: str, value: Formula | None) -> Formula:
        """The host variable for `name`. One of that name with another value is kept apart from it."""
        name = f"${name}"
        while value and (other := self.values.get(name)) and ast.dump(other) != ast.dump(value):
            name += "_"
        self.values[name] = value or self.values.get(name)
        return ast.Name(name)

    def with_known_values(self, formula: Formula) -> Formula:
        """The formula with each host variable that has a value replaced by that value."""
        return substituted(formula, {name: value for name, value in self.values.items() if value})

    def mentions(self, function: Declaration) -> Iterator["FunctionPosition"]:
        """Each place where the body of another function names this one."""
        for other in self.outline.declarations:
            if other.has_body and other is not function:
                for at in occurrences(other.tokens[:-1], function.names[0]):
                    if at > other.body_start:
                        yield FunctionPosition(self, other, at)

    def value_copied_to(self, symbol: str) -> "CExpression | None":
        """The `value` in the file's first `cudaMemcpyToSymbol(symbol, &value, …)`."""
        for function in self.outline.declarations:
            for at in occurrences(function.tokens, "cudaMemcpyToSymbol", "(", symbol, ",", "&"):
                address = items_inside(function.tokens, at + 1)[1]
                return CExpression(address[1:], FunctionPosition(self, function, at))
        return None

    def member_index(self, member: str) -> int | None:
        """The position of `member` in the first of the file's structs that has a member of that name."""
        for declaration in self.outline.declarations:
            if declaration.tokens[0] not in ("struct", "typedef", "template"):
                continue
            members = [
                token
                for token, after in pairwise(declaration.tokens)
                if after in (";", ",") and token.isidentifier()
            ]
            if member in members:
                return members.index(member)
        return None


@dataclass(frozen=True)
class CExpression:
    """A C++ expression and its position, which decides what its names mean."""

    tokens: Tokens
    position: "FunctionPosition"

    def formula(self) -> Formula | None:
        """The expression with its variables traced, or None if a spec cannot express it."""
        with suppress(Untranslatable, RecursionError):
            return translate(self.tokens, self.position)
        return None

    def member(self, name: str, index: int) -> "CExpression":
        """A member of this struct or vector: for `y`, the `b` of `dim3(a, b)` or `{a, b}`, or else `v.y`."""
        tokens = self.tokens
        if tokens:
            last = list(outermost(tokens))[-1]
            if tokens[last] == "{" or (tokens[last] == "(" and re.match("dim3|make_", tokens[0])):
                return CExpression(_initializer_of(items_inside(tokens, last), name, index), self.position)
        return CExpression([*tokens, ".", name], self.position)

    def axes(self) -> list[Formula | None]:
        """The x, y and z of a grid or a block, which may be a `dim3` or a plain number."""
        if self.is_dim3():
            return [self.member(axis, index).formula() for index, axis in enumerate("xyz")]
        return [self.formula(), constant(1), constant(1)]

    def is_dim3(self) -> bool:
        if self.tokens[:1] in (["dim3"], ["{"]):
            return True
        return bool(self.tokens) and self.tokens[-1] in self.position.code.dim3_names

    def allocated_bytes(self) -> Formula | None:
        """The size in the latest `cudaMalloc`, or the like, of the pointer that this expression is."""
        pointer = self.tokens
        if pointer and pointer[0] == "(":  # A cast.
            pointer = pointer[closing(pointer, 0) + 1 :]
        if not pointer:
            return None
        position = self.position
        for at in reversed(range(position.at)):
            if position.tokens[at] in _ALLOCATORS and position.tokens[at + 1] == "(":
                arguments = items_inside(position.tokens, at + 1)
                if len(arguments) > 1 and f" & {' '.join(pointer)} " in f" {' '.join(arguments[0])} ":
                    return CExpression(arguments[1], replace(position, at=at)).formula()
        earlier = next(position.definitions(pointer), None)
        return earlier.allocated_bytes() if earlier else None


@dataclass(frozen=True)
class CallSite:
    """A call of a function in the source, with the arguments in its `<…>` and in its `(…)`."""

    position: "FunctionPosition"
    template_arguments: list[Tokens]
    arguments: list[Tokens]


@dataclass(frozen=True)
class FunctionPosition:
    """A position among a function's tokens, from which names are looked up. It is a NameResolver."""

    code: HostCode
    function: Declaration
    at: int
    depth: int = 0
    """How many assignments and calls were followed to get here."""
    caller: CallSite | None = None
    """The call that gives the function's parameters their values. By default, the file's first."""

    @property
    def tokens(self) -> Tokens:
        return self.function.tokens

    def template_arguments(self) -> tuple[list[Tokens], int]:
        """The items in the `<…>` after the name here, if it has any, and the index of the next token."""
        after = self.at + 1
        if self.tokens[after] != "<":
            return [], after
        return items_inside(self.tokens, after), closing(self.tokens, after) + 1

    def marked_macro(self, literal: str) -> Formula | None:
        """The name of the macro that a number came from, if it did."""
        return ast.Name(self.code.marks[literal]) if literal in self.code.marks else None

    def variable(self, tokens: Tokens) -> Formula:
        """The formula for a variable or a member of one, such as `grid.x`."""
        code = self.code
        name = "".join(tokens).rpartition("::")[2]
        if name in code.untraced:
            return ast.Name(name)
        if tokens[-1] in _DEVICE_PROPERTIES:
            return _DEVICE_PROPERTIES[tokens[-1]]
        if any(occurrences(self.tokens, "&", name, ",", "cudaDevAttrMultiProcessorCount")):
            return _DEVICE_PROPERTIES["multiProcessorCount"]
        fallback = None
        for definition in self.definitions(re.split(r"(\.)", name)):
            formula = definition.formula()
            if formula is None:
                continue
            if isinstance(formula, ast.Name) and formula.id in code.values and not code.values[formula.id]:
                if "(" in formula.id:
                    code.result_names.setdefault(formula.id, name)
                fallback = fallback or formula  # An earlier assignment may give the default.
            elif names_in(formula):
                return formula
            # A zero says nothing of a variable that is then set through its address.
            elif value_of(formula) or "." in name or not any(occurrences(self.tokens, "&", name)):
                variable = code.add_variable(name, formula)
                if definition.position.function.parameters is None:
                    code.globals.update(names_in(variable))
                return variable
        if fallback:
            return fallback
        is_unset_axis = tokens[0] in code.dim3_names and tokens[-1] in ("y", "z")
        return constant(1) if is_unset_axis else code.add_variable(name, None)

    def is_floating(self, name: str) -> bool:
        """Whether this function, or else a global or a struct, declares it as a float or a double."""
        outside = [d.tokens for d in self.code.outline.declarations if not (d.has_body and d.parameters)]
        declaration = rf"\b(\w+) (?:const |& )?(?:\w+ (?:= [^;,()]+ )?, )*{name} [=;,){{]"
        for tokens in [self.tokens, *outside]:
            for type_name in re.findall(declaration, " ".join(tokens)) if name in tokens else ():
                if type_name not in ("return", "else"):
                    return not {"float", "double"}.isdisjoint(self.resolve_type([type_name]))
        return False

    def call_result(self, function: str, arguments: list[Tokens], tokens: Tokens) -> Formula:
        """The formula for a call. Only a function with one `return` and no loop is followed."""
        if _CEIL_DIV.fullmatch(function) and len(arguments) == 2:
            return call("ceil_div", *(translate(argument, self) for argument in arguments))
        if self.depth < MAX_DEPTH:
            for callee in self.code.outline.by_name.get(function, []):
                has_loop = "for" in callee.tokens or "while" in callee.tokens
                if callee.has_body and callee.tokens.count("return") == 1 and not has_loop:
                    at = callee.tokens.index("return")
                    caller = CallSite(self, [], arguments)
                    position = FunctionPosition(self.code, callee, at, self.depth + 1, caller)
                    return translate(_expression_at(callee.tokens, at + 1), position)
        return self.code.add_variable(text_of(tokens), None)

    def resolve_type(self, tokens: Tokens) -> Tokens:
        """The type that an alias or a template's parameter stands for. Any other type stays as it is."""
        if len(tokens) != 1 or self.depth > MAX_DEPTH:
            return tokens
        for declaration in self.code.outline.by_name.get(tokens[0], []):
            alias = declaration.tokens
            if alias[0] in ("typedef", "using"):
                meaning = alias[1:-2] if alias[0] == "typedef" else alias[3:-1]
                return replace(self, depth=self.depth + 1).resolve_type(meaning)
        definition = next(self.definitions(tokens), None)
        return definition.position.resolve_type(definition.tokens) if definition else tokens

    def definitions(self, path: Tokens) -> Iterator[CExpression]:
        """What a variable, or a member such as `grid . x`, was set to before this position; latest first."""
        self.code.lookups += 1
        if self.depth > MAX_DEPTH or self.code.lookups > MAX_LOOKUPS:
            return
        yield from self._assignments(path)
        name = path[0]
        parameters = [*self.function.template, *(self.function.parameters or [])]
        if any(parameter.name == name for parameter in parameters):
            argument = self._argument_for(name)
            if argument.tokens:
                yield from self._member_at(argument, path)
            return
        is_after_global = not self.function.has_body and self.at >= len(self.tokens)
        if is_after_global:
            return  # It would find itself again.
        for other in self.code.outline.by_name.get(name, []):
            # The outline takes `dim3 block(16, 16);` for a function.
            if other.parameters is None or other.tokens[0] == "dim3":
                variable = replace(other, parameters=None)
                after = FunctionPosition(self.code, variable, len(other.tokens), self.depth + 1)
                yield from after.definitions(path)

    def _assignments(self, path: Tokens) -> Iterator[CExpression]:
        """The definitions of `path` that stand in this function, before this position."""
        name = path[0]
        tokens = self.tokens
        for at in reversed(range(max(self.function.body_start, 1), self.at)):
            if tokens[at] != name or tokens[at - 1] in (".", "->"):
                continue
            position = replace(self, at=at, depth=self.depth + 1)
            after_path = at + len(path) + 1
            may_be_declared = tokens[at - 1].isidentifier() or name in self.code.dim3_names
            if list(tokens[at:after_path]) == [*path, "="]:
                yield CExpression(_expression_at(tokens, after_path), position)
            elif tokens[at + 1] == "=":
                yield from self._member_at(CExpression(_expression_at(tokens, at + 2), position), path)
            elif tokens[at + 1] in ("(", "{") and may_be_declared:
                initializer = ["{", *tokens[at + 2 : closing(tokens, at + 1)], "}"]
                yield from self._member_at(CExpression(initializer, position), path)

    def _argument_for(self, name: str) -> CExpression:
        """What the caller passes for a parameter of this function or its template, or else the default."""
        caller = self.caller or self._first_call() or CallSite(self, [], [])
        if any(parameter.name == name for parameter in self.function.template):
            parameters = self.function.template
            passed = caller.template_arguments
        else:
            parameters = self.function.parameters or []
            passed = caller.arguments
        index = [parameter.name for parameter in parameters].index(name)
        tokens = passed[index] if index < len(passed) else parameters[index].default
        return CExpression(tokens, replace(caller.position, depth=self.depth + 1))

    def _member_at(self, value: CExpression, path: Tokens) -> Iterator[CExpression]:
        """Given the `value` of the variable that starts `path`, yields that of the whole path, if it can."""
        for member in path[2::2]:
            is_number_as_dim3 = path[0] in self.code.dim3_names and value.tokens and not value.is_dim3()
            if is_number_as_dim3:
                if member != "x":
                    value = CExpression(["1"], self)
            elif member in ("x", "y", "z", "w") or "." in value.tokens or value.tokens[-1:] != ["}"]:
                value = value.member(member, max("xyzw".find(member), 0))
            else:
                # A struct's braces give its members in the order of their declaration.
                index = self.code.member_index(member)
                if index is None:
                    return
                value = value.member(member, index)
        yield value

    def _first_call(self) -> CallSite | None:
        if not self.function.names:
            return None
        for position in self.code.mentions(self.function):
            template_arguments, after = position.template_arguments()
            if position.tokens[after : after + 1] == ["("]:
                return CallSite(position, template_arguments, items_inside(position.tokens, after))
        return None


def _expression_at(tokens: Tokens, start: int) -> Tokens:
    end = find_outermost(tokens, (";", ",", ")", "}"), start, default=len(tokens))
    return tokens[start:end]


def _initializer_of(items: list[Tokens], name: str, index: int) -> Tokens:
    """A member's value in an initializer list: by `.name =`, else by position, else 1 as in a `dim3`."""
    for item in items:
        if list(item[:3]) == [".", name, "="]:
            return item[3:]
    return items[index] if index < len(items) else ["1"]


def _declared_dim3(tokens: Tokens) -> Iterator[str]:
    """The names of the variables and parameters of type `dim3`."""
    for at in occurrences(tokens, "dim3"):
        if tokens[at - 1] == "=":
            yield tokens[at - 2]
        elif tokens[at + 1 : at + 2] != ["("]:
            end = find_outermost(tokens, (";", ")"), at, default=len(tokens))
            for item in split_at_commas(tokens[at + 1 : end]):
                declarator = [token for token in item if token not in ("&", "const")]
                if declarator:
                    yield declarator[0]
