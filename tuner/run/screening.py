"""Tries each of a program's constants alone, so that one which changes the problem is dropped early."""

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


def plainer(
    subject: Subject, measured: Mapping[Configuration, Measurement]
) -> dict[Configuration, Configuration]:
    """For each that changes a constant which makes no difference by itself: the same without that change."""
    default = subject.default
    if not (default in measured and default and measured[default].ok):
        return {}
    idle = {
        name: default[name]
        for name, varied in variations(subject).items()
        if varied
        and all(
            c in measured and abs(measured[c].cost / measured[default].cost - 1) <= NO_DIFFERENCE
            for c in varied
        )
    }
    if not idle:
        return {}
    plain = {c: Configuration({name: idle.get(name, value) for name, value in c.items()}) for c in measured}
    legal = subject.space.members(plain.values())
    return {c: other for c, other in plain.items() if other != c and other in legal}


def needless(subject: Subject, measured: Mapping[Configuration, Measurement]) -> set[Configuration]:
    """Those that a plainer one matches. They must not win, or a patch would change more than it needs."""
    return {
        c
        for c, plain in plainer(subject, measured).items()
        if plain in measured
        and measured[plain].ok
        and measured[plain].cost <= (1 + NO_DIFFERENCE) * measured[c].cost
    }


def without(space: Space, kept: Mapping[str, Value]) -> Space:
    if not kept:
        return space
    rules = [Expression(f"{name} == {value!r}", "a dropped constant", [name]) for name, value in kept.items()]
    return Space(
        space.axes, [*space.constraints, *rules], space.context, None, space.quantities, space.estimates
    )


def note_on(name: str, value: Value) -> str:
    return f"{name} stays {show(value)}: other values gave wrong results, so it may be part of the problem"
