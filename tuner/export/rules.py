"""What the C++ and Python exports have in common: the entries, their cubins, and when each may be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tuner.backends.gpu.cubin import is_arch_specific
from tuner.backends.gpu.variables import locate, read_variables
from tuner.export.addresses import disjoint_pairs
from tuner.export.arguments import Slots
from tuner.export.builds import measured_builds
from tuner.export.entry import TableEntry
from tuner.export.table import may_differ, wrong_in
from tuner.problem.expressions import Expression
from tuner.problem.spec.calls import CompiledStep
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.reuse import reuse_of, sizes_of, variable
from tuner.problem.spec.steps import StepTemplate
from tuner.records.build import Build
from tuner.records.codecs import hardware_from_json
from tuner.records.hardware import typical_hardware
from tuner.records.steps import Launch
from tuner.records.values import Configuration, Value, Workload
from tuner.system.digest import digest
from tuner.system.errors import InputError

DEFAULT_ARCH = -1
"""The architecture of the default's choices, which is older than any other."""
SHARED_LIMITS = {
    arch: typical_hardware(f"sm_{arch}").max_shared_bytes
    for arch in (75, 80, 86, 87, 89, 90, 100, 103, 110, 120, 121)
}
"""The shared memory that a block can have, which the compute capability fixes."""


@dataclass(frozen=True)
class SymbolPlace:
    """Where one of a choice's cubins keeps one of the spec's symbols."""

    member: int
    """An index into the kernel's symbols."""
    cubin: str
    symbol: str
    nbytes: int


@dataclass(frozen=True)
class ExportedChoice:
    """A configuration in an export, with the workload that it was tuned for."""

    arch: int
    workload: Workload
    constants: dict[str, Value]
    """Parameters, and the defines that were compiled in."""
    device: dict[str, Value]
    terms: int
    """An index into the rules' terms."""
    symbols: dict[int, str]
    """By the index of each step that it runs; empty for one that launches nothing."""
    cubins: dict[int, str]
    """By the index of each launch. The default's choices have none."""
    variables: list[SymbolPlace]
    spans: dict[str, tuple[int, int]] = field(default_factory=dict)
    """For an interval: its variable's first and last value."""
    vs_baseline: float | None = None


@dataclass(frozen=True)
class ReuseTerms:
    """When a choice may serve another workload."""

    conditions: list[Expression]
    pinned: list[Expression]
    """These must come out as they did for the tuned workload."""
    preferred: list[Expression]
    """A choice for which these do too comes first."""
    shared_bytes: list[tuple[int, Expression]]
    """The static and dynamic shared memory of each launch, which another GPU may not have."""

    @property
    def texts(self) -> list[list[str]]:
        texts = [[e.text for e in part] for part in (self.conditions, self.pinned, self.preferred)]
        return [*texts, [f"{static} + {dynamic.text}" for static, dynamic in self.shared_bytes]]


class Rules:
    """The choices of an export, and the terms on which each serves other workloads."""

    def __init__(self, kernel: Kernel, entries: Sequence[TableEntry], cache_dir: Path | None) -> None:
        self.kernel = kernel
        self.name = kernel.name.replace("::", "_")
        self.objective = entries[0].study.objective
        self.on_gpu = kernel.language.on_gpu
        self.cubins: dict[str, bytes] = {}
        self.terms: list[ReuseTerms] = []
        self.descriptor_arrays: set[str] = set()
        """The caller's arrays in which a kernel makes tensor descriptors."""
        known = [*kernel.parameters, *kernel.context_names]
        self._known = known
        self.sizes = sizes_of(kernel)

        by_study = {entry.study.name: entry.study for entry in entries}
        of_study = {
            name: SpecProblem(kernel, study.workload, hardware_from_json(study.attributes["device"]))
            for name, study in by_study.items()
        }
        problems = [of_study[entry.study.name] for entry in entries]
        if not all(kernel.has(e.chosen.params, p.context) for e, p in zip(entries, problems, strict=True)):
            raise InputError("the spec's parameters changed since these studies were run; tune again first")
        chosen = [
            (p, c) for e, p in zip(entries, problems, strict=True) for c in (e.chosen.params, p.default)
        ]
        self.slots = Slots(problems, [s for p, c in chosen if c is not None for s in p.active(p.values(c))])
        self.disjoint = disjoint_pairs(self.slots) if kernel.language.rules_out_aliasing else []
        self._numbers = {(index, ""): index for index in range(len(kernel.steps))}
        self._steps = list(kernel.steps)
        builds: Sequence[Build | None] = [None] * len(entries)
        if self.on_gpu:
            builds = measured_builds(entries, problems, cache_dir)
        self.choices = list(map(self._of_entry, entries, problems, builds))
        wrong = wrong_in(by_study.values())
        for name, study in by_study.items():
            default = of_study[name].default
            is_first = self.on_gpu and study.attributes["device"]["arch"] == entries[0].arch
            if is_first and default and default not in wrong_in([study]):
                free = may_differ(study, default, wrong)
                self.choices.append(self._choice(DEFAULT_ARCH, of_study[name], default, [], None, free))
        used = {number for choice in self.choices for number in choice.symbols}
        self.steps = {n: self._steps[n] for _, n in sorted(self._numbers.items()) if n in used}
        """Those that some choice runs, in the order in which they run."""
        self.step_count = len(self._steps)

    def _of_entry(self, entry: TableEntry, problem: SpecProblem, build: Build | None) -> ExportedChoice:
        conditions = entry.constraints
        spans = {}
        if entry.part:
            interval = entry.part.interval
            name = entry.part.variable
            spans[name] = interval.first, interval.last
            if interval.grain > 1:
                conditions.append(f"{name} % {interval.grain} == 0")
        choice = self._choice(entry.arch, problem, entry.chosen.params, conditions, build, entry.may_differ)
        return replace(choice, spans=spans, vs_baseline=entry.vs_baseline)

    def _number_of(self, step: StepTemplate, compiled: CompiledStep | None) -> int:
        """Each way in which a compiler wants one of the spec's steps launched is a further step."""
        key = self.kernel.steps.index(step), compiled.key if compiled else ""
        for argument in self.slots.arguments:
            if compiled and argument.is_callers and argument.name in compiled.compiled_in:
                raise InputError(
                    f"{step.where}: the build depends on the value of {argument.name}, so callers cannot "
                    "choose it; make that value a workload variable, or give under defines what the "
                    "heuristic that reads it computes"
                )
        if compiled and compiled.descriptor_array and compiled.descriptor_array not in self.slots.workspaces:
            self.descriptor_arrays.add(compiled.descriptor_array)
        if compiled and key not in self._numbers:
            self._numbers[key] = len(self._steps)
            self._steps.append(compiled.step)
            self.slots.add(compiled)
        return self._numbers[key]

    def _choice(
        self,
        arch: int,
        problem: SpecProblem,
        params: Configuration,
        tuned_under: list[str],
        build: Build | None,
        free: Sequence[str],
    ) -> ExportedChoice:
        kernel = self.kernel
        values = problem.values(params)
        texts = dict.fromkeys([*(c.text for c in kernel.spec_constraints), *tuned_under])
        conditions = [Expression(text, "a constraint", self._known, any_case=True) for text in texts]
        compiled = problem.compiled(values, build)
        active = [self._number_of(step, compiled.get(step)) for step in problem.active(values)]
        steps = dict(zip(active, problem.steps(params, build), strict=True))
        launches = {index: step for index, step in steps.items() if build and isinstance(step, Launch)}
        builds = (build.parts or [build]) if build else []
        names = [f"sm_{arch}_{digest(part.image)[:12]}.cubin" for part in builds]
        images = {name: part.image for name, part in zip(names, builds, strict=True)}
        self.cubins |= images
        homes = [(name, f) for name, part in zip(names, builds, strict=True) for f in part.functions]
        cubins = {index: homes[launch.function][0] for index, launch in launches.items()}
        functions = {index: homes[launch.function][1] for index, launch in launches.items()}
        symbols = dict.fromkeys(steps, "") | {index: function.symbol for index, function in functions.items()}
        variables = _variables(kernel, next(iter(launches.values())), images) if launches else []

        if any(map(is_arch_specific, images.values())):
            conditions.append(Expression(f"device.arch == {arch}", kernel.document.label, self._known))
        reuse = reuse_of(problem, params, build, conditions)
        pinned = [*reuse.pinned, *(variable(name) for name in self.sizes if name not in free)]
        shared_bytes = [(f.shared_bytes, self._steps[index].shared_bytes) for index, f in functions.items()]
        terms = ReuseTerms(
            reuse.conditions, pinned, reuse.preferred, [need for need in shared_bytes if _may_not_fit(*need)]
        )
        listed = [others.texts for others in self.terms]
        if terms.texts not in listed:
            self.terms.append(terms)
        constants = {name: value for name, value in values.items() if name not in problem.context}
        device = {name: value for name, value in values.items() if name.startswith("device.")}
        index = [*listed, terms.texts].index(terms.texts)
        return ExportedChoice(arch, problem.variables, constants, device, index, symbols, cubins, variables)


def _may_not_fit(static: int, dynamic: Expression) -> bool:
    return bool(dynamic.names) or static + dynamic({}) > min(SHARED_LIMITS.values())


def _variables(kernel: Kernel, launch: Launch, images: Mapping[str, bytes]) -> list[SymbolPlace]:
    members = [member.symbol for member in kernel.symbols]
    cubins = list(images)
    held = [read_variables(image) for image in images.values() if members]
    return [
        SymbolPlace(members.index(symbol.name), cubins[part], variable.symbol, variable.nbytes)
        for symbol in launch.symbols
        for part, variable in locate(symbol, held)
    ]
