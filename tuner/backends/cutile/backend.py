"""cuTile Python kernels: cuTile makes Tile IR of them, and tileiras assembles it."""

import math
import re
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from tuner.backends.cxx.toolchains import cuda_version, tile_toolchain
from tuner.backends.python.backend import PythonBackend
from tuner.records.build import Program, Toolchain
from tuner.records.calls import Call, Convention, Operand
from tuner.system.errors import MachineError
from tuner.system.installing import to_install

_OLDEST = [1, 9]


class CuTile(PythonBackend):
    name, title = "cutile", "cuTile"
    options = frozenset({"num_ctas", "occupancy", "opt_level", "num_worker_warps"})
    rules_out_aliasing = True
    sees_exact_sizes = frozenset({"static_shape_dims", "static_stride_dims"})

    def typical(self, operand: Operand) -> Operand:
        if operand.shape is not None:
            # A stride is a product of sizes, so each keeps the power of two that divides it, up to 16.
            sizes = (1 if size == 1 else 16 + math.gcd(size, 16) % 16 for size in operand.shape)
            return replace(operand, shape=tuple(sizes))
        return operand if operand.value is None else replace(operand, value=type(operand.value)(0))

    def find_toolchain(self, compiler: str) -> Toolchain:
        try:
            version = metadata.version("cuda-tile")
        except metadata.PackageNotFoundError as error:
            raise MachineError(f"found no cuTile{to_install('cutile')}") from error
        if [int(number) for number in re.findall(r"\d+", version)[:2]] < _OLDEST:
            raise MachineError(f"cuTile {version} is too old{to_install('cutile')}")
        tile = tile_toolchain("nvrtc")
        return replace(tile, description=f"cuTile {version}, tileiras {cuda_version(tile.assembler)}")

    def compile_call(
        self, kernel: Any, call: Call, program: Program, toolchain: Toolchain, arch: str, scratch: Path
    ) -> tuple[bytes, str, Convention]:
        from tuner.backends.cutile.compiling import compile_call

        return compile_call(kernel, call, program, self.options, toolchain, arch.rstrip("af"), scratch)
