"""The other workloads on which the spec lets a configuration run as it was built for one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tuner.problem.expressions import Expression
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.scope import Skip, applies
from tuner.records.build import Build
from tuner.records.values import Configuration, Value, Workload
from tuner.system.errors import InputError


@dataclass(frozen=True)
class Reuse:
    """The terms of one configuration. `values` are those of the workload that it was built for."""

    values: Mapping[str, Value]
    conditions: list[Expression]
    pinned: list[Expression]
    """These must come out as they did for that workload."""
    preferred: list[Expression]
    """A build for which these do too comes first."""

    def allows(self, changed: Workload) -> bool:
        """Whether it may run where these variables have these values."""
        values = {**self.values, **changed}

        def concerned(expressions: Sequence[Expression]) -> list[Expression]:
            return [expression for expression in expressions if not expression.names.isdisjoint(changed)]

        return all(_value(condition, values) for condition in concerned(self.conditions)) and all(
            _value(pinned, values) == _value(pinned, self.values) for pinned in concerned(self.pinned)
        )

    @property
    def key(self) -> tuple[object, ...]:
        """The same for two workloads that share the configuration's build and its terms."""
        compiled_in = [_value(expression, self.values) for expression in (*self.pinned, *self.preferred)]
        return *compiled_in, *(condition.text for condition in self.conditions)


def _value(expression: Expression, values: Mapping[str, Value]) -> Value | None:
    return _evaluated(expression, tuple((name, values[name]) for name in expression.names))


@lru_cache(1 << 16)
def _evaluated(expression: Expression, values: tuple[tuple[str, Value], ...]) -> Value | None:
    """None where it has no value, as after a division by zero."""
    try:
        return expression(dict(values))
    except InputError:
        return None


def sizes_of(kernel: Kernel) -> list[str]:
    """The workload variables that are numbers, and no template's argument or compiler's flag."""
    compiled_in = {name for step in kernel.steps for name in step.template_arguments}
    compiled_in |= {name for flags in kernel.flags.values() for name in flags.names}
    numbers = [name for name, value in kernel.variables.items() if not isinstance(value, str | bool)]
    return [name for name in numbers if name not in compiled_in]


@lru_cache(1024)
def variable(name: str) -> Expression:
    return Expression(name, "a workload variable", [name])


def reuse_of(
    problem: SpecProblem,
    configuration: Configuration,
    build: Build | None,
    constraints: Sequence[Expression] | None = None,
) -> Reuse:
    """`constraints` are by default the spec's and the conf's `require` lines."""
    kernel = problem.kernel
    values = problem.values(configuration)
    if constraints is None:
        constraints = [constraint for constraint in kernel.constraints if not isinstance(constraint, Skip)]
    compiled = problem.compiled(values, build).values()
    sizes = sizes_of(kernel)
    # What was compiled in must come out the same for another workload, unless `reuse` allows more.
    relaxed = {name for expression in kernel.reuse for name in expression.names} - kernel.variables.keys()
    conditions = [*constraints, *(condition for step in compiled for condition in step.conditions)]
    pinned = [
        *(variable(name) for name in kernel.variables if name not in sizes),
        *(expression for name, expression in kernel.defines.items() if name not in relaxed),
        *(step.when for step in kernel.steps if step.when.names),
        *(expression for step in compiled for expression in step.pinned),
    ]
    preferred = [expression for name, expression in kernel.defines.items() if name in relaxed]
    parts = [*conditions, *kernel.reuse], pinned, preferred
    return Reuse(values, *([e for e in part if applies(e, values)] for part in parts))
