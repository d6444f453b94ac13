"""The first call with a key: use the stored winner, else tune, else say why not and go on."""

import logging
import math
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from tuner.backends.triton import internals
from tuner.backends.triton.captured import CallBuild, compile_source
from tuner.measure.device_pool import DevicePool
from tuner.measure.shared import gpu
from tuner.measure.shared.copies import private_copies
from tuner.problem.subject import Subject
from tuner.records.values import Configuration
from tuner.search.choose import budget_of
from tuner.system.errors import InputError, MachineError, OutOfGpuMemory, TunerError
from tuner.triton_autotune.autotuner import Launched
from tuner.triton_autotune.backups import zero
from tuner.triton_autotune.call import Invocation
from tuner.triton_autotune.identity import subject_of
from tuner.triton_autotune.launch import CannotIsolate
from tuner.triton_autotune.left_to_triton import run_with_triton
from tuner.triton_autotune.lookup import Lookup
from tuner.triton_autotune.outcomes import OUTCOMES, CallOutcome
from tuner.triton_autotune.problem import CallProblem, why_it_does_not_fit
from tuner.triton_autotune.settings import STORED_ONLY, STRICT, Settings
from tuner.triton_autotune.workers import WORKERS, Processes

log = logging.getLogger(__name__)

LITTLE_MEMORY = 4 << 30
"""With less of the GPU's memory free, the measuring worker does not wait for the next kernel."""

_one_at_a_time = threading.RLock()
"""Autograd calls kernels from a thread for each device."""
_under_way: list[Invocation] = []
_TUNING = SimpleNamespace(spent_s=0.0)
"""How long this process has tuned so far."""


def choose(call: Invocation) -> Any:
    """Returns Triton's `Config`, and caches it if it is for good. Or it returns `Launched`."""
    with _one_at_a_time:
        cached = call.autotuner.cache.get(call.full_key)
        if cached is not None:
            return cached
        _under_way.append(call)
        try:
            return _FirstCall(call).choose()
        finally:
            _under_way.pop()


class _FirstCall:
    """A call whose key has no winner in this process."""

    def __init__(self, call: Invocation) -> None:
        self._call = call
        self._started = time.monotonic()
        self._settings = Settings.read()
        is_compiled = isinstance(internals.layers_of(call.autotuner.fn)[-1], internals.JITFunction)
        self._is_ours = is_compiled and internals.targets_cuda()
        self._hardware = gpu.current_hardware()
        self._candidates = call.candidates(self._hardware)
        self._first = self._candidates.config(self._candidates.first)

    @cached_property
    def _subject(self) -> Subject:
        return subject_of(self._call, self._candidates, self._hardware)

    def choose(self) -> Any:
        call = self._call
        if call.keywords.get("warmup"):
            return self._first
        if call.full_key != call.key:
            for config in call.history.winners.get(call.key, ()):
                if self._candidates.allows(config):
                    return self._settle(config)
        if self._candidates.space.size == 1 and not (call.extras.reference or call.extras.check):
            return self._settle(self._first)
        if not self._is_ours:
            return self._leave_to_triton("it is no plain @triton.jit kernel on an NVIDIA GPU")
        is_sure_to_tune = WORKERS.nothing_is_stored and not (self._settings.stored_only or gpu.is_capturing())
        outcome = self._lookup.in_file() or (None if is_sure_to_tune else self._stored())
        if outcome:
            return self._use(outcome)
        if self._why_not_to_tune:
            return self._without_tuning(f"no winner is stored, and {self._why_not_to_tune}")
        if gpu.is_capturing():
            return self._untuned("nothing can be tuned while a CUDA graph is captured; call it once before")
        if len(_under_way) > 1:
            return self._for_now(self._untuned("it is called while another kernel is tuned"))
        try:
            return self._tune()
        finally:
            _TUNING.spent_s += time.monotonic() - self._started
            if self._why_not_to_tune:  # Builds that were begun would go on for nothing.
                WORKERS.close()

    @cached_property
    def _lookup(self) -> Lookup:
        return Lookup(
            self._subject, self._settings, lambda params: self._fits(self._candidates.config(params))
        )

    def _stored(self) -> CallOutcome | None:
        return self._lookup.in_database(
            budget_of(self._call.search(self._candidates), self._candidates.space)
        )

    @property
    def _seconds_left(self) -> float | None:
        limit_s = self._settings.time_s
        return None if limit_s is None else limit_s - _TUNING.spent_s - (time.monotonic() - self._started)

    @property
    def _why_not_to_tune(self) -> str:
        if self._settings.stored_only:
            return f"{STRICT if self._settings.strict else STORED_ONLY} forbids tuning"
        limit_s = self._settings.time_s
        return "the time for tuning is up" if limit_s is not None and _TUNING.spent_s >= limit_s else ""

    def _without_tuning(self, reason: str) -> Any:
        if self._settings.strict:
            raise TunerError(f"{CallOutcome(self._call.kernel, self._call.workload).title}: {reason}")
        nearest = self._lookup.nearest() if self._is_ours else None
        return self._use(nearest) if nearest else self._settle(self._untuned(reason))

    def _fits(self, config: Any) -> bool:
        """Whether it builds and can launch. A stored winner may not, with constants that the key lacks."""
        call = self._call
        keywords = call.keywords_with(config)
        try:
            with _apart_from_the_program():
                if config.pre_hook:  # It may set a descriptor's block, which the kernel is compiled for.
                    call = call.with_tensors(self._copies_for_a_hook())
                    config.pre_hook(call.for_hooks(config))
                    keywords = call.keywords_with(config)
                recorder = internals.Recorder(call.autotuner.fn)
                captured = recorder.capture(call.positional, keywords | {"grid": (1,)})
        except Exception:  # noqa: BLE001
            return False
        build = compile_source(captured.source, captured.target, captured.options, with_access=False)
        return isinstance(build, CallBuild) and not why_it_does_not_fit(build, self._hardware)

    def _copies_for_a_hook(self) -> Any:
        """Without room for them, it gets the caller's own tensors, as Triton's tuner would give it."""
        try:
            return private_copies(self._call.tensors, set() if gpu.is_capturing() else None)
        except torch.OutOfMemoryError:
            return private_copies(self._call.tensors, set())

    def _tune(self) -> Any:
        problem = CallProblem(self._call, self._candidates, self._hardware)
        try:
            with _apart_from_the_program():
                outcome = self._tuned_in_the_memory_left(problem)
        except (CannotIsolate, MachineError) as error:
            is_full = isinstance(error, OutOfGpuMemory)
            reason = "copies of what it writes and a worker do not fit on the GPU" if is_full else str(error)
        else:
            if outcome is None:
                return self._for_now(self._first)
            return self._use(outcome) if outcome.winner else self._without_winner(outcome)
        return self._leave_to_triton(reason)

    def _tuned_in_the_memory_left(self, problem: CallProblem) -> CallOutcome | None:
        for is_short in (False, True):
            problem.is_short_of_memory = is_short
            try:
                return self._tuned(problem)
            except (OutOfGpuMemory, torch.OutOfMemoryError):
                continue
            except InputError as error:  # The user's own reference or check may have run out of it.
                if not isinstance(error.__cause__, torch.OutOfMemoryError):
                    raise
        raise OutOfGpuMemory

    def _tuned(self, problem: CallProblem) -> CallOutcome | None:
        """None for an empty grid, which would give the key a winner by chance."""
        if not any(map(problem.blocks_of, [self._candidates.first, *self._candidates.listed])):
            return None
        if WORKERS.nothing_is_stored:  # They compile while the database's code loads.
            WORKERS.nothing_is_stored = False
            with WORKERS.lent(self._settings) as processes:
                self._start_builds(processes, problem)
        from tuner.triton_autotune.store import store_to_write

        store = store_to_write(self._settings.storage)
        gpu.synchronize()  # Not under the lock: the pending work may need a rank that waits for it.
        with store.turn(self._subject):
            outcome = self._stored()
            if outcome:
                return outcome
            with WORKERS.lent(self._settings) as processes:
                try:
                    return self._tuned_with(processes, problem, store)
                finally:
                    if gpu.free_bytes() < LITTLE_MEMORY:
                        processes.release_gpus()

    def _start_builds(self, processes: Processes, problem: CallProblem) -> DevicePool:
        processes.start_measurer()  # It loads while the pool does.
        devices = processes.devices_for(gpu.current_index(), self._hardware)
        listed = self._candidates.listed[: self._call.extras.trials]
        if len(listed) < len(self._candidates.listed):  # A search chooses among them.
            listed = listed[:1]
        for configuration in listed if self._settings.time_s else _slowest_builds_first(listed):
            devices.build(problem.program(configuration))
        return devices

    def _tuned_with(self, processes: Processes, problem: CallProblem, store: Any) -> CallOutcome:
        devices = self._start_builds(processes, problem)
        from tuner.triton_autotune.device import tune_call  # It loads while they compile.

        problem.has_own_timer = self._call.has_own_timer()
        devices.measurers[0].open()
        processes.wait_for_database()
        search = self._call.search(self._candidates, self._seconds_left)
        outcome = tune_call(self._call, problem, self._subject, store, devices, search)
        processes.pool.wait_for_launchers()
        return outcome

    def _without_winner(self, outcome: CallOutcome) -> Any:
        faults = list(outcome.faults())
        if faults:
            OUTCOMES.append(replace(outcome, remark="none is valid"))
            raise TunerError("\n  ".join([f"{outcome.title}: no configuration is valid", *faults]))
        # None ran. Triton then raises the error that its users know, or shows that the worker was at fault.
        reason = outcome.measurements[0].reason
        return self._leave_to_triton(f"no configuration could be built and launched ({reason})")

    def _leave_to_triton(self, reason: str) -> Any:
        """Only configurations that were listed: the rest of a space is not meant to run unchecked."""
        configs = list(map(self._candidates.config, self._candidates.listed))
        if self._why_not_to_tune and not self._is_ours:
            return self._without_tuning(reason)
        if len(configs) < 2:
            return self._settle(self._untuned(reason))
        self._note(f"tuned by Triton itself, unchecked: {reason}")
        is_new = self._is_new_to_triton()
        config, result = run_with_triton(
            self._call, configs, is_new, self._build_all if self._is_ours else None
        )
        self._remember(config)
        return Launched(result)

    def _build_all(self, programs: Sequence[Any]) -> list[Any]:
        with WORKERS.lent(self._settings) as processes:
            processes.release_gpus()
            try:
                pool = processes.pool
            except MachineError:
                return [
                    compile_source(p.captured.source, p.captured.target, p.captured.options) for p in programs
                ]
            futures = [pool.submit(program, arch=f"sm_{self._hardware.arch}") for program in programs]
            return [future.result() for future in futures]

    def _untuned(self, reason: str) -> Any:
        self._note(f"runs its first configuration: {reason}")
        if not self._is_ours:
            return self._first
        return next(filter(self._fits, map(self._candidates.config, self._candidates.listed)), self._first)

    def _use(self, outcome: CallOutcome) -> Any:
        assert outcome.winner
        autotuner = self._call.autotuner
        OUTCOMES.append(outcome)
        autotuner.bench_time = time.monotonic() - self._started
        times = {m.params: m.cost for m in outcome.measurements} or {
            outcome.winner.params: outcome.winner.time_ms
        }
        autotuner.configs_timings = {
            self._candidates.config(c): [time_ms] * 3 for c, time_ms in times.items()
        }
        if not outcome.remark:
            for fault in outcome.faults():
                log.warning("tuner: %s: %s", outcome.title, fault)
        if internals.prints_winners():
            how = outcome.remark or f"tuned in {autotuner.bench_time:.1f} s"
            print(f"tuner: {outcome.title}: {outcome.show(outcome.winner.params)} ({how})", file=sys.stderr)
        config = self._candidates.config(outcome.winner.params)
        has_hooks = any(listed.pre_hook for listed in autotuner.configs)
        if (
            outcome.remark and autotuner.cache_results and not has_hooks
        ):  # Triton would read its disk, and time none.
            self._remember(config)
            return config
        return self._settle(config)

    def _settle(self, config: Any) -> Any:
        self._reset(config)
        self._remember(config)
        return config

    def _for_now(self, config: Any) -> Any:
        self._reset(config)
        self._call.history.uncached.add(self._call.key)
        return config

    def _remember(self, config: Any) -> None:
        call = self._call
        call.autotuner.cache[call.full_key] = config
        call.history.uncached.discard(call.key)
        if call.full_key != call.key and config not in call.history.winners.setdefault(call.key, []):
            call.history.winners[call.key].append(config)

    def _is_new_to_triton(self) -> bool:
        history = self._call.history
        return self._call.key not in history.uncached and self._call.key not in history.winners

    def _reset(self, config: Any) -> None:
        """Triton does this once it has timed a key's configurations, and never else."""
        call = self._call
        if not (self._is_new_to_triton() and call.would_triton_time(self._candidates)):
            return
        if internals.has_own_hooks(call.autotuner)[0]:
            call.autotuner.pre_hook(call.for_hooks(config), reset_only=True)
        elif not (self._is_ours and gpu.is_capturing()):  # The graph would zero them at each replay.
            zero(call.for_hooks(config), call.autotuner.reset_to_zero)

    def _note(self, remark: str) -> None:
        outcome = CallOutcome(self._call.kernel, self._call.workload, remark=remark)
        if outcome not in OUTCOMES:
            OUTCOMES.append(outcome)
            log.warning("tuner: %s %s", outcome.title, remark)


@contextmanager
def _apart_from_the_program() -> Iterator[None]:
    """Autograd, activation checkpointing and the like must not record what is done to the copies."""
    with _disable_current_modes(), torch.no_grad(), torch.autocast("cuda", enabled=False):
        yield


def _slowest_builds_first(configurations: Sequence[Configuration]) -> list[Configuration]:
    """After the first, which is measured first. So no slow build is left to the end."""

    def work_a_thread(configuration: Configuration) -> float:
        sizes = [
            v for name, v in configuration.items() if type(v) is int and v > 0 and not name.startswith("num_")
        ]
        warps = configuration.get("num_warps")
        return math.prod(sizes) / (warps if type(warps) is int else 1)

    return [*configurations[:1], *sorted(configurations[1:], key=work_a_thread, reverse=True)]
