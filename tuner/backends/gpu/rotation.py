"""`--l2 rotate`: timed launches walk through copies of the arrays, as a model walks through its layers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from cuda.bindings import driver

from tuner.backends.gpu.binding import DeviceArray
from tuner.backends.gpu.calls import ok
from tuner.backends.gpu.memory import Allocations, machine_errors

BEYOND_L2 = 3
"""A copy is used again only after this many times the size of L2 has been."""


class RotatingCopies:
    """Copies of one workload's arrays, made when first needed, while the arrays hold the timed data."""

    def __init__(self, allocations: Allocations, l2_bytes: int) -> None:
        self._allocations = allocations
        self._l2_bytes = l2_bytes
        self._made: dict[tuple[str, int], DeviceArray] = {}

    def walk(self, arrays: Sequence[DeviceArray], launches: int) -> list[Mapping[str, DeviceArray]]:
        """The sets that so many launches go round, the arrays themselves first."""
        enough = math.ceil(BEYOND_L2 * self._l2_bytes / max(sum(array.nbytes for array in arrays), 1))
        return [
            {array.buffer.name: self._copy(array, number) if number else array for array in arrays}
            for number in range(min(max(enough, 2), launches))
        ]

    def _copy(self, array: DeviceArray, number: int) -> DeviceArray:
        key = (array.buffer.name, number)
        if key not in self._made:
            with machine_errors("cannot hold the copies for --l2 rotate; name fewer arrays in `rotate`"):
                pointer = self._allocations.guarded(array.buffer, 0)
                ok(driver.cuMemcpyDtoD(pointer, array.pointer, array.nbytes))
            self._made[key] = replace(array, pointer=pointer)
        return self._made[key]
