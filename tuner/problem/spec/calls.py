"""Between a spec's launches and a compiler that builds each kernel for its arguments.

`call_of` tells the compiler of a launch. `CompiledStep` puts its answer in the spec's own terms, so that
measuring and the exports launch such a kernel as they do any other.
"""

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tuner.problem.expressions import Expression
from tuner.problem.spec.arguments import Array, scalar_value
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.scope import applies
from tuner.problem.spec.steps import StepTemplate
from tuner.records.calls import Call, CallValue, Convention, Operand, Slot
from tuner.records.dtypes import DTYPES
from tuner.records.steps import Launch, Null, Passed, Scalar, TensorMap
from tuner.records.values import Value
from tuner.system.errors import InputError

_NULL = "tuner_null"


def call_of(
    step: StepTemplate,
    launch: Launch,
    arrays: Mapping[str, Array],
    values: Mapping[str, Value],
    constants: Mapping[str, Value],
) -> Call:
    """Describes a launch to a compiler that builds the kernel for its arguments.

    `arrays` must have the shapes of this configuration.
    """
    language = step.owner.language

    def operand(name: str, given: Passed) -> Operand:
        match given:
            case Null():
                return Operand(name, "uint64")
            case Scalar(_, dtype, data):
                return Operand(name, dtype, value=_number(np.frombuffer(data, DTYPES[dtype])[0]))
            case TensorMap(array, box):
                return replace(operand(name, array), box=box)
            case str() if arrays[given].lanes == 1:
                return Operand(name, arrays[given].dtype.name, arrays[given].shape)
        raise InputError(
            f"{step.where}: a {language.name} kernel takes no struct, vector or texture ('{name}')"
        )

    operands = tuple(map(operand, step.arguments, launch.arguments))
    call = Call(str(step.function(values)), operands, tuple(constants.items()))
    return language.specialised(call, step.owner.source)


def _number(value: np.generic) -> bool | int | float:
    return value.item() if value.dtype.kind in "biu" else float(value.real)


class CompiledStep:
    """A step of the spec, rewritten to launch a binary in the way that its compiler's `convention` asks."""

    def __init__(
        self, kernel: Kernel, step: StepTemplate, convention: Convention, values: Mapping[str, Value]
    ) -> None:
        self._kernel = kernel
        self._written = step
        self._values = values
        self.step = copy.copy(step)
        self.scalars: dict[str, tuple[str, Expression]] = {}
        """The type and value of each argument that the compiler adds."""
        self.step.maps = {}
        self.step.arguments = list(map(self._argument, convention.slots))
        first, *others = step.sizes["grid"]
        grid = [self._read(f"{convention.cluster} * ({first.text})"), *others]
        block = [self._read(convention.threads)]
        cluster = [self._read(convention.cluster)]
        self.step.sizes = {"grid": grid, "block": block, "cluster": cluster}
        self.step.shared_bytes = self._read(convention.shared_bytes)

        assumed = [(self._text(a.quantity), a.multiple_of) for a in convention.assumptions]
        self.conditions: list[Expression] = []
        self.pinned: list[Expression] = []
        """The binary is right for a workload where the conditions hold, and these come out as they do now."""
        for text, factor in dict.fromkeys(assumed):
            test = self._read(f"({text}) % {factor} == 0" if factor else text)
            if not test.names:  # A constant is the same for every workload.
                continue
            if factor:
                self.conditions.append(test)
            else:
                self.pinned.append(test)
        self.compiled_in = {
            step.arguments[a.quantity.operand] for a in convention.assumptions if not a.multiple_of
        }
        """The arguments that some of the binary follows from."""
        self.key = repr((convention.slots, convention.threads, convention.shared_bytes, convention.cluster))
        """Equal for two binaries of one step if they are launched alike."""
        self.descriptor_array = None
        if convention.workspace_bytes:
            self.descriptor_array = self._array(len(step.arguments) - 1)
            self.conditions.append(self._room_for(convention.workspace_bytes, grid))

    def passed(self) -> dict[str, Scalar]:
        """The arguments that the compiler adds."""
        return {
            name: Scalar(name, dtype, scalar_value(expression, DTYPES[dtype], self._values).tobytes())
            for name, (dtype, expression) in self.scalars.items()
        }

    def _read(self, formula: Value) -> Expression:
        return Expression(
            formula, self._written.where, [*self._kernel.parameters, *self._kernel.context_names]
        )

    def _array(self, operand: int) -> str:
        name = self._written.arguments[operand]
        return self._written.source_of(name)

    def _sizes(self, operand: int) -> list[str]:
        shape = self._kernel.shapes[self._array(operand)]
        return [size.text if applies(size, self._values) else "1" for size in shape]

    def _text(self, quantity: CallValue) -> str:
        """The formula for a scalar operand, or for an array's size or stride along one axis."""
        if quantity.kind == "itself":
            return self._kernel.scalars[self._written.arguments[quantity.operand]][0].text
        sizes = self._sizes(quantity.operand)
        return sizes[quantity.axis] if quantity.kind == "size" else _product(sizes[quantity.axis + 1 :])

    def _argument(self, slot: Slot) -> str:
        """The name of the argument that fills `slot`. Adds a scalar or tensor map that the spec lacks."""
        quantity = slot.quantity
        if quantity is None:
            self.scalars[_NULL] = "uint64", self._read(0)
            return _NULL
        if quantity.kind != "itself":
            name = f"tuner_{self._array(quantity.operand)}_{quantity.kind}{quantity.axis}_{slot.dtype}"
            self.scalars[name] = slot.dtype, self._read(self._text(quantity))
            return name
        name = self._written.arguments[quantity.operand]
        if slot.box:
            # The compiler may split the spec's box, and always chooses the swizzle.
            wanted = copy.copy(self._written.maps[name])
            name = "_".join(map(str, [name, *slot.box, slot.swizzle_bytes]))
            wanted.name = name
            wanted.box = list(map(self._read, slot.box))
            wanted.swizzle_bytes = self._read(slot.swizzle_bytes)
            self.step.maps[name] = wanted
        return name

    def _room_for(self, nbytes: int, grid: list[Expression]) -> Expression:
        """The condition that the last array holds `nbytes` for each block. Raises if it does not now."""
        last = len(self._written.arguments) - 1
        has = _product(self._sizes(last))
        needs = _product([str(nbytes), *(size.text for size in grid)])
        condition = self._read(f"{has} >= {needs}")
        if not condition(self._values):
            raise InputError(
                f"{self._written.where}: {self._array(last)} must hold {nbytes} bytes for each block; "
                f'give it the shape ["{needs}"]'
            )
        return condition


def _product(texts: list[str]) -> str:
    return " * ".join(f"({text})" for text in texts) or "1"
