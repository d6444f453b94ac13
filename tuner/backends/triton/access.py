"""What a compiled Triton kernel may do with its pointers, as its IR and its PTX tell."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from tuner.backends.triton.internals import Operation
from tuner.records.changes import Access

_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}
_STORES = {"tt.store", "tt.descriptor_store", "tt.descriptor_scatter"}
_ATOMICS = {"tt.atomic_rmw", "tt.atomic_cas", "tt.descriptor_reduce"}
_MOVES = {
    *("tt.splat", "tt.unsplat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.trans", "tt.bitcast"),
    *("tt.ptr_to_int", "tt.int_to_ptr", "tt.join", "tt.split", "tt.cat"),
}
"""Their results point where their operands do."""
_OFFSETS = {"tt.addptr", "tt.advance", "tt.make_tensor_ptr", "tt.make_tensor_descriptor"}
"""Their results point where their first operand does."""
_HARMLESS = {"tt.print", "tt.assert", "llvm.intr.assume"}
_ELSEWHERE = -1
"""The origin of a number that was loaded or passed, and may be any address."""

_ROUNDINGS = {
    r"(?s)\A(?=.*mma\S*\.e[45]m[23])(?=.*cvt\S*\.e[45]m[23]x2\.(?:f32|f16x2|bf16x2))": 2.0**-5,
    r"\.bf16|mma\S*\.f16\.f16\.f16": 2.0**-8,
    r"\.tf32": 2.0**-9,  # Triton cuts the bits off, so the errors do not cancel.
    r"\.f16": 2.0**-11,
    r"\.f32": 2.0**-17,
}
"""Instructions, with the relative error of each. The first is a product of values that it rounds to FP8."""
_QUANTISES = re.compile(r"cvt\S*\.[su](?:8|16|32|64)\.b?f\d\d|cvt\S*\.e[2-58]m[0-3]x2\.")


def access_of(operations: Sequence[Operation], parameters: Sequence[int], pointers: set[int]) -> Access[int]:
    """`pointers` are the positions of the parameters that point at memory. It errs towards more access."""
    start = {value: {at if at in pointers else _ELSEWHERE} for at, value in enumerate(parameters)}
    start |= {result: {_ELSEWHERE} for op in operations if op.name in _LOADS for result in op.results}
    origins = _origins(operations, start)
    used = {value for operation in operations for value in operation.operands}
    reads: set[int] = set()
    writes: set[int] = set()
    reads_back: set[int] = set()
    atomics: set[int] = set()
    uses_atomic_order = False
    follows_addresses = False
    for operation in operations:
        name = operation.name
        if name in _LOADS | _STORES | _ATOMICS:
            targets = origins[operation.operands[0]]
            if not targets or _ELSEWHERE in targets:
                follows_addresses = True
                targets = pointers
        elif _is_understood(name):
            continue
        else:
            targets = set().union(*(origins[value] for value in operation.operands)) & pointers
        if name in _LOADS:
            reads_back |= targets & writes
        if name not in _STORES:
            reads |= targets
        if name not in _LOADS:
            writes |= targets
        if name in _ATOMICS:
            atomics |= targets
            uses_atomic_order |= not used.isdisjoint(operation.results)
    cast = [origins[operation.operands[0]] for operation in operations if operation.name == "tt.bitcast"]
    return Access(
        frozenset(reads),
        frozenset(writes),
        frozenset(reads_back),
        frozenset(atomics),
        casts=frozenset(pointers.intersection(chain.from_iterable(cast))),
        uses_atomic_order=uses_atomic_order,
        follows_addresses=follows_addresses,
    )


def with_arithmetic(access: Access[int], ptx: str) -> Access[int]:
    rounding = next((error for pattern, error in _ROUNDINGS.items() if re.search(pattern, ptx)), 0.0)
    return replace(access, rounding=rounding, quantises=bool(_QUANTISES.search(ptx)))


def _is_understood(name: str) -> bool:
    return name in _MOVES | _OFFSETS | _HARMLESS or name.startswith(("arith.", "scf."))


def _origins(operations: Sequence[Operation], start: dict[int, set[int]]) -> dict[int, set[int]]:
    """For each value, the parameters that it may point into."""
    flows: dict[int, list[int]] = defaultdict(list)
    owners = {region: operation for operation in operations for region in operation.regions}
    arguments_of = {operation.region: operation.block_arguments for operation in operations}

    def link(sources: Sequence[int], targets: Sequence[int]) -> None:
        for source, target in zip(sources, targets, strict=False):
            flows[source].append(target)

    for operation in operations:
        name = operation.name
        operands = operation.operands
        if name in _OFFSETS:
            link(operands[:1], operation.results)
        elif name == "arith.select":
            link(operands[1:], operation.results * 2)
        elif name in _MOVES or (name.startswith("arith.") and name != "arith.cmpi"):
            for result in operation.results:
                link(operands, [result] * len(operands))
        elif name == "scf.for":  # After its bounds and its step, as its counter is before the others.
            link(operands[3:], arguments_of[operation.regions[0]][1:])
            link(operands[3:], operation.results)
        elif name == "scf.while":
            link(operands, arguments_of[operation.regions[0]])
        elif name == "scf.condition":
            loop = owners[operation.region]
            link(operands[1:], arguments_of[loop.regions[1]])
            link(operands[1:], loop.results)
        elif name == "scf.yield":
            owner = owners[operation.region]
            if owner.name == "scf.while":
                link(operands, arguments_of[owner.regions[0]])
            else:
                link(operands, owner.results)
            if owner.name == "scf.for":
                link(operands, operation.block_arguments[1:])

    origins: dict[int, set[int]] = defaultdict(set, start)
    waiting = list(start)
    while waiting:
        value = waiting.pop()
        for target in flows[value]:
            if not origins[value] <= origins[target]:
                origins[target] |= origins[value]
                waiting.append(target)
    return origins
