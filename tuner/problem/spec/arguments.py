"""A spec's arrays and scalars, wherever they stand, with their types, shapes and values."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.problem.expressions import Expression
from tuner.problem.spec.document import Document, Key
from tuner.problem.spec.members import Member
from tuner.problem.spec.schema import Argument
from tuner.problem.spec.scope import Scope, applies
from tuner.records.dtypes import ELEMENT_TYPES, ElementType, is_exact
from tuner.records.values import Value
from tuner.system.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Array:
    """An array of the spec, with the type and shape that it has for one workload."""

    argument: Argument
    keys: tuple[Key, ...]
    """Its place in the spec."""
    dtype: np.dtype
    shape: tuple[int, ...]
    """If it `varies` with the parameters, that of the first configuration."""
    varies: bool = False
    lanes: int = 1
    """Above 1 for an array of vectors, whose last axis it is."""

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def read_scalars(leaves: Sequence[Member], scope: Scope) -> dict[str, list[Expression]]:
    """The expressions for each scalar's value, by its name: one for a number, several for a vector."""
    scalars = {}
    for leaf in leaves:
        value = leaf.argument.value
        if value is not None:
            formulas = value if isinstance(value, list) else [value]
            scalars[leaf.name] = [scope.read(formula, *leaf.keys, "value") for formula in formulas]
    return scalars


def types_of(
    leaves: Sequence[Member], document: Document, variables: Mapping[str, Value]
) -> dict[str, ElementType]:
    """Each array's and scalar's element type, by its name. A `dtype` may name one of `variables`."""
    types: dict[str, ElementType] = {}
    for leaf in leaves:
        if leaf.is_null:
            continue
        name = str(variables.get(leaf.argument.dtype, leaf.argument.dtype)).casefold()
        if name not in ELEMENT_TYPES:
            hint = did_you_mean(name, ELEMENT_TYPES)
            raise document.error(f"unknown type '{name}'{hint}", *leaf.keys, "dtype")
        lanes = types.setdefault(leaf.name, ELEMENT_TYPES[name]).lanes
        value = leaf.argument.value
        count = len(value) if isinstance(value, list) else 1
        if value is not None and count % lanes:
            raise document.error(f"give {name} a list of {lanes} values", *leaf.keys, "value")
    return types


def read_shapes(
    leaves: Sequence[Member], scope: Scope, parameters: Collection[str]
) -> dict[str, list[Expression]]:
    """The expressions for each array's sizes, by its name."""
    shapes = {}
    for leaf in leaves:
        argument = leaf.argument
        if argument.shape is None:
            continue
        shape = [scope.read(size, *leaf.keys, "shape") for size in argument.shape]
        shapes[leaf.name] = shape
        used = sorted({name for size in shape for name in size.names if name in parameters})
        if used and (argument.role in ("input", "inout") or argument.init not in (None, "zeros", "ones")):
            message = f"all configurations get the same data, so its shape cannot use the parameter {used[0]}"
            raise scope.document.error(message, *leaf.keys, "shape")
    return shapes


def shape_of(sizes: list[Expression], lanes: int, values: Mapping[str, Value]) -> tuple[int, ...]:
    """An array's shape in one configuration, with one more axis for the `lanes` of a vector type.

    A size is 1 if it uses a parameter that the configuration lacks.
    """
    shape = [size.count(values) if applies(size, values) else 1 for size in sizes]
    if lanes > 1:
        shape.append(lanes)
    return tuple(shape)


def arrays_of(
    leaves: Sequence[Member],
    shapes: Mapping[str, list[Expression]],
    types: Mapping[str, ElementType],
    context: Mapping[str, Value],
    first: Mapping[str, Value],
) -> dict[str, Array]:
    """The arrays by name, for the workload and device in `context` and the configuration `first`."""
    arrays = {}
    for leaf in leaves:
        if leaf.name in shapes:
            sizes = shapes[leaf.name]
            element = types[leaf.name]
            varies = not all(applies(size, context) for size in sizes)
            shape = shape_of(sizes, element.lanes, {**context, **first})
            arrays[leaf.name] = Array(leaf.argument, leaf.keys, element.dtype, shape, varies, element.lanes)
    return arrays


def scalar_value(expression: Expression, dtype: np.dtype, values: Mapping[str, Value]) -> Any:
    """The expression's value as a NumPy scalar of `dtype`. Raises InputError if it does not fit."""
    value = expression(values)
    try:
        scalar = dtype.type(+value)
        if is_exact(dtype) and scalar != value:
            raise ValueError(value)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{expression.where}: {value!r} does not fit {dtype.name}") from error
    return scalar
