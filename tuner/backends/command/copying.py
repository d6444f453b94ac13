"""A private copy of the user's files, in which a build may write and constants may be changed."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tuner.backends.command.files import MAX_FILES
from tuner.backends.command.place import Place
from tuner.backends.command.reads import is_database, starts_with
from tuner.system.errors import InputError
from tuner.system.files import MIB

_LARGEST_COPIED = 2 * MIB
"""A larger file is linked. trace.c copies it if a command opens it for writing."""
_MOST_NEIGHBOURS = 5000
_OBJECT_CODE = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n")
_NOT_THE_PROJECTS = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")


def is_object_code(path: Path) -> bool:
    return starts_with(path, *_OBJECT_CODE)


def copy_root(root: Path, place: Place) -> None:
    """Copies `root`, and links what lies beside and above it.

    Object code gets a date in 1970, so that Make builds it again: nobody knows what it was built from.
    """
    for folder in reversed(root.parents):
        place.copy_of(folder).mkdir()
        with suppress(PermissionError):
            for neighbour in islice(folder.iterdir(), _MOST_NEIGHBOURS):
                if not root.is_relative_to(neighbour):
                    place.copy_of(neighbour).symlink_to(neighbour)
    moved = moving_into(root, place)
    entries = list(islice(_entries(root, place), MAX_FILES + 1))
    if len(entries) > MAX_FILES:
        raise InputError(
            f"{root} holds more than the limit of {MAX_FILES:,} files, and each build needs a copy of it; "
            "put the spec, or command.root, in a folder that holds only the program"
        )
    for path, is_copied in entries:
        copy = place.copy_of(path)
        if path.is_symlink():
            copy.symlink_to(os.fsdecode(moved(bytes(path.readlink()))))
        elif not is_copied:
            copy.symlink_to(path)
        elif path.is_dir():
            copy.mkdir()
        elif is_object_code(path):
            _copy_file(path, copy, lambda data: data)
            os.utime(copy, (1, 1))
        else:
            _copy_file(path, copy, lambda data: data if b"\0" in data else moved(data))


def moving_into(root: Path, place: Place) -> Callable[[bytes], bytes]:
    """Makes the paths in a text lead into the copy, as those of a configured CMake folder must."""
    pattern = re.compile(rb"(?:(?<![\w./-])|(?<=-[IL]))" + re.escape(bytes(root)) + rb"(?![\w.-])")
    return lambda text: (
        pattern.sub(lambda _: bytes(place.copy_of(root)), text) if bytes(root) in text else text
    )


def copy_place(old: Place, new: Place) -> None:
    """With the files' dates, so that a build there does only what an edit makes necessary."""

    def moved(data: bytes) -> bytes:
        return data.replace(bytes(old.folder), bytes(new.folder))

    for name in old.stamps():
        path = old.folder / name
        if path.is_symlink():
            (new.folder / name).symlink_to(os.fsdecode(moved(bytes(path.readlink()))))
        elif path.is_dir():
            (new.folder / name).mkdir(exist_ok=True)
        elif path.is_file():
            _copy_file(path, new.folder / name, moved)


def _entries(path: Path, place: Place) -> Iterator[tuple[Path, bool]]:
    """`path` and all below it, each with whether it is copied or only linked."""
    yield path, True
    for entry in sorted(path.iterdir()):
        if entry.name == "__pycache__" or place.folder.is_relative_to(entry):
            continue
        if entry.is_symlink() or not os.access(entry, os.R_OK):
            yield entry, False
        elif not entry.is_dir():
            is_small = entry.is_file() and entry.stat().st_size <= _LARGEST_COPIED
            yield entry, (is_small and not is_database(entry)) or (entry.is_file() and is_object_code(entry))
        elif entry.name in (".git", ".hg") or any((entry / mark).exists() for mark in _NOT_THE_PROJECTS):
            yield entry, False
        else:
            yield from _entries(entry, place)


def _copy_file(path: Path, copy: Path, changed: Callable[[bytes], bytes]) -> None:
    with suppress(FileNotFoundError):  # Such as a database's journal.
        status = path.stat()
        copy.write_bytes(changed(path.read_bytes()))
        copy.chmod(status.st_mode & 0o777 | 0o200)
        os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
