"""Sizes that the guessed launch stays within, and what the kernel does with each array."""

import ast
import itertools
import math
import re

from tuner.init.draft import Draft
from tuner.init.starter import names
from tuner.init.starter.items import Item
from tuner.init.starter.launch import Launch
from tuner.init.starter.plan import Plan
from tuner.init.survey.footprint import Footprint, Region
from tuner.init.survey.formulas import (
    Formula,
    constant,
    factors,
    filled,
    names_in,
    product,
    tidy,
    value_of,
)
from tuner.records.dtypes import ELEMENT_TYPES

MAX_BYTES = 512 << 20
MAX_SHARED_BYTES = 48 << 10
_LEAST_BYTES = 1 << 20
_LARGEST_RANDOM = 99
_SCALES = ([1], [1 << 18, 1 << 12, 256, 64, 16, 8], [1024, 256, 64, 32, 8], [256, 64, 32, 8], [16, 4, 2, 1])
"""Those to try, by the number of sizes that are guessed."""
# No two products of these are equal, so an array's length tells which sizes it is made of.
_MULTIPLES = (4, 3, 5, 7, 11, 13)
_EXPONENT = 10
"""For an unknown such as that of `1 << LEVELS`."""


class Fitting:
    def __init__(self, plan: Plan, launch: Launch, draft: Draft) -> None:
        self._plan, self._launch, self._draft = plan, launch, draft
        self._pointers = {array.slot: array.key for array in plan.arrays}
        self._own_shape = {array for array in plan.arrays if array.shape}
        self._code = " ".join(plan.file.marked_kernel.words[plan.file.marked_kernel.body :])
        self._lacks_shared, self._is_followed = launch.shared_bytes is None, False
        self.regions: dict[str, Region] = {}
        numbers = [value for leaf in plan.leaves for value in leaf.values]
        exponents = _shifted_by(*numbers, *launch.grid, *launch.block, launch.shared_bytes)
        plan.workload |= {name: _EXPONENT for name in plan.guessed if name in exponents}
        self._guessed = [name for name in plan.guessed if name not in exponents]

    def fit(self) -> None:
        """Takes the largest of a few workloads whose launch is legal and whose arrays are small enough."""
        plan = self._plan
        for scale in _SCALES[min(len(self._guessed), len(_SCALES) - 1)]:
            plan.workload |= {name: scale * m for name, m in zip(self._guessed, itertools.cycle(_MULTIPLES))}
            if self._fits():
                self._grow()
                break
        if plan.file.entry and not self._is_followed:
            self._draft.note("the kernel's addresses could not be followed, so the arrays may be too short")
        elif plan.file.entry:
            self._drop_unsafe_blocks()
            if followers := [a.name for a in plan.arrays if self.regions[a.key].follows_data]:
                self._draft.note(
                    f"addresses in {', '.join(followers)} come from other arrays, whose integers are random "
                    f"from 0 to {_LARGEST_RANDOM}; `init` gives those real data"
                )
            for array in plan.arrays:
                region = self.regions[array.key]
                if region.start < 0 or (array in self._own_shape and region.end > self.nbytes(array)):
                    side = "before the start" if region.start < 0 else "past the end"
                    self._draft.note(f"with these guesses the kernel reaches {side} of {array.name}")

    def _fits(self) -> bool:
        """Shapes the arrays and the shared memory for the workload."""
        plan, launch = self._plan, self._launch
        footprint, self._is_followed = self._follow(plan.values)
        while launch.threads and footprint and self._overruns_shared(footprint) and self._halve_block():
            footprint, self._is_followed = self._follow(plan.values)
        self.regions = dict(footprint.arrays) if footprint else {}
        self._shape_arrays(self._is_followed)
        if footprint and self._lacks_shared:
            self._size_shared(footprint)
        shared = value_of(launch.shared_bytes or constant(0), plan.values) or 0
        is_safe = not footprint or not self._overruns_shared(footprint)
        is_small = self._total_bytes() <= MAX_BYTES and shared <= MAX_SHARED_BYTES
        is_safe &= all((value_of(size, plan.values) or 0) > 0 for a in self._own_shape for size in a.shape)
        return is_small and is_safe and (self._is_followed or not plan.file.entry)

    def _grow(self) -> None:
        """One size that must be small has kept them all small, so each in turn tries a larger value."""
        workload = self._plan.workload
        for name in self._guessed:
            if (before := self._total_bytes()) < _LEAST_BYTES:
                workload[name] *= 128
                if not self._fits() or self._total_bytes() == before:
                    workload[name] //= 128
                    self._fits()

    def _total_bytes(self) -> int:
        return sum(map(self.nbytes, self._plan.arrays))

    def nbytes(self, array: Item) -> int:
        return (value_of(product(*array.shape), self._plan.values) or 0) * array.item_bytes

    def _follow(self, values: dict[str, object]) -> tuple[Footprint | None, bool]:
        plan, launch = self._plan, self._launch
        grid, block = (
            [value_of(size, values) for size in sizes] + [1, 1] for sizes in (launch.grid, launch.block)
        )
        if not plan.file.entry or not all(size and size >= 1 for size in grid + block):
            return None, False
        if math.prod(block) > 1024 or max(grid[1:]) > 65535:
            return None, False
        scalars = {}
        for leaf in (leaf for leaf in plan.leaves if leaf.values):
            numbers = [(value and value_of(value, values)) or 0 for value in leaf.values]
            if leaf.is_whole or leaf.dtype == "bool":
                width = ELEMENT_TYPES[leaf.dtype].dtype.itemsize
                scalars[leaf.slot] = b"".join(
                    (int(n) % (1 << 8 * width)).to_bytes(width, "little") for n in numbers
                )
        scalars |= {leaf.slot: bytes(8) for leaf in plan.leaves if leaf.form == "null"}
        regions = {array.key: Region(array.item_bytes, _largest(array)) for array in plan.arrays}
        footprint = Footprint(plan.file.entry, regions, self._pointers, scalars)
        return footprint, footprint.follow([*map(int, grid[:3])], [*map(int, block[:3])])

    def _overruns_shared(self, footprint: Footprint, dynamic: float = math.inf) -> bool:
        sizes = self._plan.file.entry.shared if self._plan.file.entry else {}
        return any(region.end > (sizes[name] or dynamic) for name, region in footprint.shared.items())

    def _halve_block(self) -> bool:
        name = max(self._launch.threads, key=lambda name: self._plan.parameters[name][0])
        if (given := self._plan.parameters[name][0]) <= (
            32 if len(self._launch.threads) == 1 else 4
        ) or self._plan.file.launch:
            return False
        self._plan.parameters[name] = names.values_around("threads", given // 2)
        return True

    def _drop_unsafe_blocks(self) -> None:
        """Another block needs no build, so it can be followed as the default was."""
        plan = self._plan
        for name in self._launch.threads:
            for value in plan.parameters[name][1:]:
                footprint, _ = self._follow(values := plan.values | {name: value})
                dynamic = value_of(self._launch.shared_bytes or constant(0), values) or 0
                if footprint and (
                    self._overruns_shared(footprint, dynamic)
                    or any(footprint.arrays[a.key].end > self.nbytes(a) for a in plan.arrays)
                ):
                    plan.parameters[name].remove(value)

    def _size_shared(self, footprint: Footprint) -> None:
        plan, launch = self._plan, self._launch
        assert plan.file.entry
        for name in (name for name, size in plan.file.entry.shared.items() if size is None):
            end, threads = footprint.shared[name].end, product(*launch.block)
            count = value_of(threads, plan.values)
            multiples = [
                ast.Name(size)
                for size in plan.sizes
                if end % plan.workload[size] == 0 and end <= 16 * plan.workload[size]
            ]
            unit = multiples[0] if multiples and end > 16 * count else threads
            launch.shared_bytes = product(unit, constant(max(-(-end // value_of(unit, plan.values)), 4)))
            launch.doubts["shared_bytes"] = "the shared memory"

    def _shape_arrays(self, finished: bool) -> None:
        plan, unsure = self._plan, []
        for array in (array for array in plan.arrays if array not in self._own_shape):
            region = self.regions.get(array.key, Region())
            array.shape = self._allocation(array)
            array.doubts = [doubt for doubt in array.doubts if doubt != "the shape"]
            if array.shape and self.nbytes(array) >= region.end:
                continue
            array.doubts.append("the shape")
            array.shape = self._around(array, region)
            if not finished or region.is_uncertain or region.follows_data or not region.end:
                unsure.append(array)
        for array in unsure:
            others = (
                [a.shape[: len(a.shape) - (a.width > 1)] for a in plan.arrays if a not in unsure]
                if finished
                else []
            )
            whole = self._all_sizes(array)
            region = self.regions.get(array.key, Region())
            is_missed = region.is_uncertain or (
                plan.file.entry and plan.file.entry.uses(self._pointers)[array.key]
            )
            if not others or (is_missed and value_of(product(*whole), plan.values) <= 1 << 25):
                others.append(whole)
            shapes = [[*shape, *[constant(array.width)] * (array.width > 1)] for shape in others]
            array.shape = max(
                [*shapes, array.shape], key=lambda shape: value_of(product(*shape), plan.values)
            )

    def _allocation(self, array: Item) -> list[Formula]:
        plan = self._plan
        if not (nbytes := plan.allocated[array]) or plan.unknowns(nbytes):
            return []
        # All configurations get the same arrays, so the one that needs the most decides.
        nbytes = plan.resolved(nbytes, plan.size_literals)
        used = [name for name in names_in(nbytes) if name in plan.parameters][:4]
        choices = [
            dict(zip(used, map(constant, v), strict=True))
            for v in itertools.product(*(plan.parameters[n] for n in used))
        ]
        nbytes = max(
            (filled(nbytes, choice) for choice in choices), key=lambda f: value_of(f, plan.values) or 0
        )
        if not value_of(nbytes, {**plan.values, **dict.fromkeys(plan.parameters)}):
            return []
        return factors(tidy(ast.BinOp(tidy(nbytes), ast.FloorDiv(), constant(array.item_bytes))))

    def _around(self, array: Item, region: Region) -> list[Formula]:
        """The plainest shape that holds what was reached. Few threads were followed, so it rounds up."""
        workload, width = self._plan.workload, [constant(array.width)] * (array.width > 1)
        count = max(-(-region.end // (array.item_bytes * array.width)), 1)
        ordered = sorted(
            list(workload)[:8],
            key=lambda name: bool(names.INNER.search(name)) - bool(names.OUTER.search(name)),
        )
        products = [
            (math.prod(workload[name] for name in chosen), [ast.Name(name) for name in chosen])
            for length in range(1, 6)
            for chosen in itertools.combinations_with_replacement(ordered, length)
            if all(chosen.count(name) < 4 for name in chosen)
        ]
        products.sort(key=lambda item: item[0])
        for times, (size, shape) in itertools.product(range(1, 17), products):
            if size * times == count:
                return [*shape, *[constant(times)] * (times > 1), *width]
        above = next(((size, shape) for size, shape in products if size >= count), None)
        size, shape = next(((size, shape) for size, shape in reversed(products) if size <= count), (1, []))
        if above and count > 0.9 * above[0]:
            return [*above[1], *width]
        if count <= 4096 and region.end == region.first_block_end and not region.follows_data:
            return [constant(count), *width]
        if above and region.follows_data and not shape:
            return [*above[1], *width]
        if shape and count < 1.1 * size:
            return [ast.BinOp(product(*shape), ast.Add(), constant(count - size)), *width]
        if above and size * 16 < count * 2 and above[0] < 4 * count:
            return [*above[1], *width]
        times = -(-count // size)
        return [
            *(shape if shape or not above else above[1]),
            *[constant(times)] * bool(shape or not above),
            *width,
        ]

    def _all_sizes(self, array: Item) -> list[Formula]:
        """Where addresses are unknown: long enough for any array that the sizes describe."""
        plan = self._plan
        sizes = sorted(plan.sizes, key=lambda name: plan.workload[name])
        while (
            not plan.guessed and len(sizes) > 2 and math.prod(plan.workload[name] for name in sizes) > 1 << 26
        ):
            sizes.pop(0)
        subscripts = " ".join(re.findall(rf"\b{array.name} \[([^;\]]*)\]", self._code))
        if len(sizes) == 1 and re.search(rf"(?i)\* {sizes[0]}\b|\b{sizes[0]} \*", subscripts):
            sizes *= 2
        strides = [int(a or b) for a, b in re.findall(r"\b(\d\d?) \*|\* (\d\d?)\b", subscripts)]
        shape: list[Formula] = [ast.Name(name) for name in reversed(sizes)] or [constant(1 << 20)]
        return shape + [constant(max(strides, default=1))] * any(stride > 1 for stride in strides)

    def assign_roles(self) -> None:
        plan, entry = self._plan, self._plan.file.entry
        traced = entry.uses(self._pointers) if entry else None
        is_positive = bool(
            {"log", "logf", "log2f", "__logf", "sqrt", "sqrtf", "pow", "powf"} & plan.file.words
        )
        for array in plan.arrays:
            uses = _uses_in_text(array.name, self._code) if traced is None else traced[array.key]
            if array.is_const or uses <= {"read"}:
                role = "input"
            else:
                role = "inout" if uses & {"read", "passed"} else "output"
            array.keys = {"role": role, **array.keys}
            region = self.regions.get(array.key, Region())
            if role == "output" and (uses != {"write"} or region.written != [0, self.nbytes(array)]):
                array.keys["init"] = "zeros"
            elif role != "output" and is_positive and ELEMENT_TYPES[array.dtype].dtype.kind not in "biuc":
                array.keys["range"] = [0.1, 1]
            blocks = value_of(product(*self._launch.grid), plan.values)
            is_tuned = set(names_in(*self._launch.grid)) & plan.parameters.keys()
            if (
                role == "output"
                and is_tuned
                and region.end == blocks * array.item_bytes * array.width > region.first_block_end
            ):
                self._draft.note(
                    f"{array.name} holds a result for each block, which another grid changes; give a `check:`"
                )
        if plan.arrays and all(array.keys["role"] == "input" for array in plan.arrays):
            plan.arrays[-1].keys["role"] = "inout"
            plan.arrays[-1].doubts.append("the role, since the kernel seems to write nothing")


def _largest(array: Item) -> int | None:
    if array.keys.get("init") == "zeros" or not (array.is_whole or array.dtype == "bool"):
        return None
    return _LARGEST_RANDOM if array.is_whole else 1


def _uses_in_text(name: str, code: str) -> set[str]:
    """For a kernel that has no PTX. Any use but a plain subscript counts as both reading and writing."""
    element = rf"(?<!& )\b{name} \[(?:[^\[\]]|\[[^\[\]]*\])*\]"
    count = len(re.findall(rf"\b{name}\b", code))
    if count == len(re.findall(element + " = ", code)):
        return {"write"}
    changes = re.search(element + r"(?: \. \w+| \[[^\]]*\])* (?:(?:[-+*/|&^%]|<<|> >)?= |\+\+|--)", code)
    return {"read"} if count == len(re.findall(element, code)) and not changes else {"read", "write"}


def _shifted_by(*formulas: Formula | None) -> list[str]:
    nodes = (node for formula in filter(None, formulas) for node in ast.walk(formula))
    counts = [node.right for node in nodes if isinstance(node, ast.BinOp) and isinstance(node.op, ast.LShift)]
    return names_in(*(count for count in counts if "log2" not in ast.unparse(count)))
