"""Hands a call that cannot run on copies to Triton's own tuner."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tuner.backends.triton import internals
from tuner.backends.triton.captured import CallBuild
from tuner.measure.shared import gpu
from tuner.records.build import Build, Program
from tuner.triton_autotune.addresses import addresses_in, distances_in, reaches_beyond_copies
from tuner.triton_autotune.backups import Backup, RestoringHooks, backup_of, backups_of_all
from tuner.triton_autotune.call import Invocation
from tuner.triton_autotune.launch import access_by_name, runtime_values
from tuner.triton_autotune.problem import program_of

Builder = Callable[[Sequence[Program]], Sequence[Build]]


def run_with_triton(
    call: Invocation, configs: Sequence[Any], is_new_key: bool, build: Builder | None
) -> tuple[Any, Any]:
    """Tunes and launches. Returns the winner, and what the launch returned.

    `configs` have been pruned. With `build`, they are compiled on all cores first, which also shows what
    they write.
    """
    original = call.autotuner
    backups = _backups_of_written(call, configs, build) if build else backups_of_all(call.arguments)
    has_pre_hook, has_post_hook = internals.has_own_hooks(original)
    hooks = RestoringHooks(
        lambda _: backups,
        original.reset_to_zero if is_new_key else (),
        original.pre_hook if has_pre_hook else None,
        original.post_hook if has_post_hook else None,
    )
    autotuner = copy.copy(original)
    autotuner.configs = list(configs)
    autotuner.cache = {}
    autotuner.early_config_prune = None
    autotuner.perf_model = None
    autotuner.pre_hook = hooks.before
    autotuner.post_hook = hooks.after
    result = internals.TRITONS_RUN(autotuner, *call.positional, **call.keywords)
    for name in ("best_config", "configs_timings", "bench_time"):
        if hasattr(autotuner, name):
            setattr(original, name, getattr(autotuner, name))
    return autotuner.best_config, result


def _backups_of_written(call: Invocation, configs: Sequence[Any], build: Builder) -> list[Backup]:
    # A hook may write any tensor.
    for_hooks = backups_of_all(call.arguments) if any(config.pre_hook for config in configs) else []
    recorder = internals.Recorder(call.autotuner.fn)
    values = []
    programs = []
    for config in configs:
        with suppress(Exception):  # Triton meets it again, and skips the configuration or raises.
            if config.pre_hook:  # It may set a descriptor's block, which the kernel is compiled for.
                config.pre_hook(call.for_hooks(config))
            captured = recorder.capture(call.positional, call.keywords_with(config))
            values.append([value for value, _ in runtime_values(captured.arguments)])
            programs.append(program_of(captured))
    for backup in for_hooks:
        backup.restore()
    builds = zip(values, build(programs), strict=True)
    accesses = [access_by_name(of_one, built) for of_one, built in builds if isinstance(built, CallBuild)]
    reads = {name for access in accesses for name in access.reads}
    writes = {name for access in accesses for name in access.writes}
    reaches_further = reaches_beyond_copies(call)
    backups = [
        backup_of(tensor, name in reads, whole_storage=reaches_further and _has_room_for_storage(tensor))
        for name, tensor in call.tensors.items()
        if name in writes
    ]
    reached = set(distances_in(call))
    is_foreign = not writes <= call.tensors.keys()
    if is_foreign or any(access.follows_addresses for access in accesses):
        reached.update(*addresses_in(call).values())
    return for_hooks + backups + [Backup(gpu.bytes_at(span)) for span in reached]


def _has_room_for_storage(tensor: Any) -> bool:
    return tensor.untyped_storage().nbytes() < gpu.free_bytes() / 2
