"""How far a launch reaches into its arrays, from interpreting the integer arithmetic of a few threads."""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tuner.init.survey.ptx import ADDRESS_OF_SYMBOL, NAME, Instruction, PtxKernel, PtxSlot
from tuner.init.survey.ptx_integers import Registers, arithmetic_step, bits_of, operand_value

MAX_STEPS = 60_000
"""The instructions that one thread may run before the simulation gives up."""
# The addresses are made up, and so far apart that an address tells which memory it is in: array n starts at
# n << _ARRAY_BITS, shared variable n at n << _SHARED_BITS, and memory whose contents are kept at _STACK.
_ARRAY_BITS = 40
_SHARED_BITS = 24
_STACK = 1 << 60
_Step = Callable[[Registers], int | None]
"""Carries out an instruction. For a branch, it returns the index of the next one."""


@dataclass
class MemoryUse:
    """What the simulated threads did to one array or shared variable. Offsets are in bytes."""

    item_bytes: int = 1
    largest_value: int | None = None
    """For an array of integers, the largest that it is taken to hold."""
    start: int = 0
    """The lowest offset that was reached, if that is negative."""
    end: int = 0
    first_block_end: int = 0
    """What `end` was after the first block."""
    written: list[int] = field(default_factory=list)
    """Where the writes that do not depend on the data start and end."""
    is_indirect: bool = False
    """Some address in it comes from another array."""
    has_unknown_address: bool = False


class _StepLimitReached(Exception):
    """The error that ends a simulation when a thread has run MAX_STEPS instructions."""


class Footprint:
    """The memory that a launch touches, found by simulating the corner threads of its corner blocks."""

    def __init__(
        self,
        kernel: PtxKernel,
        arrays: Mapping[str, MemoryUse],
        pointers: Mapping[PtxSlot, str],
        scalars: Mapping[PtxSlot, bytes],
    ) -> None:
        """`simulate` fills in `arrays`. `pointers` has the key in `arrays` of what each slot points to."""
        self._kernel = kernel
        self._pointer_targets = kernel.pointer_targets(pointers)
        self.arrays = arrays
        self.shared = {name: MemoryUse() for name in kernel.shared}

        array_bases = {name: index << _ARRAY_BITS for index, name in enumerate(arrays, 1)}
        shared_bases = {name: index << _SHARED_BITS for index, name in enumerate(self.shared, 1)}
        self._memory_at = {base: arrays[name] for name, base in array_bases.items()}
        self._memory_at |= {base: self.shared[name] for name, base in shared_bases.items()}
        self._symbol_addresses: Registers = dict(shared_bases)
        slot_contents = {}
        for (symbol, offset), name in pointers.items():
            if offset == ADDRESS_OF_SYMBOL:
                self._symbol_addresses[symbol] = array_bases[name]
            else:
                slot_contents[symbol, offset] = array_bases[name].to_bytes(8, "little")
        slot_contents |= scalars

        # Parameters, single variables and the thread's stack are memory whose contents are kept.
        kept = [
            *kernel.parameters,
            *(symbol for symbol, _ in slot_contents),
            *(name for name in kernel.names if "local_depot" in name),
        ]
        kept_bases = {name: _STACK + (index << 32) for index, name in enumerate(kept)}
        self._symbol_addresses |= kept_bases
        self._initial_bytes: dict[int, int] = {}
        for (symbol, offset), data in slot_contents.items():
            self._initial_bytes.update(enumerate(data, start=kept_bases[symbol] + offset))
        self._stored_bytes: dict[int, int | None] = {}

        self._needed, self._data_dependent = self._dependencies()
        self._steps = [self._step(instruction) for instruction in kernel.instructions]
        self._is_path_certain = True
        """Whether the current thread would have come this way whatever the data."""
        self._thread_number = 0
        """Odd and even threads make opposite choices where something is unknown."""
        self._array_accesses = 0

    def simulate(self, grid: Sequence[int], block: Sequence[int]) -> bool:
        """Records in `arrays` and `shared` what a launch touches. Returns False if a thread took too long."""
        corner_threads = _corners(block, x_margin=31)
        first_and_last_thread = [(0, 0, 0), tuple(size - 1 for size in block)]
        try:
            self._run_block([0, 0, 0], grid, block, corner_threads)
            for array in self.arrays.values():
                array.first_block_end = array.end
            busy_grid = [self._busy_blocks(axis, grid, block) for axis in range(3)]
            last_block = tuple(size - 1 for size in busy_grid)
            for block_index in _corners(busy_grid, x_margin=1)[1:]:
                threads = corner_threads if block_index == last_block else first_and_last_thread
                self._run_block(block_index, grid, block, threads)
        except _StepLimitReached:
            return False
        return True

    def _busy_blocks(self, axis: int, grid: Sequence[int], block: Sequence[int]) -> int:
        """How many blocks along an axis touch an array, since a grid may be larger than its work."""

        def is_idle(index: int) -> bool:
            block_index = [0, 0, 0]
            block_index[axis] = index
            before = self._array_accesses
            self._run_block(block_index, grid, block, [(0, 0, 0)])
            return self._array_accesses == before

        if grid[axis] == 1 or not is_idle(grid[axis] - 1) or is_idle(0):
            return grid[axis]
        return bisect.bisect_left(range(grid[axis]), True, key=is_idle)

    def _run_block(
        self,
        block_index: Sequence[int],
        grid: Sequence[int],
        block: Sequence[int],
        threads: Iterable[Sequence[int]],
    ) -> None:
        threads = list(threads)
        # Where arrays hold indices or lengths, the first thread runs twice, to see their least and largest.
        if any(array.largest_value for array in self.arrays.values()):
            threads.insert(0, threads[0])
        for number, thread in enumerate(threads):
            self._thread_number = number
            registers = dict(self._symbol_addresses)
            for name, values in {"ctaid": block_index, "nctaid": grid, "tid": thread, "ntid": block}.items():
                registers |= {f"%{name}.{axis}": value for axis, value in zip("xyz", values, strict=True)}
            flat_index = thread[0] + block[0] * (thread[1] + block[1] * thread[2])
            registers |= {"%laneid": flat_index % 32, "%warpid": flat_index // 32, "WARP_SZ": 32}
            self._run_thread(registers)

    def _run_thread(self, registers: Registers) -> None:
        instructions = self._kernel.instructions
        steps = self._steps
        self._is_path_certain = True
        self._stored_bytes = {}
        last_choices: dict[int, int] = {}
        at = 0
        for _ in range(MAX_STEPS):
            while at < len(steps) and not steps[at]:
                at += 1
            if at >= len(steps):
                return
            instruction = instructions[at]
            step = steps[at]
            assert step
            at += 1
            if instruction.guard:
                condition = registers.get(instruction.guard)
                if condition is None:
                    # True and false in turn, which reaches both sides and ends every loop.
                    condition = 1 - last_choices.get(at, self._thread_number % 2)
                    last_choices[at] = condition
                    self._is_path_certain = False
                if instruction.guard in self._data_dependent:
                    self._is_path_certain = False
                if bool(condition) == instruction.is_guard_negated:
                    continue
            branch_target = step(registers)
            if branch_target is not None:
                at = branch_target
        raise _StepLimitReached

    def _dependencies(self) -> tuple[set[str], set[str]]:
        """The registers that an address or a branch depends on, and those that depend on an array's data."""
        sources = defaultdict(set)
        users = defaultdict(set)
        needed = []
        loaded = []
        for instruction in self._kernel.instructions:
            for result in instruction.results:
                for source in instruction.sources:
                    sources[result].add(source)
                    users[source].add(result)
            if not _reads_shared(instruction):
                needed += [base for base, _, _ in instruction.accesses()]
                if instruction.guard:
                    needed.append(instruction.guard)
            may_store_to_stack = instruction.opcode == "st" and not {"global", "shared"} & set(
                instruction.parts
            )
            if instruction.opcode == "wmma" or may_store_to_stack:
                needed += NAME.findall(instruction.operands[-1])  # The stride, or the value that is stored.
            if instruction.opcode == "ld" and "global" in instruction.parts:
                loaded += instruction.results
        return _reachable(needed, sources), _reachable(loaded, users)

    def _step(self, instruction: Instruction) -> _Step | None:
        """The function that carries out an instruction; None if no address or branch depends on it."""
        if instruction.opcode in ("bra", "ret", "exit"):
            target = self._kernel.labels.get("".join(instruction.operands), len(self._kernel.instructions))
            return lambda _: target
        if any(instruction.accesses()) and not _reads_shared(instruction):
            return self._memory_step(instruction)
        if self._needed.intersection(instruction.results):
            return arithmetic_step(instruction)
        return None

    def _memory_step(self, instruction: Instruction) -> _Step:
        """The step for a load, a store, a copy or an atomic, which records what the instruction touches."""
        opcode = instruction.opcode
        accesses = list(instruction.accesses())
        item_bytes = max(bits_of(instruction.type_suffix) // 8, 1)
        lanes = next((int(part[1:]) for part in instruction.parts if part in ("v2", "v4", "v8")), 1)
        unknown_results = dict.fromkeys(self._needed.intersection(instruction.results))

        def bytes_accessed(memory: MemoryUse, registers: Registers) -> int:
            if opcode == "wmma":  # A tile of 16 × 16, whose rows are a stride apart.
                stride = operand_value(instruction.operands[-1], registers) or 16
                return (15 * stride + 16) * memory.item_bytes
            if opcode == "cp":
                return operand_value("".join(instruction.operands[2:3]), registers) or 16
            return item_bytes * lanes

        def step(registers: Registers) -> None:
            addresses = [registers.get(base) for base, _, _ in accesses]
            registers.update(unknown_results)
            for address, (base, displacement, use) in zip(addresses, accesses, strict=True):
                if address is None:
                    for name in self._pointer_targets[base]:
                        self.arrays[name].has_unknown_address = True
                    continue
                address += displacement
                if address >= _STACK:
                    self._access_stack(instruction, address, item_bytes, registers)
                    continue
                bits = _ARRAY_BITS if address >> (_ARRAY_BITS - 1) else _SHARED_BITS
                # The nearest base and not the one below, so that an access before the start is seen.
                nearest_base = ((address + (1 << (bits - 1))) >> bits) << bits
                memory = self._memory_at.get(nearest_base)
                if not memory:
                    continue
                if bits == _ARRAY_BITS:
                    self._array_accesses += 1
                start = address - nearest_base
                end = start + bytes_accessed(memory, registers)
                memory.start = min(memory.start, start)
                memory.end = max(memory.end, end)
                if base in self._data_dependent:
                    memory.is_indirect = True
                elif use == "write" and self._is_path_certain:
                    bounds = [*memory.written, start, end]
                    memory.written = [min(bounds), max(bounds)]
                if opcode == "ld" and memory.largest_value is not None:
                    # The least and the largest value in turn, so that a pair of offsets spans a range.
                    is_odd = (start // item_bytes + self._thread_number) % 2
                    registers.update(dict.fromkeys(unknown_results, memory.largest_value if is_odd else 0))

        return step

    def _access_stack(
        self, instruction: Instruction, address: int, item_bytes: int, registers: Registers
    ) -> None:
        """Carries out a load or a store on the memory whose contents are kept, byte by byte."""
        if instruction.opcode == "st":
            for index, operand in enumerate(instruction.operands[-1].strip("{}").split(",")):
                value = operand_value(operand.strip(), registers)
                start = address + index * item_bytes
                for at in range(item_bytes):
                    self._stored_bytes[start + at] = None if value is None else (value >> (8 * at)) & 0xFF
        for index, result in enumerate(instruction.results):
            start = address + index * item_bytes
            data = [
                self._stored_bytes.get(at, self._initial_bytes.get(at, 0))
                for at in range(start, start + item_bytes)
            ]
            known = [byte for byte in data if byte is not None]
            if len(known) == item_bytes:
                value = int.from_bytes(known, "little", signed=instruction.type_suffix[0] == "s")
                registers[result] = value % (1 << 64)


def _reads_shared(instruction: Instruction) -> bool:
    """Whether it loads from shared memory. Such loads are many and reach no further than the stores."""
    return instruction.opcode in ("ld", "ldmatrix") and "shared" in instruction.parts


def _reachable(waiting: list[str], neighbours: Mapping[str, set[str]]) -> set[str]:
    found = set()
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            waiting += neighbours.get(name, ())
    return found


def _corners(sizes: Sequence[int], x_margin: int) -> list[tuple[int, ...]]:
    """The indices at the corners of a grid or a block, starting with the origin.

    The last corner may be idle, so two near it follow: `x_margin` before it along x, and 1 along every axis.
    """
    corners = list(itertools.product(*((0, size - 1) for size in sizes)))
    last = corners[-1]
    back_along_x = (max(last[0] - x_margin, 0), *last[1:])
    back_along_all = tuple(max(index - 1, 0) for index in last)
    return list(dict.fromkeys([*corners, back_along_x, back_along_all]))
