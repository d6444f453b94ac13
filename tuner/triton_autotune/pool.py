"""The engine's build pool, for captured calls."""

import os
import pickle
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from tuner.backends.cxx.toolchains import cuda_toolchain
from tuner.backends.triton import internals
from tuner.backends.triton.captured import DID_NOT_TRAVEL, Order, compile_source
from tuner.backends.triton.internals import Captured
from tuner.build.pool import BuildPool, InMemory
from tuner.records.build import Build, Program
from tuner.system.background import in_background
from tuner.system.cores import SharedCores
from tuner.system.process import Worker
from tuner.triton_autotune.packing import pack
from tuner.triton_autotune.problem import CallProgram, RefusedProgram


class CallBuildPool(BuildPool):
    """Compiles into Triton's cache. With `shares_cores`, it takes turns with the machine's other ranks."""

    def __init__(
        self, jobs: int, shares_cores: bool, start_worker: Callable[[], Worker], installation_key: Future[str]
    ) -> None:
        super().__init__(cuda_toolchain("nvrtc"), "", InMemory(), jobs, lambda: None)
        self._cores = SharedCores() if shares_cores else None
        self._next_worker = start_worker
        self._installation_key = installation_key
        self._launchers: dict[str, Future[None]] = {}

    def wait_for_launchers(self) -> None:
        for launcher in list(self._launchers.values()):
            with suppress(Exception):  # The real launch makes it again, and raises what users know.
                launcher.result()

    def _start_worker(self) -> Worker:
        return self._next_worker()

    def _compile(self, program: Program, arch: str) -> Build:
        if isinstance(program, RefusedProgram):
            return Build(error=program.source_digest)
        with self._cores.core() if self._cores else nullcontext():
            if not isinstance(program, CallProgram):
                return super()._compile(program, arch)
            captured = program.captured
            self._prepare_launcher(captured)
            order = self._order(captured)
            if order:
                plain = Program(program.language, program.path, order, (), (), (), (), program.source_digest)
                build = super()._compile(plain, arch)
                if build.error != DID_NOT_TRAVEL:
                    return build
            # A kernel that cannot travel is compiled here, where threads gain less.
            started = time.perf_counter()
            build = compile_source(captured.source, captured.target, captured.options)
            return replace(build, compile_ms=1e3 * (time.perf_counter() - started))

    def _order(self, captured: Captured) -> bytes | None:
        try:
            packed = pack((captured.source, captured.target, captured.options))
        except (pickle.PicklingError, TypeError, AttributeError, ValueError):
            return None
        return pickle.dumps(
            Order(packed, captured.source.hash(), self._installation_key.result(), dict(os.environ))
        )

    def _prepare_launcher(self, captured: Captured) -> None:
        """The winner's launch needs it, and it can be made while the configurations are."""
        signature = repr(list(captured.source.signature.values()))
        with self._lock:
            if signature not in self._launchers and "tensordesc" not in signature:
                self._launchers[signature] = in_background(
                    partial(internals.prepare_launcher, captured.source)
                )
