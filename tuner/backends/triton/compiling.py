"""Compiles one call of a Triton kernel as Triton's launcher would, but with no GPU and no tensors."""

import contextlib
import io
import os
import re
import tempfile
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import triton
import triton.language as tl

from tuner.backends.python.backend import constants_of, require_arguments, require_constants
from tuner.backends.python.loading import refusal
from tuner.backends.triton.errors import causes_of, reason_of
from tuner.backends.triton.heuristics import Heuristic, HeuristicArguments
from tuner.backends.triton.internals import CompilationError, GPUTarget, Heuristics, PTXASError, source_class
from tuner.records.build import CompileFailure, Program
from tuner.records.calls import Assumption, Call, CallValue, Convention, Operand, Slot

_TYPES = {
    "float16": "fp16", "bfloat16": "bf16", "float32": "fp32", "float64": "fp64",
    "float8_e4m3fn": "fp8e4nv", "float8_e5m2": "fp8e5", "bool": "u1",
    **{f"{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
}  # fmt: skip
_NAMED_TYPES = {f"tl.{name}": value for name, value in vars(tl).items() if isinstance(value, tl.dtype)}
_ALIGNED = [["tt.divisibility", 16]]
_TMA_FROM = 90


@dataclass
class Specialisation:
    """How a kernel is built for one call. The first three fields are what Triton's ASTSource takes."""

    types: dict[str, str] = field(default_factory=dict)
    constants: dict[tuple[int], Any] = field(default_factory=dict)
    attributes: dict[tuple[int], Any] = field(default_factory=dict)
    kept: list[int] = field(default_factory=list)
    """The operands that are not compiled in."""
    assumptions: list[Assumption] = field(default_factory=list)

    def add_constant(self, parameter: Any, value: Any) -> None:
        self.types[parameter.name] = "constexpr"
        self.constants[parameter.num,] = value

    def add_operand(self, parameter: Any, operand: Operand, index: int) -> None:
        """Triton compiles in an integer that is 1, and notes integers and pointers that 16 divides."""
        kind = _TYPES[operand.dtype]
        value = operand.value
        is_array = operand.shape is not None
        is_integer = type(value) is int and not parameter.do_not_specialize
        if value is None and not is_array:
            return self.add_constant(parameter, None)
        if is_integer and value == 1 and not parameter.annotation_type:
            self.assumptions.append(Assumption(CallValue(index)))
            return self.add_constant(parameter, 1)
        self.kept.append(index)
        if operand.box:
            self.types[parameter.name] = f"tensordesc<{kind}{list(operand.box)}>"
            return None
        pointer = "*k" if parameter.is_const else "*"
        self.types[parameter.name] = f"{pointer}{kind}" if is_array else kind
        if parameter.do_not_specialize or parameter.do_not_specialize_on_alignment:
            return None
        if is_integer and value is not None and value % 16 == 0:
            self.assumptions.append(Assumption(CallValue(index), 16))
            self.attributes[parameter.num,] = _ALIGNED
        elif is_array:
            self.attributes[parameter.num,] = _ALIGNED
        return None


def compile_call(
    kernel: Any, call: Call, program: Program, options: Collection[str], arch: int
) -> tuple[bytes, str, Convention]:
    function, heuristics = _unwrapped(kernel, call, program)
    signature, constants = signature_of(function, heuristics, call, program)
    if arch < _TMA_FROM and any(operand.box for operand in call.operands):
        raise refusal(program, f"a tensor map needs sm_{_TMA_FROM} or later")
    chosen = {name: constants[name] for name in options if name in constants}
    chosen["maxnreg"] = chosen.get("maxnreg") or None
    source = source_class(function)(function, signature.types, signature.constants, signature.attributes)
    try:
        with _printed_errors(program):
            compiled = triton.compile(source, GPUTarget("cuda", arch, 32), chosen)
    except CompilationError as error:
        raise _failure(error, program) from error

    facts = compiled.metadata
    has_workspace = len(call.operands) > len(_runtime_names(function))
    if facts.global_scratch_size and not has_workspace:
        raise refusal(
            program,
            f"{call.function} makes tensor descriptors, which take {facts.global_scratch_size} bytes for "
            "each block; end its arguments with a uint8 array of the role scratch that holds them",
        )
    # The binary ends with two pointers of Triton's own: for tensor descriptors, and for a profiler.
    workspace = Slot(CallValue(len(call.operands) - 1) if has_workspace else None)
    slots = (*_slots(signature.kept, call.operands, facts), workspace, Slot(None))
    convention = Convention(
        slots,
        tuple(dict.fromkeys(signature.assumptions)),
        32 * facts.num_warps,
        facts.shared,
        facts.num_ctas,
        facts.global_scratch_size,
    )
    return compiled.asm["cubin"], facts.name, convention


def signature_of(
    function: Any, heuristics: dict[str, Heuristic], call: Call, program: Program
) -> tuple[Specialisation, dict[str, Any]]:
    """Also returns the value of each constexpr and option. The spec's come before a heuristic's."""
    names = _runtime_names(function)
    ends_in_bytes = bool(call.operands and call.operands[-1].shape and call.operands[-1].dtype == "uint8")
    require_arguments(program, call, names, spare=ends_in_bytes)
    given = constants_of(call, _NAMED_TYPES)
    constants = {p.name: p.default for p in function.params if p.is_constexpr and p.has_default} | given
    wanted = [p.name for p in function.params if p.is_constexpr]
    require_constants(program, call, wanted, constants | heuristics)
    arguments = HeuristicArguments(names, call.operands, constants)
    for name, heuristic in heuristics.items():
        if name not in given and name not in names:
            constants[name] = heuristic(arguments)

    signature = Specialisation(assumptions=arguments.assumptions)
    for parameter in function.params:
        if parameter.is_constexpr:
            signature.add_constant(parameter, constants[parameter.name])
        else:
            index = names.index(parameter.name)
            operand = call.operands[index]
            _require_type(program, parameter, operand)
            signature.add_operand(parameter, operand, index)
    return signature, constants


def _runtime_names(function: Any) -> list[str]:
    return [parameter.name for parameter in function.params if not parameter.is_constexpr]


def _unwrapped(kernel: Any, call: Call, program: Program) -> tuple[Any, dict[str, Heuristic]]:
    heuristics: dict[str, Heuristic] = {}
    while not isinstance(kernel, triton.JITFunction):
        if not hasattr(kernel, "fn"):
            raise refusal(program, f"{call.function} is no Triton kernel; name the one under @triton.jit")
        if isinstance(kernel, Heuristics):
            heuristics |= kernel.values
        kernel = kernel.fn
    return kernel, heuristics


def _require_type(program: Program, parameter: Any, operand: Operand) -> None:
    if operand.dtype not in _TYPES:
        raise refusal(program, f"Triton has no type for '{operand.name}', which is {operand.dtype}")
    if operand.shape is None and operand.value is None:
        return
    given = _TYPES[operand.dtype]
    if operand.shape is not None:
        given = f"*{given}"
    annotated = parameter.annotation_type.replace("*k", "*")
    if annotated not in ("", given):
        raise refusal(
            program,
            f"{parameter.name} is annotated as {annotated}, but the spec's '{operand.name}' is {given}",
        )


def _slots(kept: Sequence[int], operands: Sequence[Operand], facts: Any) -> Iterator[Slot]:
    descriptors = iter(getattr(facts, "tensordesc_meta", None) or ())
    for index in kept:
        axes = range(len(operands[index].box))
        if not axes:
            yield Slot(CallValue(index))
            continue
        wanted = next(descriptors)
        swizzle_bytes = wanted["swizzle"] and 16 << wanted["swizzle"]
        yield Slot(CallValue(index), box=tuple(wanted["block_size"]), swizzle_bytes=swizzle_bytes)
        yield from (Slot(CallValue(index, "size", axis), "int32") for axis in axes)
        yield from (Slot(CallValue(index, "stride", axis), "int64") for axis in axes)


@contextlib.contextmanager
def _printed_errors(program: Program) -> Iterator[None]:
    """A pass that fails prints its reason and raises a bare error. When ptxas fails, all PTX is printed."""
    with tempfile.TemporaryFile() as printed, contextlib.redirect_stdout(io.StringIO()):
        original = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            yield
        except (RuntimeError, PTXASError) as error:
            printed.seek(0)
            text = f"{printed.read(1 << 20).decode(errors='replace')}\n{error}"
            reasons = re.findall(r"(?<!PTXAS )\berror *: (.+)", text)
            raise refusal(program, "\n".join([*reasons[:5], str(error)])) from error
        finally:
            os.dup2(original, 2)
            os.close(original)


def _failure(error: Any, program: Program) -> CompileFailure:
    lines = (error.src or "").splitlines()[getattr(error.node, "lineno", 1) - 1 :]
    statement = f", in: {lines[0].strip()}" if lines else ""
    return refusal(program, "\n\n".join([f"{reason_of(error)}{statement}", *map(str, causes_of(error))]))
