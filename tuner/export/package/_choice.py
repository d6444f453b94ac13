"""Which tuned configuration serves a workload. The C++ export chooses alike."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Values = Mapping[str, Any]
Formula = Callable[[Values], Any]


class Refused(ValueError):
    """No tuned configuration is known to be right for this call."""


def ceil_div(size: Any, step: Any) -> Any:
    return -(-size // step)


def round_up(size: Any, step: Any) -> Any:
    return ceil_div(size, step) * step


@dataclass(frozen=True)
class Entry:
    arch: int
    """-1 for the kernel's default."""
    workload: Values
    constants: Values
    """The parameters, and the defines that were compiled in."""
    device: Values
    terms: int
    cubin: str
    symbols: Mapping[int, str]
    """By the index of each step that it runs."""
    cubins: Mapping[int, str] = field(default_factory=dict)
    """For the steps that are in another than `cubin`."""
    variables: Sequence[tuple[str, str, str, int]] = ()
    """For each of the spec's symbols: its slot, a cubin, its name there, and its bytes."""
    spans: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Where it is for an interval of a range: that variable's first and last value."""
    vs_baseline: float | None = None
    """How many times as fast as the baseline it was when it was tuned."""

    def values(self, workload: Values) -> dict[str, Any]:
        return {**self.constants, **self.device, **workload}


@dataclass(frozen=True)
class Terms:
    conditions: Sequence[Formula]
    pinned: Sequence[Formula]
    preferred: Sequence[Formula]
    shared_bytes: Sequence[Formula]


@dataclass(frozen=True)
class Table:
    entries: Sequence[Entry]
    sizes: Sequence[str]
    options: Values
    """The variables that a workload may leave out."""
    terms: Sequence[Terms]
    shared_limits: Mapping[int, int]
    """The shared memory that a block can have, by architecture."""

    def select(self, arch: int, /, **workload: Any) -> Entry:
        """Of the nearest architecture that is no newer, the nearest workload whose conditions hold."""
        workload = {**self.options, **workload}
        if workload.keys() != self.entries[0].workload.keys():
            raise TypeError(
                f"the workload is {', '.join(self.entries[0].workload)}, not {', '.join(workload)}"
            )
        nearest = max((entry.arch for entry in self.entries if entry.arch <= arch), default=-1)
        here = {"device.arch": arch}
        for tuned in (
            [nearest] if nearest == arch else [*range(nearest, max(nearest // 10 * 10, 0) - 1, -1), -1]
        ):
            if usable := [e for e in self.entries if e.arch == tuned and self._holds(e, workload, here)]:
                return min(usable, key=lambda entry: self._rank(entry, workload, here))
        raise Refused(f"no configuration is known to be right for {workload} on sm_{arch}; tune one like it")

    def _holds(self, entry: Entry, workload: Values, here: Values) -> bool:
        values, terms = entry.values({**workload, **here}), self.terms[entry.terms]
        others = self.shared_limits if here["device.arch"] != entry.arch else {}
        limit = others.get(here["device.arch"], entry.device["device.max_shared_bytes"])
        try:
            holds = all(condition(values) for condition in terms.conditions)
            holds = holds and all(need(entry.values(workload)) <= limit for need in terms.shared_bytes)
        except (ArithmeticError, ValueError):
            return False
        return holds and _same(terms.pinned, entry, workload, here)

    def _rank(self, entry: Entry, workload: Values, here: Values) -> tuple[bool, float]:
        """One that was timed for this workload comes first, and then one whose defines are its own."""
        distance = self._distance(entry, workload)
        suits = distance == 1 or _same(self.terms[entry.terms].preferred, entry, workload, here)
        return not suits, distance

    def _distance(self, entry: Entry, workload: Values) -> float:
        """About the product of the sizes' ratios."""
        distance = 1.0
        for name in self.sizes:
            first, last = entry.spans.get(name, [entry.workload[name]] * 2)
            one = float(workload[name])
            other = float(min(max(one, first), last))
            distance *= 1 + abs(one - other) / (min(abs(one), abs(other)) + 1)
        return distance


def _same(formulas: Sequence[Formula], entry: Entry, workload: Values, here: Values) -> bool:
    asked, tuned = entry.values({**workload, **here}), entry.values({**entry.workload, **here})
    try:
        return all(formula(asked) == formula(tuned) for formula in formulas)
    except (ArithmeticError, ValueError):
        return False
