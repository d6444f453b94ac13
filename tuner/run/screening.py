"""Tries each of a program's constants alone: one may change the problem, or make no difference."""

from collections.abc import Mapping
from math import log

from tuner.problem.expressions import Expression
from tuner.problem.space import Space
from tuner.problem.subject import Subject
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration, Value, show

VALUES_TRIED = 2
NO_DIFFERENCE = 0.005
"""The share by which two runs of one program may differ."""


def variations(subject: Subject) -> dict[str, list[Configuration]]:
    """For each parameter, the default with the nearest other values of it."""
    default = subject.default
    space = subject.space
    if not (subject.is_screened and default and default in space):
        return {}
    found = {}
    for name, (_, column) in space.columns.items():
        own = default.get(name)
        if isinstance(own, int | float):
            others = [
                value for value in dict.fromkeys(column) if isinstance(value, int | float) and value != own
            ]
            others.sort(key=lambda value: _distance(value, own))
            varied = [Configuration({**default, name: value}) for value in others]
            found[name] = [configuration for configuration in varied if configuration in space][:VALUES_TRIED]
    return found


def _distance(value: float, own: float) -> float:
    return abs(log(value / own)) if value * own > 0 else abs(value - own)


def dropped(subject: Subject, measured: Mapping[Configuration, Measurement]) -> dict[str, Value]:
    """The parameters whose variations all fail, one or more by their result, with the values that stay."""
    default = subject.default
    if not (default in measured and default and measured[default].ok):
        return {}
    found = {}
    for name, configurations in variations(subject).items():
        statuses = {measured[c].status if c in measured else "ok" for c in configurations}
        if "wrong_result" in statuses and "ok" not in statuses:
            found[name] = default[name]
    return found


def needless(subject: Subject, measured: Mapping[Configuration, Measurement]) -> set[Configuration]:
    """Those that tie with the fastest but change more constants than another that does. None may win."""
    tied = _tied(subject, measured)
    fewest = min((_changes(subject, m.params) for m in tied), default=0)
    return {m.params for m in tied if _changes(subject, m.params) > fewest}


def plainer(subject: Subject, measured: Mapping[Configuration, Measurement]) -> list[Configuration]:
    """What to measure next: the leader without its changes of constants that make no difference alone.

    First all of those are undone at once, and if that is slower, each by itself.
    """
    default = subject.default
    tied = _tied(subject, measured)
    if not (tied and default):
        return []
    leader = min(tied, key=lambda m: (_changes(subject, m.params), m.cost)).params
    idle = [
        name
        for name, varied in variations(subject).items()
        if varied
        and name in leader
        and all(c in measured and _is_level(measured[c], measured[default]) for c in varied)
    ]

    def untried(undone: list[list[str]]) -> list[Configuration]:
        plain = [Configuration({**leader, **{name: default[name] for name in names}}) for names in undone]
        return [c for c in plain if c not in measured and c in subject.space]

    return untried([idle]) or untried([[name] for name in idle])


def _tied(subject: Subject, measured: Mapping[Configuration, Measurement]) -> list[Measurement]:
    """A program's fastest configuration, and those that are level with it."""
    default = subject.default
    if not (subject.is_screened and default in measured and default and measured[default].ok):
        return []
    if subject.objective != "time":
        return []
    fastest = min(measured.values(), key=lambda m: m.cost)
    return [m for m in measured.values() if _is_level(m, fastest)]


def _is_level(measurement: Measurement, other: Measurement) -> bool:
    return measurement.ok and abs(measurement.cost / other.cost - 1) <= NO_DIFFERENCE


def _changes(subject: Subject, configuration: Configuration) -> int:
    default = subject.default or Configuration({})
    return sum(value != default.get(name) for name, value in configuration.items())


def without(space: Space, kept: Mapping[str, Value]) -> Space:
    if not kept:
        return space
    rules = [Expression(f"{name} == {value!r}", "a dropped constant", [name]) for name, value in kept.items()]
    return Space(
        space.axes, [*space.constraints, *rules], space.context, None, space.quantities, space.estimates
    )


def note_on(name: str, value: Value) -> str:
    return f"{name} stays {show(value)}: other values gave wrong results, so it may be part of the problem"
