"""Finds a workload, array shapes and block sizes with which the guessed launch stays within its memory."""

import ast
import itertools
import math

from tuner.init.draft import Draft
from tuner.init.starter import names
from tuner.init.starter.items import SpecItem
from tuner.init.starter.launch import PlannedLaunch
from tuner.init.starter.plan import SpecPlan
from tuner.init.starter.shapes import shape_arrays
from tuner.init.survey.footprint import Footprint, MemoryUse
from tuner.init.survey.formulas import Formula, constant, names_in, product, value_of
from tuner.init.survey.ptx import PtxSlot
from tuner.records.dtypes import ELEMENT_TYPES

MAX_BYTES = 512 << 20
MAX_SHARED_BYTES = 48 << 10
_LEAST_BYTES = 1 << 20
_LARGEST_RANDOM = 99
_SCALES = ([1], [1 << 18, 1 << 12, 256, 64, 16, 8], [1024, 256, 64, 32, 8], [256, 64, 32, 8], [16, 4, 2, 1])
"""The scales to try, by the number of sizes that are guessed. Each size is the scale times its multiple."""
# No two products of these are equal, so an array's length tells which sizes it is made of.
_MULTIPLES = (4, 3, 5, 7, 11, 13)
_EXPONENT = 10
"""The value for an unknown such as that of `1 << LEVELS`."""


class WorkloadFitter:
    """A search for values of the sizes that the file leaves open, which simulates the launch for each.

    It changes the plan's workload, shapes and block parameters, and the launch's shared bytes.
    """

    def __init__(self, plan: SpecPlan, launch: PlannedLaunch, draft: Draft) -> None:
        self._plan = plan
        self._launch = launch
        self._draft = draft
        self._ptx = plan.examined.ptx
        self._with_fixed_shape = {array for array in plan.arrays if array.shape}
        self._lacks_shared_bytes = launch.shared_bytes is None
        self._is_simulated = False
        """Whether the latest workload's simulation ran to its end."""
        self.memory_uses: dict[str, MemoryUse] = {}
        """What that simulation did to each array, by the array's key."""
        numbers = [value for leaf in plan.leaves for value in leaf.values]
        for name in set(names_in(launch.shared_bytes)) & {*plan.guessed} - {
            *names_in(*numbers, *launch.grid)
        }:
            # Nothing else says what it is, so the shared memory is better sized by what the kernel reaches.
            plan.guessed.remove(name)
            del plan.workload[name]
            self._lacks_shared_bytes = True
        if self._lacks_shared_bytes:
            launch.shared_bytes = None
        exponents = _shift_counts(*numbers, *launch.grid, *launch.block, launch.shared_bytes)
        plan.workload |= {name: _EXPONENT for name in plan.guessed if name in exponents}
        self._guessed = [name for name in plan.guessed if name not in exponents]

    def fit(self) -> None:
        """Takes the largest of a few workloads whose launch is legal and whose arrays are small enough."""
        for scale in _SCALES[min(len(self._guessed), len(_SCALES) - 1)]:
            for name, multiple in zip(self._guessed, itertools.cycle(_MULTIPLES)):
                self._plan.workload[name] = scale * multiple
            if self._try_workload():
                self._grow()
                break
        if not self._ptx:
            return
        if self._is_simulated:
            self._drop_unsafe_blocks()
            self._note_risks()
        else:
            self._draft.note("the kernel's addresses could not be followed, so the arrays may be too short")

    def _note_risks(self) -> None:
        plan = self._plan
        indirect = [array.name for array in plan.arrays if self.memory_uses[array.key].is_indirect]
        if indirect:
            self._draft.note(
                f"addresses in {', '.join(indirect)} come from other arrays, whose integers are random "
                f"from 0 to {_LARGEST_RANDOM}; `init` gives those real data"
            )
        for array in plan.arrays:
            use = self.memory_uses[array.key]
            if use.start < 0:
                self._draft.note(f"with these guesses the kernel reaches before the start of {array.name}")
            elif array in self._with_fixed_shape and use.end > plan.array_bytes(array):
                self._draft.note(f"with these guesses the kernel reaches past the end of {array.name}")

    def _try_workload(self) -> bool:
        """Sizes the arrays and the shared memory for the plan's workload, and returns whether all fits."""
        plan = self._plan
        launch = self._launch
        footprint, self._is_simulated = self._simulate(plan.values)
        while launch.block_parameters and footprint and self._overruns_shared(footprint):
            if not self._halve_block():
                break
            footprint, self._is_simulated = self._simulate(plan.values)
        self.memory_uses = dict(footprint.arrays) if footprint else {}
        to_shape = [array for array in plan.arrays if array not in self._with_fixed_shape]
        shape_arrays(plan, to_shape, self.memory_uses, is_simulated=self._is_simulated)
        if footprint and self._lacks_shared_bytes:
            self._size_dynamic_shared(footprint)

        if self._ptx and not self._is_simulated:
            return False
        if footprint and self._overruns_shared(footprint):
            return False
        fixed_sizes = [size for array in self._with_fixed_shape for size in array.shape]
        if not all((value_of(size, plan.values) or 0) > 0 for size in fixed_sizes):
            return False
        return self._total_bytes() <= MAX_BYTES and self._dynamic_bytes(plan.values) <= MAX_SHARED_BYTES

    def _grow(self) -> None:
        """Tries a larger value for each size in turn, since one that must be small has kept all small."""
        workload = self._plan.workload
        for name in self._guessed:
            before = self._total_bytes()
            if before >= _LEAST_BYTES:
                continue
            workload[name] *= 128
            if not self._try_workload() or self._total_bytes() == before:
                workload[name] //= 128
                self._try_workload()

    def _total_bytes(self) -> int:
        return sum(map(self._plan.array_bytes, self._plan.arrays))

    def _dynamic_bytes(self, values: dict[str, object]) -> int:
        return value_of(self._launch.shared_bytes or constant(0), values) or 0

    def _simulate(self, values: dict[str, object]) -> tuple[Footprint | None, bool]:
        """The launch's footprint, and whether it is complete. None if the launch is illegal or has no PTX."""
        plan = self._plan
        grid = [value_of(size, values) for size in self._launch.grid] + [1, 1]
        block = [value_of(size, values) for size in self._launch.block] + [1, 1]
        if not self._ptx or not all(size and size >= 1 for size in grid + block):
            return None, False
        if math.prod(block) > 1024 or max(grid[1:]) > 65535:
            return None, False
        arrays = {array.key: MemoryUse(array.item_bytes, _largest_value(array)) for array in plan.arrays}
        footprint = Footprint(self._ptx, arrays, plan.array_keys, self._scalar_bytes(values))
        is_complete = footprint.simulate([int(size) for size in grid[:3]], [int(size) for size in block[:3]])
        return footprint, is_complete

    def _scalar_bytes(self, values: dict[str, object]) -> dict[PtxSlot, bytes]:
        """The integers and null pointers that the kernel is given, as they lie in memory."""
        scalars = {}
        for leaf in self._plan.leaves:
            if leaf.form == "null":
                scalars[leaf.slot] = bytes(8)
            elif leaf.values and (leaf.is_integer or leaf.dtype == "bool"):
                width = ELEMENT_TYPES[leaf.dtype].dtype.itemsize
                data = b""
                for value in leaf.values:
                    number = value_of(value, values) if value else None
                    data += (int(number or 0) % (1 << (8 * width))).to_bytes(width, "little")
                scalars[leaf.slot] = data
        return scalars

    def _overruns_shared(self, footprint: Footprint, dynamic_bytes: float = math.inf) -> bool:
        sizes = self._ptx.shared if self._ptx else {}
        return any(use.end > (sizes[name] or dynamic_bytes) for name, use in footprint.shared.items())

    def _halve_block(self) -> bool:
        """Halves the longest axis of the default block. False if it is short already, or the file's own."""
        parameters = self._plan.parameters
        name = max(self._launch.block_parameters, key=lambda name: parameters[name][0])
        default = parameters[name][0]
        shortest = 32 if len(self._launch.block_parameters) == 1 else 4
        if default <= shortest or self._plan.examined.launch:
            return False
        parameters[name] = names.values_around("threads", default // 2)
        return True

    def _drop_unsafe_blocks(self) -> None:
        """Removes the block sizes that would overrun some memory. The PTX is the same for all of them."""
        plan = self._plan
        for name in self._launch.block_parameters:
            for size in plan.parameters[name][1:]:
                values = plan.values | {name: size}
                footprint, _ = self._simulate(values)
                if not footprint:
                    continue
                overruns_array = any(footprint.arrays[a.key].end > plan.array_bytes(a) for a in plan.arrays)
                if overruns_array or self._overruns_shared(footprint, self._dynamic_bytes(values)):
                    plan.parameters[name].remove(size)

    def _size_dynamic_shared(self, footprint: Footprint) -> None:
        """Sets the launch's shared bytes to what was reached, as a multiple of the threads or of a size."""
        plan = self._plan
        launch = self._launch
        assert self._ptx
        for name, static_bytes in self._ptx.shared.items():
            if static_bytes is not None:
                continue
            reached = footprint.shared[name].end
            unit = product(*launch.block)
            dividing_sizes = [
                size
                for size in plan.sizes
                if reached % plan.workload[size] == 0 and reached <= 16 * plan.workload[size]
            ]
            if dividing_sizes and reached > 16 * value_of(unit, plan.values):
                unit = ast.Name(dividing_sizes[0])
            bytes_per_unit = -(-reached // value_of(unit, plan.values))
            launch.shared_bytes = product(unit, constant(max(bytes_per_unit, 4)))
            launch.doubts["shared_bytes"] = "the shared memory"


def _largest_value(array: SpecItem) -> int | None:
    """The largest value that an array of random integers or booleans holds; None for any other."""
    if array.keys.get("init") == "zeros":
        return None
    if array.is_integer:
        return _LARGEST_RANDOM
    return 1 if array.dtype == "bool" else None


def _shift_counts(*formulas: Formula | None) -> list[str]:
    """The names on the right of a `<<`, unless a `log2` there keeps the result small."""
    counts = []
    for formula in filter(None, formulas):
        for node in ast.walk(formula):
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.LShift):
                counts.append(node.right)
    return names_in(*(count for count in counts if "log2" not in ast.unparse(count)))
