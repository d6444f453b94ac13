"""From `--sampler` and `--trials` to a search and its budget."""

import math
from collections.abc import Callable, Sequence

from tuner.problem.space import Space
from tuner.records.measurement import Measurement
from tuner.search.base import GridSearch, RandomSearch, Search
from tuner.search.options import DEFAULT_TRIALS, SearchOptions


def budget_of(options: SearchOptions, space: Space) -> int:
    """How many configurations of the space the study is to hold."""
    if options.sampler == "grid":
        return min(len(space.grid()), options.trials or space.combinations)
    return int(min(space.size or math.inf, options.trials or DEFAULT_TRIALS))


def make_search(
    options: SearchOptions, space: Space, related: Callable[[], Sequence[Sequence[Measurement]]]
) -> Search:
    """The search that `options` ask for. `related` loads other studies of the kernel, if it can use them."""
    sampler = options.sampler
    seed = options.seed
    if sampler == "auto":
        # Against a clock, the order matters even where the budget covers the space.
        covered = budget_of(options, space) == space.size and not (options.time_s or options.patience)
        sampler = "grid" if covered else "gp"
    if sampler == "grid":
        return GridSearch(space, seed)
    if sampler == "random":
        return RandomSearch(space, seed)
    if sampler == "gp":
        from tuner.search.gp import GPSearch

        return GPSearch(space, seed, related() if options.transfer else ())

    # Optuna takes a second to import, which the other searches are spared.
    # The writer's thread may be importing it too; see Database.create.
    import optuna

    from tuner.search.sampled import SampledSearch

    if isinstance(sampler, str):
        sampler = optuna.samplers.TPESampler(seed=seed)
    return SampledSearch(space, seed, sampler)
