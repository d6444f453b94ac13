"""Triton kernels. Triton itself is imported only in the build workers."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.backends.cxx.toolchains import cuda_toolchain
from tuner.backends.python.backend import PythonBackend
from tuner.backends.triton.versions import OLDEST, installed_version, release_of
from tuner.records.build import Program, Toolchain
from tuner.records.calls import Call, Convention, Operand
from tuner.system.errors import MachineError

_SETTINGS = (
    "TRITON_F32_DEFAULT", "TRITON_DEFAULT_FP_FUSION", "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS",
    "TRITON_PTXAS_PATH", "TRITON_PTXAS_BLACKWELL_PATH", "TRITON_LIBDEVICE_PATH", "PTXAS_OPTIONS",
)  # fmt: skip
"""The environment variables that a build follows, and so a study's fingerprint too."""
_ALSO_TRITONS = ("TRITON_", "DISABLE_", "MLIR_", "LLVM_", "PTXAS_", "USE_IR_LOC")


class Triton(PythonBackend):
    """The language of a spec with `language: triton`."""

    name = "triton"
    title = "Triton"
    options = frozenset({"num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion"})
    sees_exact_sizes = frozenset({"heuristics", "Heuristics"})

    def typical(self, operand: Operand) -> Operand:
        if operand.shape is not None:
            return replace(operand, shape=(1,) * len(operand.shape))
        value = operand.value
        if value is None:
            return operand
        if isinstance(value, bool | float):
            return replace(operand, value=type(value)(0))
        return replace(operand, value=1 if value == 1 else 17 if value % 16 else 16)

    def find_toolchain(self, compiler: str) -> Toolchain:
        version = installed_version()
        if release_of(version) < OLDEST:
            raise MachineError(
                f"Triton {version} is older than 3.6; upgrade it, or PyTorch if that brought it"
            )
        settings = {name: os.environ[name] for name in _SETTINGS if os.environ.get(name)}
        description = ", ".join([f"Triton {version}", *(f"{n}={v}" for n, v in settings.items())])
        cuda = cuda_toolchain("nvrtc")
        return replace(cuda, description=description, environment=cuda.environment | settings)

    def prepare(self, toolchain: Toolchain, scratch: Path) -> None:
        for name in [name for name in os.environ if name.startswith(_ALSO_TRITONS)]:
            del os.environ[name]
        cache = scratch / "triton"
        shutil.rmtree(cache, ignore_errors=True)
        os.environ.update({name: value for name, value in toolchain.environment.items() if name in _SETTINGS})
        # Line tables hold paths, so the same source would give other bytes in another place.
        os.environ.update(TRITON_CACHE_DIR=str(cache), TRITON_DISABLE_LINE_INFO="1", TMPDIR=str(scratch))

    def compile_call(
        self, kernel: Any, call: Call, program: Program, toolchain: Toolchain, arch: str, scratch: Path
    ) -> tuple[bytes, str, Convention]:
        from tuner.backends.triton.compiling import compile_call

        return compile_call(kernel, call, program, self.options, int(arch.removeprefix("sm_").rstrip("af")))
