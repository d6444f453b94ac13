"""Each array's shape: from its allocation, or else from how far the simulated launch reaches into it."""

import ast
import itertools
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.init.starter import names
from tuner.init.starter.items import SpecItem
from tuner.init.starter.plan import SpecPlan
from tuner.init.survey.footprint import MemoryUse
from tuner.init.survey.formulas import (
    Formula,
    constant,
    factors,
    names_in,
    product,
    simplified,
    substituted,
    value_of,
)


@dataclass(frozen=True)
class _SizeProduct:
    """A shape that is made of workload variables, and its number of elements."""

    shape: list[Formula]
    count: int


def shape_arrays(
    plan: SpecPlan, arrays: list[SpecItem], uses: Mapping[str, MemoryUse], *, is_simulated: bool
) -> None:
    """Sets the shape of each of `arrays`. `is_simulated` says that `uses` is from a complete simulation."""
    uncertain = []
    for array in arrays:
        use = uses.get(array.key, MemoryUse())
        array.shape = _allocated_shape(plan, array)
        array.doubts = [doubt for doubt in array.doubts if doubt != "the shape"]
        if array.shape and plan.array_bytes(array) >= use.end:
            continue
        array.doubts.append("the shape")
        explained = _reached_shape(plan, array, use)
        array.shape = _with_width_axis(array, explained or _rounded_up(plan, array, use))
        if not (is_simulated and explained and use.end) or use.has_unknown_address or use.is_indirect:
            uncertain.append(array)

    # Where the simulation may have missed some accesses, the array is made as long as the longest other one.
    certain = [array for array in plan.arrays if array not in uncertain] if is_simulated else []
    ptx = plan.examined.ptx
    for array in uncertain:
        candidates = [_without_width_axis(other) for other in certain]
        all_sizes = _shape_of_all_sizes(plan, array)
        is_used = uses.get(array.key, MemoryUse()).has_unknown_address or (
            ptx and ptx.uses(plan.array_keys)[array.key]
        )
        if not candidates or (is_used and value_of(product(*all_sizes), plan.values) <= 1 << 25):
            candidates.append(all_sizes)
        shapes = [_with_width_axis(array, shape) for shape in candidates]
        array.shape = max([*shapes, array.shape], key=lambda shape: value_of(product(*shape), plan.values))


def _with_width_axis(array: SpecItem, shape: list[Formula]) -> list[Formula]:
    """The shape with a last axis for the numbers in one of the source's elements, if there are several."""
    return [*shape, constant(array.width)] if array.width > 1 else list(shape)


def _without_width_axis(array: SpecItem) -> list[Formula]:
    return array.shape[:-1] if array.width > 1 else array.shape


def _allocated_shape(plan: SpecPlan, array: SpecItem) -> list[Formula]:
    """The factors of the length in the array's `cudaMalloc`; none if that is unknown."""
    nbytes = plan.allocated_bytes[array]
    if not nbytes or plan.unknowns(nbytes):
        return []
    nbytes = plan.resolved(nbytes, plan.size_literals)
    # All configurations get the same arrays, so the one that needs the most decides.
    parameters = [name for name in names_in(nbytes) if name in plan.parameters][:4]
    candidates = []
    for values in itertools.product(*(plan.parameters[name] for name in parameters)):
        configuration = {name: constant(value) for name, value in zip(parameters, values, strict=True)}
        candidates.append(substituted(nbytes, configuration))
    largest = max(candidates, key=lambda candidate: value_of(candidate, plan.values) or 0)
    if not value_of(largest, plan.values | dict.fromkeys(plan.parameters)):
        return []  # It is zero, or still depends on a parameter.
    length = ast.BinOp(simplified(largest), ast.FloorDiv(), constant(array.item_bytes))
    return factors(simplified(length))


def _reached_shape(plan: SpecPlan, array: SpecItem, use: MemoryUse) -> list[Formula]:
    """The plainest shape that explains what was reached, if any does."""
    count = _count_reached(array, use)
    products = _size_products(plan.workload)
    for times, exact in itertools.product(range(1, 17), products):
        if exact.count * times == count:
            return [*exact.shape, constant(times)] if times > 1 else exact.shape
    below, above = _around(count, products)
    if above and count > 0.9 * above.count:
        return above.shape
    if count <= 4096 and use.end == use.first_block_end and not use.is_indirect:
        return [constant(count)]  # A small table, which all blocks share.
    if below.shape and count < 1.1 * below.count:
        return [ast.BinOp(product(*below.shape), ast.Add(), constant(count - below.count))]
    return []


def _rounded_up(plan: SpecPlan, array: SpecItem, use: MemoryUse) -> list[Formula]:
    """A shape that holds what was reached. Few threads were simulated, so others may reach further."""
    count = _count_reached(array, use)
    below, above = _around(count, _size_products(plan.workload))
    if above and (not below.shape or (count > 8 * below.count and above.count < 4 * count)):
        return above.shape
    return [*below.shape, constant(-(-count // below.count))]


def _count_reached(array: SpecItem, use: MemoryUse) -> int:
    return max(-(-use.end // (array.item_bytes * array.width)), 1)


def _around(count: int, products: list[_SizeProduct]) -> tuple[_SizeProduct, _SizeProduct | None]:
    below = next((found for found in reversed(products) if found.count <= count), _SizeProduct([], 1))
    return below, next((found for found in products if found.count >= count), None)


def _size_products(workload: Mapping[str, int]) -> list[_SizeProduct]:
    """The shapes of up to five workload variables, each at most three times, from the smallest up."""

    def outer_axes_first(name: str) -> int:
        return bool(names.INNER_AXIS.search(name)) - bool(names.OUTER_AXIS.search(name))

    variables = sorted(list(workload)[:8], key=outer_axes_first)
    products = []
    for rank in range(1, 6):
        for chosen in itertools.combinations_with_replacement(variables, rank):
            if all(chosen.count(name) < 4 for name in chosen):
                count = math.prod(workload[name] for name in chosen)
                products.append(_SizeProduct([ast.Name(name) for name in chosen], count))
    return sorted(products, key=lambda found: found.count)


def _shape_of_all_sizes(plan: SpecPlan, array: SpecItem) -> list[Formula]:
    """A shape for when the addresses are unknown: long enough for any array that the sizes describe."""
    sizes = sorted(plan.sizes, key=lambda name: plan.workload[name])
    if not plan.guessed:  # The file's own sizes cannot be made smaller, so the smallest are left out.
        while len(sizes) > 2 and math.prod(plan.workload[name] for name in sizes) > 1 << 26:
            sizes.pop(0)
    subscripts = " ".join(re.findall(rf"\b{array.name} \[([^;\]]*)\]", plan.examined.body_text()))
    if len(sizes) == 1 and re.search(rf"(?i)\* {sizes[0]}\b|\b{sizes[0]} \*", subscripts):
        sizes *= 2  # A square, as in `a[i * n + j]`.
    shape: list[Formula] = [ast.Name(name) for name in reversed(sizes)] or [constant(1 << 20)]
    strides = [int(left or right) for left, right in re.findall(r"\b(\d\d?) \*|\* (\d\d?)\b", subscripts)]
    largest_stride = max(strides, default=1)
    if largest_stride > 1:
        shape.append(constant(largest_stride))
    return shape
