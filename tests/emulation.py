"""Runs a built-in CUDA kernel's own source on the CPU, built and launched as its spec says.

Shared memory must be dynamic, and blocks and clusters one-dimensional. emulated/threads.h says how it works.
"""

import subprocess
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from inline_ptx import EMULATED, without_asm
from support import ROOT

from tuner.backends.registry import load_kernel
from tuner.problem.spec.problem import SpecProblem
from tuner.problem.spec.workloads import resolve_workloads
from tuner.records.hardware import typical_hardware
from tuner.records.steps import Scalar, TensorMap

PROGRAM = """
#include "{source}"
constexpr size_t shared_bytes = {launch.shared_bytes}, block = {launch.block[0]};
static_assert({holds});
alignas(16) char all[{size}];
struct At {{ size_t offset; template <typename T> operator T*() {{ return (T*)(all + offset); }} }};
struct alignas(128) Opaque {{ ptx::Map map; template <typename T> operator T() {{ return *(T*)this; }} }};
int main(int, char** backwards) {{
  if (!std::fread(all, sizeof all, 1, stdin)) return 1;
  emulated::launch({{{launch.grid[0]}, {launch.grid[1]}}}, {launch.block[0]}, {launch.cluster[0]},
                   {launch.shared_bytes}, *backwards[1] == '1', [] {{ {function}({arguments}); }});
  std::fwrite(all, sizeof all, 1, stdout);
}}
"""
TRAPS = ["-fsanitize=alignment,bounds,shift", "-fsanitize-undefined-trap-on-error"]
COMPILER = ["c++", "-std=c++20", "-Wno-psabi", f"-I{EMULATED}", *TRAPS]
SHARED_MEMORY = "-Wl,--defsym=shared=on_chip,--defsym=memory=on_chip"


def on_the_cpu(kernel, workload, parameters, holds="true", sm_count=132):
    """A function from the inputs to all arrays. `holds` is C++ about `shared_bytes` and `block`."""
    loaded, hardware = load_kernel(kernel), replace(typical_hardware("sm_90"), sm_count=sm_count)
    problem = SpecProblem(loaded, resolve_workloads(loaded, [workload])[0].workload, hardware)
    configuration = problem.kernel.completed(parameters, problem.context)
    assert not problem.kernel.broken_by(problem.values(configuration))
    fields = []
    for name, array in problem.arrays.items():
        array = replace(array, shape=problem.shapes(configuration).get(name, array.shape))
        fields += [(name, array.dtype, array.shape), (f"after {name}", "u1", 64 + -array.nbytes % 16)]
    layout = np.dtype(fields)
    steps = list(_executables(problem, configuration, layout, holds))

    def in_order(order, memory):
        for step in steps:
            memory = subprocess.check_output([step, order], input=memory)
        return memory

    def run(**inputs):
        memory = np.frombuffer(bytearray(b"\xff" * layout.itemsize), layout)
        for name, values in inputs.items():
            memory[name] = values
        forwards, backwards = (in_order(order, memory.tobytes()) for order in "01")
        found = np.frombuffer(forwards, layout)[0]
        assert forwards == backwards and all((found[f"after {name}"] == 255).all() for name in problem.arrays)
        return {name: found[name] for name in problem.arrays}

    return run


@cache
def translated_kernels():
    """A copy of the built-in kernels' sources with calls in place of PTX, and the emulator precompiled."""
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    for path in (ROOT / "kernels").glob("*/*.*"):
        if path.suffix in (".cu", ".cuh", ".h"):
            (copy := folder / path.relative_to(ROOT / "kernels")).parent.mkdir(exist_ok=True)
            copy.write_text(without_asm(path.read_text()))
    (header := folder / "emulator.h").write_text('#include "hopper_instructions.h"')
    subprocess.run([*COMPILER, header], check=True)
    return folder


def built_for_the_cpu(source, *flags):
    """The path of the program. It may include a kernel's file as `folder/name`."""
    folder, program = translated_kernels(), Path(tempfile.mkdtemp(dir=".")).resolve() / "program"
    command = [
        *COMPILER,
        f"-I{folder}",
        "-include",
        folder / "emulator.h",
        *flags,
        "-xc++",
        "-",
        "-o",
        program,
    ]
    subprocess.run(command, input=source, text=True, check=True)
    return program


def _executables(problem, configuration, layout, holds):
    first = problem.program(configuration)
    functions = [(program, name) for program in (first, *first.others) for name in program.functions]

    def copy_of(path):
        return translated_kernels() / path.resolve().relative_to(ROOT / "kernels")

    for launch in problem.steps(configuration):
        program, function = functions[launch.function]
        macros = "".join(f"#define {name} {text}\n" for name, text in program.macros)
        source = PROGRAM.format(
            source=copy_of(program.path), launch=launch, size=layout.itemsize, function=function, holds=holds,
            arguments=", ".join(_spelt(argument, layout) for argument in launch.arguments),
        )  # fmt: skip
        yield built_for_the_cpu(macros + source, SHARED_MEMORY, *(f"-I{copy_of(i)}" for i in program.include))


def _spelt(argument, layout):
    if isinstance(argument, Scalar):
        return str(np.frombuffer(argument.data, argument.dtype)[0])
    if isinstance(argument, TensorMap):
        matrix, offset = layout.fields[argument.array]
        numbers = [matrix.base.itemsize, *matrix.shape, *argument.box, argument.swizzle_bytes]
        return f"Opaque{{all + {offset}, {', '.join(map(str, numbers))}}}"
    return f"At{{{layout.fields[argument][1]}}}"
