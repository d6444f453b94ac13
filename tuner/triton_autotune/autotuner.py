"""Triton's `Autotuner` with another `run`. A tuned call does no more here than it does there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from tuner.backends.triton.internals import Autotuner
from tuner.system.imports import when_imported
from tuner.triton_autotune.under_compile import watch_torch_compile


@dataclass(frozen=True)
class Launched:
    """A call that Triton's own tuner has taken, and has launched."""

    result: Any


def run(self: Any, *args: Any, **kwargs: Any) -> Any:
    if len(self.configs) > 1 or hasattr(self, "extras"):
        # Triton's key, so that libraries which fill `cache` themselves keep their say.
        named = dict(zip(self.arg_names, args, strict=False), **kwargs)
        values = [named[name] for name in self.keys if name in named]
        key = (*values, *[str(value.dtype) for value in named.values() if hasattr(value, "dtype")])
        unkeyed = getattr(self, "unkeyed", ())
        full_key = (*key, *map(named.get, unkeyed)) if unkeyed else key
        config = self.cache.get(full_key)
        if config is None:
            config = _first_call(self, args, kwargs, key, full_key)
            if isinstance(config, Launched):
                return config.result
    else:
        config = self.configs[0]
    self.best_config = config
    chosen = config.all_kwargs()
    if config.pre_hook is not None:
        config.pre_hook({**dict(zip(self.arg_names, args, strict=False)), **kwargs, **chosen})
    return self.fn.run(*args, **kwargs, **chosen)


def _first_call(*call: Any) -> Any:
    from tuner.triton_autotune.workers import WORKERS

    WORKERS.start_if_nothing_is_stored(for_a_call=True)  # They start while the rest loads.
    from tuner.triton_autotune.call import Invocation
    from tuner.triton_autotune.choice import choose

    return choose(Invocation(*call))


class CheckingAutotuner(Autotuner):
    """What `tuner.autotune` returns."""

    extras: Any
    constrained: list[str]
    """The arguments that constraints name."""
    unkeyed: tuple[str, ...] = ()
    """Those of them that `key` lacks. A winner must suit their values too."""


@cache
def replace_run(kind: type[Any]) -> None:
    """Gives a class of autotuners the tuner's `run`, in a form that Dynamo does not trace into."""

    def hide_from(dynamo: ModuleType) -> None:
        disable: Callable[..., Any] = dynamo.disable
        kind.run = disable(run)

    kind.run = run
    when_imported("torch._dynamo", hide_from)
    watch_torch_compile()
