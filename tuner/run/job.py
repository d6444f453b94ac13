"""One workload during a run: its device, its record, and what of it belongs to today's space."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from tuner.checking.default_results import NoReference
from tuner.records.build import Build, machines_fault
from tuner.records.measurement import Measurement
from tuner.records.values import Configuration, Value, show_all
from tuner.records.verdict import Verdict
from tuner.records.winner import Winner, leaders
from tuner.run.device import Device
from tuner.run.energy import leader_by_energy, with_energy
from tuner.run.options import Options
from tuner.run.results import cause_of
from tuner.run.screening import needless
from tuner.study.record import Record

log = logging.getLogger(__name__)

_CAUSES_SHOWN = 3


@dataclass(frozen=True)
class Progress:
    """Given to the `progress` callback after each measurement."""

    study: str
    done: int
    total: int
    best_ms: float | None
    seconds_left: float
    latest: Measurement
    replayed: bool


class Job:
    """A workload's device and study, and the measurements that count in this run."""

    def __init__(
        self,
        device: Device,
        record: Record,
        options: Options,
        related: Callable[[], list[list[Measurement]]],
    ) -> None:
        self.device = device
        self.record = record
        self.subject = device.subject
        self.related = related
        self.verdict = Verdict()
        self.measured_now = 0
        self.winner: Winner | None = None
        self.abandoned = False
        self.most_finalists = self.subject.most_finalists
        legal = self.subject.space.members(m.params for m in record.measurements)
        self.current = {m.params: m for m in record.measurements if m.params in legal}
        """The study's measurements that today's space has."""

        def is_stale(m: Measurement) -> bool:
            if m.status == "compile_error" and machines_fault(f"{m.reason}\n{m.log}"):
                return True
            return options.validate and not m.validated if m.ok else options.retry_failed

        self.stale = [
            m.params for m in self.current.values() if is_stale(m) and not self.subject.replayed_from
        ]
        self._twins = {m.binary: m for m in record.measurements if m.binary and not is_stale(m)}
        self.best_ms = min((m.cost for m in self.current.values() if not is_stale(m)), default=math.inf)
        self._least_energy = leader_by_energy(self.current.values())
        self._causes: set[str] = set()
        self.dropped: dict[str, Value] = {}
        """The parameters that the search leaves at these values."""

    @property
    def own(self) -> list[Measurement]:
        """Those that count towards the budget."""
        return [measurement for measurement in self.current.values() if not measurement.guest]

    def measure(self, configuration: Configuration, build: Build, device: Device) -> Measurement:
        """Runs in a measurer's thread, and changes nothing."""
        measurement = device.measure(configuration, build, self.best_ms, self._twins)
        if self.subject.objective != "time":
            return with_energy(measurement, self._least_energy, device, self.best_ms)
        return measurement

    def record_result(self, measurement: Measurement, started: datetime, guest: bool) -> Measurement:
        configuration = measurement.params
        twin = self._twins.get(measurement.binary)
        if twin:  # They may have been measured at the same time.
            measurement = replace(twin, params=configuration, compile_ms=measurement.compile_ms)
        earlier = self.current.get(configuration)
        measurement = replace(measurement, guest=earlier.guest if earlier else guest)
        self.measured_now += 1
        self.add(measurement, started)
        return measurement

    def add(self, measurement: Measurement, started: datetime) -> None:
        for key, value in self.device.notes().items():
            earlier = self.record.attributes.get(key)
            self.record.note_if_new(key, earlier | value if isinstance(earlier, dict) else value)
        self.record.add(measurement, started)
        self.current[measurement.params] = measurement
        self.best_ms = min(self.best_ms, measurement.cost)
        if self.subject.objective != "time" and not self.subject.replayed_from:
            self._least_energy = leader_by_energy(self.current.values())
        if measurement.binary:
            self._twins[measurement.binary] = measurement
        if not measurement.ok and not self.subject.replayed_from:
            self._announce(measurement)

    def conclude(self, device: Device) -> None:
        """Has the device judge all valid configurations as a set. Only those that it favours can win."""
        self.verdict = device.conclude([m.params for m in self.current.values() if m.ok])
        for configuration, failure in self.verdict.refused.items():
            self.add(self.current[configuration].failed(failure), datetime.now(UTC))

    @property
    def eligible(self) -> list[Measurement]:
        """Those that may win, if they are valid."""
        passed_over = {*self.verdict.passed_over, *needless(self.subject, self.current)}
        return [m for m in self.current.values() if m.params not in passed_over]

    @property
    def fastest(self) -> list[Measurement]:
        """The finalists, where the objective is time."""
        return leaders(self.eligible, self.most_finalists)

    def finish(self, winner: Winner | None, contest: str) -> None:
        self.winner = winner
        self.record.finish(winner, contest)
        if not self.record.has_kept(contest):
            self.keep()

    def keep(self, also: Sequence[Configuration] = ()) -> None:
        """Has the study keep its kernel's files, and the cubins that an export may need."""
        snapshot = self.subject.snapshot
        if not (self.winner and snapshot):
            return
        wanted = [self.winner.params, *(m.params for m in self.fastest), *also]
        default = self.subject.default
        if default in self.current and self.current[default].ok:  # It may have to serve the other sizes.
            wanted.append(default)
        futures = [self.device.build(c) for c in dict.fromkeys(wanted) if self.subject.hardware.arch]
        builds = [future.result() for future in futures if future.result().image]
        self.record.keep(self.record.attributes["contest"], snapshot, builds)

    def abandon(self, error: NoReference) -> None:
        if self.abandoned:  # Each of its measurers finds out for itself.
            return
        failure = error.measurement
        if failure.params not in self.current and failure.params in self.subject.space:
            self.measured_now += 1
            self.add(failure, datetime.now(UTC))
        else:
            self._announce(failure)
        log.error("%s", error)
        self.abandoned = True
        self.finish(None, "")

    def _announce(self, failure: Measurement) -> None:
        """The first failure of a cause is shown at once: it may be a typo that fails them all."""
        cause = cause_of(failure)
        if cause not in self._causes and len(self._causes) < _CAUSES_SHOWN:
            self._causes.add(cause)
            lines = failure.log.splitlines()[:12]
            detail = lines if any(failure.reason in line for line in lines) else [failure.reason, *lines]
            message = "\n    ".join([f"{failure.status} with {show_all(failure.params)}:", *detail])
            log.warning("%s", message, extra={"cause": cause})
