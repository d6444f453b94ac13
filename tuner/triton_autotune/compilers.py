"""Compiles on every core into Triton's own cache, where the program then finds the winner."""

import os
import pickle
import queue
import re
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import triton
from triton.runtime.cache import triton_key

from tuner.backends.triton.errors import reason_of
from tuner.records.build import Build
from tuner.system.process import Worker, WorkerDied, WorkerTimedOut

if TYPE_CHECKING:
    from tuner.triton_autotune.capture import Captured

COMPILE_LIMIT_S = 300
_COMPILER = "tuner.triton_autotune.compilers:Compiler"
_ROUNDINGS = {
    "float8": r"cvt\.\S*(?:e4m3|e5m2)x2\.(?:f32|f16x2|bf16x2)",
    "bfloat16": r"\.bf16",
    "float16": r"\.f16|\.tf32",
    "float32": r"\.f32",
}
"""Instructions that round as coarsely as a type does, coarsest first."""


@dataclass(frozen=True)
class CachedBuild(Build):
    """Its `image` is the cubin."""

    files: dict[str, str] = field(default_factory=dict)
    """Its entry in Triton's cache."""
    key: str = ""
    shared_bytes: int = 0
    rounding: str = "float64"
    """The coarsest type that it computes in."""


class Compilers:
    def __init__(self, jobs: int) -> None:
        self.jobs = jobs
        self._threads = ThreadPoolExecutor(jobs, thread_name_prefix="build")
        self._workers = [Worker(_COMPILER, computes=False) for _ in range(jobs)]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._closed = False

    def submit(self, call: "Captured") -> Future[Build]:
        from tuner.triton_autotune.sources import pack

        try:
            order = pack((call.source, call.target, call.options))
        except (pickle.PicklingError, TypeError, AttributeError, ValueError):
            order = None
        return self._threads.submit(self._build, call, order, call.source.hash(), dict(os.environ))

    def _build(self, call: "Captured", order: bytes | None, key: str, environment: dict[str, str]) -> Build:
        worker, build = self._idle.get(), None
        try:
            if order:
                build = worker.call("compile", order, key, environment, timeout_s=COMPILE_LIMIT_S)
        except WorkerDied as death:
            build = Build(error=f"the compiler crashed: {death}", log=death.log, repeatable=False)
        except WorkerTimedOut:
            build = Build(error=f"the compiler took over {COMPILE_LIMIT_S} s", repeatable=False)
        finally:
            if build and not build.repeatable and not self._closed:
                self._workers.append(worker := Worker(_COMPILER, computes=False))
            self._idle.put(worker)
        # A kernel that cannot travel is compiled here, where threads gain less.
        return build or compile_source(call.source, call.target, call.options)

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()


class Compiler:
    """Runs in a worker, with neither torch nor a GPU."""

    def __init__(self, *_: object) -> None:
        triton_key()  # It reads all of Triton's library, which is best done before the first order.

    def compile(self, order: bytes, key: str, environment: dict[str, str]) -> Build | None:
        """None if the kernel did not arrive as it was sent."""
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        try:
            source, target, options = pickle.loads(order)
            is_whole = source.hash() == key
        except Exception:  # noqa: BLE001
            is_whole = False
        return compile_source(source, target, options) if is_whole else None


def compile_source(source: Any, target: Any, options: dict[str, Any]) -> Build:
    started = time.perf_counter()
    try:
        kernel = triton.compile(source, target=target, options=options)
    except Exception as error:  # noqa: BLE001
        reason = reason_of(error) or type(error).__name__
        return Build(error=reason[:300], log=str(error), compile_ms=1e3 * (time.perf_counter() - started))
    assembly = kernel.asm.get("ptx", ".bf16")  # Triton can be told not to keep it.
    return CachedBuild(
        kernel.kernel,
        compile_ms=1e3 * (time.perf_counter() - started),
        files=dict(kernel.metadata_group),
        key=kernel.hash,
        shared_bytes=kernel.metadata.shared,
        rounding=next(
            (name for name, pattern in _ROUNDINGS.items() if re.search(pattern, assembly)), "float64"
        ),
    )
