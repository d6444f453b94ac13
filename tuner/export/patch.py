"""`export --format patch`: a program's winner as a diff of its constants."""

import difflib
import io
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.export.entry import TableEntry
from tuner.problem.spec.kernel import Kernel
from tuner.records.values import show_all
from tuner.system.errors import InputError

log = logging.getLogger(__name__)


def require_constants(kernel: Kernel | None) -> None:
    if not (kernel and kernel.command and kernel.command.constants):
        raise InputError("a patch changes a program's constants, so it needs a spec with command.constants")


def patch_files(kernel: Kernel, entries: Sequence[TableEntry]) -> dict[str, bytes]:
    """The entries have one configuration between them."""
    assert kernel.command and kernel.command.constants
    constants = kernel.command.constants
    params = entries[0].chosen.params
    edited = constants.edited(params)
    folder = kernel.document.folder
    name = kernel.name
    lines = [f"The winner of `tuner optimize` for {name}: {show_all(params)}"]
    if not all(path.is_relative_to(folder) for path in edited):
        folder = kernel.command.root
        lines.append(
            f"Apply it in the folder {os.path.relpath(folder, kernel.document.folder)} above the spec."
        )
    others = {key: value for key, value in params.items() if key not in constants.names}
    if others:
        lines.append(f"The patch cannot hold {show_all(others)}; give that in your commands.")
    if not edited:
        lines.append("The constants are at their best already, so there is nothing to apply.")
    for line in lines[1:]:
        log.warning("%s", line)
    diffs = (
        b"".join(_diff(path.relative_to(folder), constants.texts[path], text))
        for path, text in edited.items()
    )
    return {f"{name}.patch": "\n".join([*lines, "", ""]).encode() + b"".join(diffs)}


def _diff(path: Path, old: bytes, new: bytes) -> Iterator[bytes]:
    """Without a `diff --git` line, which would make git take the paths from the top of the repository."""
    name = bytes(path) + b"\t" * (" " in str(path))
    old_lines = io.BytesIO(old).readlines()
    new_lines = io.BytesIO(new).readlines()
    for line in difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines, b"a/" + name, b"b/" + name):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
