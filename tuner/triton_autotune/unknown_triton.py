"""`tuner.autotune` with a release of Triton whose inside the tuner does not know.

Triton's own tuner chooses. The constraints still hold, and tensors still end as after one launch.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from tuner.backends.triton.versions import NEWEST, OLDEST, installed_version, is_known

if TYPE_CHECKING:  # `tuner.install` must not load NumPy before the program can set it up.
    from tuner.triton_autotune.extras import Extras

log = logging.getLogger(__name__)


@cache
def stands_aside() -> bool:
    """Says so, once."""
    version = installed_version()
    if is_known(version):
        return False
    known = " to ".join(".".join(map(str, release)) for release in (OLDEST, NEWEST))
    log.warning(
        "tuner: it knows Triton %s, and this is %s, so Triton tunes by itself, unchecked", known, version
    )
    return True


def plain_autotuner(kernel: Any, configs: Sequence[Any], extras: "Extras", given: Mapping[str, Any]) -> Any:
    """`given` has the other arguments of `triton.autotune` that the user has passed."""
    import triton

    from tuner.triton_autotune.backups import RestoringHooks, backups_of_all

    options = dict(given)
    if extras.constraints:
        tuned = {name for config in configs for name in config.kwargs}
        named = extras.constrained_arguments("the kernel", kernel.arg_names, tuned)
        options["key"] = list(dict.fromkeys([*options["key"], *named]))
        options["prune_configs_by"] = {
            "early_config_prune": _legal_only(extras, given.get("prune_configs_by") or {})
        }
        configs = (
            [*configs] * 2 if len(configs) == 1 else configs
        )  # Triton prunes only where there is a choice.
    autotuner = triton.autotune(configs, **options)(kernel)
    hooks = RestoringHooks(
        backups_of_all, given.get("reset_to_zero") or (), given.get("pre_hook"), given.get("post_hook")
    )
    # Not as arguments, which torch.compile would refuse.
    autotuner.pre_hook = hooks.before
    autotuner.post_hook = hooks.after
    return autotuner


def _legal_only(extras: "Extras", pruning: Mapping[str, Any]) -> Any:
    def prune(configs: list[Any], positional: Mapping[str, Any], **keywords: Any) -> list[Any]:
        from tuner.measure.shared.gpu import current_hardware
        from tuner.triton_autotune.candidates import from_space

        own = pruning.get("early_config_prune")
        variables = {**positional, **keywords, **current_hardware().variables}
        narrow = (lambda listed: list(own(listed, positional, **keywords))) if own else None
        candidates = from_space("the kernel", extras, configs, variables, narrow)
        return [candidates.config(c) for c in candidates.listed or [candidates.first]]

    return prune
