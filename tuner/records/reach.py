"""How far from its tuned workload a configuration is known to be right."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tuner.records.values import Configuration

ATTRIBUTE = "other_sizes"
WRONG = ("wrong_result", "crash")
"""A configuration with such a status on any workload serves only those on which it was checked."""


@dataclass(frozen=True)
class Reach:
    """The outcome of checking one configuration at other sizes."""

    params: Configuration
    may_differ: tuple[str, ...] = ()
    """The workload variables that may have other values where it is served."""
    reason: str = ""
    """Why it is fewer than the spec allows, if it is."""
    is_vetted: bool = False
    """Whether it has had a finalist's check on the study's own workload."""
    multiples: Mapping[str, int] = field(default_factory=dict)
    """For a variable whose other values could not be checked: the step of those that could."""


def reach_to_json(reach: Reach) -> dict[str, Any]:
    return {
        "params": reach.params,
        "may_differ": list(reach.may_differ),
        "reason": reach.reason,
        "vetted": reach.is_vetted,
        "multiples": dict(reach.multiples),
    }


def reaches_of(attributes: Mapping[str, Any]) -> dict[Configuration, Reach]:
    """What a study holds. It is empty for one from before release 0.2.0."""
    stored = attributes.get(ATTRIBUTE, {}).get("checked", ())
    reaches = (
        Reach(Configuration(r["params"]), tuple(r["may_differ"]), r["reason"], r["vetted"], r["multiples"])
        for r in stored
    )
    return {reach.params: reach for reach in reaches}
