"""Runs a whole program, which checks itself and may time itself. It has no arrays."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from tuner.backends.command.execute import CannotStart, Execution, execute
from tuner.backends.command.files import Stamp, stamp
from tuner.backends.command.image import build_folder, unpack
from tuner.backends.runtime import Launcher, Rotation, Timer
from tuner.records.buffers import Buffer, Errors, Finding
from tuner.records.candidate import Candidate, ProgramCandidate
from tuner.records.command import BUILD_DIR, Run
from tuner.records.hardware import Hardware
from tuner.records.measurement import Failure
from tuner.system.errors import InputError, MachineError
from tuner.system.process import describe_exit

_LOG_CHARACTERS = 2000
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class CommandRuntime:
    """Unpacks a program's build and runs it, in the measuring worker."""

    def __init__(self, gpu: int | None, hardware: Hardware, scratch: Path) -> None:
        self._scratch = scratch
        self._environment = {"TMPDIR": str(scratch)}
        self._stamps: dict[Path, Stamp] = {}
        self._written: set[str] = set()
        self._monitor = None
        self._started = 0.0
        if gpu is not None:
            from tuner.backends.gpu.monitor import Monitor

            self._monitor = Monitor(hardware.uuid)
        if gpu:  # With GPU 0 it sees them all, as it does by itself.
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            self._environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)

    @contextmanager
    def bind(self, candidate: Candidate) -> Iterator[Launcher]:
        assert isinstance(candidate, ProgramCandidate)
        self._started = time.monotonic()
        with build_folder(self._scratch) as folder:
            try:
                unpack(candidate.build.image, folder)
            except OSError as error:
                raise MachineError(f"cannot write in {self._scratch.parent}: {error.strerror}") from error
            yield partial(self._time_ms, candidate.run, folder)

    def run(self, launch: Launcher, *, keep_scratch: bool = False) -> None:
        launch()

    def timer(self, launch: Launcher, batch: int, cold: bool) -> AbstractContextManager[Timer]:
        """A sample is one run, whatever the batch."""
        return nullcontext(cast(Timer, launch))

    def rotating_timer(
        self, launch: Launcher, batch: int, rotation: Rotation
    ) -> AbstractContextManager[Timer]:
        return self.timer(launch, batch, cold=False)

    def disturbances(self) -> tuple[str, ...]:
        return (*sorted(self._written), *(self._monitor.since(self._started) if self._monitor else ()))

    def _time_ms(self, run: Run, build_dir: Path) -> float:
        self._stamps = {path: stamp(path) for path in run.inputs} | self._stamps
        try:
            outcome = execute(run.words, run.folder, build_dir, self._environment)
        except CannotStart as error:
            if BUILD_DIR in run.words[0]:
                raise Failure("launch_error", str(error)) from None
            raise InputError(f"command.run: {error} (it runs in {run.folder})") from None
        for path in run.inputs:
            if stamp(path) != self._stamps[path]:
                self._written.add(
                    f"{path.name} counts as an input (outputs belong in {{build_dir}}), but changed"
                )
        return _judged(run, outcome)

    def load(self, buffers: Sequence[Buffer]) -> None:
        pass

    def use(self, buffers: Sequence[Buffer]) -> None:
        pass

    def reshaped(self, buffers: Sequence[Buffer]) -> AbstractContextManager[None]:
        return nullcontext()

    def baseline_arguments(self) -> dict[str, Any]:
        return {}

    def inspect(self) -> tuple[dict[str, Finding], dict[str, Errors]]:
        return {}, {}

    def read(self, name: str) -> np.ndarray:
        raise KeyError(name)

    def digest(self, name: str) -> bytes:
        raise KeyError(name)


def _judged(run: Run, outcome: Execution) -> float:
    """Its time in ms. Raises Failure."""
    output = _COLOUR.sub("", outcome.output).replace("\r\n", "\n")
    log = output.strip()[-_LOG_CHARACTERS:]
    if outcome.status:
        reason = f"the program ended with {describe_exit(outcome.status)}"
        raise Failure("crash" if outcome.status < 0 else "wrong_result", reason, log=log)
    if run.time_pattern is None:
        return outcome.wall_ms
    last = deque(re.finditer(run.time_pattern, output, re.MULTILINE), maxlen=1)
    if not last:
        raise Failure(
            "launch_error", f"nothing in the program's output matches '{run.time_pattern}'", log=log
        )
    if _is_part_of_a_number(last[0]):
        raise Failure("launch_error", f"'{run.time_pattern}' takes only a part of the number", log=log)
    text = last[0][1] or ""
    try:
        time_ms = float(text.removesuffix(".")) * run.unit_ms
    except ValueError:
        time_ms = math.nan
    if not 0 < time_ms < math.inf:
        raise Failure("launch_error", f"the program's time is '{text:.40}', not a number above 0", log=log)
    return time_ms


def _is_part_of_a_number(match: re.Match[str]) -> bool:
    """The 1.5 of 1.5e+03 would look very fast. A comma that the pattern itself names is a separator."""
    start, end = match.span(1)
    before = match.string[max(start - 3, 0) : start]
    after = match.string[end : end + 3]
    goes_back = r"\d(?:[eE][+-]?|[.,])?\Z" if start == match.start() else r"\d(?:[eE][+-]?|\.)?\Z"
    goes_on = r"(?:[eE][+-]?|[.,])?\d" if end == match.end() else r"(?:[eE][+-]?|\.)?\d"
    return start >= 0 and bool(re.search(goes_back, before) or re.match(goes_on, after))
