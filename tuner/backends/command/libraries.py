"""Builds the two C libraries that are loaded into a user's commands, and finds CUPTI."""

from pathlib import Path

from tuner.backends.cxx.toolchains import host_toolchain
from tuner.backends.cxx.unit import run_compiler
from tuner.records.build import CompileFailure
from tuner.system.errors import MachineError
from tuner.system.installing import to_install

_FLAGS = ("-x", "c", "-O1", "-shared", "-fPIC", "-U_FORTIFY_SOURCE", "-Wl,--as-needed")


def library(name: str, scratch: Path) -> Path:
    """`trace` or `watch`. Each worker builds its own, in a fifth of a second."""
    path = scratch / f"tuner_{name}.so"
    if not path.exists():
        toolchain = host_toolchain()
        source = Path(__file__).with_name(f"{name}.c")
        try:
            image, _ = run_compiler(
                [toolchain.compiler, *_FLAGS, str(source), "-ldl", "-lpthread"], toolchain, scratch
            )
            path.write_bytes(image)
        except (CompileFailure, OSError) as error:
            raise MachineError(f"cannot build the tuner's {source.name}: {error}") from error
    return path


def find_cupti() -> str:
    from cuda import pathfinder

    try:
        path = pathfinder.load_nvidia_dynamic_lib("cupti").abs_path
    except (RuntimeError, OSError):
        path = None
    if not path:
        raise MachineError(
            f"found no CUPTI, which times a program's kernels (the cupti extra){to_install('cupti')}"
        )
    return path
