"""The seam that says on what data a configuration runs."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from tuner.checking.oracle import Observed
from tuner.measure.inspector import Found
from tuner.measure.measurer import Measurer
from tuner.records.candidate import Candidate
from tuner.records.values import Configuration


class Runner(Protocol):
    """What runs configurations for the arguments and the oracles: the device, on one of its measurers."""

    measurer: Measurer

    def candidate(self, configuration: Configuration) -> Candidate:
        """Builds it. Raises Failure."""

    def call(self, method: str, configuration: Configuration) -> Any:
        """Builds the configuration, and gives it to that method of the worker. Raises Failure."""


class Arguments(Protocol):
    """A workload's data: generated host arrays, device memory that the caller shares, or a program's own.

    A worker may be replaced at any time, so every method gives the data to a worker that lacks it.
    tests/test_seams.py holds every implementation to the same contract.
    """

    room: int = sys.maxsize
    """How many workloads of this size the memory holds at once."""
    warnings: tuple[str, ...] = ()
    """What a check on this data cannot see."""
    has_only_timed_data: bool = False

    def prepare(self) -> None:
        """The workload's turn is near."""
        return

    def put_aside(self) -> None:
        """Its turn is over."""
        return

    def load(self, runner: Runner, configuration: Configuration | None = None) -> None:
        """Has the worker hold the data, for timing this configuration or any."""

    @contextmanager
    def checking(self, runner: Runner, configuration: Configuration, thorough: bool) -> Iterator[None]:
        """Surrounds checked launches. `thorough` ones are a finalist's, and may get more data."""
        self.load(runner, configuration)
        yield

    def observed(self, runner: Runner, found: Sequence[Found]) -> list[Observed]:
        """What those launches left, for the oracle. `found` is what the worker has sent back."""
        return []

    def lighten(self) -> None:
        """From now on it has only the timed data if the rest is slow to make, and else all of it."""
        return

    def shapes_within(self, larger: "Arguments") -> dict[str, tuple[int, ...]]:
        """Its arrays' shapes, if the start of the other's is as good to time on, and quicker to get."""
        return {}

    def implausible(self, time_ms: float) -> tuple[str, ...]:
        """Says so if no device could get through this data in that time."""
        return ()
