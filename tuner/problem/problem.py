"""A kernel on one workload and one device: its legal set, its arrays, and what each configuration runs."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tuner.digest import digest
from tuner.errors import InputError, did_you_mean
from tuner.problem.document import Key
from tuner.problem.dtypes import DTYPES, is_exact
from tuner.problem.expressions import Expression
from tuner.problem.hardware import Hardware, typical_hardware
from tuner.problem.kernel import DEFAULT_KERNEL, Kernel, KernelSource, load_kernel
from tuner.problem.resolved import Launch, Program, Scalar, Step
from tuner.problem.scope import applies
from tuner.problem.space import Space
from tuner.problem.spec import Argument, Formula
from tuner.problem.values import Configuration, Value, Workload, macro_text, show_all
from tuner.problem.workloads import WorkloadSource, resolve_workloads

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Array:
    argument: Argument
    index: int
    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Problem:
    def __init__(self, kernel: Kernel, workload: Workload, hardware: Hardware) -> None:
        self.kernel, self.workload = kernel, dict(workload)
        self.variables = {**kernel.variables, **workload}
        """The workload, with the options that it leaves at their defaults."""
        self.context = self.variables | hardware.variables
        known = self.context | {name: None for axis in kernel.axes for name in axis.parameters}
        self.space = Space(kernel.axes, [c for c in kernel.constraints if applies(c, known)], self.context)
        self._dtypes = {a.name: self._dtype(a, index) for index, a in enumerate(kernel.spec.arguments)}
        self.arrays = {
            argument.name: Array(argument, index, self._dtypes[argument.name], self._shape(argument, index))
            for index, argument in enumerate(kernel.spec.arguments)
            if argument.shape is not None
        }
        self.flops, self.bytes = self._amount("flops"), self._amount("bytes")
        self.steps(self.first)  # A mistake in a launch shows before anything compiles.

    @cached_property
    def default(self) -> Configuration | None:
        """The spec's default, unless the spec's own constraints rule it out here. A conf's do not."""
        if not self.kernel.spec.default:
            return None
        default = self.kernel.completed({}, self.context)
        if broken := self.kernel.broken_by(self.context | default):
            log.warning(
                "%s rules out the default%s, so it is not measured", broken[0].where, self._for_workload
            )
            return None
        return default

    @property
    def _for_workload(self) -> str:
        return f" for {show_all(self.workload)}" if self.workload else ""

    @cached_property
    def first(self) -> Configuration:
        """The default, else the first legal configuration: the one that stands in for a missing reference."""
        space = self.space
        rows = space.sample(np.random.default_rng(0), 1) if space.listed is None else space.listed
        if not len(rows):
            places = ", ".join(constraint.where for constraint in space.constraints)
            raise InputError(f"no configuration meets the constraints{self._for_workload} ({places})")
        return self.default or space.configuration(rows[0])

    def evaluate(self, formula: Formula, *keys: Key) -> Any:
        """A formula of the spec that may use the workload and the device."""
        return self._expression(formula, *keys)(self.context)

    def program(self, configuration: Configuration) -> Program:
        kernel, values = self.kernel, self.values(configuration)
        names = [name for name in [*kernel.macros, *kernel.defines] if name in values]
        section = next((step.owner for step in kernel.steps if step.is_active(values)), kernel.spec.kernel)
        source = kernel.source_of(section)
        return Program(
            section.language,
            source.path,
            source.files[source.path],
            source.include,
            tuple(section.flags),
            tuple((name, macro_text(values[name])) for name in names),
            tuple(self._functions(values)),
            digest(source.digests),
        )

    def steps(self, configuration: Configuration) -> tuple[Step, ...]:
        values = self.values(configuration)
        scalars = dict.fromkeys(self.kernel.scalars) | {
            name: Scalar(name, value.dtype.name, value.tobytes())
            for name, value in self.scalars(configuration).items()
        }
        functions = self._functions(values)
        return tuple(
            step.resolve(values, functions, scalars) for step in self.kernel.steps if step.is_active(values)
        )

    def launch_sizes(self, configuration: Configuration) -> list[dict[str, Any]]:
        """The grid, block, dynamic shared memory and cluster of each launch, for showing."""
        on_gpu = self.kernel.spec.kernel.language != "host"
        return [
            {"grid": [*s.grid], "block": [*s.block], "shared_bytes": s.shared_bytes, "cluster": [*s.cluster]}
            for s in self.steps(configuration)
            if on_gpu and isinstance(s, Launch)
        ]

    def scalars(self, configuration: Configuration) -> dict[str, Any]:
        """The scalar arguments, as NumPy values."""
        values, scalars = {**self.context, **configuration}, {}
        for name, expression in self.kernel.scalars.items():
            if not applies(expression, values):
                continue
            value, dtype = expression(values), self._dtypes[name]
            try:
                scalars[name] = dtype.type(+value)
                if is_exact(dtype) and scalars[name] != value:
                    raise ValueError(value)
            except (OverflowError, TypeError, ValueError) as error:
                raise InputError(f"{expression.where}: {value!r} does not fit {dtype.name}") from error
        return scalars

    def values(self, configuration: Configuration) -> dict[str, Value]:
        """The workload, the device, the parameters and the defines."""
        values = {**self.context, **configuration}
        return values | {name: e(values) for name, e in self.kernel.defines.items() if applies(e, values)}

    def _functions(self, values: dict[str, Value]) -> list[str]:
        names = [step.function(values) for step in self.kernel.steps if step.is_active(values)]
        return list(dict.fromkeys(name for name in names if name))

    def _expression(self, formula: Formula, *keys: Key) -> Expression:
        return self.kernel.scope.read(formula, *keys, known=self.context)

    def _dtype(self, argument: Argument, index: int) -> np.dtype:
        name = str(self.variables.get(argument.dtype, argument.dtype)).casefold()
        if name not in DTYPES:
            message = f"unknown type '{name}'{did_you_mean(name, DTYPES)}"
            raise self.kernel.document.error(message, "arguments", index, "dtype")
        return DTYPES[name]

    def _shape(self, argument: Argument, index: int) -> tuple[int, ...]:
        sizes = [self._expression(size, "arguments", index, "shape") for size in argument.shape or []]
        return tuple(size.count(self.context) for size in sizes)

    def _amount(self, key: str) -> float | None:
        if (formula := getattr(self.kernel.spec, key)) is None:
            return None
        if not isinstance(value := self.evaluate(formula, key), int | float) or not 0 <= value < math.inf:
            raise self.kernel.document.error(f"expected a count, not {value!r}", key)
        return float(value)


def problems_without_device(
    kernel: KernelSource | None, conf: Path | None, workloads: Sequence[WorkloadSource], arch: str
) -> list[Problem]:
    loaded, hardware = load_kernel(kernel or DEFAULT_KERNEL, conf), typical_hardware(arch)
    return [Problem(loaded, weighted.workload, hardware) for weighted in resolve_workloads(loaded, workloads)]
