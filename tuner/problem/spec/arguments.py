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
    """A vector has several."""
    return {
        leaf.name: [
            scope.read(v, *leaf.keys, "value") for v in (value if isinstance(value, list) else [value])
        ]
        for leaf in leaves
        if (value := leaf.argument.value) is not None
    }


def types_of(
    leaves: Sequence[Member], document: Document, variables: Mapping[str, Value]
) -> dict[str, ElementType]:
    types: dict[str, ElementType] = {}
    for leaf in (leaf for leaf in leaves if not leaf.is_null):
        name, value = (
            str(variables.get(leaf.argument.dtype, leaf.argument.dtype)).casefold(),
            leaf.argument.value,
        )
        if name not in ELEMENT_TYPES:
            hint = did_you_mean(name, ELEMENT_TYPES)
            raise document.error(f"unknown type '{name}'{hint}", *leaf.keys, "dtype")
        lanes = types.setdefault(leaf.name, ELEMENT_TYPES[name]).lanes
        if value is not None and (len(value) if isinstance(value, list) else 1) % lanes:
            raise document.error(f"give {name} a list of {lanes} values", *leaf.keys, "value")
    return types


def read_shapes(
    leaves: Sequence[Member], scope: Scope, parameters: Collection[str]
) -> dict[str, list[Expression]]:
    shapes = {}
    for leaf in leaves:
        if (argument := leaf.argument).shape is None:
            continue
        shape = shapes[leaf.name] = [scope.read(size, *leaf.keys, "shape") for size in argument.shape]
        used = sorted({name for size in shape for name in size.names if name in parameters})
        if used and (argument.role in ("input", "inout") or argument.init not in (None, "zeros", "ones")):
            message = f"all configurations get the same data, so its shape cannot use the parameter {used[0]}"
            raise scope.document.error(message, *leaf.keys, "shape")
    return shapes


def shape_of(sizes: list[Expression], lanes: int, values: Mapping[str, Value]) -> tuple[int, ...]:
    """A size is 1 in a configuration that lacks a parameter of it."""
    return tuple(size.count(values) if applies(size, values) else 1 for size in sizes) + (lanes,) * (
        lanes > 1
    )


def arrays_of(
    leaves: Sequence[Member],
    shapes: Mapping[str, list[Expression]],
    types: Mapping[str, ElementType],
    context: Mapping[str, Value],
    first: Mapping[str, Value],
) -> dict[str, Array]:
    arrays = {}
    for leaf in leaves:
        if (sizes := shapes.get(leaf.name)) is not None:
            varies, element = not all(applies(size, context) for size in sizes), types[leaf.name]
            shape = shape_of(sizes, element.lanes, {**context, **first})
            arrays[leaf.name] = Array(leaf.argument, leaf.keys, element.dtype, shape, varies, element.lanes)
    return arrays


def scalar_value(expression: Expression, dtype: np.dtype, values: Mapping[str, Value]) -> Any:
    """As a NumPy value."""
    value = expression(values)
    try:
        scalar = dtype.type(+value)
        if is_exact(dtype) and scalar != value:
            raise ValueError(value)
    except (OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{expression.where}: {value!r} does not fit {dtype.name}") from error
    return scalar
