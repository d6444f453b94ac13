"""CUDA Tile C++: the compilers of CUDA C++, and tileiras to assemble what they make."""

from pathlib import Path
from typing import TYPE_CHECKING

from tuner.backends.cuda.backend import Cuda, compile_with_nvcc, table_of
from tuner.backends.cxx.nvrtc import compile_with_nvrtc
from tuner.backends.cxx.toolchains import tile_toolchain
from tuner.backends.cxx.unit import run_compiler
from tuner.backends.gpu.cubin import read_functions
from tuner.problem.language import Language
from tuner.records.build import Build, Program, Toolchain

if TYPE_CHECKING:
    from tuner.problem.spec.schema import LaunchSection


class Tile(Cuda):
    """CUDA Tile C++, whose builds go through tileiras."""

    name = "tile"

    def builds(self, other: Language) -> bool:
        return other.name in (self.name, Cuda.name)

    def block_fault(self, section: "LaunchSection") -> tuple[str, ...] | None:
        if any(size != 1 for size in section.block or []):
            return "a Tile kernel has no block; the compiler chooses its threads", "block"
        return None

    def find_toolchain(self, compiler: str) -> Toolchain:
        return tile_toolchain(compiler)

    def exports(self, program: Program) -> str:
        return table_of(program)

    def compile_unit(
        self, program: Program, unit: bytes, toolchain: Toolchain, arch: str, scratch: Path
    ) -> Build:
        gpu = arch.rstrip("af")
        if toolchain.backend == "nvcc":
            target = ["--enable-tile", "-tilecubin", f"-arch={gpu}"]
            return compile_with_nvcc(program, unit, toolchain, target, scratch)
        # NVRTC's own cubin lacks Tile kernels; they are assembled from its Tile IR.
        target = ["-enable-tile", "--tile-only", f"-arch={arch.replace('sm_', 'compute_')}"]
        bytecode, log, names = compile_with_nvrtc(program, unit, toolchain, target, "TileIR")
        if not names:
            return Build(log=log)
        path = scratch / "kernel.tilebc"
        path.write_bytes(bytecode)
        image, log = run_compiler(
            [toolchain.assembler, f"--gpu-name={gpu}", str(path)], toolchain, scratch, log=log
        )
        return Build(image, read_functions(image, names), log)
