"""One call of an autotuned kernel, and what a study of it is about."""

import copy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import torch
import triton
from triton.runtime.jit import JITCallable

from tuner.problem.subject import Subject
from tuner.records.hardware import Hardware
from tuner.records.values import Value
from tuner.system.digest import digest
from tuner.system.errors import InputError
from tuner.triton_autotune import gpu
from tuner.triton_autotune.candidates import Candidates, Extras, as_value, from_list, from_space
from tuner.triton_autotune.capture import layers_of
from tuner.triton_autotune.layout import CannotIsolate, leaves_of, span_of, with_tensors
from tuner.triton_autotune.sources import source_digest

TIMING = "adaptive samples, cold L2"
_NUMBERS_SEEN = 64


@dataclass(frozen=True)
class Call:
    autotuner: Any
    """Triton's `Autotuner`."""
    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]
    """With `grid` and `warmup`, as Triton passes them."""

    @property
    def kernel(self) -> str:
        return self.autotuner.base_fn.__name__

    @property
    def extras(self) -> Extras:
        return getattr(self.autotuner, "extras", None) or Extras()

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """By name, in the kernel's order."""
        given = dict(zip(self.autotuner.arg_names, self.positional, strict=False)) | dict(self.keywords)
        return {name: given[name] for name in self.autotuner.arg_names if name in given}

    @cached_property
    def leaves(self) -> dict[str, Any]:
        return dict(leaf for name, value in self.arguments.items() for leaf in leaves_of(name, value))

    @cached_property
    def tensors(self) -> dict[str, Any]:
        """Those that have elements."""
        return {n: leaf for n, leaf in self.leaves.items() if isinstance(leaf, torch.Tensor) and leaf.numel()}

    def require_copyable(self) -> None:
        """Raises CannotIsolate if the kernel would reach memory that its copies do not stand for."""
        for name, leaf in self.leaves.items():
            is_tensor = isinstance(leaf, torch.Tensor)
            if not gpu.holds(leaf) if name in self.tensors else hasattr(leaf, "data_ptr") and not is_tensor:
                raise CannotIsolate(f"{name} is not a torch tensor on the current GPU")
            numbers = [leaf] if type(leaf) is int else []
            if name in self.tensors and leaf.dtype in (torch.int64, torch.uint64):
                numbers = leaf.as_strided([min(len(span_of(leaf)) // 8, _NUMBERS_SEEN)], [1]).tolist()
            if any(map(gpu.is_address, numbers)):
                raise CannotIsolate(f"{name} holds the address of another tensor")

    def with_tensors(self, change: Callable[[Any], Any]) -> Self:
        keywords = {name: with_tensors(value, change) for name, value in self.keywords.items()}
        return replace(self, positional=with_tensors(self.positional, change), keywords=keywords)

    def for_hooks(self, config: Any) -> dict[str, Any]:
        return {**self.arguments, **self.keywords, **config.all_kwargs()}

    def keywords_with(self, config: Any) -> dict[str, Any]:
        if both := sorted(self.keywords.keys() & config.all_kwargs().keys()):
            raise InputError(f"{self.kernel}: the call passes {', '.join(both)}, which the autotuner chooses")
        return {**self.keywords, **config.all_kwargs()}

    def in_progress(self) -> Any:
        """A copy of the autotuner in the state in which Triton prunes and times."""
        autotuner = copy.copy(self.autotuner)
        autotuner.nargs = dict(zip(autotuner.arg_names, self.positional, strict=False))
        return autotuner

    def candidates(self, hardware: Hardware) -> Candidates:
        def prune(configs: list[Any]) -> list[Any]:
            autotuner = self.in_progress()
            autotuner.configs = configs
            if not (kept := list(autotuner.prune_configs(dict(self.keywords)))):
                raise InputError(f"{self.kernel}: prune_configs_by= leaves no configuration")
            return kept

        if not self.extras.space:
            return from_list(self.kernel, prune(self.autotuner.configs))
        prunes = self.autotuner.early_config_prune or self.autotuner.perf_model
        variables = self.arguments | hardware.variables
        return from_space(
            self.kernel, self.extras, self.autotuner.configs, variables, prune if prunes else None
        )

    @cached_property
    def workload(self) -> dict[str, Value]:
        """Triton's key: the values of `key`, and the tensors' types, such as `bfloat16*2+float32`."""
        key = {name: as_value(self.arguments[name]) for name in self.autotuner.keys if name in self.arguments}
        types = [as_value(value.dtype) for value in self.arguments.values() if hasattr(value, "dtype")]
        runs = [f"{name}*{len(list(run))}".removesuffix("*1") for name, run in groupby(types)]
        return key | ({"dtypes": "+".join(runs)} if runs else {})

    def subject(self, candidates: Candidates, hardware: Hardware) -> Subject:
        *heuristics, function = layers_of(self.autotuner.fn)
        extras, toolchain = self.extras, f"Triton {triton.__version__}"
        tuned = [v for config in self.autotuner.configs for v in config.kwargs.values()]
        tuned += [value for values in extras.space.values() for value in values]
        passed = {source_digest(v) for v in [*self.arguments.values(), *tuned] if isinstance(v, JITCallable)}
        fingerprint = {
            "source": source_digest(function, sorted(passed), [layer.values for layer in heuristics]),
            "checking": source_digest(extras.reference, extras.check, extras.rtol, extras.atol),
            "device": hardware.name,
            "toolchain": toolchain,
            "timing": TIMING,
        }
        return Subject(
            self.kernel,
            self.workload,
            candidates.space,
            hardware,
            toolchain,
            fingerprint,
            candidates.first,
            has_reference=bool(extras.reference or extras.check),
            confirmed_under={"candidates": digest(candidates.digest, extras.trials)},
        )

    def has_own_timer(self) -> bool:
        """Whether `do_bench=` is more than Triton's usual timer, whose rule the worker follows too."""
        if self.autotuner._do_bench is None:
            return False

        def report_caller() -> None:
            raise _CalledFrom(sys._getframe(1).f_code)

        try:
            self.autotuner._do_bench(report_caller, quantiles=(0.5, 0.2, 0.8))
        except _CalledFrom as caller:
            return caller.args[0] is not triton.testing.do_bench.__code__
        except Exception:  # noqa: BLE001
            return True  # It may count on a real launch.
        return True


class _CalledFrom(Exception):
    pass
