"""The files that a spec's commands name. They go into the fingerprint, and the build's into its key.

What the commands really read is known only once they have run; see reads.py.
"""

import glob
import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from tuner.backends.command.reads import is_database, starts_with
from tuner.backends.cxx.source import read_source
from tuner.problem.spec.command import ANY_NUMBER, ProgramFiles, Spellings
from tuner.records.command import BUILD_DIR
from tuner.system.errors import InputError

MAX_FILES = 20_000

_CXX = {".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl"}
_WRITES = re.compile(r">+|-o|-MF|--?(?:out|output|log)(?:[-_]?(?:file|path))?", re.IGNORECASE)
_SYSTEM = ("/dev/", "/proc/", "/sys/")

Stamp = tuple[int, int] | None


@dataclass(frozen=True)
class CommandFiles(ProgramFiles):
    """The files that a whole program is built from, and that it reads."""

    stamps: dict[Path, Stamp]
    """Of the build's files, as they were read."""

    @cached_property
    def digests(self) -> dict[str, str]:
        return self.for_build | self.for_run

    def require_unchanged(self) -> None:
        for path, earlier in self.stamps.items():
            if stamp(path) != earlier:
                raise InputError(
                    f"{path} changed during the run; run the command again. If the build writes it, "
                    "make it write into {build_dir} instead"
                )


def stamp(path: Path) -> Stamp:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size


def read_files(spec: Path, build: Spellings, run: Spellings, listed: Sequence[Path]) -> CommandFiles:
    folder = spec.parent
    parts = list(_read_parts(build))
    named = list(_paths(parts, folder))
    sources = [path for path in named if path.is_file()]
    searched = [path for path in named if path.is_dir()]
    sources += _below(listed)
    for path in [*dict.fromkeys(sources)]:
        if path.suffix.lower() in _CXX and path in named:
            own = [place for place in searched if not _is_installed(place, folder)]
            sources += read_source(path, own).files
    inputs = [path for path in _paths(_read_parts(run), folder) if path.is_file()]
    sources = [path for path in sources if path != spec]
    inputs = [path for path in inputs if path != spec]
    stamps = {path: stamp(path) for path in sources}
    for_build = _digests(sources, folder) | _tool(build)
    for_run = _digests(inputs, folder) | _tool(run)
    return CommandFiles(spec, (), {}, for_build, for_run, stamps)


def _read_parts(words: Spellings) -> Iterator[str]:
    """Each word and its pieces, which may name files: `--in=a.bin`, `-Iinc`, `@flags` or a shell's line."""
    follows_output = False
    for spellings in words:
        for word in spellings:
            if not follows_output:
                pieces = re.findall(r""">+|[^\s=,;&|<>'"]+""", word)
                if len(pieces) != 1 and not any(map(_WRITES.fullmatch, pieces)):
                    yield word
                for before, piece in zip(["", *pieces], pieces, strict=False):
                    if not _WRITES.fullmatch(before):
                        yield re.sub(r"^(?:-I|-isystem|@)", "", piece)
        follows_output = any(map(_WRITES.fullmatch, spellings))


def _paths(parts: Iterable[str], folder: Path) -> Iterator[Path]:
    for part in dict.fromkeys(parts):
        if part and BUILD_DIR not in part and not part.startswith(_SYSTEM):
            pattern = glob.escape(part).replace(ANY_NUMBER, "[0-9]*")
            exact = re.escape(part).replace(ANY_NUMBER, r"\d+")
            for name in sorted(glob.glob(pattern, root_dir=folder)):  # noqa: PTH207
                if ANY_NUMBER not in part or re.fullmatch(exact, name):
                    yield Path(os.path.normpath(folder / name))


def _is_installed(path: Path, folder: Path) -> bool:
    """A system's or a toolkit's folder, which has many files and few edits."""
    is_system = path.parts[1:2] in (("usr",), ("opt",), ()) or "site-packages" in path.parts
    return is_system and not path.is_relative_to(folder.parent)


def _below(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and those in the folders, but not what the tuner or Python has put there."""

    def walk(path: Path) -> Iterator[Path]:
        if path.is_file() and not _is_the_tuners(path):
            yield path
        for parent, folders, names in os.walk(path):
            folders[:] = [
                name
                for name in sorted(folders)
                if not name.startswith((".", "__pycache__")) and not Path(parent, name, "pyvenv.cfg").exists()
            ]
            files = (Path(parent, name) for name in sorted(names))
            yield from (file for file in files if file.is_file() and not _is_the_tuners(file))

    found: list[Path] = []
    for path in dict.fromkeys(paths):
        found += islice(walk(path), MAX_FILES + 1)
        if len(found) > MAX_FILES:
            raise InputError(
                f"{path} holds more than the limit of {MAX_FILES:,} files; list those that the program is "
                "built from under command.files"
            )
    return found


def _is_the_tuners(path: Path) -> bool:
    """A database with what belongs to it, or a file of an export."""
    if is_database(Path(re.sub(r"(?:-wal|-shm|-journal|\.locks/[^/]+)$", "", str(path)))):
        return True
    return any(path in _exported_to(folder) for folder in path.parents[:2])


def _exported_to(folder: Path) -> set[Path]:
    manifest = folder / "manifest.json"
    if not starts_with(manifest, b'{\n  "tuner_export"'):
        return set()
    with suppress(ValueError, KeyError):
        listed = json.loads(manifest.read_bytes())
        return {manifest, *(folder / name for name in [*listed["files"], *listed.get("other_files", ())])}
    return {manifest}


def _tool(words: Spellings) -> dict[str, str]:
    """A program from the PATH counts too: another compiler gives other times."""
    names = [name for name in (words[0] if words else ()) if "/" not in name and BUILD_DIR not in name]
    return {f"the program {name}": _digest(Path(path)) for name in names if (path := shutil.which(name))}


def _digests(paths: Iterable[Path], folder: Path) -> dict[str, str]:
    return {Path(os.path.relpath(path, folder)).as_posix(): _digest(path) for path in dict.fromkeys(paths)}


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
