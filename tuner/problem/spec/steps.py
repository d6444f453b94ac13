"""The `launch` sections of a spec: checked once, then worked out for each configuration."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tuner.problem.expressions import Expression
from tuner.problem.language import Language
from tuner.problem.spec.document import Document, Key
from tuner.problem.spec.grid_sync import warn_of_grid_sync
from tuner.problem.spec.members import Member, leaves
from tuner.problem.spec.schema import LaunchSection, Spec
from tuner.problem.spec.scope import Scope, applies
from tuner.problem.spec.variants import Variant
from tuner.records.dtypes import VECTORS
from tuner.records.steps import Field, Launch, Step, Struct, Symbol, TensorMap, Triple, Zero
from tuner.records.values import IDENTIFIER, Value, macro_text, show_all
from tuner.system.errors import InputError, did_you_mean


class MapTemplate:
    def __init__(self, spec: Spec, name: str, arguments: Sequence[Member], scope: Scope) -> None:
        section, keys = spec.tensor_maps[name], ("tensor_maps", name)
        self.name, self.array = name, section.array
        members = {member.name: member.argument for member in (*arguments, *leaves(arguments))}
        shapes = {name: argument.shape for name, argument in members.items()}
        if name in shapes:
            raise scope.document.error(f"{name} is an argument too", *keys)
        if not (shape := shapes.get(self.array)):
            arrays = [name for name, shape in shapes.items() if shape]
            raise scope.document.error(
                f"'{self.array}' is no array{did_you_mean(self.array, arrays)}", *keys, "array"
            )
        if members[self.array].dtype.casefold() in VECTORS:
            raise scope.document.error(
                f"give {self.array} the type of its numbers, and one more axis", *keys, "array"
            )
        if len(section.box) != len(shape):
            raise scope.document.error(
                f"give a size for each of the {len(shape)} axes of {self.array}", *keys, "box"
            )
        self.box = [scope.read(size, *keys, "box") for size in section.box]
        self.swizzle_bytes = scope.read(section.swizzle_bytes, *keys, "swizzle_bytes")

    def resolve(self, values: Mapping[str, Value]) -> TensorMap:
        if (swizzle_bytes := self.swizzle_bytes(values)) not in (0, 32, 64, 128):
            raise InputError(f"{self.swizzle_bytes.where}: it must be 0, 32, 64 or 128, not {swizzle_bytes}")
        return TensorMap(self.array, tuple(size.count(values) for size in self.box), int(swizzle_bytes))


def step_sources(variants: Sequence[Variant], document: Document) -> Iterator[Variant]:
    """One for each step that names a file of its own, with the step's place."""
    for owner in variants:
        for keys, step in _placed(owner):
            if step.source is None or step.zero or owner.language.launch_fault(step):
                continue
            if not step.kernel:
                raise document.error("name the 'kernel' that this file has", *keys, "source")
            path = document.file(step.source, *keys, "source")
            source = owner.language.read_source(path, owner.source.include, owner.section.flags)
            if not source.may_define(name := step.kernel.partition("<")[0].strip().rpartition("::")[2]):
                hint = did_you_mean(name, source.functions)
                raise document.error(f"{path.name} has no '{name}'{hint}", *keys, "kernel")
            section = owner.section.model_copy(update={"source": step.source, "name": step.kernel})
            yield Variant(section, [], None, keys, owner.language, source)


def _placed(owner: Variant) -> Iterator[tuple[tuple[Key, ...], LaunchSection]]:
    for index, section in enumerate(owner.launch or [LaunchSection()]):
        yield (*owner.place, "launch", index) if len(owner.launch) > 1 else (*owner.place, "launch"), section


def read_steps(
    spec: Spec, variants: Sequence[Variant], arguments: Sequence[Member], scope: Scope
) -> Iterator["StepTemplate"]:
    """Those of the kernel, then those of its alternatives, of which the first that holds takes its place."""
    maps = {name: MapTemplate(spec, name, arguments, scope) for name in spec.tensor_maps}
    chosen = [scope.read(v.when, *v.place, "when").text for v in variants if v.when is not None]
    passed_over = [f"not ({text})" for text in chosen]
    selecting = [passed_over, *([*passed_over[:i], f"({text})"] for i, text in enumerate(chosen))]
    owners, further = variants[: len(selecting)], {v.place: v for v in variants[len(selecting) :]}
    for owner, conditions in zip(owners, selecting, strict=True):
        for keys, section in _placed(owner):
            _check(spec, arguments, owner.language, section, scope.document, keys)
            when = scope.read(section.when, *keys, "when")
            if conditions:
                when = scope.read(" and ".join([*conditions, f"({when.text})"]), *keys, "when")
            names = section.arguments or [argument.name for argument in spec.arguments]
            yield StepTemplate(
                further.get(keys, owner), section, when, [maps.get(name, name) for name in names], scope, keys
            )


class StepTemplate:
    def __init__(
        self,
        owner: Variant,
        section: LaunchSection,
        when: Expression,
        arguments: list[str | MapTemplate],
        scope: Scope,
        keys: tuple[Key, ...],
    ) -> None:
        self.owner, self.when, self.zero = owner, when, section.zero
        self._function, self.where = section.kernel or owner.section.name, scope.document.where(*keys)
        self.maps = {argument.name: argument for argument in arguments if isinstance(argument, MapTemplate)}
        self.arguments = [argument if isinstance(argument, str) else argument.name for argument in arguments]
        self.sizes = {
            key: [scope.read(size, *keys, key) for size in getattr(section, key) or []]
            for key in ("grid", "block", "cluster")
        }
        self.shared_bytes = scope.read(section.shared_bytes, *keys, "shared_bytes")
        self.overlap = scope.read(section.overlap, *keys, "overlap")
        self.cooperative = scope.read(section.cooperative, *keys, "cooperative")
        if not self.zero and "cooperative" not in section.model_fields_set:
            warn_of_grid_sync(owner.source, self._function, self.where)

        expressions = [
            when,
            self.shared_bytes,
            self.overlap,
            self.cooperative,
            *(e for sizes in self.sizes.values() for e in sizes),
        ]
        expressions += [e for template in self.maps.values() for e in (*template.box, template.swizzle_bytes)]
        self.names = {name for expression in expressions for name in expression.names}
        self.template_arguments = set(re.findall(IDENTIFIER, self._function.partition("<")[2]))

    def source_of(self, name: str) -> str:
        """The argument itself, or the array of a tensor map."""
        return self.maps[name].array if name in self.maps else name

    @property
    def uses(self) -> list[str]:
        return [self.zero] if self.zero else [*map(self.source_of, self.arguments)]

    def is_active(self, values: Mapping[str, Value]) -> bool:
        return applies(self.when, values) and bool(self.when(values))

    def function(self, values: Mapping[str, Value]) -> str | None:
        """The kernel to launch, with its template arguments filled in; None for a step that zeroes."""
        name, bracket, arguments = self._function.partition("<")
        filled = re.sub(rf"\b{IDENTIFIER}", lambda word: macro_text(values.get(word[0], word[0])), arguments)
        return None if self.zero else name + bracket + filled

    def resolve(
        self,
        values: Mapping[str, Value],
        functions: list[tuple[Path, str]],
        passed: Mapping[str, Field | Struct | None],
        symbols: tuple[Symbol, ...],
    ) -> Step:
        """An argument is None if it depends on a parameter that the configuration lacks."""
        if (function := self.function(values)) is None:
            return Zero(str(self.zero))
        lacking = sorted(self.names - values.keys()) + [n for n in self.arguments if not passed.get(n, True)]
        if lacking:
            deciding = show_all({name: values[name] for name in sorted(self.when.names)})
            raise InputError(
                f"{self.where}: it runs{deciding and ' for ' + deciding}, where {lacking[0]} does not exist"
            )
        return Launch(
            functions.index((self.owner.source.path, function)),
            tuple(self.maps[n].resolve(values) if n in self.maps else passed[n] or n for n in self.arguments),
            self._triple("grid", values),
            self._triple("block", values),
            self.shared_bytes.count(values, least=0),
            self._triple("cluster", values),
            bool(self.overlap(values)),
            bool(self.cooperative(values)),
            symbols,
        )

    def _triple(self, key: str, values: Mapping[str, Value]) -> Triple:
        # A size of 0 is that configuration's launch error, and no reason to stop the run.
        x, y, z, *_ = [size.count(values, least=0) for size in self.sizes[key]] + [1, 1, 1]
        return x, y, z


def _check(
    spec: Spec,
    arguments: Sequence[Member],
    language: Language,
    section: LaunchSection,
    document: Document,
    keys: tuple[Key, ...],
) -> None:
    known = [*(argument.name for argument in spec.arguments), *spec.tensor_maps]
    for name in section.arguments or []:
        if name not in known:
            raise document.error(f"unknown argument '{name}'{did_you_mean(name, known)}", *keys, "arguments")
    if fault := language.launch_fault(section):
        raise document.error(fault[0], *keys, *fault[1:])
    if section.zero:
        if section.zero not in [leaf.name for leaf in leaves(arguments) if leaf.argument.role != "input"]:
            raise document.error(
                f"'{section.zero}' is no output or scratch array among the arguments", *keys, "zero"
            )
        if section.model_fields_set - {"zero", "when"}:
            raise document.error("a step zeroes an array or launches a kernel, not both", *keys)
