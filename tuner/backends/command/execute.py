"""Runs the words of a command, with no shell, and says how it ended."""

import json
import os
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from tuner.records.command import BUILD_DIR
from tuner.system.errors import MachineError
from tuner.system.files import MIB
from tuner.system.process import describe_exit

KEPT_MIB = 4
"""Of the start of the output, and again of its end."""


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


def execute(words: Sequence[str], folder: Path, build_dir: Path, environment: Mapping[str, str]) -> Execution:
    """It has no deadline of its own. When the worker that calls this is ended, so is all that it started."""
    filled = [word.replace(BUILD_DIR, str(build_dir)) for word in words]
    reading, writing = os.pipe()
    keeper = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py")), str(writing)]
    with os.fdopen(reading, "rb") as report:
        try:
            process = subprocess.Popen(
                [*keeper, *filled],
                cwd=folder,
                env={**os.environ, **environment},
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
            output = (
                _both_ends(process.stdout).decode(errors="replace").replace(str(build_dir), "{build_dir}")
            )
            written = report.read()
    if not written:
        raise MachineError(
            f"the process that watches a command ended with {describe_exit(process.returncode)}"
        )
    ending = json.loads(written)
    if "error" in ending:
        raise CannotStart(f"cannot start {words[0].replace(BUILD_DIR, '{build_dir}')}: {ending['error']}")
    return Execution(ending["status"], output, ending["wall_ms"])


def _both_ends(pipe: IO[bytes]) -> bytes:
    start = pipe.read(KEPT_MIB * MIB)
    end = deque[bytes](maxlen=KEPT_MIB + 1)
    end.extend(iter(lambda: pipe.read(MIB), b""))
    return start + b"".join(end)
