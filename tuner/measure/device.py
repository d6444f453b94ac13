"""The seam between searching and measuring. A real machine and a replayed table both stand behind it."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from tuner.background import finished
from tuner.build.binary import Build
from tuner.errors import MachineError, TunerError
from tuner.measure.measurement import Measurement
from tuner.problem.hardware import Hardware
from tuner.problem.space import Space
from tuner.problem.values import Configuration, Workload

_T = TypeVar("_T")


@dataclass(frozen=True)
class Subject:
    """What a study is about."""

    kernel: str
    workload: Workload
    space: Space
    hardware: Hardware
    toolchain: str
    fingerprint: dict[str, str]
    """Everything that a time depends on, by name. Times with different fingerprints never mix."""
    default: Configuration | None = None
    baseline: str | None = None
    flops: float | None = None
    bytes: float | None = None
    replayed_from: str | None = None
    left_out: int = 0
    """How many legal configurations a replayed table lacks."""
    has_reference: bool = True
    invocation: dict[str, Any] = field(default_factory=dict)
    """The spec and flags that `tuner run` needs to run one of its configurations again."""


class Arena(Protocol):
    """Keeps several contestants loaded, to be timed in turn. Its methods raise Failure."""

    flags: tuple[str, ...]
    """What disturbed the timings; set when the arena closes."""

    def enter(self, contestant: Configuration | None) -> Callable[[], float]:
        """Checks a configuration, or with None the baseline, and returns what takes one sample of it."""


class Device(Protocol):
    """Measures the configurations of one workload."""

    subject: Subject
    jobs: int
    """How many builds it can have under way."""

    def build(self, configuration: Configuration, *, retry: bool = False) -> Future[Build]: ...

    def get_ready(self) -> None:
        """Does slow set-up, while the first builds are under way."""

    def measure(
        self, configuration: Configuration, build: Build, best_ms: float, twins: Mapping[str, Measurement]
    ) -> Measurement:
        """`twins` has earlier measurements by binary. One that matches is copied and not timed again."""

    def launches(self, configuration: Configuration) -> list[dict[str, Any]]:
        """Grid, block and the like, for showing."""

    def arena(self, best_ms: float) -> AbstractContextManager[Arena] | None:
        """None where nothing can be timed again."""


class Site(Protocol):
    """Where a device's work is done."""

    measurers: list[Any]
    """One list for all workloads on the same device model."""
    room: int
    """How many workloads of this size the memory holds at once."""

    def start(self, measurer: Any, work: Callable[[Device], _T]) -> Future[_T]:
        """Calls `work` with the device as it is on that measurer, which must be free."""

    def prepare(self) -> None:
        """The workload's turn is near."""

    def put_aside(self) -> None:
        """Its turn is over."""


@dataclass
class InPlace:
    """The site of a device that answers at once. Without threads, a seed gives the same run each time."""

    device: Device
    measurers: list[Any]
    room: int = 1

    def start(self, measurer: Hashable, work: Callable[[Device], _T]) -> Future[_T]:
        return finished(work(self.device))

    def prepare(self) -> None:
        pass

    def put_aside(self) -> None:
        pass


class MeasurerLost(MachineError):
    """Its node is gone. That says nothing about what it was measuring."""


class NoReference(TunerError):
    """The spec has no reference, and the configuration that should stand in for it fails."""

    def __init__(self, measurement: Measurement) -> None:
        super().__init__(
            f"the spec has no reference, and the default that stands in for it fails ({measurement.status}); "
            "give a `default` that works, or a `reference`"
        )
        self.measurement = measurement
