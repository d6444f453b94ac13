"""The outcome of judging a study's configurations as a set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tuner.records.measurement import Failure
from tuner.records.values import Configuration

UNCOMPARED = "could not compare the configurations on "
PASSED_OVER = "passed over "
STRAY_WRITES = "every configuration writes "
"""How a verdict's warnings start. They are stored with the winner."""


@dataclass(frozen=True)
class Verdict:
    """What is known only once all configurations have run."""

    refused: Mapping[Configuration, Failure] = field(default_factory=dict)
    passed_over: Collection[Configuration] = ()
    """Not shown to be wrong, but others are surer to be right. These keep their time, and cannot win."""
    warnings: tuple[str, ...] = ()
