"""Compiles on every core, through the cache, in workers that are replaced when a compiler takes one down."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

from tuner.backends.registry import BACKENDS
from tuner.build.joining import submit_each
from tuner.records.build import COMPILE_LIMIT_S, Build, Program, Toolchain, machines_fault
from tuner.records.build_codec import build_key
from tuner.system.background import finished
from tuner.system.cores import available_cores
from tuner.system.process import Worker, WorkerDied, WorkerTimedOut

COMPILER = "tuner.build.worker:Compiler"
_PAUSE_S = 0.5
"""Before a second try of a build that the machine failed."""


def compile_in(worker: Worker, program: Program, toolchain: Toolchain, arch: str) -> Build:
    """After a build that is not `repeatable`, the worker is closed and another is needed."""
    limit_s = program.limit_s or COMPILE_LIMIT_S
    try:
        build = worker.call(
            "compile", BACKENDS[program.language], program, toolchain, arch, timeout_s=limit_s
        )
    except WorkerDied as death:
        build = Build(error=f"the compiler crashed: {death}", log=death.log, repeatable=False)
    except WorkerTimedOut:
        build = Build(error=f"the compiler took over {limit_s:g} s", repeatable=False)
    if not build.repeatable:
        worker.close()
    return build


@dataclass
class _Order:
    """A build that is under way. Several workloads may wait for it, and each may cancel only for itself."""

    future: Future[Build]
    waiting: int = 0


class BuildStore(Protocol):
    """Where a pool keeps its builds, by their keys."""

    def get(self, key: str) -> Build | None: ...

    def put(self, key: str, build: Build) -> None: ...


class InMemory:
    """Builds that this process has seen, of a compiler whose own cache keeps them beyond that."""

    def __init__(self) -> None:
        self._builds: dict[str, Build] = {}

    def get(self, key: str) -> Build | None:
        return self._builds.get(key)

    def put(self, key: str, build: Build) -> None:
        self._builds[key] = build


class BuildPool:
    """Builds programs side by side, each of them once.

    `arch` is such as `sm_90`, or the CPU's name. `guard` raises if a build must not be kept.
    """

    def __init__(
        self, toolchain: Toolchain, arch: str, cache: BuildStore, jobs: int | None, guard: Callable[[], None]
    ) -> None:
        self.toolchain = toolchain
        self.jobs = jobs or available_cores()
        self._arch = arch
        self._cache = cache
        self._guard = guard
        self._threads = ThreadPoolExecutor(self.jobs, thread_name_prefix="build")
        self._running: dict[str, _Order] = {}
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._lock = threading.RLock()
        self._closed = threading.Event()

    def submit(self, program: Program, *, retry: bool = False, arch: str | None = None) -> Future[Build]:
        """A cached build comes back finished. `retry` compiles a cached failure again."""
        if program.others:
            return submit_each(partial(self.submit, retry=retry, arch=arch), program)
        backend = BACKENDS[program.language]
        program, arch = backend.targeted(program, arch or self._arch)
        key = build_key(program, self.toolchain, arch)
        with self._lock:
            if key not in self._running:
                build = self._cache.get(key)
                if build and not (retry and build.error) and backend.is_current(program, build):
                    return finished(build)
                self._running[key] = _Order(self._threads.submit(self._build, key, program, arch))
            order = self._running[key]
            own = Future[Build]()
            order.waiting += 1
        # A weak reference, or the two futures would keep each other, and so the build, in memory.
        own.add_done_callback(partial(self._withdraw, key, weakref.ref(order)))
        order.future.add_done_callback(partial(_pass_on, own))
        return own

    def _withdraw(self, key: str, reference: "weakref.ref[_Order]", own: Future[Build]) -> None:
        order = reference()
        if order and own.cancelled() and not order.future.done():
            with self._lock:
                order.waiting -= 1
                if not order.waiting and order.future.cancel():
                    del self._running[key]

    def _build(self, key: str, program: Program, arch: str) -> Build:
        try:
            build = self._compile(program, arch)
            if machines_fault(build.error) and not self._closed.wait(_PAUSE_S):
                build = self._compile(program, arch)
            self._guard()
            if build.repeatable:
                self._cache.put(key, build)
            return build
        finally:
            with self._lock:
                del self._running[key]

    def _compile(self, program: Program, arch: str) -> Build:
        with self._lock:
            # The one that was used last, since a compiler's first build in a process is its slowest.
            worker = self._idle.pop() if self._idle else None
        worker = self._owned(worker or self._start_worker())
        build = compile_in(worker, program, self.toolchain, arch)
        with self._lock:
            if build.repeatable:
                self._idle.append(worker)
            else:
                self._workers.remove(worker)
        return build

    def _owned(self, worker: Worker) -> Worker:
        """It ends with the pool."""
        with self._lock:
            self._workers.add(worker)
            if self._closed.is_set():
                worker.close()
        return worker

    def _start_worker(self) -> Worker:
        return Worker(COMPILER, computes=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed.set()
            workers = list(self._workers)
        for worker in workers:  # They then end side by side.
            worker.kill()
        for worker in workers:
            worker.close()
        self._threads.shutdown()


def _pass_on(own: Future[Build], shared: Future[Build]) -> None:
    with suppress(InvalidStateError):  # It was cancelled.
        if shared.cancelled():
            own.cancel()
        elif error := shared.exception():
            own.set_exception(error)
        else:
            own.set_result(shared.result())
