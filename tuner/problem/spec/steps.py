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
    """One of the spec's `tensor_maps`, with its box and swizzle still as expressions."""

    def __init__(self, spec: Spec, name: str, arguments: Sequence[Member], scope: Scope) -> None:
        section = spec.tensor_maps[name]
        keys = ("tensor_maps", name)
        self.name = name
        self.array = section.array
        members = {member.name: member.argument for member in (*arguments, *leaves(arguments))}
        shapes = {name: argument.shape for name, argument in members.items()}
        if name in shapes:
            raise scope.document.error(f"{name} is an argument too", *keys)
        shape = shapes.get(self.array)
        if not shape:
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
        swizzle_bytes = self.swizzle_bytes(values)
        if swizzle_bytes not in (0, 32, 64, 128):
            raise InputError(f"{self.swizzle_bytes.where}: it must be 0, 32, 64 or 128, not {swizzle_bytes}")
        return TensorMap(self.array, tuple(size.count(values) for size in self.box), int(swizzle_bytes))


def step_sources(variants: Sequence[Variant], document: Document) -> Iterator[Variant]:
    """A variant for each step that names a source file of its own. Its `place` is the step's."""
    for owner in variants:
        for keys, step in _placed(owner):
            if step.source is None or step.zero or owner.language.launch_fault(step):
                continue
            if not step.kernel:
                raise document.error("name the 'kernel' that this file has", *keys, "source")
            include = owner.source.include
            source = document.source(
                owner.language, step.source, include, owner.section.flags, *keys, "source"
            )
            name = step.kernel.partition("<")[0].strip().rpartition("::")[2]
            if not source.may_define(name):
                hint = did_you_mean(name, source.functions)
                raise document.error(f"{source.path.name} has no '{name}'{hint}", *keys, "kernel")
            section = owner.section.model_copy(update={"source": step.source, "name": step.kernel})
            yield Variant(section, [], None, keys, owner.language, source)


def _placed(owner: Variant) -> Iterator[tuple[tuple[Key, ...], LaunchSection]]:
    """Each `launch` section of a variant, after its keys in the spec."""
    for index, section in enumerate(owner.launch or [LaunchSection()]):
        if len(owner.launch) > 1:
            yield (*owner.place, "launch", index), section
        else:
            yield (*owner.place, "launch"), section


def read_steps(
    spec: Spec, variants: Sequence[Variant], arguments: Sequence[Member], scope: Scope
) -> Iterator["StepTemplate"]:
    """The steps of the kernel, then those of its alternatives.

    Each step's `when` includes the choice among them: the first alternative that holds replaces the kernel.
    """
    maps = {name: MapTemplate(spec, name, arguments, scope) for name in spec.tensor_maps}
    chosen = [scope.read(v.when, *v.place, "when").text for v in variants if v.when is not None]
    passed_over = [f"not ({text})" for text in chosen]
    selecting = [passed_over]  # The conditions under which the kernel runs, then each alternative.
    for index, text in enumerate(chosen):
        selecting.append([*passed_over[:index], f"({text})"])
    owners = variants[: len(selecting)]
    with_own_source = {variant.place: variant for variant in variants[len(selecting) :]}
    for owner, conditions in zip(owners, selecting, strict=True):
        for keys, section in _placed(owner):
            _check(spec, arguments, owner.language, section, scope.document, keys)
            when = scope.read(section.when, *keys, "when")
            if conditions:
                when = scope.read(" and ".join([*conditions, f"({when.text})"]), *keys, "when")
            names = section.arguments or [argument.name for argument in spec.arguments]
            passed = [maps.get(name, name) for name in names]
            yield StepTemplate(with_own_source.get(keys, owner), section, when, passed, scope, keys)


class StepTemplate:
    """One `launch` section, with its sizes as expressions. `resolve` makes it a configuration's step."""

    def __init__(
        self,
        owner: Variant,
        section: LaunchSection,
        when: Expression,
        arguments: list[str | MapTemplate],
        scope: Scope,
        keys: tuple[Key, ...],
    ) -> None:
        self.owner = owner
        self.when = when
        self.zero = section.zero
        self._function = section.kernel or owner.section.name
        self.where = scope.document.where(*keys)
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

        expressions = [when, self.shared_bytes, self.overlap, self.cooperative]
        for sizes in self.sizes.values():
            expressions += sizes
        for template in self.maps.values():
            expressions += [*template.box, template.swizzle_bytes]
        self.names = {name for expression in expressions for name in expression.names}
        self.template_arguments = set(re.findall(IDENTIFIER, self._function.partition("<")[2]))

    def source_of(self, name: str) -> str:
        """The argument itself, or the array of a tensor map."""
        return self.maps[name].array if name in self.maps else name

    @property
    def uses(self) -> list[str]:
        """The names of the arguments that the step reads or writes."""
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
        """The launch or the zeroing that this step is in one configuration.

        In `passed`, an argument is None if it depends on a parameter that the configuration lacks.
        """
        function = self.function(values)
        if function is None:
            return Zero(str(self.zero))
        lacking = sorted(self.names - values.keys())
        lacking += [name for name in self.arguments if name in passed and not passed[name]]
        if lacking:
            deciding = show_all({name: values[name] for name in sorted(self.when.names)})
            for_deciding = f" for {deciding}" if deciding else ""
            raise InputError(f"{self.where}: it runs{for_deciding}, where {lacking[0]} does not exist")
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
    """Refuses a `launch` section that names what the spec lacks, or that its language cannot run."""
    known = [*(argument.name for argument in spec.arguments), *spec.tensor_maps]
    for name in section.arguments or []:
        if name not in known:
            raise document.error(f"unknown argument '{name}'{did_you_mean(name, known)}", *keys, "arguments")
    fault = language.launch_fault(section)
    if fault:
        raise document.error(fault[0], *keys, *fault[1:])
    if section.zero:
        if section.zero not in [leaf.name for leaf in leaves(arguments) if leaf.argument.role != "input"]:
            raise document.error(
                f"'{section.zero}' is no output or scratch array among the arguments", *keys, "zero"
            )
        if section.model_fields_set - {"zero", "when"}:
            raise document.error("a step zeroes an array or launches a kernel, not both", *keys)
