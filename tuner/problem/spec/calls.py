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
from tuner.records.calls import Call, Convention, Operand, Quantity, Slot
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
    """`arrays` have the shapes of this configuration."""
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
    def __init__(
        self, kernel: Kernel, step: StepTemplate, convention: Convention, values: Mapping[str, Value]
    ) -> None:
        self._kernel, self._written, self._values = kernel, step, values
        self.step = copy.copy(step)
        self.scalars: dict[str, tuple[str, Expression]] = {}
        """The type and value of each argument that the compiler adds."""
        self.step.maps = {}
        self.step.arguments = list(map(self._argument, convention.slots))
        first, *others = step.sizes["grid"]
        grid = [self._read(f"{convention.cluster} * ({first.text})"), *others]
        block, cluster = [self._read(convention.threads)], [self._read(convention.cluster)]
        self.step.sizes = {"grid": grid, "block": block, "cluster": cluster}
        self.step.shared_bytes = self._read(convention.shared_bytes)

        assumed = [(self._text(a.quantity), a.multiple_of) for a in convention.assumptions]
        tests = [(self._read(f"({text}) % {n} == 0" if n else text), n) for text, n in dict.fromkeys(assumed)]
        self.conditions = [test for test, factor in tests if factor and test.names]
        self.pinned = [test for test, factor in tests if not factor and test.names]
        """The binary is right for a workload where the conditions hold, and these come out as they do now."""
        self.compiled_in = {
            step.arguments[a.quantity.operand] for a in convention.assumptions if not a.multiple_of
        }
        """The arguments that some of the binary follows from."""
        self.key = repr((convention.slots, convention.threads, convention.shared_bytes, convention.cluster))
        """Equal for those of one step that are launched alike."""
        if convention.workspace_bytes:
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

    def _text(self, quantity: Quantity) -> str:
        if quantity.kind == "itself":
            return self._kernel.scalars[self._written.arguments[quantity.operand]][0].text
        sizes = self._sizes(quantity.operand)
        return sizes[quantity.axis] if quantity.kind == "size" else _product(sizes[quantity.axis + 1 :])

    def _argument(self, slot: Slot) -> str:
        if (quantity := slot.quantity) is None:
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
            wanted.name = name = "_".join(map(str, [name, *slot.box, slot.swizzle_bytes]))
            wanted.box, wanted.swizzle_bytes = list(map(self._read, slot.box)), self._read(slot.swizzle_bytes)
            self.step.maps[name] = wanted
        return name

    def _room_for(self, nbytes: int, grid: list[Expression]) -> Expression:
        last = len(self._written.arguments) - 1
        has, needs = _product(self._sizes(last)), _product([str(nbytes), *(size.text for size in grid)])
        if not (condition := self._read(f"{has} >= {needs}"))(self._values):
            raise InputError(
                f"{self._written.where}: {self._array(last)} must hold {nbytes} bytes for each block; "
                f'give it the shape ["{needs}"]'
            )
        return condition


def _product(texts: list[str]) -> str:
    return " * ".join(f"({text})" for text in texts) or "1"
