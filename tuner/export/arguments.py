"""A kernel's arguments and symbols as both launchers hold them: in slots, each with a pointer or a number."""

from collections.abc import Iterable
from dataclasses import dataclass

from tuner.problem.expressions import Expression
from tuner.problem.spec.calls import CompiledStep
from tuner.problem.spec.layout import layout_of
from tuner.problem.spec.members import Member
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.steps import StepTemplate
from tuner.records.dtypes import ELEMENT_TYPES, VECTORS
from tuner.system.errors import InputError

FRACTION_BITS = {"float16": 10, "bfloat16": 7}
"""Of the floats that the launchers round to themselves."""
_SCALAR_TYPES = ("bool", "int", "uint", "float32", "float64", *FRACTION_BITS)
_LARGEST_ALIGNMENT = 256


@dataclass(frozen=True)
class ExportedArgument:
    """An array, a scalar, or one number of a vector."""

    name: str
    dtype: str
    """A type's name, or that of a workload variable."""
    shape: list[Expression]
    value: Expression | None
    is_callers: bool = False
    """A constant float, such as a scale, was only an example; the caller passes the real one."""


@dataclass(frozen=True)
class Packed:
    """A struct, a vector or a null pointer: zeros, but for the slots at these offsets."""

    size: int
    parts: list[tuple[int, str]]

    @property
    def room(self) -> int:
        """The driver reads as much as the kernel takes, which `alignas` may make more than `size`."""
        return -(-self.size // _LARGEST_ALIGNMENT) * _LARGEST_ALIGNMENT


class Slots:
    """`problems` and `steps` are those of the export's entries, which agree in all else that is used here."""

    def __init__(self, problems: list[SpecProblem], steps: Iterable[StepTemplate]) -> None:
        self._problems = problems
        problem = problems[0]
        kernel = problem.kernel
        self._kernel = kernel
        used = {name for step in steps for name in step.uses}
        self.leaves = [leaf for leaf in kernel.leaves if leaf.name in used or not leaf.argument.optional]
        self.workspaces = [leaf.name for leaf in self.leaves if leaf.argument.role == "workspace"]
        """The arrays that the launcher allocates."""
        self.arguments = [argument for leaf in self.leaves for argument in self._of_leaf(leaf)]
        self.textures = {
            name: t.codes(problem.arrays[name].dtype.name) for name, t in problem.textures.items()
        }
        """By array. Each has a slot of its own, for the handle."""
        self.packed = {
            member.name: self._packed(member)
            for member in [*kernel.arguments, *kernel.symbols]
            if member.fields or member.has_lanes or member.is_null
        }

    @property
    def callers_arrays(self) -> list[ExportedArgument]:
        return [a for a in self.arguments if not a.value and a.name not in self.workspaces]

    def workspaces_of(self, step: StepTemplate) -> list[str]:
        used = self.within(step.uses)
        return [name for name in self.workspaces if name in used]

    def add(self, compiled: CompiledStep) -> None:
        """The arguments that a compiler adds to the spec's."""
        known = {argument.name for argument in self.arguments}
        self.arguments += [
            ExportedArgument(name, dtype, [], value)
            for name, (dtype, value) in compiled.scalars.items()
            if name not in known
        ]

    def of(self, name: str) -> str:
        """The slot that a launch gets for this argument."""
        return f"{name}.texture" if name in self.textures else name

    def within(self, names: list[str]) -> set[str]:
        """These arguments and symbols, and the slots that they are made of."""
        return {
            *names,
            *(slot for name in names if name in self.packed for _, slot in self.packed[name].parts),
        }

    def _packed(self, member: Member) -> Packed:
        layout = layout_of(member, self._problems[0].types)
        parts = [
            (offset, f"{leaf.name}.{lane}" if leaf.has_lanes else self.of(leaf.name))
            for offset, leaf, lane in layout.places
            if not leaf.is_null
        ]
        return Packed(layout.size, parts)

    def _of_leaf(self, leaf: Member) -> list[ExportedArgument]:
        if leaf.is_null:
            return []
        kernel = self._kernel
        dtype = leaf.argument.dtype
        where = self._kernel.document.where(*leaf.keys)
        lanes = []
        if dtype in kernel.variables:
            tuned = {str(problem.variables[dtype]).casefold() for problem in self._problems}
            if tuned & VECTORS.keys() or (leaf.argument.texture and len(tuned) > 1):
                raise InputError(f"{where}: an exported launcher needs this type spelt out, not {dtype}")
        else:
            element = ELEMENT_TYPES[dtype.casefold()]
            dtype = element.dtype.name
            lanes = [Expression(element.lanes, where, ())] if element.lanes > 1 else []
        values = kernel.scalars.get(leaf.name)
        if not values:
            return [ExportedArgument(leaf.name, dtype, [*kernel.shapes[leaf.name], *lanes], None)]
        if not dtype.startswith(_SCALAR_TYPES):
            raise InputError(f"{where}: an exported launcher cannot pass a scalar of type {dtype}")
        if leaf.has_lanes:
            return [
                ExportedArgument(f"{leaf.name}.{lane}", dtype, [], value) for lane, value in enumerate(values)
            ]
        return [ExportedArgument(leaf.name, dtype, [], values[0], not values[0].names and "float" in dtype)]
