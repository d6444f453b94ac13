"""One call of an autotuned kernel."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import torch
import triton

from tuner.backends.triton import internals
from tuner.records.hardware import Hardware
from tuner.records.values import Value
from tuner.search.options import SearchOptions
from tuner.system.errors import InputError
from tuner.triton_autotune.arguments import leaves_of, with_tensors
from tuner.triton_autotune.candidates import Candidates, as_value, from_list, from_space
from tuner.triton_autotune.extras import Extras

Key = tuple[Any, ...]


@dataclass
class History:
    """What the tuner remembers of one autotuner, beside its cache of winners."""

    winners: dict[Key, list[Any]] = field(default_factory=dict)
    """By Triton's key. There are several where constraints name arguments that the key lacks."""
    uncached: set[Key] = field(default_factory=set)
    """The keys that Triton would have tuned by now, though the tuner has no winner for them."""
    code_digest: str = ""


@dataclass(frozen=True)
class Invocation:
    """An autotuner, and the arguments that it was called with."""

    autotuner: Any
    positional: tuple[Any, ...]
    keywords: Mapping[str, Any]
    """With `grid` and `warmup`, as Triton passes them."""
    key: Key = ()
    """Triton's."""
    full_key: Key = ()
    """With the other values that constraints name."""

    @property
    def kernel(self) -> str:
        return self.autotuner.base_fn.__name__

    @property
    def extras(self) -> Extras:
        return getattr(self.autotuner, "extras", None) or Extras()

    @property
    def history(self) -> History:
        return vars(self.autotuner).setdefault("tuner_history", History())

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

    def with_tensors(self, change: Callable[[Any], Any]) -> Self:
        keywords = {name: with_tensors(value, change) for name, value in self.keywords.items()}
        return replace(self, positional=with_tensors(self.positional, change), keywords=keywords)

    def for_hooks(self, config: Any) -> dict[str, Any]:
        return {**self.arguments, **self.keywords, **config.all_kwargs()}

    def keywords_with(self, config: Any) -> dict[str, Any]:
        both = sorted(self.keywords.keys() & config.all_kwargs().keys())
        if both:
            raise InputError(f"{self.kernel}: the call passes {', '.join(both)}, which the autotuner chooses")
        return {**self.keywords, **config.all_kwargs()}

    def candidates(self, hardware: Hardware) -> Candidates:
        def prune(configs: list[Any]) -> list[Any]:
            autotuner = internals.in_progress(self.autotuner, self.positional)
            autotuner.configs = configs
            kept = list(autotuner.prune_configs(dict(self.keywords)))
            if not kept:
                raise InputError(f"{self.kernel}: prune_configs_by= leaves no configuration")
            return kept

        configs = self.autotuner.configs
        if not self.extras.space:
            return from_list(self.kernel, prune(configs))
        prunes = self.autotuner.early_config_prune or self.autotuner.perf_model
        variables = self.arguments | hardware.variables
        return from_space(self.kernel, self.extras, configs, variables, prune if prunes else None)

    def search(self, candidates: Candidates, time_s: float | None = None) -> SearchOptions:
        """A list is measured whole and in its order, for as long as there is time."""
        extras = self.extras
        trials = extras.trials or (None if extras.space else candidates.space.size)
        is_whole_list = extras.sampler == "auto" and not (extras.space or extras.trials)
        sampler = "grid" if is_whole_list else extras.sampler
        return SearchOptions(
            sampler=sampler, trials=trials, time_s=None if time_s is None else max(time_s, 1e-3)
        )

    def would_triton_time(self, candidates: Candidates) -> bool:
        """Whether Triton would time these for a new key. Only then does it zero `reset_to_zero`."""
        if len(self.autotuner.configs) == 1 and not self.extras.space:
            return False
        return candidates.space.size != 1 or internals.times_a_single_survivor()

    @cached_property
    def workload(self) -> dict[str, Value]:
        """The values of the key, and the tensors' types, such as `bfloat16*2+float32`."""
        names = [*self.autotuner.keys, *getattr(self.autotuner, "unkeyed", ())]
        workload = {name: as_value(self.arguments[name]) for name in names if name in self.arguments}
        types = [as_value(value.dtype) for value in self.arguments.values() if hasattr(value, "dtype")]
        runs = [f"{name}*{len(list(run))}".removesuffix("*1") for name, run in groupby(types)]
        if runs:
            workload["dtypes"] = "+".join(runs)
        return workload

    def has_own_timer(self) -> bool:
        """Whether `do_bench=` is more than Triton's usual timer, whose rule the worker follows too."""
        if internals.own_bench(self.autotuner):
            return True
        timer = internals.given_timer(self.autotuner)
        if timer is None:
            return False

        def report_caller() -> None:
            raise _CalledFrom(sys._getframe(1).f_code)

        try:
            timer(report_caller, quantiles=(0.5, 0.2, 0.8))
        except _CalledFrom as caller:
            return caller.args[0] is not triton.testing.do_bench.__code__
        except Exception:  # noqa: BLE001
            return True  # It may count on a real launch.
        return True


class _CalledFrom(Exception):
    """Carries the code that called a kernel's stand-in."""
