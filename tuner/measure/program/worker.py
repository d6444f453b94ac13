"""The measuring worker of a whole program. Every run is checked, so none is made only for that."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, cast

from tuner.backends.base import Backend
from tuner.backends.command.running import ProgramRunner, UnpackedProgram
from tuner.backends.command.watched import Watched
from tuner.backends.runtime import Launcher, Timer
from tuner.checking.copied_back import RightResults, require_right
from tuner.measure.inspector import HOUSEKEEPING_S, Evidence
from tuner.measure.worker import Baseline, Instructions, Report, TimingWorker
from tuner.records.build import Build
from tuner.records.candidate import Candidate, ProgramCandidate
from tuner.records.hardware import Hardware


class ProgramInspector:
    """Compares each watched run with the default's."""

    has_arrays = False

    def __init__(self, runner: ProgramRunner, right: Sequence[RightResults]) -> None:
        self._runner = runner
        self._right = right

    @contextmanager
    def bound(self, candidate: Candidate) -> Iterator[Launcher]:
        """The launcher returns the time in ms."""
        assert isinstance(candidate, ProgramCandidate)
        kernels = candidate.run.kernels
        with self._runner.unpacked(candidate) as program:
            yield program.time_ms if kernels is None else partial(self._kernels_ms, program, kernels)

    def _kernels_ms(self, program: UnpackedProgram, kernels: str) -> float:
        with tempfile.TemporaryDirectory(dir=self._runner.scratch) as folder:
            watched = program.watch(Path(folder))
            time_ms = watched.time_ms(kernels)
            if self._right:
                require_right(watched.results, self._right)
        return time_ms

    def before_timing(self, launch: Launcher, evidence: Evidence) -> None:
        return

    def after_timing(self, launch: Launcher, evidence: Evidence) -> None:
        return


class ProgramWorker(TimingWorker):
    """A `Measurer` calls it in its worker process."""

    def open(self, backend: Backend, gpu: int | None, hardware: Hardware, helpers: Build | None) -> None:
        self._take(hardware)
        self._runner = ProgramRunner(gpu, self._scratch)
        self._monitor = None
        self._started = time.monotonic()
        if gpu is not None:
            from tuner.backends.gpu.monitor import Monitor

            self._monitor = Monitor(hardware.uuid)

    def load(self, right: Sequence[RightResults]) -> None:
        self._inspector = ProgramInspector(self._runner, right)

    def measure(self, candidate: Candidate, instructions: Instructions) -> Report:
        self._started = time.monotonic()
        return super().measure(candidate, instructions)

    def record_twice(self, candidate: ProgramCandidate, folder: Path, timeout_s: float) -> list[Watched]:
        """Two runs that differ in the clock's second, since programs seed their data with that."""
        runs: list[Watched] = []
        with self._runner.unpacked(candidate) as program:
            for _ in range(2):
                time.sleep(1 - time.time() % 1 if runs else 0)
                self._deadline.allow(timeout_s)
                runs.append(program.watch(Path(tempfile.mkdtemp(dir=folder))))
                runs[-1].time_ms(candidate.run.kernels or "")
        self._deadline.allow(HOUSEKEEPING_S)
        return runs

    def check(self, candidate: Candidate, instructions: Instructions) -> Report:
        with self._inspector.bound(candidate) as launch:
            self._sample(cast(Timer, launch), instructions)
        return Report()

    def check_all(self, candidate: Candidate, instructions: Instructions) -> Report:
        return self.check(candidate, instructions)

    def vet(self, candidate: Candidate, instructions: Instructions) -> Report:
        return Report()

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
