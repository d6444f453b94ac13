"""PTX's arithmetic on whole numbers. Any other result is unknown, which is None."""

import math
import operator
from collections.abc import Callable

from tuner.init.survey.ptx import Instruction

_ARITHMETIC: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("mov", "cvta", "cvt", "shfl"), lambda a, *_: a),
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "mad": lambda a, b, c: a * b + c,
    "div": lambda a, b: int(math.copysign(abs(a) // abs(b), a * b)) if b else 0,
    "rem": lambda a, b: int(math.copysign(abs(a) % abs(b), a)) if b else 0,
    "min": min, "max": max, "abs": abs, "neg": operator.neg, "not": operator.invert,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "popc": int.bit_count,
    "shl": lambda a, b: a << (b & 127), "shr": lambda a, b: a >> (b & 127),
    "bfe": lambda a, start, length: (a >> (start & 127)) & _ones(length),
    "bfi": lambda a, b, start, length: b ^ (a << (start & 127) ^ b) & _ones(length) << (start & 127),
    "eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le, "gt": operator.gt,
    "ge": operator.ge, "lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge,
}  # fmt: skip
Registers = dict[str, int | None]


def _ones(count: int) -> int:
    return (1 << (count & 127)) - 1


def bits_of(kind: str) -> int:
    digits = kind.lstrip("busf").partition("x")
    return int(digits[0]) * int(digits[2] or 1) if digits[0].isdecimal() else 1


def operand_value(operand: str, registers: Registers) -> int | None:
    return int(operand) if operand.lstrip("-").isdecimal() else registers.get(operand)


def arithmetic(instruction: Instruction) -> Callable[[Registers], None]:
    words, results, sources = instruction.words, instruction.results, instruction.operands[1:]
    operation, kind = words[1] if words[0] == "setp" else words[0], words[-1]
    bits, function = bits_of(kind), _ARITHMETIC.get(operation)
    is_whole = not any(word.startswith(("f16", "f32", "f64", "bf16", "tf32")) for word in words)
    half = 1 << bits - 1 if kind[0] == "s" else 0
    result_bits = 2 * bits if "wide" in words else bits_of(words[-2]) if words[0] == "cvt" else bits
    shift = bits if words[:2] == ["mul", "hi"] else 0
    constants = {
        text: int(text.rstrip("U"), 0)
        for text in sources
        if text.lstrip("-").rstrip("U").isdecimal() or text[:2] == "0x"
    }
    # The sum in mad.wide is as wide as its result.
    masks = [(1 << bits) - 1] * 2 + [(1 << max(bits, result_bits)) - 1] * 4

    def compute(registers: Registers) -> None:
        values = []
        for source, mask in zip(sources, masks, strict=False):
            if (value := constants.get(source, registers.get(source))) is None:
                registers[results[0]] = None
                return
            values.append(((value + half) & mask) - half)
        assert function
        registers[results[0]] = (function(*values) >> shift) & ((1 << result_bits) - 1)

    def select(registers: Registers) -> None:
        first, second, holds = (constants.get(source, registers.get(source)) for source in sources)
        either = None if first is None or second is None else max(first, second)
        registers[results[0]] = either if holds is None else first if holds else second

    def unpack(registers: Registers) -> None:
        whole, width = registers.get(sources[0]), bits // len(results)
        for index, result in enumerate(results):
            registers[result] = whole and (whole >> index * width) & ((1 << width) - 1)

    if operation == "selp":
        return select
    if operation == "mov" and len(results) > 1:
        return unpack
    is_combined = words[0] == "setp" and len(sources) > 2
    if (
        function
        and is_whole
        and not is_combined
        and words[:2] != ["mad", "hi"]
        and (operation != "shfl" or "idx" in words)
    ):
        return compute
    return lambda registers: registers.update(dict.fromkeys(results))
