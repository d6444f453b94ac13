"""One kernel's instructions, and which of its pointers they read and write."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tuner.init.survey.compiler import PROBE

_ENTRY = re.compile(
    r"\.entry\s+([\w$]+)\s*\(([^)]*)\)[^{;]*\{(.*?)\n\}\s*\n(?=\s*(?:\.(?:visible|entry|func|weak|file|section|global|extern)|//|\Z))",
    re.DOTALL,
)
_VARIABLE = re.compile(
    r"\.(shared|const|global)\s+\.align\s+\d+\s+\.[a-z](\d+)\s+([\w$]+)(?:\[(\d*)\])?\s*(=?)"
)
_STATEMENT = re.compile(r"[\s{}]*((?:[\w$]+:[\s{}]*)*)(?:@(!?)([%\w]+)\s+)?([a-z][\w.:]*)\s*(.*)", re.DOTALL)
_OPERAND = re.compile(r"\{[^}]*\}|\[[^\]]*\]|[^,\s]+")
_ADDRESS = re.compile(r"\[([%\w$]+)\s*(?:\+\s*(-?\d+))?")
NAME = re.compile(r"(?<![\w$])[%$A-Za-z_][\w$]*(?:\.[xyz])?")
_POINTER_ARITHMETIC = {"mov", "add", "sub", "mad", "cvta", "cvt", "selp", "and", "or", "min", "max"}
"""The opcodes whose result may point into the same array as an operand."""
PtxSlot = tuple[str, int]
"""Where the kernel gets a value: a parameter's or a variable's symbol, and the offset in it."""
ADDRESS_OF_SYMBOL = -1
"""The offset in the slot of a variable that is itself an array, and does not hold a pointer to one."""


@dataclass(frozen=True)
class Instruction:
    """A PTX instruction, such as `@!%p1 ld.global.f32 %f1, [%rd2+4]`."""

    parts: list[str]
    """Its name, split at the dots: `ld`, `global`, `f32`."""
    operands: list[str]
    guard: str | None
    """The predicate register that decides whether it runs."""
    is_guard_negated: bool

    @property
    def opcode(self) -> str:
        return self.parts[0]

    @property
    def type_suffix(self) -> str:
        return self.parts[-1]

    @property
    def is_64_bit(self) -> bool:
        return self.type_suffix[1:] == "64"

    @property
    def results(self) -> list[str]:
        """The registers that it writes."""
        if not self.operands or self.operands[0].startswith("[") or self.opcode in ("bra", "bar", "call"):
            return []
        return NAME.findall(self.operands[0])

    @property
    def sources(self) -> list[str]:
        """The registers and symbols in all operands but the first."""
        return NAME.findall(" ".join(self.operands[1:]))

    def accesses(self) -> Iterator[tuple[str, int, str]]:
        """The base and the offset of each address, and its use: `read`, `write` or `atomic`."""
        if self.opcode == "prefetch":
            return
        for index, operand in enumerate(self.operands):
            address = _ADDRESS.match(operand)
            if not address:
                continue
            if self.opcode in ("atom", "red"):
                use = "atomic"
            elif index == 0:
                use = "write"
            else:
                use = "read"
            yield address[1], int(address[2] or 0), use


def kernel_symbols(ptx: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\.entry\s+([\w$]+)", ptx)))


class PtxKernel:
    """The parsed PTX of one kernel: the one that PROBE points to."""

    def __init__(self, ptx: str) -> None:
        probe = re.search(rf"\b{PROBE} = (?:generic\()?([\w$]+)", ptx)
        self.symbol = probe[1] if probe else ""
        _, head, body = next(found for found in _ENTRY.findall(ptx + "\n") if found[0] == self.symbol)
        self.parameters = re.findall(r"([\w$]+)(?:\[\d+\])?\s*(?:,|$)", head.strip())
        body = re.sub(r"//[^\n]*|\.loc\s[^\n]*", "", body)
        self.names = set(NAME.findall(body))
        """The registers and symbols that it mentions, such as `%tid.y`."""
        if re.search(r"\bcall\b", body):
            functions = re.findall(r"\.func\b[^{;]*\{.*?\n\}", ptx, re.DOTALL)
            self.names |= set(NAME.findall(" ".join(functions)))

        self.initialized: set[str] = set()
        """The variables that it mentions and that the source gives a value."""
        self.shared: dict[str, int | None] = {}
        """The bytes of each shared variable; None for the dynamic one."""
        for space, bits, name, count, equals_sign in _VARIABLE.findall(ptx):
            if name not in self.names:
                continue
            if equals_sign:
                self.initialized.add(name)
            if space == "shared":
                is_dynamic = f"{name}[]" in ptx
                self.shared[name] = None if is_dynamic else int(bits) // 8 * int(count or 1)

        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        """The index of the instruction after each label."""
        for statement in body.split(";"):
            for label in re.findall(r"^\s*([\w$]+):(?!:)", statement, re.MULTILINE):
                self.labels[label] = len(self.instructions)
            if match := _STATEMENT.fullmatch(statement):
                _, negation, guard, operation, operands = match.groups()
                parts = operation.split(".")
                self.instructions.append(
                    Instruction(parts, _OPERAND.findall(operands), guard, bool(negation))
                )

    def pointer_targets(self, pointers: Mapping[PtxSlot, str]) -> dict[str, set[str]]:
        """The arrays that each register may point into, on any path. `pointers` names each slot's array."""
        targets: dict[str, set[str]] = defaultdict(set)
        for (symbol, offset), array in pointers.items():
            key = symbol if offset == ADDRESS_OF_SYMBOL else f"&{symbol}"
            targets[key].add(array)
        changed = True
        while changed:
            changed = False
            for instruction in self.instructions:
                for index, result in enumerate(instruction.results):
                    found: set[str] = set()
                    if instruction.opcode in _POINTER_ARITHMETIC:
                        for source in instruction.sources:
                            found |= targets[source] | targets[f"&{source}"]
                    elif instruction.opcode == "ld" and instruction.is_64_bit:
                        for base, offset, _ in instruction.accesses():
                            slot = (base, offset + 8 * index)
                            if slot in pointers:
                                found = {pointers[slot]}
                            elif "param" in instruction.parts and base not in self.parameters:
                                found = targets[base]
                    if not found <= targets[result]:
                        targets[result] |= found
                        changed = True
        return targets

    def uses(self, pointers: Mapping[PtxSlot, str]) -> dict[str, set[str]]:
        """How each array is used: `read`, `write`, `atomic`, and `escapes` if a pointer to it is stored."""
        targets = self.pointer_targets(pointers)
        uses = defaultdict(set)
        for instruction in self.instructions:
            if "param" not in instruction.parts:
                for base, _, use in instruction.accesses():
                    for array in targets[base]:
                        uses[array].add(use)
            if instruction.opcode == "st" and instruction.is_64_bit:
                for register in NAME.findall(instruction.operands[-1]):
                    for array in targets[register]:
                        uses[array].add("escapes")
        return uses
