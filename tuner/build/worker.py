"""The build worker: compiles one program after another."""

import os
import time
from dataclasses import replace
from pathlib import Path

from tuner.backends.base import Backend
from tuner.records.build import Build, CompileFailure, Program, Toolchain
from tuner.system.process import Deadline

_MAX_LOG = 8000


class Compiler:
    """The object that a build pool calls in each of its worker processes."""

    def __init__(self, scratch: Path, deadline: Deadline | None = None) -> None:
        self._scratch = scratch
        if hasattr(os, "nice"):
            os.nice(10)  # The measuring worker must never wait for a core.

    def compile(self, backend: Backend, program: Program, toolchain: Toolchain, arch: str) -> Build:
        started = time.perf_counter()
        os.chdir(program.path.parent)
        try:
            build = backend.compile(program, toolchain, arch, self._scratch)
        except CompileFailure as failure:
            build = failure.as_build()
        except OSError as error:
            build = Build(error=f"the build failed: {error}", repeatable=False)
        elapsed_ms = round((time.perf_counter() - started) * 1e3, 1)
        return replace(build, log=build.log.strip()[:_MAX_LOG], compile_ms=elapsed_ms)
