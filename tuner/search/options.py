"""How a study is searched."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

SAMPLERS = ("auto", "grid", "tpe", "random", "gp")
DEFAULT_TRIALS = 100


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The options that choose a search and say when it stops. `tuner.optimize` documents each of them."""

    sampler: "str | BaseSampler" = "auto"
    trials: int | None = None
    time_s: float | None = None
    patience: int | None = None
    seed: int = 0
    transfer: bool = True
