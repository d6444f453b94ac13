"""Compiles one call of a cuTile kernel as `ct.launch` would, but with no GPU and no arrays."""

import io
import math
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cuda.tile as ct
from cuda.tile import compilation

from tuner.backends.cxx.unit import run_compiler
from tuner.backends.python.backend import constants_of, require_arguments, require_constants
from tuner.backends.python.loading import refusal
from tuner.records.build import CompileFailure, Program, Toolchain
from tuner.records.calls import Assumption, Call, CallValue, Convention, Operand, Slot
from tuner.records.dtypes import DTYPES

_NAMED_TYPES = {f"ct.{name}": value for name, value in vars(ct).items() if isinstance(value, ct.DType)}
_ALIGNMENT = 16


@dataclass
class Signature:
    """A launch's arguments, in the terms of cuTile's compiler."""

    constraints: list[Any] = field(default_factory=list)
    slots: list[Slot] = field(default_factory=list)
    assumptions: list[Assumption] = field(default_factory=list)

    def add_array(self, operand: Operand, index: int, dtype: Any, annotation: Any, shared: bool) -> None:
        """An array is its address, its sizes and its strides. cuTile notes those that are 1, sizes that 16
        divides, and strides of a multiple of 16 bytes. A `shared` one is passed more than once."""
        shape = operand.shape or ()
        axes = range(len(shape))
        step = _ALIGNMENT // DTYPES[operand.dtype].itemsize
        strides = [math.prod(shape[axis + 1 :]) for axis in axes]
        known = {}
        self.slots.append(Slot(CallValue(index)))
        for kind, numbers, static, divisor in (
            ("size", shape, annotation.static_shape_dims, _ALIGNMENT),
            ("stride", strides, annotation.static_stride_dims, step),
        ):
            quantities = [CallValue(index, "size" if kind == "size" else "stride", axis) for axis in axes]
            fixed = [n if n == 1 or {a, a - len(shape)} & {*static} else None for a, n in enumerate(numbers)]
            divisors = [1 if number % divisor else divisor for number in numbers]
            known[kind] = fixed, divisors
            self.slots += [Slot(quantity, annotation.index_dtype.name) for quantity in quantities]
            self.assumptions += [
                Assumption(quantity, None if value else factor)
                for quantity, value, factor in zip(quantities, fixed, divisors, strict=True)
                if value or factor > 1
            ]
        self.constraints.append(
            compilation.ArrayConstraint(
                dtype,
                len(shape),
                index_dtype=annotation.index_dtype,
                stride_lower_bound_incl=0,
                alias_groups=[operand.name] if shared else [],
                may_alias_internally=False,
                shape_constant=known["size"][0],
                shape_divisible_by=known["size"][1],
                stride_constant=known["stride"][0],
                stride_divisible_by=known["stride"][1],
                base_addr_divisible_by=_ALIGNMENT,
            )
        )


def compile_call(
    kernel: Any,
    call: Call,
    program: Program,
    options: Collection[str],
    toolchain: Toolchain,
    arch: str,
    scratch: Path,
) -> tuple[bytes, str, Convention]:
    if not isinstance(kernel, ct.kernel):
        raise refusal(program, f"{call.function} is no cuTile kernel; name the one under @ct.kernel")
    constants = constants_of(call, _NAMED_TYPES)
    signature = signature_of(kernel, call, program)
    # 0 leaves a hint to the compiler.
    hints = {n: constants[n] if n == "opt_level" else constants[n] or None for n in options if n in constants}
    kernel = kernel.replace_hints(**hints)
    convention = compilation.CallingConvention.cutile_python_v2()
    try:
        # Its own way to a cubin would look for tileiras itself, and keep a second cache.
        compilation.export_kernel(
            kernel,
            [compilation.KernelSignature(signature.constraints, convention, call.function)],
            bytecode := io.BytesIO(),
            gpu_code=arch,
            output_format="tileir_bytecode",
            bytecode_version=_bytecode_version(toolchain),
            debug_info="none",
        )
    except ct.TileError as error:
        place = f"{error.loc.filename}:{error.loc.line}" if error.loc.filename else program.path.name
        raise CompileFailure(f"{place}: error: {error}") from error
    path = scratch / "kernel.tilebc"
    path.write_bytes(bytecode.getvalue())
    level = kernel._compiler_options.opt_level_for_target(arch)
    command = [toolchain.assembler, f"--gpu-name={arch}", f"-O{level}", str(path)]
    cubin, _ = run_compiler(command, toolchain, scratch)
    return cubin, call.function, Convention(tuple(signature.slots), tuple(signature.assumptions))


def signature_of(kernel: Any, call: Call, program: Program) -> Signature:
    function = kernel._annotated_function
    annotations = dict(zip(function.pysig.parameters, function.parameter_annotations, strict=True))
    for name, annotation in annotations.items():
        if not hasattr(annotation, "constant") or annotation.list:
            raise refusal(program, f"{name} is a tuple or a list, which a spec cannot give")
    names = [name for name, annotation in annotations.items() if not annotation.constant]
    require_arguments(program, call, names)
    defaults = {n: p.default for n, p in function.pysig.parameters.items() if p.default is not p.empty}
    constants = defaults | constants_of(call, _NAMED_TYPES)
    require_constants(program, call, [name for name in annotations if name not in names], constants)

    signature = Signature()
    for name, annotation in annotations.items():
        if annotation.constant:
            signature.constraints.append(compilation.ConstantConstraint(constants[name]))
            continue
        index = names.index(name)
        operand = call.operands[index]
        dtype = _NAMED_TYPES.get(f"ct.{operand.dtype}".replace("bool", "bool_"))
        if dtype is None or operand.box:
            kind = "a tensor map" if operand.box else operand.dtype
            raise refusal(program, f"cuTile has no type for '{operand.name}', which is {kind}")
        if operand.shape is not None:
            shared = call.operands.count(operand) > 1
            signature.add_array(operand, index, dtype, annotation.array or ct.ArrayAnnotation(), shared)
        elif operand.value is None:
            signature.constraints.append(compilation.ConstantConstraint(None))
        else:
            signature.constraints.append(compilation.ScalarConstraint(dtype))
            signature.slots.append(Slot(CallValue(index)))
    return signature


def _bytecode_version(toolchain: Toolchain) -> str:
    """The newest that both cuTile and tileiras know."""
    from cuda.tile._compile import _SUPPORTED_VERSIONS

    def numbers(version: str) -> list[int]:
        return [int(number) for number in re.findall(r"\d+", version)[:2]]

    assembler = toolchain.description.rpartition("tileiras")[2]
    known = [version.as_string() for version in _SUPPORTED_VERSIONS]
    return max((version for version in known if numbers(version) <= numbers(assembler)), key=numbers)
