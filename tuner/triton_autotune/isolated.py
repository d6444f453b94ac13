"""Builds and launches the configurations of a call, on the copies and in other processes.

Hooks, heuristics and the grid's function are the user's code. They run here, in the caller's thread.
"""

import math
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from tuner.records.build import Build
from tuner.records.hardware import Hardware
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.system.background import in_background
from tuner.system.errors import MachineError
from tuner.system.process import WorkerDied, WorkerTimedOut
from tuner.triton_autotune import gpu
from tuner.triton_autotune.call import Call
from tuner.triton_autotune.candidates import Candidates
from tuner.triton_autotune.capture import capture
from tuner.triton_autotune.compilers import CachedBuild
from tuner.triton_autotune.copies import FILLER, Copies, Output, part
from tuner.triton_autotune.layout import CannotIsolate, with_tensors
from tuner.triton_autotune.runner import Block, Launch
from tuner.triton_autotune.workers import Workers

SET_UP_S, FIRST_LAUNCH_S, LEAST_S, MULTIPLE = 120.0, 30.0, 5.0, 200


@dataclass(frozen=True)
class _Plan:
    number: int
    launch: Launch
    build: Future[Build]


class Isolated:
    """Its methods raise Failure for a configuration, and CannotIsolate or DoesNotFit for the whole call."""

    def __init__(
        self, call: Call, candidates: Candidates, copies: Copies, workers: Workers, hardware: Hardware
    ) -> None:
        self.call, self.candidates, self.copies, self._workers = call, candidates, copies, workers
        self.jobs, self.best_ms = workers.compilers.jobs, math.inf
        self.overwritten: list[Output] = []
        """Outputs that are filled anew before each launch, since they held their result already."""
        self._written: set[Output] = set()
        self._plans: dict[Configuration, _Plan] = {}
        block = Block(
            gpu.current_index(), gpu.handle_of(copies.shared), copies.work_offset, copies.start_offset
        )
        self._opening = block, hardware.arch, hardware.l2_bytes
        self._has_hooks = False
        self._open()

    def _open(self) -> None:
        runner = self._workers.runner
        self._loaded: dict[Configuration, dict[str, int]] = {}
        self._opened = in_background(lambda: runner.call("open", *self._opening, timeout_s=SET_UP_S))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with suppress(MachineError, WorkerDied, WorkerTimedOut):
            if not error and self._opened.result():
                self._workers.runner.call("close", timeout_s=SET_UP_S)
                return
        self._workers.replace_runner()

    def _ask(self, method: str, *arguments: Any, timeout_s: float) -> Any:
        try:
            if not self._opened.result():
                raise gpu.DoesNotFit
        except (MachineError, WorkerDied, WorkerTimedOut) as error:
            log = getattr(error, "log", "").splitlines()[-1:]
            raise CannotIsolate(": ".join([f"the measuring worker does not start: {error}", *log])) from error
        try:
            return self._workers.runner.call(method, *arguments, timeout_s=timeout_s)
        except WorkerDied as death:
            failure = Failure("crash", ": ".join([str(death), *death.log.splitlines()[-1:]]), True, death.log)
        except WorkerTimedOut:
            failure = Failure("timeout", f"it did not end within {timeout_s:.3g} s", True)
        except Failure as raised:
            failure = raised
        if failure.fatal:
            self._workers.replace_runner()
            self._open()
        raise failure

    @property
    def _limit_s(self) -> float:
        return FIRST_LAUNCH_S if self.best_ms == math.inf else max(LEAST_S, MULTIPLE * self.best_ms / 1e3)

    def on_copies(self) -> Call:
        """The call, on tensors that hold what the real ones hold."""
        self.copies.restore()
        for output in self.overwritten:
            part(self.copies.work, output).fill_(FILLER)
        return self.call.with_tensors(lambda tensor: self.copies.twin(tensor, self.copies.work))

    def plan(self, configuration: Configuration) -> _Plan:
        if configuration not in self._plans:
            call, config = self.on_copies(), self.candidates.config(configuration)
            if config.pre_hook:  # It may set a descriptor's block, which the kernel is compiled for.
                self._has_hooks = True
                config.pre_hook(call.for_hooks(config))
            captured = capture(call.autotuner.fn, call.positional, call.keywords_with(config))
            arguments = with_tensors(captured.arguments, self.copies.pointer)
            signature = {name: _plain(kind) for name, kind in captured.source.signature.items()}
            launch = Launch({}, "", signature, captured.grid, arguments)
            self._plans[configuration] = _Plan(
                len(self._plans), launch, self._workers.compilers.submit(captured)
            )
        return self._plans[configuration]

    def load(self, configuration: Configuration) -> dict[str, int]:
        """Returns what the kernel uses."""
        if configuration not in self._loaded:
            plan = self.plan(configuration)
            if not isinstance(build := plan.build.result(), CachedBuild):
                raise Failure("compile_error", build.error, log=build.log)
            launch = replace(plan.launch, files=build.files, key=build.key)
            self._loaded[configuration] = self._ask("load", plan.number, launch, timeout_s=SET_UP_S)
        return self._loaded[configuration]

    @contextmanager
    def prepared(self, configuration: Configuration) -> Iterator[Call]:
        """The copies as a launch is to find them, between the hooks."""
        autotuner, call, config = self.call.autotuner, self.on_copies(), self.candidates.config(configuration)
        named = call.for_hooks(config)
        if config.pre_hook:
            config.pre_hook(named)
        # Triton's own hooks would take one more copy, to restore what is restored here anyway.
        if autotuner.user_defined_pre_hook:
            autotuner.pre_hook(named)
        else:
            for name in autotuner.reset_to_zero:
                if named.get(name) is not None:
                    named[name].zero_()
        self.copies.start.copy_(self.copies.work)
        gpu.synchronize()
        failure = None
        try:
            yield call
        except Failure as raised:
            failure = raised
            raise
        finally:
            if autotuner.user_defined_post_hook:
                autotuner.post_hook(named, exception=failure)

    @contextmanager
    def launched(self, configuration: Configuration) -> Iterator[tuple[Call, list[Output]]]:
        """After one launch: the call on the copies, and the outputs that it changed."""
        self.load(configuration)
        with self.prepared(configuration) as call:
            self._ask("run", self.plan(configuration).number, timeout_s=self._limit_s)
            written = [output for output in self.copies.outputs if self.copies.is_written(output)]
            self._written.update(written)
            yield call, written

    def time(self, configuration: Configuration) -> list[float]:
        """Follows a launch of the same configuration."""
        gpu.synchronize()
        number, spans, limit_s = (
            self.plan(configuration).number,
            [o.span for o in self._written],
            self._limit_s,
        )
        return self._ask("time", number, spans, self.best_ms, limit_s, timeout_s=limit_s)

    def sample(self, configuration: Configuration) -> float:
        self.load(configuration)
        order = "sample", self.plan(configuration).number, [output.span for output in self._written]
        if not (self._has_hooks or self.call.autotuner.user_defined_pre_hook):
            return self._ask(*order, timeout_s=self._limit_s)
        with self.prepared(configuration):  # Each has a start of its own.
            return self._ask(*order, timeout_s=self._limit_s)

    def hook_ms(self, configuration: Configuration) -> float:
        """A configuration's `pre_hook` runs before each of its launches, and so is part of its time."""
        if not (config := self.candidates.config(configuration)).pre_hook:
            return 0.0
        named = self.on_copies().for_hooks(config)
        busy, idle = (
            min(gpu.time_on_gpu(work) for _ in range(3))
            for work in (lambda: config.pre_hook(named), lambda: 0)
        )
        return busy - idle if busy > 1.5 * idle else 0.0


def _plain(kind: Any) -> Any:
    """Without the user's named tuples, which the worker does not know."""
    return tuple(map(_plain, kind)) if isinstance(kind, tuple) else kind
