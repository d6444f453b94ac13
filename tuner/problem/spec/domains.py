"""Collects the values of each parameter, from a spec or a conf, into the axes of a space."""

import itertools
import math
from collections.abc import Mapping, Sequence

from tuner.problem.space import MAX_VALUES, Axis
from tuner.problem.spec.schema import Range, Spec
from tuner.records.values import Value, parse_value, show
from tuner.system.errors import InputError


class Domains:
    """The values given so far for each parameter or group, each checked against the spec's `limits`."""

    def __init__(self, spec: Spec) -> None:
        self._groups = spec.groups
        self._limits = spec.limits
        self._group_of = {member: group for group, members in spec.groups.items() for member in members}
        self._values: dict[str, dict[tuple[Value, ...], None]] = {}

    def members(self, name: str) -> Sequence[str]:
        """A group's parameters, or the parameter itself."""
        return self._groups.get(name, [name])

    def add(self, name: str, value: Value | Sequence[Value], where: str) -> None:
        """Adds one value to a parameter or a group. A value listed twice counts once."""
        members = self.members(name)
        if isinstance(value, Value):
            value = [parse_value(part) for part in str(value).split("x")] if len(members) > 1 else [value]
        if len(value) != len(members):
            wanted = f"{len(members)} values ({', '.join(members)})" if len(members) > 1 else "single values"
            raise InputError(f"{where}: {name} takes {wanted}, not {' '.join(map(show, value)) or 'none'}")
        for member, part in zip(members, value, strict=True):
            self._check_limit(member, part, where)
        for other in [self._group_of.get(name), *members]:
            if other != name and other in self._values:
                raise InputError(f"{where}: {name} and {other} both have values; give the group or its parts")
        values = self._values.setdefault(name, {})
        values[tuple(value)] = None
        if len(values) > MAX_VALUES:
            raise InputError(f"{where}: {name} has more than the limit of {MAX_VALUES:,} values")

    def _check_limit(self, name: str, value: Value, where: str) -> None:
        limit = self._limits.get(name)
        if isinstance(limit, Range):
            low = -math.inf if limit.min is None else limit.min
            high = math.inf if limit.max is None else limit.max
            if isinstance(value, str) or not low <= value <= high:
                raise InputError(f"{where}: {name} must be from {low:g} to {high:g}, not {show(value)}")
        elif limit is not None and value not in limit:
            raise InputError(
                f"{where}: {name} must be one of {', '.join(map(show, limit))}, not {show(value)}"
            )

    def by_parameter(self) -> dict[str, list[Value]]:
        """Each parameter's distinct values, with the groups taken apart."""
        found = {}
        for name, values in self._values.items():
            for position, member in enumerate(self.members(name)):
                found[member] = list(dict.fromkeys(value[position] for value in values))
        return found

    def axes(self, declared: Sequence[str], fallback: Mapping[str, Value], where: str) -> list[Axis]:
        """An axis for every parameter or its group. One without values stays at its fallback."""
        given = self.by_parameter()
        axes = []
        for name in dict.fromkeys(self._group_of.get(name, name) for name in [*declared, *given]):
            members = tuple(self.members(name))
            for member in members:
                if member not in given and member not in fallback:
                    raise InputError(f"{where}: {member} has no values and no default")
            crossed = itertools.product(*(given.get(member) or [fallback[member]] for member in members))
            values = tuple(itertools.islice(self._values.get(name) or crossed, MAX_VALUES + 1))
            if len(values) > MAX_VALUES:
                raise InputError(f"{where}: {name} has more than the limit of {MAX_VALUES:,} values")
            axes.append(Axis(name, members, values))
        return axes
