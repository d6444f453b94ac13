"""A kernel: its spec, source and parameter values, checked against each other.

The constructor reads a spec from top to bottom. Each part has a module of its own, and none calls back.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path

from tuner.problem.expressions import Expression
from tuner.problem.expressions.expression import Undefined
from tuner.problem.language import Language, Source
from tuner.problem.spec.alignment import with_alignments
from tuner.problem.spec.arguments import read_scalars, read_shapes
from tuner.problem.spec.command import Command, program_name, program_variant
from tuner.problem.spec.constant_files import ConstantFiles
from tuner.problem.spec.constants import UnsetConstants
from tuner.problem.spec.document import Document
from tuner.problem.spec.flags import Flags
from tuner.problem.spec.identity import identity
from tuner.problem.spec.lookup import find_conf
from tuner.problem.spec.macros import is_macro
from tuner.problem.spec.members import leaves, read_members
from tuner.problem.spec.parameters import conditioned, read_conditions, read_parameters
from tuner.problem.spec.schema import Spec
from tuner.problem.spec.scope import Scope, applies
from tuner.problem.spec.steps import StepTemplate, read_steps, step_sources
from tuner.problem.spec.variants import Variant, preprocessed, read_variants
from tuner.records import hardware
from tuner.records.values import Configuration, Value
from tuner.system import shipped
from tuner.system.errors import InputError, did_you_mean

_NOT_FOR_FUNCTIONS = ("arguments", "symbols", "tensor_maps", "launch", "defines", "alternatives", "datasets")


class Kernel:
    """What a spec describes, apart from any workload or device."""

    def __init__(
        self, spec: Spec, document: Document, languages: Mapping[str, Language], conf: Path | None = None
    ) -> None:
        self.spec = spec
        self.document = document
        self.name = (
            program_name(spec.command.run) if spec.command else spec.kernel.name.partition("<")[0].strip()
        )
        self.options = {name: values[0] for name, values in spec.workload_options.items()}
        """The workload variables that a workload may leave out, with the values that they then have."""
        first = {name: values[0] for name, values in spec.listed_workloads[0].items() if name != "weight"}
        self.variables = first | self.options
        if spec.command:
            self.variants = [program_variant(spec, document, languages)]
        else:
            self.variants = read_variants(spec, document, languages)
        self.variants += list(step_sources(self.variants, document))
        self.language = self.variants[0].language
        _check_keys(spec, document, self.language)
        self.source = _joined(self.variants)
        """The main source, with the files of the alternatives and the steps too."""
        self.reference = document.function(spec.reference, "reference") if spec.reference else None
        self.check = document.function(spec.check, "check") if spec.check else None
        self.baseline = document.function(spec.baseline, "baseline") if spec.baseline else None
        self.inputs = document.function(spec.inputs, "inputs") if spec.inputs else None
        self.datasets = [document.function(name, "datasets", at) for at, name in enumerate(spec.datasets)]
        self.conf = find_conf(spec, document, conf)
        constants = ConstantFiles(spec.command, document) if spec.command and spec.command.constants else None
        axes, self.fallback, rules = read_parameters(spec, document, self.source, self.conf, constants)
        self.has_default = bool(spec.default or constants)
        self.parameters = [name for axis in axes for name in axis.parameters]

        self.context_names = [*self.variables, *hardware.VARIABLES]
        known = [*self.parameters, *self.context_names]
        scope = Scope(document, known, spec.formulas)
        self.scope = scope
        self._conditions = read_conditions(spec, scope, axes)
        self._check_choices()
        self.axes = conditioned(axes, self._conditions)
        self.constraints = [
            *(scope.read(text, "constraints", index) for index, text in enumerate(spec.constraints)),
            *map(scope.read_rule, rules),
        ]
        defines = spec.defines if isinstance(spec.defines, dict) else {name: name for name in spec.defines}
        self.defines = {name: scope.read(formula, "defines", name) for name, formula in defines.items()}
        self.flags = {
            v.place: Flags(
                v.section.flags, [*known, *spec.formulas], scope, *(v.place or ["kernel"]), "flags"
            )
            for v in self.variants
        }
        """By each variant's place."""
        if document.is_on_disk:
            self.variants = preprocessed(
                self.variants, self.axes, self.fallback, self.variables, self.defines, spec
            )
        self.source = _joined(self.variants)
        self.reuse = [scope.read(c, "reuse", i, known=[*known, *defines]) for i, c in enumerate(spec.reuse)]
        estimates = spec.estimate if isinstance(spec.estimate, list) else [spec.estimate]
        self.estimates = [scope.read(text, "estimate", index) for index, text in enumerate(estimates)]
        arguments, symbols = read_members(spec, document)
        self.arguments = with_alignments(arguments, spec.arguments, self.source)
        self.symbols = with_alignments(symbols, spec.symbols, self.source)
        self.leaves = list(leaves([*self.arguments, *self.symbols]))
        self.scalars = read_scalars(self.leaves, scope)
        self.shapes = read_shapes(self.leaves, scope, self.parameters)
        self.rotating = tuple(sorted(set(spec.rotate)))
        has_launches = not (spec.command or self.language.is_function)
        self.steps = list(read_steps(spec, self.variants, self.arguments, scope)) if has_launches else []
        self.command: Command | None = None
        if spec.command:
            self.command = Command(
                spec, scope, self.variants[0], self.axes, [*known, *spec.formulas], constants
            )
            self.command.warn_of_unused(self._conditions.values())
            self.source = self.command.source
        self._check_names()
        self._check_gpu_only()
        self.macros = self._macros() if has_launches else []
        self.unset_constants = UnsetConstants(self.source, self.symbols)

    def completed(self, chosen: Mapping[str, Value], context: Mapping[str, Value]) -> Configuration:
        """`chosen`, with the default of every other parameter that exists for it, and none that does not."""
        values = {**context, **self.fallback, **chosen}
        exists = {name: when(values) for name, when in self._conditions.items()}
        return Configuration({name: values[name] for name in self.parameters if exists.get(name, True)})

    def has(self, configuration: Mapping[str, Value], context: Mapping[str, Value]) -> bool:
        """Whether it gives a value to just the parameters that exist for it."""
        return self.completed(configuration, context).keys() == configuration.keys()

    def broken_by(self, values: Mapping[str, Value]) -> list[Expression]:
        """The spec's own constraints that do not hold. A later one may guard a division by zero."""
        broken = []
        undefined = None
        for constraint in self.spec_constraints:
            try:
                if applies(constraint, values) and not constraint(values):
                    broken.append(constraint)
            except Undefined as error:
                undefined = undefined or error
        if undefined and not broken:
            raise undefined
        return broken

    @property
    def spec_constraints(self) -> list[Expression]:
        """Without the conf's, which only narrow one search."""
        return self.constraints[: len(self.spec.constraints)]

    @property
    def origin(self) -> str:
        """What names this kernel on a command line."""
        path = self.document.folder / Path(self.document.label).name
        return shipped.name_of(path) or str(path)

    def identity(self) -> dict[str, str]:
        return dict(self._identity)

    @cached_property
    def _identity(self) -> dict[str, str]:
        """Worked out once, since it reads every input file."""
        return identity(self.spec, self.document, self.source)

    def _check_choices(self) -> None:
        deciding = list(self._conditions.values())
        for index, alternative in enumerate(self.spec.alternatives):
            deciding.append(self.scope.read(alternative.when, "alternatives", index, "when"))
        for condition in deciding:
            for name in sorted(condition.names & self._conditions.keys()):
                raise InputError(f"{condition.where}: {name} does not always exist, so it cannot decide this")

    def _check_names(self) -> None:
        for name in self.parameters:
            if name in self.variables or name in self.defines:
                raise self.document.error(
                    f"{name} is a workload variable or a define too", "parameters", name
                )
        for name in self.spec.shape_order:
            if name not in self.variables:
                hint = did_you_mean(name, self.variables)
                raise self.document.error(f"unknown workload variable '{name}'{hint}", "shape_order")
        for name in self.rotating:
            if name not in self.shapes and not self.language.is_function:
                raise self.document.error(
                    f"unknown array '{name}'{did_you_mean(name, self.shapes)}", "rotate"
                )

    def _check_gpu_only(self) -> None:
        for leaf in self.leaves:
            if not self.language.on_gpu and (leaf.argument.texture or leaf.keys[0] == "symbols"):
                raise self.document.error("only a GPU kernel has symbols and textures", *leaf.keys)
        for member in self.symbols:
            name = member.symbol.rpartition("::")[2]
            if not self.source.may_define(name):
                message = (
                    f"{self.source.path.name} has no '{name}'{did_you_mean(name, self.source.identifiers)}"
                )
                raise self.document.error(message, *member.keys, "name")

    def _macros(self) -> list[str]:
        users: list[StepTemplate | Expression | Flags] = [
            *self.steps,
            *self.flags.values(),
            *self.defines.values(),
        ]
        users += [*self._conditions.values(), *chain(*self.scalars.values(), *self.shapes.values())]
        return [
            name
            for name in self.parameters
            if is_macro(
                name,
                self.document.where("parameters", name),
                self.source,
                in_template=any(name in step.template_arguments for step in self.steps),
                in_launch=any(name in user.names for user in users),
                taken=[*self.parameters, *self.defines],
            )
        ]


def _check_keys(spec: Spec, document: Document, language: Language) -> None:
    given = spec.model_fields_set
    if language.is_function:
        for key in _NOT_FOR_FUNCTIONS:
            if key in given:
                message = f"a Python function has no '{key}': it has `inputs`, and launches by itself"
                raise document.error(message, key)
    elif spec.inputs:
        raise document.error("only a Python function has this; a kernel has `arguments`", "inputs")
    elif not spec.command and "arguments" not in given:
        raise document.error("this is missing", "arguments")


def _joined(variants: list[Variant]) -> Source:
    files = {path: data for variant in variants for path, data in variant.source.files.items()}
    return replace(variants[0].source, files=files)
