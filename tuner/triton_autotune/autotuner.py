"""Triton's `Autotuner` with another `run`. A tuned call does no more here than it does there."""

from typing import Any

from triton.runtime.autotuner import Autotuner

_TRITONS_RUN = Autotuner.run


def run(self: Any, *args: Any, **kwargs: Any) -> Any:
    if len(self.configs) > 1 or hasattr(self, "extras"):
        # Triton's key, so that libraries which fill `cache` themselves keep their say.
        named = dict(zip(self.arg_names, args, strict=False), **kwargs)
        values = [named[name] for name in self.keys if name in named]
        key = (*values, *[str(value.dtype) for value in named.values() if hasattr(value, "dtype")])
        if (config := self.cache.get(key)) is None:
            from tuner.triton_autotune.call import Call
            from tuner.triton_autotune.choice import choose

            if (config := choose(Call(self, args, kwargs), key)) is None:
                return _TRITONS_RUN(self, *args, **kwargs)
    else:
        config = self.configs[0]
    self.best_config = config
    chosen = config.all_kwargs()
    if config.pre_hook is not None:
        config.pre_hook({**dict(zip(self.arg_names, args, strict=False)), **kwargs, **chosen})
    return self.fn.run(*args, **kwargs, **chosen)


class CheckingAutotuner(Autotuner):
    """What `tuner.autotune` returns."""

    run = run
