"""What a check cannot see, and times that cannot be true."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np

from tuner.checking.datasets import is_constant
from tuner.problem.spec.problem import SpecProblem
from tuner.records.buffers import Dataset
from tuner.records.hardware import Hardware
from tuner.records.measurement import Measurement
from tuner.records.peaks import DATASHEETS
from tuner.records.values import names_in

_WHY = "so the kernel skips work or the spec counts too much"
_MARGIN = 1.1
"""A card may run above the clock of its datasheet."""


def blind_spots(timed: Dataset) -> Iterator[str]:
    for buffer in timed.buffers:
        if buffer.expected and (
            unknown := np.count_nonzero(buffer.expected.values != buffer.expected.values)
        ):
            yield (
                f"the expected {buffer.name} is NaN in {unknown:,} places on the timed data, where a "
                "kernel that fails may pass; give the inputs a `range` in which the operation is defined"
            )
        if not buffer.expected or not is_constant(values := buffer.expected.values):
            continue
        if not values[0] or len(values) > 1:
            what = f"constant ({values[0]:g})" if values[0] else "all zero"
            yield (
                f"the expected {buffer.name} is {what} on the timed data, so a kernel that does too little "
                "may pass; give the inputs a `range` or an `init` that reaches all of its work"
            )


def beyond_the_card(problem: SpecProblem, hardware: Hardware, time_ms: float, cold_l2: bool) -> Iterator[str]:
    peaks = DATASHEETS.get(hardware.name)
    if not peaks:
        return
    arrays = problem.arrays.values()
    moved = problem.bytes or sum(array.nbytes for array in arrays if array.argument.role == "output")
    # What fits in L2 need not reach the memory. From an empty L2, that still holds for what is written.
    gb_per_s = (moved - hardware.l2_bytes * (1 if cold_l2 else 2)) / time_ms / 1e6
    if (gb_per_s) > _MARGIN * peaks.gb_per_s:
        yield f"the time implies {gb_per_s:,.0f} GB/s, over the bandwidth of {peaks.gb_per_s:,.0f}, {_WHY}"
    has_bytes = any(array.dtype.itemsize == 1 for array in arrays)
    most = peaks.fp16_tensor_tflops * (2 if has_bytes else 1)
    tflops = (problem.flops or 0) / time_ms / 1e9
    if tflops > _MARGIN * most:
        yield f"the time implies {tflops:,.0f} TFLOP/s of arithmetic, and the card has {most:,.0f}, {_WHY}"


def idle_parameters(measurements: Collection[Measurement]) -> Iterator[str]:
    """Those that changed neither binary nor launch, where every configuration has a twin that shows it."""
    built = [measurement for measurement in measurements if measurement.binary]
    if len({measurement.binary for measurement in built}) == len(built):
        return
    for name in names_in(measurement.params for measurement in built):
        alike = defaultdict(list)
        for measurement in built:
            others = frozenset(item for item in measurement.params.items() if item[0] != name)
            alike[others].append(measurement)
        groups = [group for group in alike.values() if name in group[0].params]
        tried = {measurement.params.get(name) for measurement in built} - {None}
        if len(tried) > 1 and all(len(group) > 1 and len({m.binary for m in group}) == 1 for group in groups):
            yield f"{name} never changed the binary or the launch of the configurations that were tried"
