"""PyTorch's packed accessors: a pointer, with the sizes and the strides of its tensor."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from tuner.init.starter.items import Item
from tuner.init.survey.formulas import Formula, product
from tuner.init.survey.host_code import Text
from tuner.init.survey.tokens import inside

_SAME_SIZES = re.compile(r"(generic_)?packed_accessor|contiguous|clone|detach|to$|permute")
_MAKER = re.compile(r"(new_)?(zeros|empty|ones|full|randn?)")


@dataclass
class Accessor:
    data: Item
    sizes: Item
    strides: Item
    given: list[Formula] | None
    """The tensor's sizes, as the file's launch has them."""

    def take(self, shape: list[Formula]) -> None:
        """For a contiguous tensor."""
        self.data.shape, self.sizes.values = shape, [*shape]
        self.strides.values = [product(*shape[axis + 1 :]) for axis in range(len(shape))]


def accessors_among(arguments: Iterable[Item]) -> list[Accessor]:
    """Each one's array gets the argument's name, which is the one that a reference would ask for."""
    found = []
    for argument in arguments:
        if [leaf.name for leaf in argument.leaves()] == ["data_", "sizes_", "strides_"]:
            data, sizes, strides = argument.leaves()
            data.name, data.text, argument.name = argument.name, None, f"{argument.name}_accessor"
            for item, part in ((sizes, "sizes"), (strides, "strides")):
                item.name, item.form = f"{data.name}_{part}", "extent"
            given = _shape(argument.text, len(sizes.values)) if argument.text else None
            found.append(Accessor(data, sizes, strides, given))
    return found


def _shape(text: Text, rank: int) -> list[Formula] | None:
    """Of the tensor that `text` starts with. One that is made like another has that one's."""
    name, site = text.words[0], text.site
    if made := next(site.definitions([name]), None):
        words = made.words
        for at, word in enumerate(words[:-2]):
            if word.endswith("_like") and words[at + 1] == "(":
                return _shape(Text(words[at + 2 :], made.site), rank)
            if _MAKER.fullmatch(word) and list(words[at + 1 : at + 3]) == ["(", "{"]:
                return _all([Text(size, made.site) for size in inside(words, at + 2)], rank)
        if words[2:] and _SAME_SIZES.match(words[2]):
            shape, order = _shape(made, rank), re.search(r"permute\(\{?([\d,]+)", "".join(words))
            axes = [int(axis) for axis in re.findall(r"\d+", order[1])] if order else [*range(rank)]
            return [shape[axis] for axis in axes] if shape and sorted(axes) == [*range(rank)] else None
    return _all([Text([name, ".", "size", "(", str(axis), ")"], site) for axis in range(rank)], rank)


def _all(sizes: list[Text], rank: int) -> list[Formula] | None:
    formulas = [formula for size in sizes if (formula := size.formula())]
    return formulas if len(formulas) == len(sizes) == rank else None
