"""The seam that says what is right."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from tuner.records.buffers import Buffer
from tuner.records.measurement import Failure
from tuner.records.values import Configuration
from tuner.records.verdict import Verdict

Arrays = dict[str, np.ndarray]
RunOn = Callable[[Configuration, list[Buffer]], Arrays]
"""Launches a configuration once on these buffers and returns its outputs. Raises Failure."""


@dataclass(frozen=True)
class Observed:
    """The arguments after one launch."""

    values: Mapping[str, Any]
    before: Mapping[str, Any] = field(default_factory=dict)
    """What the arrays that are both read and written held before it."""
    key: bytes | None = None
    """Stands for all of that, so that a result which has passed need not be sent again."""
    about: str = ""
    """Which data it is, for a failure's message."""
    unsteady: Mapping[str, str] = field(default_factory=dict)
    """How an array differs from what an earlier launch of the same configuration left."""


class Oracle(Protocol):
    """Says which results are right: a reference, the user's check, the default's results, or a vote.

    It may speak at three moments: before a launch, after it, and after the search. By default it is silent at
    each. tests/test_seams.py holds every implementation to the same contract.
    """

    needs_device: bool = False
    """Whether `expected` launches a kernel, and so cannot be asked ahead of the workload's turn."""

    @property
    def stand_in(self) -> Configuration | None:
        """The configuration whose results are taken for the right ones, if any are."""
        return None

    @property
    def wanted(self) -> tuple[str, ...] | None:
        """The arrays that a worker must send back for `judge`. None if it is not to be called for them."""
        return None

    def expected(self, inputs: Arrays, run: RunOn | None) -> Arrays:
        """The right outputs for these inputs. The worker compares each launch with them."""
        return {}

    def accepted(self, configuration: Configuration) -> Collection[bytes]:
        """The keys of the results that `judge` need not see again for this configuration."""
        return ()

    def judge(self, configuration: Configuration, observed: Observed) -> None:
        """Raises Failure for a wrong result."""
        return

    def conclude(self, valid: Sequence[Configuration]) -> Verdict:
        """Looks at all configurations that have passed so far, between the search and the final rounds."""
        return Verdict()


class AllOf(Oracle):
    """Several oracles, of which a result must satisfy each."""

    def __init__(self, oracles: Sequence[Oracle]) -> None:
        self._oracles = oracles
        self.needs_device = any(oracle.needs_device for oracle in oracles)

    @property
    def stand_in(self) -> Configuration | None:
        return next((oracle.stand_in for oracle in self._oracles if oracle.stand_in is not None), None)

    @property
    def wanted(self) -> tuple[str, ...] | None:
        wishes = [oracle.wanted for oracle in self._oracles if oracle.wanted is not None]
        return tuple(dict.fromkeys(name for names in wishes for name in names)) if wishes else None

    def expected(self, inputs: Arrays, run: RunOn | None) -> Arrays:
        outputs: Arrays = {}
        for oracle in self._oracles:
            outputs |= oracle.expected(inputs, run)
        return outputs

    def accepted(self, configuration: Configuration) -> Collection[bytes]:
        keys = [set(oracle.accepted(configuration)) for oracle in self._oracles if oracle.wanted is not None]
        return set.intersection(*keys) if keys else ()

    def judge(self, configuration: Configuration, observed: Observed) -> None:
        for oracle in self._oracles:
            oracle.judge(configuration, observed)

    def conclude(self, valid: Sequence[Configuration]) -> Verdict:
        refused: dict[Configuration, Failure] = {}
        passed_over: list[Configuration] = []
        warnings: list[str] = []
        for oracle in self._oracles:
            verdict = oracle.conclude([c for c in valid if c not in refused])
            refused |= verdict.refused
            passed_over += verdict.passed_over
            warnings += verdict.warnings
        return Verdict(refused, passed_over, tuple(warnings))
