"""Runs a built program once, and finds its time and what it has read."""

import math
import os
import re
import tempfile
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from tuner.backends.command.building import WritesOutside, words_in_copy
from tuner.backends.command.copying import copy_root
from tuner.backends.command.execute import CannotStart, Execution, execute, plain_text
from tuner.backends.command.files import Stamp, stamp
from tuner.backends.command.place import Place, new_place
from tuner.backends.command.reads import name_of, reads_of
from tuner.backends.command.trace import Accesses, Tracer
from tuner.backends.command.watched import Watched, read_watched, watching
from tuner.records.candidate import ProgramCandidate
from tuner.records.command import BUILD_DIR, Run
from tuner.records.measurement import Failure
from tuner.system.errors import InputError, MachineError
from tuner.system.files import lack_of_room
from tuner.system.process import describe_exit

_LOG_CHARACTERS = 2000
_NO_FILE_OF_THE_USERS = re.compile(r"/(?:dev/(?!shm/)|proc/|sys/)|.*/__pycache__(?:/|$)")
_NO_ROOM = re.compile("No space left on device|Disk quota exceeded")


class ProgramRunner:
    """Runs the programs of one worker, and remembers the files that they have used."""

    def __init__(self, gpu: int | None, scratch: Path) -> None:
        self.scratch = scratch
        self.environment: dict[str, str] = {}
        if gpu:  # With GPU 0 it sees them all, as it does by itself.
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            self.environment["CUDA_VISIBLE_DEVICES"] = visible.split(",")[gpu] if visible else str(gpu)
        self.reads: dict[str, str] = {}
        self.written: set[str] = set()
        """Both are by the names of reads.py."""
        self.changed_inputs: set[str] = set()
        self._stamps: dict[Path, Stamp] = {}

    @contextmanager
    def unpacked(self, candidate: ProgramCandidate) -> Iterator["UnpackedProgram"]:
        run = candidate.run
        with new_place(self.scratch) as place:
            try:
                if run.in_copy:
                    copy_root(run.root, place)
                made = place.unpack(candidate.build.image)
            except OSError as error:
                raise MachineError(f"cannot write in {self.scratch.parent}: {error.strerror}") from error
            yield UnpackedProgram(self, run, place, place.originals_of(made), candidate.build.reads)

    @contextmanager
    def minding_inputs(self, run: Run) -> Iterator[None]:
        self._stamps = {path: stamp(path) for path in run.inputs} | self._stamps
        yield
        self.changed_inputs.update(path.name for path in run.inputs if stamp(path) != self._stamps[path])


class UnpackedProgram:
    """One configuration, ready to be run again and again. `made` are the files that its build has changed."""

    def __init__(
        self, runner: ProgramRunner, run: Run, place: Place, made: set[Path], read_by_build: Mapping[str, str]
    ) -> None:
        self._runner = runner
        self._run = run
        self._place = place
        self._made = made
        self._read_by_build = read_by_build
        self.accesses = Accesses()
        """Of the last run."""

    def time_ms(self) -> float:
        """As the program prints it, or its wall time. Raises Failure."""
        return _judged(self._run, self._execute({}))

    def watch(self, folder: Path, enough_bytes: int = 0) -> Watched:
        """Records it into that empty folder, to its end or until it has copied enough. Raises Failure."""
        scratch = self._runner.scratch
        with tempfile.TemporaryDirectory(dir=scratch, ignore_cleanup_errors=True) as temporary:
            variables = {**watching(folder, scratch, enough_bytes), "TMPDIR": temporary}
            execution = self._execute(variables, is_whole=not enough_bytes)
        try:
            _judged(self._run, execution)
        except Failure as failure:
            log = "\n".join(filter(None, [failure.log, _kernels_fault(folder)]))
            raise Failure(failure.status, failure.reason, log=log) from None
        return read_watched(folder)

    def keeps_to_its_copy(self, watched_in: Path) -> bool:
        """Whether the last run has changed nothing that outlasts it, so that ending it early does no harm."""
        drivers_cache = Path(os.environ.get("CUDA_CACHE_PATH") or Path.home() / ".nv")
        harmless = (self._run.root, watched_in, drivers_cache)
        return self._run.in_copy and all(
            _NO_FILE_OF_THE_USERS.match(str(path)) or any(map(path.is_relative_to, harmless))
            for path in self.accesses.written | self.accesses.changed
        )

    def _execute(self, environment: Mapping[str, str], *, is_whole: bool = True) -> Execution:
        run = self._run
        runner = self._runner
        place = self._place
        tracer = Tracer(runner.scratch, place, run.root if run.in_copy else None)
        words = words_in_copy(run.words, run.root, place) if run.in_copy else run.words
        folder = place.copy_of(run.folder) if run.in_copy else run.folder
        variables = {**runner.environment, **tracer.environment, **environment}
        try:
            with runner.minding_inputs(run):
                execution = execute(words, folder, place, variables, run.time_pattern)
        except CannotStart as error:
            if BUILD_DIR in run.words[0]:
                raise Failure("launch_error", str(error)) from None
            raise InputError(f"command.run: {error} (it runs in {run.folder})") from None
        self.accesses = tracer.accesses()
        self._note_reads()
        if execution.status:
            self._require_own_fault(execution)
        else:
            self._require_own_files()
            if is_whole:
                self._require_edits_read()
        return execution

    def _note_reads(self) -> None:
        run = self._run
        runner = self._runner
        reads = reads_of(self.accesses, run.words, run.spec, run.root, self._made, is_build=False)
        runner.reads = reads | runner.reads
        runner.written.update(name_of(path, run.folder) for path in self.accesses.written)

    def _require_own_fault(self, execution: Execution) -> None:
        if self.accesses.denied:
            raise WritesOutside(self.accesses.denied[0], self._run.root)
        full = lack_of_room(self._runner.scratch) or _NO_ROOM.search(execution.output)
        if full:
            raise MachineError("the program failed on a full disk; make room, and the same command resumes")

    def _require_own_files(self) -> None:
        """Else every configuration would get the time of the user's own build."""
        for path in sorted(self._made & self.accesses.uncopied):
            raise InputError(
                f"the program uses {path} itself, and not the one that was built in the private copy; "
                "start it by a relative path, and do not install it from this folder"
            )

    def _require_edits_read(self) -> None:
        run = self._run
        for path in run.edited if self.accesses.programs else ():
            if path not in self.accesses.read and name_of(path, run.folder) not in self._read_by_build:
                raise Failure(
                    "compile_error",
                    f"neither the build nor the run reads {path.name}; remove any old program first",
                )


def _kernels_fault(folder: Path) -> str:
    try:
        read_watched(folder)
    except Failure as failure:
        return failure.reason if "CUDA error" in failure.reason else ""
    return ""


def _judged(run: Run, outcome: Execution) -> float:
    """Its time in ms. Raises Failure."""
    output = plain_text(outcome.output)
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
