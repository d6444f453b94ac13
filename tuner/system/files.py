"""Reads the files that users write, with a size limit and errors that name the file."""

import gzip
import shutil
import zlib
from pathlib import Path

from tuner.system.errors import InputError

MIB = 1 << 20


def read_bytes(path: Path, limit_mib: int) -> bytes:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(limit_mib * MIB + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}") from error
    if len(data) > limit_mib * MIB:
        raise InputError(f"{path}: larger than the limit of {limit_mib} MiB")
    return data


def read_text(path: Path, limit_mib: int) -> str:
    data = read_bytes(path, limit_mib)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from error


def under(root: Path, path: Path) -> Path:
    """Where a copy of another machine's file lies, by its whole path."""
    return root / path.relative_to(path.anchor)


def lack_of_room(scratch: Path) -> str:
    """Says so if its disk is full. A tool that fails there may blame a file that was cut off."""
    if shutil.disk_usage(scratch).free >= 16 * MIB:
        return ""
    return f"{scratch.parent}: No space left on device; set TMPDIR to a folder with room"
