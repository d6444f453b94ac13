"""The seam between searching and measuring. A real machine and a replayed table both stand behind it."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self, TypeVar

from tuner.measure.final_rounds import Rounds
from tuner.problem.subject import Subject
from tuner.records.build import Build
from tuner.records.measurement import Measurement
from tuner.records.objectives import Consumption
from tuner.records.values import Configuration
from tuner.records.verdict import Verdict

_T = TypeVar("_T")


class Device(Protocol):
    """Measures the configurations of one workload."""

    subject: Subject
    jobs: int
    """How many builds it can have under way."""
    measurers: list[Any]
    """One list for all workloads on the same device model."""
    room: int
    """How many workloads of this size the memory holds at once."""

    def start(self, measurer: Any, work: Callable[[Self], _T]) -> Future[_T]:
        """Calls `work` with the device as it is on that measurer, which must be free."""

    def prepare(self) -> None:
        """The workload's turn is near."""

    def put_aside(self) -> None:
        """Its turn is over."""

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]: ...

    def get_ready(self) -> None:
        """Does slow set-up, while the first builds are under way."""

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        """`twins` has earlier measurements by binary. One that matches is copied and not timed again."""

    def consumption(self, configuration: Configuration, best_ms: float) -> Consumption | None:
        """Over one window of the energy counter. None where `measure` has given it. Raises Failure."""

    def conclude(self, valid: Sequence[Configuration]) -> Verdict:
        """Judges the configurations that have passed the search, as a set."""

    def rounds(self, best_ms: float) -> AbstractContextManager[Rounds] | None:
        """None where nothing can be timed again."""

    def vet(self, configuration: Configuration, best_ms: float) -> None:
        """Gives it a finalist's check, unless it has had one. Raises Failure."""

    def warnings(self, time_ms: float) -> tuple[str, ...]:
        """Reasons not to trust a winner with this time."""

    def notes(self) -> dict[str, Any]:
        """Attributes of the study that only measuring has shown."""

    def launches(self, configuration: Configuration) -> list[dict[str, Any]]:
        """Grid, block and the like, for showing."""
