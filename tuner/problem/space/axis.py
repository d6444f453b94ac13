"""What a space is made of: axes of values, and constraints on them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from tuner.records.values import Value, show

Row = tuple[int, ...]
"""A configuration as the index of its value on each axis. Arrays of rows have one axis a column."""


class Constraint(Protocol):
    """A condition that legal configurations meet: an `Expression`, or a Python predicate made to fit."""

    text: str
    where: str
    names: set[str]

    def __call__(self, values: Mapping[str, Any]) -> Any:
        """Whether it holds for each row. A parameter's entry in `values` is a column."""


@dataclass(frozen=True)
class Axis:
    """One categorical choice: a parameter, or a group of parameters that vary together."""

    name: str
    parameters: tuple[str, ...]
    values: tuple[tuple[Value | None, ...], ...]
    """None stands for a parameter that does not exist in a configuration."""
    when: Constraint | None = field(default=None, compare=False)
    """The condition under which a configuration has this axis; None if all have it."""

    @cached_property
    def choices(self) -> list[Value | None]:
        """The values as Optuna sees them. It cannot store tuples, so a group's is text: `128x128x64`."""
        return [v[0] if len(v) == 1 or v[0] is None else "x".join(map(show, v)) for v in self.values]

    @property
    def offered(self) -> list[Value]:
        """The choices without None. A trial that lacks the axis has no value for it, as usual in Optuna."""
        return [choice for choice in self.choices if choice is not None]

    @cached_property
    def absent(self) -> int | None:
        """The index that a configuration has if it lacks this axis; None if none can lack it."""
        return self.index({})

    @cached_property
    def _indices(self) -> dict[tuple[Value | None, ...], int]:
        return {value: index for index, value in enumerate(self.values)}

    def index(self, configuration: Mapping[str, Value]) -> int | None:
        """The index of the configuration's value on this axis; None if the axis does not have it."""
        return self._indices.get(tuple(configuration.get(name) for name in self.parameters))

    def column(self, parameter: str) -> np.ndarray:
        """The parameter's value at each index."""
        return np.array([value[self.parameters.index(parameter)] for value in self.values], dtype=object)


class Existence:
    """The constraint that a parameter has a value just where its condition holds."""

    def __init__(self, parameter: str, when: Constraint) -> None:
        self._parameter = parameter
        self._when = when
        self.text = when.text
        self.where = when.where
        self.names = when.names | {parameter}

    def __call__(self, values: Mapping[str, Any]) -> Any:
        should_exist = np.asarray(self._when(values), bool)
        exists = [value is not None for value in values[self._parameter]]
        return should_exist == exists
