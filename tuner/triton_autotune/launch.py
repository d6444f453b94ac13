"""A captured call as one of the engine's launches: Triton's arguments, packed as its launcher packs them."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tuner.backends.triton import internals
from tuner.backends.triton.captured import CallBuild
from tuner.records.changes import Access
from tuner.records.dtypes import DTYPES
from tuner.records.steps import Allocation, Launch, Null, Offset, Passed, Scalar, StridedMap
from tuner.triton_autotune.arguments import is_wrapper

_FLOATS = {"fp16": "float16", "bf16": "bfloat16", "fp32": "float32", "f32": "float32", "fp64": "float64"}


class CannotIsolate(Exception):
    """The call cannot be run on copies in another process. The text says why."""


@dataclass(frozen=True)
class RuntimeValue:
    """A value that is not compiled in. It holds no tensor, so that it can outlive the call's copies."""

    name: str
    kind: str
    """Triton's type, such as `*fp32`, `i32` or `tensordesc<…>`."""
    value: Any = None
    """A number, or a tensor descriptor without its tensor."""

    @property
    def is_memory(self) -> bool:
        return self.kind.startswith(("*", "tensordesc"))


def runtime_values(arguments: Mapping[str, tuple[Any, Any]]) -> Iterator[tuple[RuntimeValue, Any]]:
    """In the kernel's order, each with the tensor or address that it points at, if any."""
    for name, (kind, value) in arguments.items():
        if isinstance(kind, tuple):
            items = {f"{name}[{index}]": item for index, item in enumerate(zip(kind, value, strict=True))}
            yield from runtime_values(items)
        elif kind.startswith("tensordesc"):
            bare = copy.copy(value)
            bare.base = None
            yield RuntimeValue(name, kind, bare), value.base
        elif kind.startswith("*"):
            yield RuntimeValue(name, kind), value.base if is_wrapper(value) else value
        elif kind != "constexpr":
            yield RuntimeValue(name, kind, value), None


def access_by_name(parameters: Sequence[RuntimeValue], build: CallBuild) -> Access[str]:
    slots = list(_slots(parameters, build))

    def names(positions: frozenset[int]) -> frozenset[str]:
        return frozenset(slot.name for at, slot in enumerate(slots) if at in positions and slot.is_memory)

    access: Any = build.access
    fields = "reads", "writes", "reads_back", "atomics", "casts"
    return replace(access, **{field: names(getattr(access, field)) for field in fields})


def launch_of(
    parameters: Sequence[RuntimeValue], offsets: Mapping[str, Offset], grid: Sequence[int], build: CallBuild
) -> Launch:
    """`offsets` says where each tensor lies."""
    about = build.metadata
    sizes = build.functions[0].parameter_bytes
    slots = list(_slots(parameters, build))
    if len(slots) + 2 != len(sizes):
        raise CannotIsolate("Triton passes it arguments that the tuner does not know")
    maps = iter(about.get("tensordesc_meta") or ())
    passed: list[Passed] = []
    for slot, size in zip(slots, sizes, strict=False):
        if slot.kind.startswith("tensordesc"):
            passed.append(_tensor_map(slot, offsets[slot.name], next(maps)))
        elif slot.is_memory:
            passed.append(offsets[slot.name])
        else:
            passed.append(_scalar(slot, size))
    cluster = about["num_ctas"]
    for purpose in ("global_scratch_size", "profile_scratch_size"):
        nbytes = math.prod(grid) * cluster * (about.get(purpose) or 0)
        passed.append(Allocation(nbytes) if nbytes else Null(purpose))
    return Launch(
        0,
        tuple(passed),
        (grid[0] * cluster, grid[1], grid[2]),
        (32 * about["num_warps"], 1, 1),
        about["shared"],
        (cluster, 1, 1),
        overlap=bool(about.get("launch_pdl")),
        cooperative=bool(about.get("launch_cooperative_grid")),
    )


def _slots(parameters: Sequence[RuntimeValue], build: CallBuild) -> Iterator[RuntimeValue]:
    """The cubin's parameters. A descriptor is several of them."""
    for parameter in parameters:
        if not parameter.kind.startswith("tensordesc"):
            yield parameter
            continue
        descriptor = parameter.value
        if build.metadata.get("tensordesc_meta"):
            yield parameter
            numbers = [*descriptor.shape, *descriptor.strides]
        else:
            yield RuntimeValue(parameter.name, "*")
            numbers = internals.decomposed(descriptor)[1:]
        yield from (RuntimeValue(parameter.name, "i64", number) for number in numbers)


def _scalar(slot: RuntimeValue, size: int) -> Scalar:
    if slot.kind in _FLOATS:
        dtype = DTYPES[_FLOATS[slot.kind]]
        return Scalar(slot.name, dtype.name, np.array(float(slot.value), dtype).tobytes())
    return Scalar(slot.name, f"int{8 * size}", (int(slot.value) % 256**size).to_bytes(size, "little"))


def _tensor_map(slot: RuntimeValue, start: Offset, wanted: Mapping[str, Any]) -> StridedMap:
    descriptor = slot.value
    if wanted.get("is_im2col") or getattr(descriptor, "round_f32_to_tf32", False):
        raise CannotIsolate(f"{slot.name} is a kind of tensor descriptor that the tuner does not know")
    shape = list(map(int, descriptor.shape))
    if wanted["fp4_padded"]:
        shape[-1] *= 2
    return StridedMap(
        start,
        tuple(shape),
        tuple(map(int, descriptor.strides)),
        wanted["elem_size"],
        tuple(wanted["block_size"]),
        internals.tensor_map_type(wanted["elem_type"]),
        16 << wanted["swizzle"] if wanted["swizzle"] else 0,
        descriptor.padding == "nan",
    )
