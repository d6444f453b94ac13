"""A kernel on one workload and one device: its legal set, its arrays, and what each configuration runs."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tuner.problem.expressions.quantities import Quantity, of_launch
from tuner.problem.space import Space
from tuner.problem.spec.alignment import ALIGNING_WORDS
from tuner.problem.spec.arguments import arrays_of, scalar_value, shape_of, types_of
from tuner.problem.spec.calls import CompiledStep, call_of
from tuner.problem.spec.command import Command
from tuner.problem.spec.document import Key
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.members import Member
from tuner.problem.spec.passing import passed, texture_of
from tuner.problem.spec.schema import Formula
from tuner.problem.spec.scope import applies
from tuner.problem.spec.steps import StepTemplate
from tuner.problem.spec.variants import Variant
from tuner.records.build import COMPILE_LIMIT_S, Build, FunctionProgram, Program, Rehearsed
from tuner.records.candidate import Candidate, FunctionCandidate, ProgramCandidate
from tuner.records.hardware import Hardware
from tuner.records.steps import Field, Launch, Step, Struct, Symbol
from tuner.records.values import Configuration, Value, Workload, macro_text, show_all
from tuner.system.digest import digest
from tuner.system.errors import InputError

log = logging.getLogger(__name__)


class SpecProblem:
    """A spec's launches, for one workload on one device model.

    A workload that is not searched has a `visitor`: a legal configuration, which spares it listing the space.
    """

    has_own_process = False

    def __init__(
        self, kernel: Kernel, workload: Workload, hardware: Hardware, visitor: Configuration | None = None
    ) -> None:
        self.kernel = kernel
        self.visitor = visitor
        self.workload = dict(workload)
        self.variables = {**kernel.variables, **workload}
        """The workload, with the options that it leaves at their defaults."""
        self.context = self.variables | hardware.variables
        known = self.context | {name: None for axis in kernel.axes for name in axis.parameters}
        constraints = [constraint for constraint in kernel.constraints if applies(constraint, known)]
        estimates = [Quantity([estimate]) for estimate in kernel.estimates]
        self.space = Space(
            kernel.axes, constraints, self.context, None, self._quantities(hardware), estimates
        )
        self.types = types_of(kernel.leaves, kernel.document, self.variables)
        self.arrays = arrays_of(kernel.leaves, kernel.shapes, self.types, self.context, self.first)
        self.textures = {
            n: texture_of(a, kernel.document) for n, a in self.arrays.items() if a.argument.texture
        }
        self.flops = self._amount("flops")
        self.bytes = self._amount("bytes")
        self.steps(self.first)  # A mistake in a launch shows before anything compiles.
        values = self.values(self.first) if kernel.estimates else {}
        for estimate in kernel.estimates:
            if applies(estimate, values) and isinstance(value := estimate(values), str):
                raise InputError(f"{estimate.where}: expected a number, not {value!r}")

    def _quantities(self, hardware: Hardware) -> list[Quantity]:
        launches = [
            of_launch(
                step.sizes["grid"], step.sizes["block"], step.shared_bytes, step.when, hardware.sm_count
            )
            for step in self.kernel.steps
            if not step.zero
        ]
        return [*chain(*launches), *(Quantity([formula]) for formula in self.kernel.scope.formulas)]

    @cached_property
    def default(self) -> Configuration | None:
        """The spec's default, unless the spec's own constraints rule it out here. A conf's do not."""
        if not self.kernel.has_default:
            return None
        default = self.kernel.completed({}, self.context)
        broken = self.kernel.broken_by(self.context | default)
        if broken and self.visitor is None:
            log.warning(
                "%s rules out the default%s, so it is not measured", broken[0].where, self._for_workload
            )
        return None if broken else default

    @property
    def _for_workload(self) -> str:
        return f" for {show_all(self.workload)}" if self.workload else ""

    @cached_property
    def first(self) -> Configuration:
        """The default, else the first legal configuration: the one that stands in for a missing reference."""
        if self.visitor is not None:
            return self.default or self.visitor
        space = self.space
        if not space.has_legal_rows():
            places = ", ".join(constraint.where for constraint in space.constraints)
            found = (
                "no configuration" if space.size == 0 else "too many to list, and no sampled configuration"
            )
            raise InputError(f"{found} meets the constraints{self._for_workload} ({places})")
        if self.default:
            return self.default
        rows = space.sample(np.random.default_rng(0), 1) if space.listed is None else space.listed
        return space.configuration(rows[0])

    def evaluate(self, formula: Formula, *keys: Key) -> Any:
        """A formula of the spec that may use the workload and the device."""
        return self.kernel.scope.read(formula, *keys, known=self.context)(self.context)

    def program(self, configuration: Configuration) -> Program:
        kernel = self.kernel
        values = self.values(configuration)
        names = [name for name in [*kernel.macros, *kernel.defines] if name in values]
        macros = tuple((name, macro_text(values[name])) for name in names)
        owners = {step.owner.source.path: step.owner for step in self.active(values)}

        def of(variant: Variant, functions: Sequence[str]) -> Program:
            source = variant.source
            flags = kernel.flags[variant.place].filled(values)
            return Program(
                variant.language.name, source.path, source.files[source.path], source.include, flags, macros,
                tuple(functions), digest(source.digests),
            )  # fmt: skip

        programs = [of(owners[path], functions) for path, functions in self._functions(values).items()]
        if kernel.language.builds_for_arguments:
            constants = {name: values[name] for name in names}
            arrays = {n: replace(self.arrays[n], shape=s) for n, s in self.shapes(configuration).items()}
            programs = [
                replace(of(step.owner, [call.function]), call=call)
                for step, launch in zip(self.active(values), self.steps(configuration), strict=True)
                if isinstance(launch, Launch)
                for call in [call_of(step, launch, self.arrays | arrays, values, constants)]
            ]
        first, *others = programs or [of(next(iter(owners.values()), kernel.variants[0]), [])]
        return replace(first, others=tuple(others))

    def active(self, values: dict[str, Value]) -> list[StepTemplate]:
        return [step for step in self.kernel.steps if step.is_active(values)]

    def compiled(self, values: dict[str, Value], build: Build | None) -> dict[StepTemplate, CompiledStep]:
        """The launches whose compiler says how they are made, in the order of the build's functions."""
        launches = (step for step in self.active(values) if not step.zero)
        return {
            step: CompiledStep(self.kernel, step, function.convention, values)
            for step, function in zip(launches, build.functions if build else (), strict=False)
            if function.convention
        }

    def steps(self, configuration: Configuration, build: Build | None = None) -> tuple[Step, ...]:
        """As the spec writes them, or with a build, as that needs them."""
        kernel = self.kernel
        values = self.values(configuration)
        scalars = self.scalars(configuration)
        aligns = not ALIGNING_WORDS.isdisjoint(kernel.source.identifiers)

        def given(member: Member) -> Field | Struct | None:
            return passed(member, self.types, scalars, self.textures, aligns)

        arguments = {member.name: given(member) for member in kernel.arguments}
        symbols = tuple(
            Symbol(member.symbol, content, member.argument.role != "input", member.is_table)
            for member in kernel.symbols
            if (content := given(member))
        )
        functions = [(path, name) for path, names in self._functions(values).items() for name in names]
        steps = {step: step.resolve(values, functions, arguments, symbols) for step in self.active(values)}
        for index, (step, compiled) in enumerate(self.compiled(values, build).items()):
            launch = compiled.step.resolve(values, functions, {**arguments, **compiled.passed()}, symbols)
            assert isinstance(launch, Launch)
            steps[step] = replace(launch, function=index)
        return tuple(steps.values())

    def shapes(self, configuration: Configuration) -> dict[str, tuple[int, ...]]:
        """Of the arrays whose shapes use parameters."""
        values = {**self.context, **configuration}
        return {
            name: shape_of(self.kernel.shapes[name], a.lanes, values)
            for name, a in self.arrays.items()
            if a.varies
        }

    def candidate(self, configuration: Configuration, build: Build) -> Candidate:
        self.kernel.unset_constants.warn_of(build)
        return Candidate(build, self.steps(configuration, build), self.shapes(configuration))

    def launch_sizes(self, configuration: Configuration, build: Build | None = None) -> list[dict[str, Any]]:
        """The grid, block, dynamic shared memory and cluster of each launch, for showing."""
        return [
            s.sizes()
            for s in self.steps(configuration, build)
            if self.kernel.language.on_gpu and isinstance(s, Launch)
        ]

    def scalars(self, configuration: Configuration) -> dict[str, Any]:
        """The scalar arguments, fields and symbols, as NumPy values. A vector is an array."""
        values = {**self.context, **configuration}
        scalars = {}
        for leaf in self.kernel.leaves:
            lanes = self.kernel.scalars.get(leaf.name)
            if lanes and all(applies(e, values) for e in lanes):
                numbers = [scalar_value(lane, self.types[leaf.name].dtype, values) for lane in lanes]
                scalars[leaf.name] = np.array(numbers) if leaf.has_lanes else numbers[0]
        return scalars

    def values(self, configuration: Configuration) -> dict[str, Value]:
        """The workload, the device, the parameters and the defines."""
        values = {**self.context, **configuration}
        return values | {name: e(values) for name, e in self.kernel.defines.items() if applies(e, values)}

    def _functions(self, values: dict[str, Value]) -> dict[Path, list[str]]:
        """By source file."""
        found = defaultdict[Path, list[str]](list)
        for step in self.kernel.steps:
            if step.is_active(values) and (name := step.function(values)):
                names = found[step.owner.source.path]
                if name not in names:
                    names.append(name)
        return found

    def _amount(self, key: str) -> float | None:
        formula = getattr(self.kernel.spec, key)
        if formula is None:
            return None
        value = self.evaluate(formula, key)
        if not isinstance(value, int | float) or not 0 <= value < math.inf:
            raise self.kernel.document.error(f"expected a count, not {value!r}", key)
        return float(value)


class ProgramProblem(SpecProblem):
    """A spec's `command`: a whole program, built and run by the user's own words."""

    has_own_process = True

    @property
    def command(self) -> Command:
        assert self.kernel.command
        return self.kernel.command

    def program(self, configuration: Configuration) -> Program:
        return self.command.program(self.values(configuration))

    def candidate(self, configuration: Configuration, build: Build) -> Candidate:
        return ProgramCandidate(build, (), run=self.command.run(self.values(configuration)))


class FunctionProblem(SpecProblem):
    """A Python function, which is called with the parameters and compiles for itself."""

    def program(self, configuration: Configuration) -> Program:
        kernel = self.kernel
        key = digest(self.variables, configuration)
        return FunctionProgram(
            kernel.language.name, kernel.source.path, b"", (), (), (), (), key,
            variables=self.variables, configuration=configuration, parameters=tuple(kernel.parameters),
        )  # fmt: skip

    def candidate(self, configuration: Configuration, build: Build) -> Candidate:
        first_call_s = build.first_call_s if isinstance(build, Rehearsed) else COMPILE_LIMIT_S
        return FunctionCandidate(Build(), (), configuration=configuration, first_call_s=first_call_s)


def problem_of(
    kernel: Kernel, workload: Workload, hardware: Hardware, visitor: Configuration | None = None
) -> SpecProblem:
    kind = SpecProblem
    if kernel.command:
        kind = ProgramProblem
    elif kernel.language.is_function:
        kind = FunctionProblem
    return kind(kernel, workload, hardware, visitor)
