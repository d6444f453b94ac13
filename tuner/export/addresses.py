"""What a compiler has assumed of the caller's addresses, beyond the 16 bytes that every array starts on."""

from itertools import combinations

from tuner.export.arguments import Slots

DESCRIPTOR_ALIGNMENT = 128
"""Of the array in which a Triton kernel makes its tensor descriptors."""


def disjoint_pairs(slots: Slots) -> list[tuple[str, str]]:
    """The caller's arrays that must not overlap if aliasing is ruled out: each pair with a written one."""
    read = {leaf.name for leaf in slots.leaves if leaf.argument.role == "input"}
    names = [array.name for array in slots.callers_arrays]
    return [pair for pair in combinations(names, 2) if not read.issuperset(pair)]
