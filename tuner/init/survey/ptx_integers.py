"""Interprets PTX's integer arithmetic. The result of any other instruction is unknown, which is None."""

import math
import operator
from collections.abc import Callable

from tuner.init.survey.ptx import Instruction

Registers = dict[str, int | None]


def _divide(a: int, b: int) -> int:
    """Rounds towards zero, as C does."""
    return int(math.copysign(abs(a) // abs(b), a * b)) if b else 0


def _remainder(a: int, b: int) -> int:
    return int(math.copysign(abs(a) % abs(b), a)) if b else 0


def _extract_bits(a: int, start: int, length: int) -> int:
    return (a >> (start & 127)) & _ones(length)


def _insert_bits(a: int, b: int, start: int, length: int) -> int:
    field = _ones(length) << (start & 127)
    return (b & ~field) | ((a << (start & 127)) & field)


def _ones(count: int) -> int:
    return (1 << (count & 127)) - 1


_OPERATIONS: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("mov", "cvta", "cvt", "shfl"), lambda a, *_: a),
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "mad": lambda a, b, c: a * b + c,
    "div": _divide, "rem": _remainder,
    "min": min, "max": max, "abs": abs, "neg": operator.neg, "not": operator.invert,
    "and": operator.and_, "or": operator.or_, "xor": operator.xor, "popc": int.bit_count,
    "shl": lambda a, b: a << (b & 127), "shr": lambda a, b: a >> (b & 127),
    "bfe": _extract_bits, "bfi": _insert_bits,
    "eq": operator.eq, "ne": operator.ne, "lt": operator.lt, "le": operator.le, "gt": operator.gt,
    "ge": operator.ge, "lo": operator.lt, "ls": operator.le, "hi": operator.gt, "hs": operator.ge,
}  # fmt: skip


def bits_of(type_suffix: str) -> int:
    """The width of a PTX type: 32 for `s32` and for `f16x2`, and 1 for `pred`."""
    bits, _, lanes = type_suffix.lstrip("busf").partition("x")
    return int(bits) * int(lanes or 1) if bits.isdecimal() else 1


def operand_value(operand: str, registers: Registers) -> int | None:
    return int(operand) if operand.lstrip("-").isdecimal() else registers.get(operand)


def arithmetic_step(instruction: Instruction) -> Callable[[Registers], None]:
    """A function that carries out the instruction on a thread's registers.

    The instruction is decoded here, once, since the function may run thousands of times.
    """
    parts = instruction.parts
    results = instruction.results
    sources = instruction.operands[1:]
    operation = parts[1] if instruction.opcode == "setp" else instruction.opcode
    function = _OPERATIONS.get(operation)
    bits = bits_of(instruction.type_suffix)
    result_bits = _result_bits(instruction)
    sign_bit = 1 << (bits - 1) if instruction.type_suffix[0] == "s" else 0
    shift = bits if parts[:2] == ["mul", "hi"] else 0
    literals = {text: int(text.rstrip("U"), 0) for text in sources if _is_integer_literal(text)}
    # The sum in mad.wide is as wide as its result.
    masks = [(1 << bits) - 1] * 2 + [(1 << max(bits, result_bits)) - 1] * 4

    def compute(registers: Registers) -> None:
        values = []
        for source, mask in zip(sources, masks, strict=False):
            value = literals.get(source, registers.get(source))
            if value is None:
                registers[results[0]] = None
                return
            values.append(((value + sign_bit) & mask) - sign_bit)
        assert function
        registers[results[0]] = (function(*values) >> shift) & ((1 << result_bits) - 1)

    def select(registers: Registers) -> None:
        first, second, condition = (literals.get(source, registers.get(source)) for source in sources)
        if condition is not None:
            registers[results[0]] = first if condition else second
        elif first is None or second is None:
            registers[results[0]] = None
        else:
            registers[results[0]] = max(first, second)  # As an index, the larger needs the longer array.

    def unpack(registers: Registers) -> None:
        packed = registers.get(sources[0])
        width = bits // len(results)
        for index, result in enumerate(results):
            registers[result] = None if packed is None else (packed >> (index * width)) & ((1 << width) - 1)

    def set_unknown(registers: Registers) -> None:
        registers.update(dict.fromkeys(results))

    if operation == "selp":
        return select
    if operation == "mov" and len(results) > 1:
        return unpack
    return compute if function and _is_supported_form(instruction) else set_unknown


def _result_bits(instruction: Instruction) -> int:
    if "wide" in instruction.parts:
        return 2 * bits_of(instruction.type_suffix)
    if instruction.opcode == "cvt":
        return bits_of(instruction.parts[-2])
    return bits_of(instruction.type_suffix)


def _is_integer_literal(operand: str) -> bool:
    return operand.lstrip("-").rstrip("U").isdecimal() or operand.startswith("0x")


def _is_supported_form(instruction: Instruction) -> bool:
    """False for the variants of an opcode that its function in _OPERATIONS does not compute."""
    parts = instruction.parts
    is_float = any(part.startswith(("f16", "f32", "f64", "bf16", "tf32")) for part in parts)
    combines_predicates = instruction.opcode == "setp" and len(instruction.operands) > 3
    is_relative_shuffle = instruction.opcode == "shfl" and "idx" not in parts
    return not (is_float or combines_predicates or is_relative_shuffle or parts[:2] == ["mad", "hi"])
