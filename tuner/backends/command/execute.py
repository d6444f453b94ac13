"""Runs the words of a command, with no shell, and says how it ended."""

import json
import os
import re
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from tuner.backends.command.place import Place
from tuner.records.command import BUILD_DIR
from tuner.system.errors import MachineError
from tuner.system.files import MIB
from tuner.system.process import describe_exit

KEPT_MIB = 4
"""Of the start of the output, and again of its end."""
_LONGEST_MATCH = 1 << 16
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


class CannotStart(Exception):
    """A command's program cannot be started."""


@dataclass(frozen=True)
class Execution:
    """How one run of a command has ended."""

    status: int
    """Negative for a signal."""
    output: str
    """Both streams together."""
    wall_ms: float


def execute(
    words: Sequence[str],
    folder: Path,
    place: Place,
    environment: Mapping[str, str],
    wanted: str | None = None,
) -> Execution:
    """It has no deadline of its own. When the worker that calls this is ended, so is all that it started.

    However long the output is, the last match of the regular expression `wanted` stays in it.
    """
    filled = [word.replace(BUILD_DIR, str(place.build_dir)) for word in words]
    reading, writing = os.pipe()
    keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), str(writing)]
    keeper.append(json.dumps({**environment, "PWD": str(folder)}))
    with os.fdopen(reading, "rb") as report:
        try:
            process = subprocess.Popen(
                [*keeper, *filled],
                cwd=folder,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[writing],
                start_new_session=True,
            )
        except OSError as error:
            raise MachineError(f"cannot start a command in {folder}: {error.strerror}") from error
        finally:
            os.close(writing)
        with process:
            assert process.stdout
            output = place.shown(_shortened(process.stdout, wanted))
            written = report.read()
    if not written:
        raise MachineError(
            f"the process that watches a command ended with {describe_exit(process.returncode)}"
        )
    ending = json.loads(written)
    if "error" in ending:
        raise CannotStart(f"cannot start {words[0].replace(BUILD_DIR, '{build_dir}')}: {ending['error']}")
    return Execution(ending["status"], output, ending["wall_ms"])


def plain_text(output: str) -> str:
    return _COLOUR.sub("", output).replace("\r\n", "\n")


def _shortened(pipe: IO[bytes], wanted: str | None) -> str:
    """Its start and its end, and the last part between them in which `wanted` matches."""

    def next_part() -> str:
        return (pipe.read(MIB) + pipe.readline(_LONGEST_MATCH)).decode(errors="replace")

    parts = iter(next_part, "")
    start = "".join(islice(parts, KEPT_MIB))
    end: deque[str] = deque()
    matching = ""
    for part in parts:
        end.append(part)
        if len(end) > KEPT_MIB:
            both = end.popleft() + end[0][:_LONGEST_MATCH].rpartition("\n")[0]
            if wanted and re.search(wanted, plain_text(both), re.MULTILINE):
                matching = both + "\n"
    return start + matching + "".join(end)
