"""Builds and runs a program once, in a private copy, and watches it."""

import logging
import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.backends.command.building import WritesOutside, run_build
from tuner.backends.command.copying import copy_root
from tuner.backends.command.place import new_place
from tuner.backends.command.reads import counts
from tuner.backends.command.running import ProgramRunner, UnpackedProgram
from tuner.measure.gpu_lock import reserved
from tuner.measure.machine import describe_gpu
from tuner.measure.program.device import require_watching
from tuner.records.command import CommandProgram, Run
from tuner.records.measurement import Failure
from tuner.system.background import in_background
from tuner.system.errors import TunerError

log = logging.getLogger(__name__)

_LINES_SHOWN = 20


@dataclass(frozen=True)
class Observation:
    """What one run has shown."""

    root: Path
    """The folder that holds all that the commands write."""
    files: list[Path]
    """The project's files that the build or the run has read."""
    time_ns: Counter[str]
    launches: dict[str, int]
    """Both are by kernel."""
    copied_bytes: int


def observe(spec: Path, build: Sequence[str], run: Sequence[str]) -> Observation:
    """The commands start in the folder of `spec`. Where they write beside it, a folder above is copied."""
    require_watching(on_gpu=True)
    root = spec.parent
    while True:
        try:
            with tempfile.TemporaryDirectory(prefix="tuner-") as scratch:
                return _observe(spec, root, tuple(build), tuple(run), Path(scratch))
        except WritesOutside as outside:
            wider = Path(os.path.commonpath([root, outside.path]))
            if wider in (root, wider.parent):
                raise
            root = wider


def _observe(
    spec: Path, root: Path, build: tuple[str, ...], run: tuple[str, ...], scratch: Path
) -> Observation:
    describing = in_background(lambda: describe_gpu(0))
    program = CommandProgram("command", spec, b"", (), build, (), (), "", root=root, shared=scratch, edits=())
    with new_place(scratch) as place:
        log.info("building in a private copy of %s", root)
        copy_root(root, place)
        built = run_build(program, place, scratch, in_copy=True)
        if built.failure:
            raise TunerError(f"the build fails:\n{_end_of(built.failure.log)}")
        made = place.originals_of(built.made)
        unpacked = UnpackedProgram(
            ProgramRunner(None, scratch), Run(run, spec, root, in_copy=True), place, made, {}
        )
        log.info("running it")
        try:
            with reserved(describing.result(), "GPU 0"):
                watched = unpacked.watch(Path(tempfile.mkdtemp(dir=scratch)))
        except Failure as failure:
            raise TunerError(f"{failure.reason}\n{_end_of(failure.log)}".strip()) from None
    if not watched.launches:
        raise TunerError("the program ran no CUDA kernel, so there is nothing to watch; see docs/programs.md")
    read = (built.accesses.read | unpacked.accesses.read) - made
    return Observation(
        root,
        sorted(
            path
            for path in read
            if counts(path, root) and "site-packages" not in path.parts and path.is_file()
        ),
        watched.shares(),
        {name: len(rows) for name, rows in watched.matching("").items()},
        watched.copied_bytes,
    )


def _end_of(output: str) -> str:
    return "\n".join(output.strip().splitlines()[-_LINES_SHOWN:])
