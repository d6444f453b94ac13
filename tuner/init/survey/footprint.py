"""How far a launch reaches into its arrays, from following the integer arithmetic of a few threads.

The threads are those at the corners of the blocks at the corners of the grid.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tuner.init.survey.ptx import NAME, Entry, Instruction, Slot
from tuner.init.survey.ptx_integers import Registers, arithmetic, bits_of, operand_value

MAX_STEPS = 60_000
"""For one thread. A kernel that takes more is left unfinished."""
_ARRAY_BITS, _SHARED_BITS = 40, 24
_STACK = 1 << 60
Step = Callable[[Registers], int | None]
"""Carries out an instruction, and returns where a branch goes."""


@dataclass
class Region:
    """An array or a shared variable, and what the threads did to it."""

    item_bytes: int = 1
    largest: int | None = None
    """The largest value that an array of whole numbers holds."""
    start: int = 0
    end: int = 0
    first_block_end: int = 0
    written: list[int] = field(default_factory=list)
    """Where the writes that do not depend on the data start and end."""
    follows_data: bool = False
    """Some address in it comes from another array."""
    is_uncertain: bool = False
    """Some address in it is unknown."""


class _Unfinished(Exception):
    pass


class Footprint:
    def __init__(
        self,
        entry: Entry,
        arrays: Mapping[str, Region],
        pointers: Mapping[Slot, str],
        scalars: Mapping[Slot, bytes],
    ) -> None:
        self._entry, self.arrays, self._origins = entry, arrays, entry.origins(pointers)
        self.shared = {name: Region() for name in entry.shared}
        self._regions = {index << _ARRAY_BITS: r for index, r in enumerate(arrays.values(), 1)}
        self._regions |= {index << _SHARED_BITS: r for index, r in enumerate(self.shared.values(), 1)}
        bases = dict(zip([*arrays, *(f"&{name}" for name in self.shared)], self._regions, strict=True))
        self._symbols: Registers = {name: bases[f"&{name}"] for name in self.shared}
        self._symbols |= {symbol: bases[name] for (symbol, offset), name in pointers.items() if offset < 0}
        known = {slot: bases[name].to_bytes(8, "little") for slot, name in pointers.items() if slot[1] >= 0}
        known |= scalars
        # Parameters, single variables and the thread's stack are memory whose contents are kept.
        kept = [
            *entry.parameters,
            *(symbol for symbol, _ in known),
            *(n for n in entry.names if "local_depot" in n),
        ]
        places = {name: _STACK + (index << 32) for index, name in enumerate(kept)}
        self._symbols |= places
        self._given = {
            places[symbol] + offset + at: byte
            for (symbol, offset), data in known.items()
            for at, byte in enumerate(data)
        }
        self._stored: dict[int, int | None] = {}
        self._needed, self._from_data = self._dependencies()
        self._steps = [self._step(instruction) for instruction in entry.instructions]
        self._is_certain, self._parity, self._touches = True, 0, 0

    def follow(self, grid: Sequence[int], block: Sequence[int]) -> bool:
        """False if a thread took too long."""
        try:
            self._follow_block([0, 0, 0], grid, block, _corners(block, back=31))
            for region in self.arrays.values():
                region.first_block_end = region.end
            busy = [self._busy_blocks(axis, grid, block) for axis in range(3)]
            last = tuple(size - 1 for size in busy)
            for place in _corners(busy, back=1)[1:]:
                ends = [(0, 0, 0), tuple(size - 1 for size in block)]
                self._follow_block(place, grid, block, _corners(block, back=31) if place == last else ends)
        except _Unfinished:
            return False
        return True

    def _busy_blocks(self, axis: int, grid: Sequence[int], block: Sequence[int]) -> int:
        """A grid may be larger than its work."""

        def is_idle(index: int) -> bool:
            before = self._touches
            self._follow_block([index * (at == axis) for at in range(3)], grid, block, [(0, 0, 0)])
            return self._touches == before

        if grid[axis] == 1 or not is_idle(grid[axis] - 1) or is_idle(0):
            return grid[axis]
        return bisect.bisect_left(range(grid[axis]), True, key=is_idle)

    def _follow_block(
        self,
        place: Sequence[int],
        grid: Sequence[int],
        block: Sequence[int],
        threads: Iterable[Sequence[int]],
    ) -> None:
        threads = list(threads)
        # Where arrays hold indices or lengths, the first thread sees their least and their largest.
        if any(region.largest for region in self.arrays.values()):
            threads.insert(0, threads[0])
        for self._parity, thread in enumerate(threads):
            registers = dict(self._symbols)
            for name, values in {"ctaid": place, "nctaid": grid, "tid": thread, "ntid": block}.items():
                registers |= {f"%{name}.{axis}": value for axis, value in zip("xyz", values, strict=True)}
            flat = thread[0] + block[0] * (thread[1] + block[1] * thread[2])
            self._run(registers | {"%laneid": flat % 32, "%warpid": flat // 32, "WARP_SZ": 32})

    def _run(self, registers: Registers) -> None:
        instructions, steps, at = self._entry.instructions, self._steps, 0
        self._is_certain, self._stored = True, {}
        turns: dict[int, int] = {}
        for _ in range(MAX_STEPS):
            while at < len(steps) and not steps[at]:
                at += 1
            if at >= len(steps):
                return
            instruction, step = instructions[at], steps[at]
            at += 1
            if guard := instruction.guard:
                if (holds := registers.get(guard)) is None:
                    # Each way in turn, which reaches both sides and ends every loop.
                    holds = turns[at] = 1 - turns.get(at, self._parity % 2)
                    self._is_certain = False
                self._is_certain &= guard not in self._from_data
                if bool(holds) == instruction.negated:
                    continue
            if step and (target := step(registers)) is not None:
                at = target
        raise _Unfinished

    def _dependencies(self) -> tuple[set[str], set[str]]:
        """The registers that an address or a branch depends on, and those that depend on an array's data."""
        sources, users = defaultdict(set), defaultdict(set)
        wanted, loaded = [], []
        for instruction in self._entry.instructions:
            words = instruction.words
            for result in instruction.results:
                for source in NAME.findall(" ".join(instruction.operands[1:])):
                    sources[result].add(source)
                    users[source].add(result)
            if not _reads_shared(instruction):
                wanted += [base for base, _, _ in instruction.accesses()] + [instruction.guard or ""]
            if words[0] == "wmma" or (words[0] == "st" and not {"global", "shared"} & set(words)):
                wanted += NAME.findall(instruction.operands[-1])
            loaded += instruction.results * (words[0] == "ld" and "global" in words)
        return _closure(wanted, sources), _closure(loaded, users)

    def _step(self, instruction: Instruction) -> Step | None:
        if instruction.words[0] in ("bra", "ret", "exit"):
            target = self._entry.labels.get("".join(instruction.operands), len(self._entry.instructions))
            return lambda _: target
        if any(instruction.accesses()) and not _reads_shared(instruction):
            return self._access(instruction)
        return arithmetic(instruction) if self._needed.intersection(instruction.results) else None

    def _access(self, instruction: Instruction) -> Step:
        words, accesses = instruction.words, list(instruction.accesses())
        item = max(bits_of(words[-1]) // 8, 1)
        width = item * next((int(word[1:]) for word in words if word in ("v2", "v4", "v8")), 1)
        results = dict.fromkeys(self._needed.intersection(instruction.results))

        def access(registers: Registers) -> None:
            addresses = [registers.get(base) for base, _, _ in accesses]
            registers.update(results)
            for address, (base, offset, way) in zip(addresses, accesses, strict=True):
                if address is None:
                    for name in self._origins[base]:
                        self.arrays[name].is_uncertain = True
                    continue
                if (address := address + offset) >= _STACK:
                    self._use_stack(instruction, address, item, registers)
                    continue
                bits = _ARRAY_BITS if address >> (_ARRAY_BITS - 1) else _SHARED_BITS
                if not (region := self._regions.get(start := (address + (1 << bits - 1)) >> bits << bits)):
                    continue
                nbytes = width
                if words[0] == "wmma":
                    nbytes = (
                        15 * (operand_value(instruction.operands[-1], registers) or 16) + 16
                    ) * region.item_bytes
                elif words[0] == "cp":
                    nbytes = operand_value("".join(instruction.operands[2:3]), registers) or 16
                address -= start
                self._touches += bits == _ARRAY_BITS
                region.start, region.end = min(region.start, address), max(region.end, address + nbytes)
                region.follows_data |= base in self._from_data
                if way == "write" and self._is_certain and base not in self._from_data:
                    span = [*region.written, address, address + nbytes]
                    region.written = [min(span), max(span)]
                if words[0] == "ld" and region.largest is not None:
                    # The least and the largest value in turn, so that a pair of offsets spans a range.
                    registers.update(
                        dict.fromkeys(results, region.largest * ((address // item + self._parity) % 2))
                    )

        return access

    def _use_stack(self, instruction: Instruction, address: int, item: int, registers: Registers) -> None:
        if instruction.words[0] == "st":
            for index, operand in enumerate(instruction.operands[-1].strip("{}").split(",")):
                value = operand_value(operand.strip(), registers)
                for at in range(item):
                    self._stored[address + index * item + at] = value and value >> 8 * at & 0xFF
        for index, result in enumerate(instruction.results):
            places = range(address + index * item, address + (index + 1) * item)
            data = [self._stored.get(at, self._given.get(at, 0)) for at in places]
            if None not in data:
                value = int.from_bytes(
                    bytes(byte or 0 for byte in data), "little", signed=instruction.words[-1][0] == "s"
                )
                registers[result] = value % (1 << 64)


def _reads_shared(instruction: Instruction) -> bool:
    """Those are many, and reach no further than the writes."""
    return instruction.words[0] in ("ld", "ldmatrix") and "shared" in instruction.words


def _closure(waiting: list[str], neighbours: Mapping[str, set[str]]) -> set[str]:
    found = set()
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += neighbours.get(name, ())
    return found


def _corners(sizes: Sequence[int], back: int) -> list[tuple[int, ...]]:
    """The first comes first. Those a little before the last are there because the last may be idle."""
    ends = list(itertools.product(*((0, size - 1) for size in sizes)))
    near = [(max(sizes[0] - 1 - back, 0), *ends[-1][1:]), tuple(max(size - 2, 0) for size in sizes)]
    return list(dict.fromkeys([*ends, *near]))
