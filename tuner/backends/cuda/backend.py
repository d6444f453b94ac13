"""CUDA C++, built by NVRTC or nvcc."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.backends.cxx.building import build_cxx
from tuner.backends.cxx.nvrtc import NEEDS_NVCC, compile_with_nvrtc
from tuner.backends.cxx.source import CxxSource, read_source
from tuner.backends.cxx.toolchains import cuda_toolchain
from tuner.backends.cxx.toolkits import LIBRARIES
from tuner.backends.cxx.unit import options_of, run_compiler
from tuner.backends.gpu.backend import GpuBackend
from tuner.backends.gpu.cubin import TABLE, read_functions
from tuner.records.build import Build, CompileFailure, Program, Toolchain
from tuner.system.errors import MachineError

_ARCH_FLAG = re.compile(
    r"--?(?:arch|gpu-architecture|gencode|generate-code)[= ].*?(?:sm|compute)_(\d+)([af]?).*"
)
_MISSING_LIBRARY = re.compile(rf"error: ({LIBRARIES})[\w./]*: No such file or directory")


class Cuda(GpuBackend):
    """CUDA C++, built by NVRTC or nvcc."""

    name = "cuda"
    second_compiler = "nvcc"

    def read_source(self, path: Path, include: Sequence[Path], flags: Sequence[str]) -> CxxSource:
        return replace(read_source(path, include, flags), for_gpu=True)

    def source_from(self, path: Path, files: dict[Path, bytes]) -> CxxSource:
        return CxxSource(path, (), files, for_gpu=True)

    def find_toolchain(self, compiler: str) -> Toolchain:
        return cuda_toolchain(compiler)

    def compiler_of(self, description: str) -> str:
        return "nvcc" if description.startswith("nvcc") else "nvrtc"

    def needs_second_compiler(self, log: str) -> bool:
        return bool(NEEDS_NVCC.search(log))

    def probe_arch(self, program: Program) -> str:
        named = (f"sm_{match[1]}" for flag in program.flags if (match := _ARCH_FLAG.fullmatch(flag)))
        return next(named, super().probe_arch(program))

    def targeted(self, program: Program, arch: str) -> tuple[Program, str]:
        """Takes a flag such as `-arch=sm_90a` as the target, since each compiler spells it differently."""
        flags = []
        refined = arch
        for flag in program.flags:
            match = _ARCH_FLAG.fullmatch(flag)
            if not match:
                flags.append(flag)
            elif f"sm_{match[1]}" == arch.rstrip("af"):
                refined = f"sm_{match[1]}{match[2]}"
            else:
                raise MachineError(f"the kernel is built with {flag}, but the target is {arch}")
        return replace(program, flags=tuple(flags)), refined

    def compile(self, program: Program, toolchain: Toolchain, arch: str, scratch: Path) -> Build:
        def compile_unit(program: Program, unit: bytes) -> Build:
            return self.compile_unit(program, unit, toolchain, arch, scratch)

        is_nvrtc = toolchain.backend != "nvcc"
        return build_cxx(program, self.exports(program), scratch, compile_unit, is_nvrtc=is_nvrtc)

    def exports(self, program: Program) -> str:
        return f'extern "C" {{ __device__ {table_of(program)} }}'

    def compile_unit(
        self, program: Program, unit: bytes, toolchain: Toolchain, arch: str, scratch: Path
    ) -> Build:
        if toolchain.backend == "nvcc":
            target = ["-cubin", f"-gencode=arch={arch.replace('sm_', 'compute_')},code={arch}"]
            return compile_with_nvcc(program, unit, toolchain, target, scratch)
        image, log, symbols = compile_with_nvrtc(program, unit, toolchain, [f"-arch={arch}"], "CUBIN")
        return Build(image, read_functions(image, symbols) if symbols else (), log)


def table_of(program: Program) -> str:
    return f"void* {TABLE}[] = {{{', '.join(f'(void*)&{name}' for name in program.functions) or 0}}};"


def compile_with_nvcc(
    program: Program, unit: bytes, toolchain: Toolchain, target: Sequence[str], scratch: Path
) -> Build:
    path = scratch / "unit.cu"
    path.write_bytes(unit)
    # The names of static things hold a hash of the file's path, which would make every build differ.
    steady = "-Xcicc=--orig_src_path_name=/unit.cu"
    command = [toolchain.compiler, *target, steady, *options_of(program), str(path)]
    try:
        image, log = run_compiler(command, toolchain, scratch)
    except CompileFailure as failure:
        missing = _MISSING_LIBRARY.search(str(failure))
        if missing:
            remedy = f"pip install 'cuda-toolkit[{missing[1]}]', or name its folder in kernel.include"
            raise MachineError(f"{failure}; {remedy}") from None
        raise
    return Build(image, read_functions(image, program.functions) if program.functions else (), log)
