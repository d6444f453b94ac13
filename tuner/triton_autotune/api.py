"""`tuner.autotune` and `tuner.install`."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from typing import Any

from tuner.system.errors import InputError, MachineError
from tuner.triton_autotune import settings
from tuner.triton_autotune.takeover import take_over


def autotune(
    configs: Iterable[Any] | None = None,
    key: Sequence[str] | None = None,
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: int | None = None,
    rep: int | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
    *,
    space: Mapping[str, Iterable[Any]] | None = None,
    constraints: Sequence[str] | str = (),
    trials: int | None = None,
    sampler: Any = "auto",
    reference: Callable[..., Any] | None = None,
    check: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Callable[[Any], Any]:
    """Takes the place of `triton.autotune`, whose arguments come first and keep their meaning.

    >>> @tuner.autotune(space={"BLOCK": [256, 1024, 4096], "num_warps": [2, 4, 8]}, key=["n"])
    ... @triton.jit
    ... def double(x, y, n, BLOCK: tl.constexpr): ...

    Args:
        space: The values of each parameter, in place of `configs` or beside them.
        constraints: Expressions over parameters, scalar arguments and `device.*` that must hold.
        trials: How many configurations to measure; by default all of a list, and 100 of a space.
        sampler: "auto", "grid", "tpe", "random", "gp", or any Optuna sampler.
        reference: Takes arguments of the kernel by name and returns `{argument name: tensor}`.
        check: Takes arguments and parameters by name after a launch. AssertionError means that it is wrong.
        rtol: The relative tolerance; by default it follows the types that the kernel computes in.
        atol: The absolute tolerance; by default it follows the size of the results.
    """
    _need_triton()
    import triton

    from tuner.problem.space import MAX_VALUES
    from tuner.triton_autotune.candidates import changed
    from tuner.triton_autotune.extras import Extras
    from tuner.triton_autotune.unknown_triton import plain_autotuner, stands_aside

    if callable(configs) or hasattr(configs, "arg_names") or isinstance(key, str) or key is None:
        raise InputError("tuner.autotune takes configs= or space=, and key= as a list of argument names")
    listed = list(configs or ())
    if not all(isinstance(config, triton.Config) for config in listed):
        raise InputError("tuner.autotune: configs= is a list of triton.Config")
    if not isinstance(space, Mapping | None):
        raise InputError("tuner.autotune: space= is a dict of lists, such as {'BLOCK': [64, 128]}")
    values = {
        name: list(islice(v, MAX_VALUES + 1)) if isinstance(v, Iterable) and not isinstance(v, str) else [v]
        for name, v in (space or {}).items()
    }
    rules: Any = [constraints] if isinstance(constraints, str) or callable(constraints) else list(constraints)
    extras = Extras(values, rules, trials, sampler, reference, check, rtol, atol)
    tritons = {
        "key": key,
        "prune_configs_by": prune_configs_by,
        "reset_to_zero": reset_to_zero,
        "restore_value": restore_value,
        "pre_hook": pre_hook,
        "post_hook": post_hook,
        "warmup": warmup,
        "rep": rep,
        "use_cuda_graph": use_cuda_graph,
        "do_bench": do_bench,
        "cache_results": cache_results,
    }

    def decorate(kernel: Any) -> Any:
        if not hasattr(kernel, "arg_names"):
            raise InputError("@tuner.autotune goes above @triton.jit")
        name = _name_of(kernel)
        extras.validate(name, kernel.arg_names)
        tuned = {parameter for config in listed for parameter in config.kwargs}
        constrained = extras.constrained_arguments(name, kernel.arg_names, tuned)
        first = listed
        if values and not listed:
            first = [changed(triton.Config({}), {parameter: v[0] for parameter, v in values.items()})]
        if stands_aside():
            return plain_autotuner(
                kernel, first, extras, {n: v for n, v in tritons.items() if v or n == "key"}
            )

        from tuner.triton_autotune.autotuner import CheckingAutotuner, replace_run

        replace_run(CheckingAutotuner)
        autotuner = CheckingAutotuner(kernel, kernel.arg_names, first, **tritons)
        if len(listed) > 1 or values or reference or check:
            autotuner.extras = extras
            autotuner.constrained = constrained
            autotuner.unkeyed = tuple(argument for argument in constrained if argument not in key)
        return autotuner

    return decorate


def install(
    *,
    storage: str | os.PathLike[str] | None = None,
    stored_only: bool | None = None,
    jobs: int | None = None,
    winners: str | os.PathLike[str] | None = None,
    strict: bool | None = None,
    time_s: float | None = None,
    retune: bool | None = None,
) -> None:
    """Tunes every `triton.autotune` of this program as `tuner.autotune` would, and ends it with a table.

    Args:
        storage: The SQLite file, or a postgresql:// URL; by default TUNER_STORAGE, else studies/tuner.db.
        stored_only: Forbids tuning, and uses the winners that are stored; by default TUNER_STORED_ONLY.
        jobs: How many compilers run at once; by default TUNER_JOBS, else one a core.
        winners: A file from `tuner export --format winners`; by default TUNER_WINNERS.
        strict: Forbids tuning, and raises for a key that has no winner; by default TUNER_STRICT.
        time_s: How long this process may tune, over all its kernels; by default TUNER_TIME.
        retune: Tunes each key again, whatever is stored; by default TUNER_RETUNE.
    """
    from tuner.triton_autotune.unknown_triton import stands_aside

    _need_triton()
    settings.publish(
        storage=storage,
        stored_only=stored_only,
        jobs=jobs,
        winners=winners,
        strict=strict,
        time_limit=time_s,
        retune=retune,
    )
    if not stands_aside():
        take_over()


def _name_of(kernel: Any) -> str:
    """Through any heuristics."""
    return getattr(kernel, "__name__", None) or _name_of(kernel.fn)


def _need_triton() -> None:
    if not find_spec("triton"):
        raise MachineError("Triton is not installed; it comes with PyTorch for CUDA: pip install torch")
