"""Where a struct's fields lie, by the rules that CUDA and the 64-bit host compilers share."""

from collections.abc import Mapping
from dataclasses import dataclass

from tuner.problem.spec.members import Member
from tuner.records.dtypes import ElementType
from tuner.records.steps import POINTER_BYTES


@dataclass(frozen=True)
class Layout:
    """How a struct or one field lies in memory, in bytes."""

    size: int
    alignment: int
    places: tuple[tuple[int, Member, int], ...]
    """The offset of each pointer and number, its member, and its index in that member's values."""


def layout_of(member: Member, types: Mapping[str, ElementType]) -> Layout:
    if not member.fields:
        return _of_leaf(member, types)
    alignment: int = max(member.argument.align or 1, member.rounds_to)
    size = 0
    places: list[tuple[int, Member, int]] = []
    for field in member.fields:
        inner = layout_of(field, types)
        step = max(inner.alignment, field.starts_on)
        start = _round_up(size, step)
        places += [(start + offset, leaf, lane) for offset, leaf, lane in inner.places]
        size = start + inner.size
        alignment = max(alignment, step)
    return Layout(_round_up(size, alignment), alignment, tuple(places))


def _of_leaf(member: Member, types: Mapping[str, ElementType]) -> Layout:
    value = member.argument.value
    align = member.argument.align
    if value is None:
        return Layout(POINTER_BYTES, align or POINTER_BYTES, ((0, member, 0),))
    element = types[member.name]
    count = len(value) if isinstance(value, list) else 1
    width = element.dtype.itemsize
    places = tuple((lane * width, member, lane) for lane in range(count))
    return Layout(count * width, align or element.alignment, places)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step
