"""Builds one configuration of a whole program, so that no file of the user's or of another build changes."""

import os
import pickle
import shutil
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from tuner.backends.command.copying import copy_place, copy_root, is_object_code, moving_into
from tuner.backends.command.execute import CannotStart, execute
from tuner.backends.command.place import Place, new_place
from tuner.backends.command.reads import counts, name_of, reads_of, starts_with
from tuner.backends.command.trace import Accesses, Tracer
from tuner.records.build import Build, CompileFailure
from tuner.records.command import CommandProgram
from tuner.system.digest import digest
from tuner.system.errors import InputError, MachineError
from tuner.system.files import lack_of_room
from tuner.system.process import describe_exit

_RELOCATABLE = b"\x7fELF\x02\x01\x01" + bytes(9) + b"\x01\x00"
"""How an object file starts. No run needs one."""


@dataclass(frozen=True)
class Outcome:
    """What the build command has done in one place."""

    accesses: Accesses = field(default_factory=Accesses)
    made: frozenset[str] = frozenset()
    """By their paths within the place."""
    reads: Mapping[str, str] = field(default_factory=dict)
    failure: Build | None = None


def build_program(program: CommandProgram, scratch: Path) -> Build:
    """A program's flags are the words of its build command."""
    if program.edits is not None:
        return _with_constants(program, scratch)
    needs_copy = program.shared / "needs a copy"
    if not needs_copy.exists():
        with new_place(scratch) as place:
            outcome = run_build(program, place, scratch, in_copy=False)
            used = [path for path in outcome.accesses.read if path.is_relative_to(program.root)]
            if not (outcome.accesses.denied or any(map(is_object_code, used))):
                return _packed(program, place, outcome)
        needs_copy.touch()  # It leaves objects beside its sources, or finds some there.
    return _from_nothing(program, scratch)


def _with_constants(program: CommandProgram, scratch: Path) -> Build:
    """Starts from the build of the unchanged files, and has the command make what the edits outdate."""
    assert program.edits is not None
    if not program.flags:
        return _from_nothing(program, scratch)
    base, unchanged = _unchanged_build(program, scratch)
    if not program.edits:
        return _packed(program, base, unchanged)
    if unchanged.failure:
        return _from_nothing(program, scratch)
    # A Makefile seldom names all headers, so the sources that include an edited file are touched too.
    outdated = {path: unchanged.accesses.sources_of[path] for path, _ in program.edits}
    with new_place(scratch) as place:
        copy_place(base, place)
        _edit(program, place, set().union(*outdated.values()))
        outcome = run_build(program, place, scratch, in_copy=True, earlier=unchanged)
        is_whole = all(sources <= outcome.accesses.sources_of[path] for path, sources in outdated.items())
        # Some Makefiles work only from nothing, as one that links `$?` does. So a failure here proves little.
        if is_whole and not outcome.failure:
            return _packed(program, place, outcome)
    return _from_nothing(program, scratch)


def _unchanged_build(program: CommandProgram, scratch: Path) -> tuple[Place, Outcome]:
    """The first worker to ask makes it, while the others wait."""
    parent = program.shared / digest(program.flags)[:8]
    place = Place.below(parent)
    noted = parent.with_suffix(".outcome")
    with FileLock(parent.with_suffix(".lock")):
        if noted.exists():
            return place, pickle.loads(noted.read_bytes())
        shutil.rmtree(parent, ignore_errors=True)
        place.build_dir.mkdir(parents=True)
        copy_root(program.root, place)
        outcome = run_build(program, place, scratch, in_copy=True)
        if not outcome.failure or outcome.failure.repeatable:
            (parent / "outcome").write_bytes(pickle.dumps(outcome))
            (parent / "outcome").replace(noted)
    return place, outcome


def _from_nothing(program: CommandProgram, scratch: Path) -> Build:
    with new_place(scratch) as place:
        copy_root(program.root, place)
        _edit(program, place, ())
        return _packed(program, place, run_build(program, place, scratch, in_copy=True))


def _edit(program: CommandProgram, place: Place, touched: Collection[Path]) -> None:
    moved = moving_into(program.root, place)
    for path, text in program.edits or ():
        copy = place.copy_of(path)
        mode = copy.stat().st_mode
        copy.unlink()  # It may be a link.
        copy.write_bytes(moved(text))
        copy.chmod(mode)
    now = time.time_ns()
    for path in [*touched, *dict(program.edits or ())]:
        if place.copy_of(path).resolve().is_relative_to(place.folder) and place.copy_of(path).exists():
            os.utime(place.copy_of(path), ns=(now, now))


def run_build(
    program: CommandProgram, place: Place, scratch: Path, *, in_copy: bool, earlier: Outcome | None = None
) -> Outcome:
    """`earlier` is the build that the place holds already."""
    if not program.flags:
        return Outcome()
    earlier = earlier or Outcome()
    folder = program.path.parent
    words = words_in_copy(program.flags, program.root, place) if in_copy else program.flags
    tracer = Tracer(scratch, place, program.root)
    before = place.stamps()
    started_ns = time.time_ns()
    try:
        execution = execute(words, place.copy_of(folder) if in_copy else folder, place, tracer.environment)
    except CannotStart as error:
        raise MachineError(f"command.build: {error} (it runs in {folder})") from None
    accesses = tracer.accesses()
    made = earlier.made | {name for name, stamp in place.stamps().items() if before.get(name) != stamp}
    originals = place.originals_of(made)
    reads = reads_of(accesses, program.flags, program.path, program.root, originals, is_build=True)
    _require_undisturbed(program, accesses, reads, started_ns)
    failure = None
    if execution.status:
        if in_copy and accesses.denied:
            raise WritesOutside(accesses.denied[0], program.root)
        ending = f"{Path(program.flags[0]).name} ended with {describe_exit(execution.status)}"
        log = "\n".join(filter(None, [execution.output, lack_of_room(scratch), ending]))
        # A shell gives 126 or 127 for a program that it cannot start, and more for one that was killed.
        failure = CompileFailure(log, repeatable=0 < execution.status < 126).as_build()
    return Outcome(accesses, made, {**reads, **earlier.reads}, failure)


def words_in_copy(words: Collection[str], root: Path, place: Place) -> tuple[str, ...]:
    moved = moving_into(root, place)
    return tuple(os.fsdecode(moved(os.fsencode(word))) for word in words)


class WritesOutside(InputError):
    """A command needs to write where only the user's own files are."""

    def __init__(self, path: Path, root: Path) -> None:
        super().__init__(path, root)
        self.path = path
        self.root = root

    def __str__(self) -> str:
        if self.path.is_relative_to(self.root):
            return f"the command writes {self.path} by its whole path, and not in its private copy"
        return (
            f"the command writes {self.path}, which is outside the private copy of {self.root}; "
            "set command.root to a folder that holds both"
        )


def _require_undisturbed(
    program: CommandProgram, accesses: Accesses, reads: Collection[str], started_ns: int
) -> None:
    """Builds run side by side, so a file that one writes and then reads could be another's."""
    for path in accesses.written & accesses.uncopied:
        if counts(path, program.root) and path.is_file():
            raise WritesOutside(path, program.root)
    for path in accesses.read:
        is_input = name_of(path, program.path.parent) in reads
        if is_input and path.exists() and started_ns <= path.stat().st_mtime_ns <= time.time_ns():
            raise InputError(f"{path} changed during the run; run the command again")


def _packed(program: CommandProgram, place: Place, outcome: Outcome) -> Build:
    """A build system's chatter is left out: it would bury the output of a failed run."""
    if outcome.failure:
        return replace(outcome.failure, reads=outcome.reads)
    names = [name for name in outcome.made if Path(name).parts[0] == place.build_dir.name]
    if program.edits is not None:
        names += [
            name for name in outcome.made - {*names} if not starts_with(place.folder / name, _RELOCATABLE)
        ]
        names += [str(place.copy_of(path).relative_to(place.folder)) for path, _ in program.edits]
    return Build(place.pack(set(names), runs_in_copy=program.edits is not None), reads=outcome.reads)
