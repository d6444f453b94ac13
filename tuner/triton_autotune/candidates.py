"""What an autotuner chooses among, as a space: a list of Triton's `Config`s, or `space=`."""

import copy
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.problem.expressions import Expression
from tuner.problem.space import Axis, Space, space_of
from tuner.records.values import Configuration, Value
from tuner.system.digest import digest
from tuner.system.errors import InputError
from tuner.triton_autotune.extras import LAUNCH_OPTIONS, Extras

MAX_PRUNED = 100_000

Prune = Callable[[list[Any]], list[Any]]


def as_value(thing: Any) -> Value:
    """What a study can hold of it: the same in every process."""
    if type(thing).__name__ == "constexpr" or isinstance(thing, np.generic):
        return as_value(thing.item() if isinstance(thing, np.generic) else thing.value)
    if type(thing) in (bool, int, str) or (type(thing) is float and np.isfinite(thing)):
        return thing
    if hasattr(thing, "data_ptr"):
        return "x".join(map(str, thing.shape))
    if isinstance(thing, tuple | list):
        return f"({','.join(str(as_value(item)) for item in thing)})"
    return getattr(thing, "__name__", None) or re.sub(r" at 0x[0-9a-f]+|^torch\.", "", str(thing))


def parameters_of(config: Any) -> Configuration:
    hook = {"pre_hook": config.pre_hook} if config.pre_hook else {}
    return Configuration({name: as_value(value) for name, value in (config.all_kwargs() | hook).items()})


def changed(config: Any, values: Mapping[str, Any]) -> Any:
    """A copy of the `Config` with other values."""
    config = copy.copy(config)
    config.kwargs = config.kwargs | {name: v for name, v in values.items() if name not in LAUNCH_OPTIONS}
    for name in values.keys() & LAUNCH_OPTIONS:
        setattr(config, name, values[name])
    return config


@dataclass(frozen=True)
class Candidates:
    """The configurations that one call may choose among."""

    space: Space
    first: Configuration
    """The one that runs where nothing can be tuned, and that gains are measured against."""
    listed: Sequence[Configuration]
    """Those that were given one by one. They are measured before any search."""
    config: Callable[[Configuration], Any]
    """Triton's `Config` of a configuration."""
    digest: str

    def allows(self, config: Any) -> bool:
        """Whether a `Config` of a `space=` is legal for this call."""
        values = config.all_kwargs()
        return {name: as_value(values.get(name)) for name in self.space.columns} in self.space


def from_list(kernel: str, configs: Iterable[Any]) -> Candidates:
    known: dict[Configuration, Any] = {}
    for config in configs:
        parameters = parameters_of(config)
        # Values such as two lambdas differ, though their names do not.
        while parameters in known and known[parameters] != config:
            parameters = Configuration(parameters, variant=int(parameters.get("variant", 1)) + 1)
        known.setdefault(parameters, config)
    space = space_of(list(known), kernel)
    return Candidates(space, next(iter(known)), list(known), known.__getitem__, digest(list(known)))


def from_space(
    kernel: str, extras: Extras, configs: Sequence[Any], variables: Mapping[str, Any], prune: Prune | None
) -> Candidates:
    """`configs` add their values. The first gives its `pre_hook` to all. Constraints may name `variables`."""
    given = [config.all_kwargs() for config in configs]
    names = dict.fromkeys([*extras.space, *(name for values in given for name in values)])
    things = {
        name: {as_value(v): v for v in [*extras.space.get(name, ()), *(g[name] for g in given if name in g)]}
        for name in names
    }
    axes = [Axis(name, (name,), tuple((value,) for value in things[name])) for name in names]
    plain = {
        name: value for name, value in variables.items() if isinstance(value, Value) and name not in names
    }
    constraints = [
        Expression(text, f"{kernel}: constraints", [*names, *plain]) for text in extras.constraints
    ]
    context = {name: value for name, value in plain.items() if any(name in c.names for c in constraints)}
    space = Space(axes, constraints, context)

    def config(configuration: Configuration) -> Any:
        return changed(configs[0], {name: things[name][value] for name, value in configuration.items()})

    def configuration(config: Any) -> Configuration:
        return Configuration({name: as_value(config.all_kwargs().get(name)) for name in names})

    kept = None
    if prune and space.size != 0:
        if space.listed is None or len(space.listed) > MAX_PRUNED:
            raise InputError(
                f"{kernel}: prune_configs_by= is given at most {MAX_PRUNED:,} configurations, and the space "
                "has more; narrow it with constraints="
            )
        kept = [configuration(c) for c in prune([config(space.configuration(row)) for row in space.listed])]
        space = Space(axes, constraints, context, only=kept)
    listed = [c for c in dict.fromkeys(map(configuration, configs)) if c in space]
    rows = space.sample(np.random.default_rng(0), 1) if space.listed is None else space.listed
    if not len(rows):
        raise InputError(f"{kernel}: the constraints leave no configuration of the space")
    identity = digest({n: list(things[n]) for n in names}, list(extras.constraints), context, kept)
    return Candidates(space, listed[0] if listed else space.configuration(rows[0]), listed, config, identity)
