"""A call of a Triton kernel as a `Problem`, and as the caller whose tensors the engine copies.

Hooks, heuristics and the grid's function are the user's code. They run here, in the caller's thread.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from tuner.backends.triton import internals
from tuner.backends.triton.captured import CallBuild, CapturedCalls
from tuner.backends.triton.internals import Captured
from tuner.measure.shared import gpu
from tuner.measure.shared.arguments import RIM, Staged
from tuner.measure.shared.copies import private_copies
from tuner.measure.shared.layout import offset_of, regions_of
from tuner.records.build import Build, Program
from tuner.records.candidate import Candidate
from tuner.records.changes import Access
from tuner.records.hardware import Hardware
from tuner.records.measurement import Failure
from tuner.records.steps import Launch, Offset
from tuner.records.values import Configuration, show_all
from tuner.system.digest import digest
from tuner.triton_autotune.call import Invocation
from tuner.triton_autotune.candidates import Candidates, changed
from tuner.triton_autotune.extras import LAUNCH_OPTIONS
from tuner.triton_autotune.launch import (
    CannotIsolate,
    RuntimeValue,
    access_by_name,
    launch_of,
    runtime_values,
)

_TENSOR_MEMORY_COLUMNS = 512


@dataclass(frozen=True, kw_only=True)
class CallProgram(Program):
    """A program that is packed for a compiler only when its turn comes."""

    captured: Captured = field(compare=False)


@dataclass(frozen=True)
class RefusedProgram(Program):
    """A configuration that the user's own hook, heuristic or grid raises for. Its digest is the reason."""


def program_of(captured: Captured) -> CallProgram:
    bare = replace(captured, arguments={})
    place = Path.cwd() / "kernel"
    return CallProgram(CapturedCalls.name, place, b"", (), (), (), (), digest(captured.key), captured=bare)


@dataclass(frozen=True)
class _Plan:
    """One configuration's launch, as far as it is known before its build."""

    program: CallProgram
    values: list[RuntimeValue]
    offsets: dict[str, Offset]


class CallProblem:
    """Its methods raise CannotIsolate for what rules out the whole call."""

    has_own_process = False

    def __init__(self, call: Invocation, candidates: Candidates, hardware: Hardware) -> None:
        self._call = call
        self._candidates = candidates
        self._hardware = hardware
        self._recorder = internals.Recorder(call.autotuner.fn)
        self._has_pre_hook, self._has_post_hook = internals.has_own_hooks(call.autotuner)
        self._zeroes = call.would_triton_time(candidates)
        self._derived: dict[Configuration, Any] = {}
        self._plans: dict[Configuration, _Plan] = {}
        self._built: dict[Configuration, tuple[Candidate, Access[str]]] = {}
        self._left_by_hooks: dict[str, Any] = {}
        self.has_own_timer = False
        self.is_short_of_memory = False
        """Hooks then get copies only of the tensors that kernels write."""

    def config(self, configuration: Configuration) -> Any:
        """Triton's `Config`."""
        return self._derived.get(configuration) or self._candidates.config(configuration)

    def program(self, configuration: Configuration) -> Program:
        try:
            return self._plan(configuration).program
        except Failure as failure:
            return RefusedProgram(CapturedCalls.name, Path(), b"", (), (), (), (), failure.reason)

    def candidate(self, configuration: Configuration, build: Build) -> Candidate:
        if configuration not in self._built:
            assert isinstance(build, CallBuild)
            plan = self._plan(configuration)
            launch = launch_of(plan.values, plan.offsets, plan.program.captured.grid, build)
            reason = why_it_does_not_fit(build, self._hardware)
            if reason:
                raise Failure("launch_error", reason)
            is_alone = self.has_own_timer or self._has_hooks(self.config(configuration))
            candidate = Candidate(build, (launch,), preparation=show_all(configuration) if is_alone else "")
            self._built[configuration] = candidate, access_by_name(plan.values, build)
        return self._built[configuration][0]

    def launch_sizes(self, configuration: Configuration, build: Build) -> list[dict[str, Any]]:
        steps = self.candidate(configuration, build).steps
        return [step.sizes() for step in steps if isinstance(step, Launch)]

    def access(self, configuration: Configuration) -> Access[str]:
        """Follows `candidate`."""
        return self._built[configuration][1]

    def stage(self, configuration: Configuration) -> Staged:
        return self._staged(configuration)[0]

    def after_launch(
        self, configuration: Configuration, named: dict[str, Any], failure: Failure | None
    ) -> None:
        if self._has_post_hook:
            known = {**self._call.keywords, **named, **self.config(configuration).all_kwargs()}
            self._call.autotuner.post_hook(known | self._left_by_hooks, exception=failure)

    def options_of(self, configuration: Configuration) -> Configuration:
        # A kernel may take num_warps as an argument, and lay its results out by it.
        own = set(self._call.autotuner.arg_names) - {"num_stages"}
        return Configuration({n: v for n, v in configuration.items() if n in LAUNCH_OPTIONS and n not in own})

    def blocks_of(self, configuration: Configuration) -> int:
        program = self.program(configuration)
        return math.prod(program.captured.grid) if isinstance(program, CallProgram) else 1

    def derived(self, configuration: Configuration, changes: Mapping[str, Any]) -> Configuration:
        values = {name: None if value == "None" else value for name, value in changes.items()}
        config = changed(self.config(configuration), values)
        spelt = {**configuration, **changes}
        derived = Configuration({name: value for name, value in spelt.items() if value is not None})
        if derived not in self._plans:
            self._derived[derived] = config
        return derived

    def hook_ms(self, configuration: Configuration) -> float:
        """A configuration's `pre_hook` runs before each of its launches, and so is part of its time."""
        config = self.config(configuration)
        if not config.pre_hook:
            return 0.0
        named = self._private().for_hooks(config)
        busy = min(gpu.time_on_gpu(lambda: config.pre_hook(named)) for _ in range(3))
        idle = min(gpu.time_on_gpu(lambda: None) for _ in range(3))
        return busy - idle if busy > 1.5 * idle else 0.0

    def own_time_ms(self, configuration: Configuration) -> Any:
        """What the user's timer says. It runs only in this process, on copies."""
        call = self._private()
        return internals.bench(call.autotuner, self.config(configuration), call.positional, call.keywords)

    def _has_hooks(self, config: Any) -> bool:
        return bool(config.pre_hook or self._has_pre_hook)

    def _private(self) -> Invocation:
        """The call on ordinary copies of its tensors, which a hook may write and resize."""
        wanted = None
        if self.is_short_of_memory:
            wanted = {name for _, access in self._built.values() for name in access.writes}
        return self._call.with_tensors(private_copies(self._call.tensors, wanted))

    def _hooked(self, config: Any, with_autotuners_hook: bool) -> tuple[Invocation, Captured]:
        call = self._private() if self._has_hooks(config) else self._call
        keywords = call.keywords_with(config)
        named = call.for_hooks(config)
        usual = set(named)
        try:
            if config.pre_hook:
                config.pre_hook(named)
            if self._has_pre_hook and with_autotuners_hook:
                call.autotuner.pre_hook(named)
            captured = self._recorder.capture(call.positional, keywords)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # If all fail so, Triton's tuner gets the call, and raises it again.
            raise Failure("launch_error", f"{type(error).__name__}: {error}"[:300]) from error
        self._left_by_hooks = {name: value for name, value in named.items() if name not in usual}
        return call, captured

    def _staged(self, configuration: Configuration, is_launched: bool = True) -> tuple[Staged, Captured]:
        config = self.config(configuration)
        if self._has_hooks(config) and is_launched:
            # A hook or the grid may also write the caller's own tensors, which the next copies then show.
            self._hooked(config, with_autotuners_hook=False)
        call, captured = self._hooked(config, with_autotuners_hook=is_launched)
        tensors = {}
        for value, tensor in runtime_values(captured.arguments):
            if not value.is_memory:
                continue
            if not (isinstance(tensor, torch.Tensor) and (gpu.holds(tensor) or not tensor.numel())):
                raise CannotIsolate(f"{value.name} is not a torch tensor on the current GPU")
            if tensor.numel():
                tensors[value.name] = tensor
        zeroed = call.autotuner.reset_to_zero if self._zeroes and not self._has_pre_hook else ()
        staged = Staged(tensors, lambda twin: call.with_tensors(twin).arguments, tensors.keys() & zeroed)
        return staged, captured

    def _plan(self, configuration: Configuration) -> _Plan:
        if configuration not in self._plans:
            staged, captured = self._staged(configuration, is_launched=False)
            regions = regions_of(staged.tensors)
            values = [value for value, _ in runtime_values(captured.arguments)]
            offsets = {value.name: Offset(RIM, 0) for value in values if value.is_memory}
            offsets |= {
                name: offset_of(tensor.data_ptr(), regions) for name, tensor in staged.tensors.items()
            }
            self._plans[configuration] = _Plan(program_of(captured), values, offsets)
        return self._plans[configuration]


def why_it_does_not_fit(build: CallBuild, hardware: Hardware) -> str | None:
    about = build.metadata
    needs = {
        "bytes of shared memory": (about["shared"], hardware.max_shared_bytes),
        "threads": (32 * about["num_warps"], hardware.max_threads),
        "columns of tensor memory": (about.get("tmem_size") or 0, _TENSOR_MEMORY_COLUMNS),
    }
    for what, (needed, limit) in needs.items():
        if needed > limit:
            return f"it needs {needed:,} {what}, and the GPU has {limit:,}"
    return None
