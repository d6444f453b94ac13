"""The measuring worker of a whole program. Every run is timed, and checked as far as it goes."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

from tuner.backends.base import Backend
from tuner.backends.command.running import ProgramRunner
from tuner.backends.command.watched import Watched
from tuner.backends.runtime import Launcher, Timer
from tuner.checking.copied_back import RightResults, require_right
from tuner.measure.inspector import HOUSEKEEPING_S, Evidence
from tuner.measure.worker import Baseline, Instructions, Report, TimingWorker
from tuner.records.build import Build
from tuner.records.candidate import Candidate, ProgramCandidate
from tuner.records.hardware import Hardware
from tuner.records.measurement import Failure


@dataclass(frozen=True)
class Expected:
    """What the default has shown of a watched run."""

    right: Sequence[RightResults] = ()
    enough_bytes: int = 0
    """If not 0, a run that is made for its time is ended once it has copied back so many."""


@dataclass(frozen=True)
class Recording:
    """One run of the default."""

    watched: Watched
    seconds: float
    spare_s: float
    """How much sooner it could have been ended, with all its results and no harm."""


class ProgramInspector:
    """Compares each watched run with the default's."""

    has_arrays = False

    def __init__(self, runner: ProgramRunner, expected: Expected) -> None:
        self._runner = runner
        self._expected = expected

    @contextmanager
    def bound(self, candidate: Candidate, *, whole: bool = False) -> Iterator[Launcher]:
        """The launcher returns the time in ms."""
        assert isinstance(candidate, ProgramCandidate)
        if candidate.run.kernels is None:
            with self._runner.unpacked(candidate) as program:
                yield program.time_ms
        else:
            yield partial(self._kernels_ms, candidate, candidate.run.kernels, whole)

    def _kernels_ms(self, candidate: ProgramCandidate, kernels: str, whole: bool) -> float:
        enough_bytes = self._expected.enough_bytes
        watched, time_ms = self._watch(candidate, kernels, 0 if whole else enough_bytes)
        if whole and enough_bytes and not watched.done_at:
            timed, _ = self._watch(candidate, kernels, enough_bytes)
            if timed.launch_count(kernels) != watched.launch_count(kernels):
                raise Failure("launch_error", "unlike the default, it launches kernels after its last copy")
        return time_ms

    def _watch(self, candidate: ProgramCandidate, kernels: str, enough_bytes: int) -> tuple[Watched, float]:
        """In a new copy each time, so that no run finds what another has left."""
        with (
            self._runner.unpacked(candidate) as program,
            tempfile.TemporaryDirectory(dir=self._runner.scratch) as folder,
        ):
            watched = program.watch(Path(folder), enough_bytes)
            time_ms = watched.time_ms(kernels)  # That no kernel ran is the better reason.
            if self._expected.right:
                require_right(watched.results, self._expected.right)
        return watched, time_ms

    def before_timing(self, launch: Launcher, evidence: Evidence) -> None:
        return

    def after_timing(self, launch: Launcher, evidence: Evidence) -> None:
        return


class ProgramWorker(TimingWorker):
    """A `Measurer` calls it in its worker process."""

    _inspector: ProgramInspector

    def open(self, backend: Backend, gpu: int | None, hardware: Hardware, helpers: Build | None) -> None:
        self._take(hardware)
        self._runner = ProgramRunner(gpu, self._scratch)
        self._monitor = None
        self._started = time.monotonic()
        if gpu is not None:
            from tuner.backends.gpu.monitor import Monitor

            self._monitor = Monitor(hardware.uuid)

    def load(self, held: Sequence[Expected]) -> None:
        (expected,) = held
        self._inspector = ProgramInspector(self._runner, expected)

    def measure(self, candidate: Candidate, instructions: Instructions) -> Report:
        self._started = time.monotonic()
        return super().measure(candidate, instructions)

    def record(
        self, candidate: ProgramCandidate, shared: Path, enough_bytes: int, timeout_s: float
    ) -> Recording:
        folder = Path(tempfile.mkdtemp(dir=shared))
        with self._runner.unpacked(candidate) as program:
            self._deadline.allow(timeout_s)
            started = time.time()
            watched = program.watch(folder, enough_bytes)
            ended = time.time()
            self._deadline.allow(HOUSEKEEPING_S)
        watched.time_ms(candidate.run.kernels or "")
        spare_s = ended - watched.done_at if watched.done_at and program.keeps_to_its_copy(folder) else 0
        return Recording(watched, ended - started, spare_s)

    def check(self, candidate: Candidate, instructions: Instructions) -> Report:
        """One run to its end."""
        with self._inspector.bound(candidate, whole=True) as launch:
            self._sample(cast(Timer, launch), instructions)
        return Report()

    check_all = vet = check

    def files_used(self) -> tuple[dict[str, str], set[str]]:
        """What its runs have read, and what they have written."""
        return self._runner.reads, self._runner.written

    def _contestant(self, contestant: Candidate | Baseline) -> AbstractContextManager[Launcher]:
        assert isinstance(contestant, Candidate)
        self._started = time.monotonic()
        return self._inspector.bound(contestant)

    def _timer(
        self, launch: Launcher, batch: int, instructions: Instructions, baseline: Any = None
    ) -> AbstractContextManager[Timer]:
        """A sample is one run."""
        return nullcontext(partial(self._sample, cast(Timer, launch), instructions))

    def _prepares_each_run(self, instructions: Instructions) -> bool:
        return False

    def _disturbances(self) -> tuple[str, ...]:
        inputs = (
            f"{name} counts as an input (outputs belong in {{build_dir}}), but changed"
            for name in sorted(self._runner.changed_inputs)
        )
        return (*inputs, *(self._monitor.since(self._started) if self._monitor else ()))
