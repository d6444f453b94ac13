"""The folder in which one configuration is built or run, and what it holds as bytes.

Programs remember where they were built, in library paths for example. So every such folder has a path of the
same length, which is swapped inside the files without moving a byte.
"""

import io
import os
import shutil
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tuner.records.build import CompileFailure
from tuner.system.errors import MachineError
from tuner.system.files import MIB, under

LIMIT_MIB = 512

_PATH_BYTES = 160
_NOWHERE = b"/tuner-build-dir".ljust(_PATH_BYTES, b"_")

Stamps = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Place:
    """It has a `build_dir`, and may have a private copy of the user's files."""

    folder: Path

    @classmethod
    def below(cls, parent: Path) -> Self:
        room = _PATH_BYTES - len(os.fsencode(parent)) - 1
        if room < 1:
            raise MachineError(f"the path of {parent.parent} is too long; set TMPDIR to a shorter one")
        return cls(parent / ("_" * room))

    @property
    def build_dir(self) -> Path:
        return self.folder / "build"

    @property
    def tree(self) -> Path:
        """Stands for `/`, so that a path such as `../common` leads where it does from the original."""
        return self.folder / "tree"

    def copy_of(self, original: Path) -> Path:
        return under(self.tree, original)

    def original_of(self, path: Path) -> Path | None:
        tree = f"{self.tree}/"
        return Path(str(path)[len(tree) - 1 :]) if str(path).startswith(tree) else None

    def originals_of(self, names: Iterable[str | Path]) -> set[Path]:
        """The user's files that these paths within it stand for."""
        return {path for name in names if (path := self.original_of(self.folder / name))}

    def shown(self, output: str) -> str:
        """With the paths that the user knows."""
        return output.replace(str(self.build_dir), "{build_dir}").replace(str(self.tree), "")

    def stamps(self) -> Stamps:
        """Of all that it holds, by the path within it. They show what a command has written."""
        found: Stamps = {}
        for parent, folders, files in os.walk(self.folder):
            for name in [*folders, *files]:
                path = Path(parent, name)
                status = path.lstat()
                is_folder = name in folders and not path.is_symlink()
                stamp = () if is_folder else (status.st_ino, status.st_size, status.st_mtime_ns)
                found[str(path)[len(str(self.folder)) + 1 :]] = stamp
        return found

    def pack(self, names: Iterable[str], *, runs_in_copy: bool) -> bytes:
        """Without dates and owners, so that builds which come out the same share a measurement."""

        def portable(data: bytes) -> bytes:
            if not runs_in_copy:  # Any number of slashes lead to `/`, and so to the user's own files.
                data = data.replace(bytes(self.tree), b"/" * len(bytes(self.tree)))
            return data.replace(bytes(self.folder), _NOWHERE)

        image = io.BytesIO()
        with tarfile.open(fileobj=image, mode="w") as archive:
            for name in sorted(names):
                path = self.folder / name
                entry = tarfile.TarInfo(name)
                data = b""
                if path.is_symlink():
                    entry.type = tarfile.SYMTYPE
                    entry.linkname = os.fsdecode(portable(bytes(path.readlink())))
                elif path.is_dir():
                    entry.type = tarfile.DIRTYPE
                elif path.is_file():
                    status = path.stat()
                    if image.tell() + status.st_size > LIMIT_MIB * MIB:
                        raise CompileFailure(f"the build leaves more than the limit of {LIMIT_MIB} MiB")
                    data = portable(path.read_bytes())
                    entry.size = len(data)
                    entry.mode = status.st_mode & 0o700
                else:
                    continue
                archive.addfile(entry, io.BytesIO(data))
        return image.getvalue()

    def unpack(self, image: bytes) -> list[Path]:
        """Returns the files that it has written."""
        here = bytes(self.folder)
        written = []
        with tarfile.open(fileobj=io.BytesIO(image)) as archive:
            for entry in archive:
                path = self.folder / entry.name
                if path.is_symlink() or path.is_file():  # It may be a link to a file of the user's.
                    path.unlink()
                if entry.isdir():
                    path.mkdir(exist_ok=True)
                elif entry.issym():
                    path.symlink_to(os.fsdecode(os.fsencode(entry.linkname).replace(_NOWHERE, here)))
                elif file := archive.extractfile(entry):
                    path.write_bytes(file.read().replace(_NOWHERE, here))
                    path.chmod(entry.mode)
                    written.append(path)
        return written


@contextmanager
def new_place(scratch: Path) -> Iterator[Place]:
    """An empty one, which is removed afterwards."""
    parent = Path(tempfile.mkdtemp(dir=scratch)).resolve()
    try:
        place = Place.below(parent)
        place.build_dir.mkdir(parents=True)
        yield place
    finally:
        shutil.rmtree(parent, ignore_errors=True)
