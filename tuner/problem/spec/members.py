"""A spec's `arguments` and `symbols` as trees: a struct's fields are members, as the struct itself is."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tuner.problem.spec.document import Document, Key
from tuner.problem.spec.schema import Argument, Spec

_ONLY_FOR_ARRAYS = {"role": "input", "init": None, "texture": None}


@dataclass(frozen=True)
class Member:
    """An argument, a symbol, or a field of a struct among them."""

    argument: Argument
    """With the name that references, `inputs` and exports know it by."""
    keys: tuple[Key, ...]
    fields: tuple["Member", ...] = ()
    symbol: str = ""
    """The name in the source, for an entry of `symbols`."""
    starts_on: int = 1
    """The `alignas` that the source gives a field."""
    rounds_to: int = 1
    """The `alignas` that the source gives a struct's type."""

    @property
    def name(self) -> str:
        return self.argument.name

    @property
    def is_null(self) -> bool:
        return not self.fields and self.argument.shape is None and self.argument.value is None

    @property
    def is_table(self) -> bool:
        return self.argument.shape is not None or self.has_lanes

    @property
    def has_lanes(self) -> bool:
        """Whether its value is a list: a vector, or an array inside a struct."""
        return isinstance(self.argument.value, list)


def leaves(members: Iterable[Member]) -> Iterator[Member]:
    """The arrays, scalars and null pointers, in order."""
    for member in members:
        if member.fields:
            yield from leaves(member.fields)
        else:
            yield member


def read_members(spec: Spec, document: Document) -> tuple[list[Member], list[Member]]:
    """The arguments and the symbols. Where names clash, a field's or a symbol's gets its path in front."""
    written = [*_walk(spec.arguments, ("arguments",), ()), *_walk(spec.symbols, ("symbols",), ())]
    uses = Counter(path[-1] for _, _, path in written)
    names: dict[tuple[Key, ...], str] = {}
    taken: set[str] = set()
    for argument, keys, path in written:
        _check(argument, keys, document)
        names[keys] = path[-1] if uses[path[-1]] == 1 else "_".join(path)
        if names[keys] in taken:
            raise document.error(f"'{names[keys]}' is given twice", *keys, "name")
        taken.add(names[keys])
    if spec.arguments and not any(argument.role in ("output", "inout") for argument, _, _ in written):
        raise document.error("none has the role output or inout, so nothing can be checked", "arguments")

    def member(argument: Argument, *keys: Key) -> Member:
        fields = tuple(member(field, *keys, "fields", i) for i, field in enumerate(argument.fields or []))
        symbol = argument.name if keys[:-1] == ("symbols",) else ""
        return Member(argument.model_copy(update={"name": names[keys]}), keys, fields, symbol)

    return (
        [member(argument, "arguments", index) for index, argument in enumerate(spec.arguments)],
        [member(argument, "symbols", index) for index, argument in enumerate(spec.symbols)],
    )


def _walk(
    arguments: Sequence[Argument], keys: tuple[Key, ...], above: tuple[str, ...]
) -> Iterator[tuple[Argument, tuple[Key, ...], tuple[str, ...]]]:
    """Each argument and, depth first, its fields: with its keys in the spec and its path of names."""
    for index, argument in enumerate(arguments):
        path = (*above, *argument.name.split("::"))
        yield argument, (*keys, index), path
        yield from _walk(argument.fields or [], (*keys, index, "fields"), path)


def _check(argument: Argument, keys: tuple[Key, ...], document: Document) -> None:
    """Refuses an argument whose keys are incomplete or contradict each other."""
    kinds = sum(given is not None for given in (argument.shape, argument.value, argument.fields))
    if argument.shape is not None and isinstance(argument.value, list):
        message = "a list of values is held in the variable or struct itself, and has no 'shape'"
        raise document.error(
            f"{message}; an array behind a pointer gets its data from 'init'", *keys, "shape"
        )
    if kinds > 1 or not (kinds or "value" in argument.model_fields_set):
        raise document.error("give an array's 'shape' or a scalar's 'value', or a struct's 'fields'", *keys)
    if argument.fields and argument.dtype:
        raise document.error("a struct has none; give each of its fields one", *keys, "dtype")
    if kinds and not (argument.fields or argument.dtype):
        hint = "; a null pointer is 'value: null'" if argument.value in (0, "nullptr", "None") else ""
        raise document.error(f"this is missing{hint}", *keys, "dtype")
    if argument.optional and (argument.shape is None or argument.texture or keys[:-1] != ("arguments",)):
        message = "only an array that is passed as a pointer of its own can be optional"
        raise document.error(message, *keys, "optional")
    if argument.role == "workspace" and keys[0] == "symbols":
        raise document.error("a symbol has no workspace; give it the role scratch", *keys, "role")
    if argument.role == "workspace" and argument.init:
        message = f"a workspace may hold anything at first; to clear it, add the step 'zero: {argument.name}'"
        raise document.error(message, *keys, "init")
    if argument.shape is None:
        for key, default in _ONLY_FOR_ARRAYS.items():
            if getattr(argument, key) == default:
                continue
            if argument.value is None or key == "texture":
                raise document.error("only an array, which has a 'shape', can have this", *keys, key)
            is_symbol = keys[:-1] == ("symbols",)
            hint = "; give a variable that the kernel writes 'shape: [1]'" if is_symbol else ""
            raise document.error(f"a scalar is an input, and has no 'init'{hint}", *keys)
    elif argument.texture and argument.role != "input":
        raise document.error("a texture is an input", *keys, "role")
