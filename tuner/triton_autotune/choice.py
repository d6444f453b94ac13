"""The first call with a key: use the stored winner, else tune, else say why not and go on."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import triton
from triton.runtime.jit import JITFunction

from tuner.problem.subject import Subject
from tuner.records.hardware import Hardware, typical_hardware
from tuner.system.errors import TunerError
from tuner.triton_autotune import gpu
from tuner.triton_autotune.call import Call
from tuner.triton_autotune.candidates import Candidates
from tuner.triton_autotune.capture import capture, layers_of
from tuner.triton_autotune.compilers import CachedBuild, compile_source
from tuner.triton_autotune.layout import CannotIsolate
from tuner.triton_autotune.outcomes import OUTCOMES, Outcome
from tuner.triton_autotune.settings import STORED_ONLY, Settings
from tuner.triton_autotune.store import open_store
from tuner.triton_autotune.workers import warm_workers

log = logging.getLogger(__name__)

_NO_GPU = typical_hardware("sm_90")
"""What constraints see of a device where there is none, as under TRITON_INTERPRET."""
_ONE_AT_A_TIME = threading.RLock()
"""Autograd calls kernels from a thread for each device."""


def choose(call: Call, key: tuple[Any, ...]) -> Any:
    """Returns Triton's `Config`, and caches it if it is for good. None leaves the call to Triton's tuner."""
    with _ONE_AT_A_TIME:
        if (config := call.autotuner.cache.get(key)) is not None:
            return config
        is_compiled = isinstance(layers_of(call.autotuner.fn)[-1], JITFunction)
        if not (is_compiled and triton.runtime.driver.active.get_current_target().backend == "cuda"):
            config = _left_to_triton(
                call, call.candidates(_NO_GPU), "it is no plain @triton.jit kernel on an NVIDIA GPU"
            )
            return config and _settle(call, key, config)
        return _choose(call, key, gpu.describe(gpu.current_index()))


def _choose(call: Call, key: tuple[Any, ...], hardware: Hardware) -> Any:
    settings, candidates, started = Settings.read(), call.candidates(hardware), time.monotonic()
    first, settle = candidates.config(candidates.first), partial(_settle, call, key)
    if call.keywords.get("warmup"):
        return first
    if candidates.space.size == 1 and not (call.extras.reference or call.extras.check):
        return settle(first)
    subject = call.subject(candidates, hardware)

    def untuned(reason: str) -> Any:
        fitting = (c for c in map(candidates.config, candidates.listed) if _fits(call, c, hardware))
        return _untuned(call, next(fitting, first), reason)

    def stored() -> Outcome | None:
        found = open_store(settings.storage).find(subject, outdated_too=settings.stored_only)
        return (
            found
            if found and found.winner and _fits(call, candidates.config(found.winner.params), hardware)
            else None
        )

    if not (outcome := stored()):
        if settings.stored_only:
            return settle(untuned(f"no winner is stored, and {STORED_ONLY} forbids tuning"))
        if gpu.is_capturing():
            return untuned("nothing can be tuned while a CUDA graph is captured; call it once before")
        if _is_empty(call, first):
            return first
        try:
            outcome = _tune(call, candidates, subject, settings, stored)
        except CannotIsolate as reason:
            return (config := _left_to_triton(call, candidates, str(reason))) and settle(config)
        except (gpu.DoesNotFit, torch.OutOfMemoryError):
            return settle(untuned("three copies of its tensors and a worker do not fit on the GPU"))
    if not outcome.winner:
        return _without_winner(call, candidates, outcome, settle)
    _report(call, candidates, outcome, time.monotonic() - started)
    return settle(candidates.config(outcome.winner.params))


def _settle(call: Call, key: tuple[Any, ...], config: Any) -> Any:
    call.autotuner.cache[key] = config
    call.autotuner.pre_hook(call.for_hooks(config), reset_only=True)  # As Triton does, once a key.
    return config


def _is_empty(call: Call, config: Any) -> bool:
    """An empty grid would give all configurations the same time, and the key a winner by chance."""
    if config.pre_hook:
        return False
    return not math.prod(capture(call.autotuner.fn, call.positional, call.keywords_with(config)).grid)


def _fits(call: Call, config: Any, hardware: Hardware) -> bool:
    """Whether it builds and can launch. Even a stored winner may not, with constants that the key lacks."""
    if config.pre_hook:
        return True
    captured = capture(call.autotuner.fn, call.positional, call.keywords_with(config))
    build = compile_source(captured.source, captured.target, captured.options)
    return isinstance(build, CachedBuild) and build.shared_bytes <= hardware.max_shared_bytes


def _tune(
    call: Call,
    candidates: Candidates,
    subject: Subject,
    settings: Settings,
    stored: Callable[[], Outcome | None],
) -> Outcome:
    call.require_copyable()
    store = open_store(settings.storage)
    gpu.synchronize()  # Not under the lock: the pending work may need a rank that waits for it.
    with store.turn(subject):
        if outcome := stored():
            return outcome
        with warm_workers(settings.jobs) as workers:
            from tuner.triton_autotune.tuning import tune_call  # It loads while the workers start.

            return tune_call(call, candidates, subject, store.database, workers)


def _without_winner(
    call: Call, candidates: Candidates, outcome: Outcome, settle: Callable[[Any], Any]
) -> Any:
    if faults := list(outcome.faults()):
        OUTCOMES.append(replace(outcome, remark="none is valid"))
        raise TunerError("\n  ".join([f"{outcome.title}: no configuration is valid", *faults]))
    # None ran. Triton then raises the error that its users know, or shows that the fault was the worker's.
    reason = f"no configuration could be built and launched ({outcome.measurements[0].reason})"
    return (config := _left_to_triton(call, candidates, reason)) and settle(config)


def _left_to_triton(call: Call, candidates: Candidates, reason: str) -> Any:
    if call.extras.space or len(call.autotuner.configs) == 1 or Settings.read().stored_only:
        return _untuned(call, candidates.config(candidates.first), reason)
    _note(call, f"tuned by Triton itself, unchecked: {reason}")
    return None


def _untuned(call: Call, first: Any, reason: str) -> Any:
    _note(call, f"runs its first configuration: {reason}")
    return first


def _note(call: Call, remark: str) -> None:
    if (outcome := Outcome(call.kernel, call.workload, remark=remark)) not in OUTCOMES:
        OUTCOMES.append(outcome)
        log.warning("tuner: %s %s", outcome.title, remark)


def _report(call: Call, candidates: Candidates, outcome: Outcome, seconds: float) -> None:
    assert outcome.winner
    OUTCOMES.append(outcome)
    call.autotuner.bench_time = seconds
    call.autotuner.configs_timings = {candidates.config(m.params): [m.cost] * 3 for m in outcome.measurements}
    if not outcome.remark:
        for fault in outcome.faults():
            log.warning("tuner: %s: %s", outcome.title, fault)
    if triton.knobs.autotuning.print:
        how = outcome.remark or f"tuned in {seconds:.1f} s"
        print(f"tuner: {outcome.title}: {outcome.show(outcome.winner.params)} ({how})", file=sys.stderr)
