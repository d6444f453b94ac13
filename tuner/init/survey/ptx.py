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
NAME = re.compile(r"(?<![\w$])[%$A-Za-z_][\w$]*(?:\.[xyz])?")
_KEEP_A_POINTER = {"mov", "add", "sub", "mad", "cvta", "cvt", "selp", "and", "or", "min", "max"}
Slot = tuple[str, int]
"""Where a pointer comes from: a parameter and an offset in it, or a variable's symbol and -1."""


@dataclass(frozen=True)
class Instruction:
    words: list[str]
    """`ld.global.f32`, word by word."""
    operands: list[str]
    guard: str | None
    negated: bool

    @property
    def results(self) -> list[str]:
        gives_none = (
            not self.operands or self.operands[0][0] == "[" or self.words[0] in ("bra", "bar", "call")
        )
        return [] if gives_none else NAME.findall(self.operands[0])

    def accesses(self) -> Iterator[tuple[str, int, str]]:
        """The base and the offset of each address, and whether it is to `read`, `write` or `add`."""
        for index, operand in enumerate(self.operands):
            if (match := re.match(r"\[([%\w$]+)\s*(?:\+\s*(-?\d+))?", operand)) and self.words[
                0
            ] != "prefetch":
                way = "add" if self.words[0] in ("atom", "red") else "read" if index else "write"
                yield match[1], int(match[2] or 0), way


def entries(ptx: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\.entry\s+([\w$]+)", ptx)))


class Entry:
    """The kernel that PROBE points to."""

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
        variables = [found for found in _VARIABLE.findall(ptx) if found[2] in self.names]
        self.initialized = {name for _, _, name, _, equals in variables if equals}
        self.shared = {
            name: int(bits) // 8 * int(count or 1) if f"{name}[]" not in ptx else None
            for space, bits, name, count, _ in variables
            if space == "shared"
        }
        """The bytes of each shared variable; None for the dynamic one."""
        self.instructions: list[Instruction] = []
        self.labels: dict[str, int] = {}
        for statement in body.split(";"):
            for label in re.findall(r"^\s*([\w$]+):(?!:)", statement, re.MULTILINE):
                self.labels[label] = len(self.instructions)
            if match := _STATEMENT.fullmatch(statement):
                _, negated, guard, operation, operands = match.groups()
                words = operation.split(".")
                self.instructions.append(Instruction(words, _OPERAND.findall(operands), guard, bool(negated)))

    def origins(self, pointers: Mapping[Slot, str]) -> dict[str, set[str]]:
        """The arrays that each register may point into, on any path."""
        origins: dict[str, set[str]] = defaultdict(set)
        for (symbol, offset), name in pointers.items():
            origins[symbol if offset < 0 else f"&{symbol}"].add(name)
        changed = True
        while changed:
            changed = False
            for instruction in self.instructions:
                sources = NAME.findall(" ".join(instruction.operands[1:]))
                for index, result in enumerate(instruction.results):
                    found: set[str] = set()
                    if instruction.words[0] in _KEEP_A_POINTER:
                        found = found.union(*(origins[name] | origins[f"&{name}"] for name in sources))
                    elif instruction.words[0] == "ld" and instruction.words[-1][1:] == "64":
                        for base, offset, _ in instruction.accesses():
                            if (slot := (base, offset + 8 * index)) in pointers:
                                found = {pointers[slot]}
                            elif "param" in instruction.words and base not in self.parameters:
                                found = origins[base]
                    changed |= not found <= origins[result]
                    origins[result] |= found
        return origins

    def uses(self, pointers: Mapping[Slot, str]) -> dict[str, set[str]]:
        """For each array, some of `read`, `write`, `add`, and `passed` for a pointer that is stored."""
        origins, uses = self.origins(pointers), defaultdict(set)
        for instruction in self.instructions:
            for base, _, way in instruction.accesses():
                for name in origins[base] if "param" not in instruction.words else ():
                    uses[name].add(way)
            if instruction.words[0] == "st" and instruction.words[-1][1:] == "64":
                for name in (n for r in NAME.findall(instruction.operands[-1]) for n in origins[r]):
                    uses[name].add("passed")
        return uses
