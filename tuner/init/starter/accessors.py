"""Recognises PyTorch's packed accessors among a kernel's arguments, and finds their tensors' shapes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tuner.init.starter.items import SpecItem
from tuner.init.survey.formulas import Formula, product
from tuner.init.survey.host_code import CExpression
from tuner.init.survey.tokens import items_inside

_KEEPS_SIZES = re.compile(r"(generic_)?packed_accessor|contiguous|clone|detach|to$|permute")
_TENSOR_FACTORY = re.compile(r"(new_)?(zeros|empty|ones|full|randn?)")


@dataclass
class TorchAccessor:
    """An argument that is a PackedTensorAccessor: a pointer, with the sizes and the strides of its tensor."""

    data: SpecItem
    sizes: SpecItem
    strides: SpecItem
    given_shape: list[Formula] | None
    """The tensor's sizes, as the file's launch has them."""

    def set_shape(self, shape: list[Formula]) -> None:
        """Sets the three fields for a contiguous tensor of that shape."""
        self.data.shape = shape
        self.sizes.values = list(shape)
        self.strides.values = [product(*shape[axis + 1 :]) for axis in range(len(shape))]


def accessors_among(arguments: Iterable[SpecItem]) -> list[TorchAccessor]:
    """Finds the accessors, and gives each one's array the argument's name, which a reference asks for."""
    found = []
    for argument in arguments:
        if [leaf.name for leaf in argument.leaves()] != ["data_", "sizes_", "strides_"]:
            continue
        data, sizes, strides = argument.leaves()
        name = argument.name
        argument.name = f"{name}_accessor"
        data.name = name
        data.expression = None
        sizes.name = f"{name}_sizes"
        sizes.form = "extent"
        strides.name = f"{name}_strides"
        strides.form = "extent"
        given_shape = _shape(argument.expression, len(sizes.values)) if argument.expression else None
        found.append(TorchAccessor(data, sizes, strides, given_shape))
    return found


def _shape(expression: CExpression, rank: int) -> list[Formula] | None:
    """The shape of the tensor that an expression starts with, from the call that made the tensor."""
    name = expression.tokens[0]
    definition = next(expression.position.definitions([name]), None)
    if definition:
        tokens = definition.tokens
        for at, token in enumerate(tokens[:-2]):
            if token.endswith("_like") and tokens[at + 1] == "(":
                return _shape(CExpression(tokens[at + 2 :], definition.position), rank)
            if _TENSOR_FACTORY.fullmatch(token) and list(tokens[at + 1 : at + 3]) == ["(", "{"]:
                sizes = [CExpression(size, definition.position) for size in items_inside(tokens, at + 2)]
                return _formulas(sizes, rank)
        if len(tokens) > 2 and _KEEPS_SIZES.match(tokens[2]):  # As in `other . contiguous ( )`.
            shape = _shape(definition, rank)
            axes = list(range(rank))
            if permutation := re.search(r"permute\(\{?([\d,]+)", "".join(tokens)):
                axes = [int(axis) for axis in re.findall(r"\d+", permutation[1])]
            if not shape or sorted(axes) != list(range(rank)):
                return None
            return [shape[axis] for axis in axes]
    sizes = [
        CExpression([name, ".", "size", "(", str(axis), ")"], expression.position) for axis in range(rank)
    ]
    return _formulas(sizes, rank)


def _formulas(sizes: list[CExpression], rank: int) -> list[Formula] | None:
    """The formulas of the sizes, if there are `rank` of them and each has one."""
    formulas = list(filter(None, (size.formula() for size in sizes)))
    return formulas if len(formulas) == len(sizes) == rank else None
