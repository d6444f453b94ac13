"""The checks inside a measuring worker: launches on each dataset, and looks at what they left."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from tuner.backends.runtime import Launcher, Narrowing, Runtime
from tuner.checking.comparison import describe, errors_of, is_right
from tuner.checking.other_answers import other_answer
from tuner.records.buffers import Buffer, Dataset, Errors, Finding
from tuner.records.candidate import Candidate
from tuner.records.measurement import Failure
from tuner.system.process import Deadline

HOUSEKEEPING_S = 300
"""The deadline of everything but a kernel's own run."""
_MOST_RETURNED_BYTES = 256 << 20


@dataclass(frozen=True)
class Found:
    """What a launch left in the arrays that the user's check takes."""

    dataset: int
    arrays: dict[str, np.ndarray]
    key: bytes
    """Stands for both."""
    unsteady: Mapping[str, str] = field(default_factory=dict)
    """How an array differs from what an earlier launch left, where that is all that it was compared with."""


@dataclass
class Evidence:
    """What the checks of one configuration have seen."""

    timeout_s: float
    validate: bool = False
    wanted: tuple[str, ...] | None = None
    """The arrays for the user's check, if there is one."""
    accepted: Collection[bytes] = ()
    """The keys of what that check has passed before."""
    lenient: bool = False
    """Whether only single elements are judged."""
    errors: dict[str, Errors] = field(default_factory=dict)
    """Of each output's first comparison."""
    found: list[Found] = field(default_factory=list)

    @property
    def sizes(self) -> tuple[float | None, float | None]:
        """The largest and the norm-wise error."""
        errors = self.errors.values()
        return max((e.largest for e in errors), default=None), max((e.norm for e in errors), default=None)


class Inspector:
    """Launches a kernel on a workload's datasets, and raises Failure for what it should not have left."""

    def __init__(self, runtime: Runtime, deadline: Deadline, datasets: Sequence[Dataset]) -> None:
        self._runtime = runtime
        self._deadline = deadline
        self.datasets = list(datasets)
        self._for_all = len(datasets)
        """Datasets that are added later are for the finalists."""
        self.buffers = datasets[0].buffers
        self.has_arrays = bool(self.buffers)
        self._in_use: int | None = 0
        self._is_narrowed = False
        self._errors: dict[tuple[int, str, bytes], Errors] = {}
        """Of what the CPU has compared. Many configurations give the very same bytes."""
        runtime.load(self.buffers)

    def buffers_of(self, candidate: Candidate) -> list[Buffer]:
        """The timed data, in the shapes that it takes."""
        return [
            _reshaped(b, candidate.shapes[b.name]) if b.name in candidate.shapes else b for b in self.buffers
        ]

    @contextmanager
    def bound(self, candidate: Candidate) -> Iterator[Launcher]:
        reshaped = [buffer for buffer in self.buffers_of(candidate) if buffer.name in candidate.shapes]
        with self._runtime.reshaped(reshaped), self._runtime.bind(candidate) as launch:
            yield launch

    @contextmanager
    def narrowed(self, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[None]:
        runtime = self._runtime
        assert isinstance(runtime, Narrowing)
        self.use(0)
        whole = self.buffers
        self.buffers = [replace(b, shape=shapes.get(b.name, b.shape), expected=None) for b in whole]
        self._is_narrowed = True
        try:
            with runtime.narrowed(self.buffers):
                yield
        finally:
            self.buffers = whole
            self._is_narrowed = False

    def use(self, number: int) -> None:
        if number != self._in_use:
            self._deadline.allow(HOUSEKEEPING_S)
            self._runtime.use(self.datasets[number].buffers)
            self._in_use = number

    def before_timing(self, launch: Launcher, evidence: Evidence) -> None:
        if self._is_narrowed:
            self._deadline.allow(evidence.timeout_s)
            self._runtime.run(launch)
        elif self.has_arrays:
            self.run(launch, 0, evidence)

    def after_timing(self, launch: Launcher, evidence: Evidence) -> None:
        """A race, or state kept between launches, may only show by now."""
        if not self.has_arrays:
            return
        validate = evidence.validate
        evidence.validate = False
        self.look(evidence)
        evidence.validate = validate
        other_datasets = range(1, self._for_all)
        for number in other_datasets or [0]:
            self.run(launch, number, evidence, again=True)

    def run_repeatedly(self, launch: Launcher, launches: int, evidence: Evidence) -> None:
        """The data changes with each launch, or a race could read what the last one left, and be right."""
        other_datasets = range(1, len(self.datasets))
        # One dataset at a time, since a GPU holds only one beside the timed one.
        for other in other_datasets or [0]:
            self.run(launch, other, evidence, again=True)
            if other <= 1 or self.datasets[other].is_exact:
                for _ in range(launches // 2):
                    self.run(launch, 0, evidence, again=True)
                    self.run(launch, other, evidence, again=True)

    def run(self, launch: Launcher, number: int, evidence: Evidence, *, again: bool = False) -> None:
        """One checked launch, from poisoned outputs. `again`, it finds the scratch that the last one left."""
        self.use(number)
        try:
            self._deadline.allow(evidence.timeout_s)
            self._runtime.run(launch, keep_scratch=again)
            self.look(evidence)
        except Failure as failure:
            if number and not failure.fatal:  # If the timed data fails too by now, the data is not the cause.
                self.run(launch, 0, evidence, again=True)
            about = self.datasets[number].about
            if again and not about:
                about = "It passed an earlier launch."
            log = "\n".join(filter(None, [failure.log, about]))
            raise Failure(failure.status, failure.reason, failure.fatal, log, failure.errors) from failure

    def look(self, evidence: Evidence) -> None:
        number = self._in_use
        assert number is not None
        self._deadline.allow(HOUSEKEEPING_S)
        dataset = self.datasets[number]
        findings, on_device = self._runtime.inspect()
        for name, finding in findings.items():
            # A write beyond a guard band could have hit anything, so the worker goes too.
            if finding & (Finding.BEFORE | Finding.AFTER):
                side = "past the end" if finding & Finding.AFTER else "before the start"
                raise Failure("wrong_result", f"it writes {side} of {name}", fatal=True)
        for name, finding in findings.items():
            if finding & Finding.INSIDE:
                self._in_use = None
                raise Failure("wrong_result", f"it alters the input {name}: if it should, make that inout")
        for buffer in dataset.buffers:
            if buffer.expected:
                is_suspect = evidence.validate or bool(findings[buffer.name] & Finding.SUSPECT)
                self._compare(number, buffer, on_device.get(buffer.name), is_suspect, evidence)
        if dataset.for_own_check:
            self._collect(number, evidence)

    def _compare(
        self, number: int, buffer: Buffer, errors: Errors | None, is_suspect: bool, evidence: Evidence
    ) -> None:
        """The device's sums can only acquit. The CPU has the last word, and the wording."""
        assert buffer.expected
        expected = replace(buffer.expected, judges_whole=False) if evidence.lenient else buffer.expected
        if is_suspect or (errors and not is_right(errors, expected)):
            key = number, buffer.name, self._runtime.digest(buffer.name)
            if key not in self._errors:
                self._errors[key] = errors_of(self._runtime.read(buffer.name), buffer.expected)
            errors = self._errors[key]
            if not is_right(errors, expected):
                found = self._runtime.read(buffer.name)
                reason, log = describe(buffer.name, found, expected, errors, buffer.poison)
                inputs = [b.initial for b in self.datasets[number].buffers if b.initial is not None]
                reason += other_answer(found, expected.values, inputs) if errors.wrong else ""
                sizes = (errors.largest, errors.norm) if errors.largest else None
                raise Failure("wrong_result", reason, log=log, errors=sizes)
        if errors:
            evidence.errors.setdefault(buffer.name, errors)

    def _collect(self, number: int, evidence: Evidence) -> None:
        """Keeps each different result once, for the user's check."""
        names = evidence.wanted
        if names is None:
            return
        alike = [found for found in evidence.found if found.dataset == number]
        if len(alike) > 1 and sum(a.nbytes for f in alike for a in f.arrays.values()) > _MOST_RETURNED_BYTES:
            return
        key = b"".join([number.to_bytes(2), *map(self._runtime.digest, names)])
        if key not in evidence.accepted and all(key != found.key for found in alike):
            evidence.found.append(Found(number, {n: self._runtime.read(n).copy() for n in names}, key))


def _reshaped(buffer: Buffer, shape: tuple[int, ...]) -> Buffer:
    """It holds poison, zeros or ones."""
    initial = None if buffer.initial is None else np.full(shape, buffer.initial.flat[0], buffer.dtype)
    return replace(buffer, shape=shape, initial=initial)
