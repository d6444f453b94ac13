"""What a build or a run has depended on, by name, with a digest of how each thing then was.

A name is a file's path, or says what else it stands for: `the variable CXX`, `the program make`.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path

from tuner.backends.command.trace import Accesses
from tuner.backends.cxx.preprocessor import is_installed
from tuner.system.digest import digest
from tuner.system.files import MIB

VARIABLE = "the variable "
PROGRAM = "the program "
LISTING = "the list of "
SETTINGS = "a compiler's or a library's setting in the environment"

_LARGEST_HASHED = 16 * MIB
"""A larger file is known by its size and its date."""
_OF_THE_SYSTEM = re.compile(
    r"/(?:dev|proc|sys|etc|run|lib\w*|usr/(?:lib\w*|share|include)|var/(?:cache|run|lib/sss))/|.*/lib(?:cuda|nvidia)[.-]"
)
_ALWAYS_ELSEWHERE = re.compile(r".*/\.(?:git|hg)/|.*\.(?:db|sqlite3?)-(?:wal|shm|journal)$")
_SETTING = re.compile(
    r"(?!MAKEFLAGS|MFLAGS)\w*FLAGS|CC|CXX|FC|LD|AR|LDLIBS|NVCC\w*|CUDA(?:CXX|HOSTCXX|ARCHS|_HOME|_PATH)|CPATH"
    r"|\w+_INCLUDE_PATH|(?:LD_)?LIBRARY_PATH|CMAKE_\w+|PKG_CONFIG_PATH|PYTHONPATH|OMP_\w+|TORCH_CUDA_ARCH_LIST"
)
_MENTION = re.compile(
    r"""(?:\$(?:ENV)?[({]?|(?:getenv|environ|environ\.get)\s*[(\[]\s*["']|^\s*ifn?def\s+)([A-Za-z_]\w*)""",
    re.MULTILINE,
)
_CHANGES_BY_ITSELF = re.compile(
    r"_|(?:OLD)?PWD|SHLVL|TMPDIR|PATH|TERM|COLUMNS|LINES|HOSTNAME|DISPLAY|CUDA_VISIBLE_DEVICES|(?:SSH|SLURM|TUNER)_\w+"
)


def reads_of(
    accesses: Accesses,
    words: Sequence[str],
    spec: Path,
    root: Path,
    made: Collection[Path],
    *,
    is_build: bool,
) -> dict[str, str]:
    """`made` are files that a build has made, which are no inputs."""

    def inputs(paths: Iterable[Path]) -> list[Path]:
        own = (path for path in paths if path not in made and path not in accesses.written and path != spec)
        return [path for path in own if counts(path, root)]

    folder = spec.parent
    programs = [path for path in accesses.programs if path not in made and path not in accesses.written]
    files = [
        path for path in inputs(map(_source_of, accesses.read)) if path.is_file() and not is_database(path)
    ]
    names = {SETTINGS, *(name_of(path, folder) for path in files)}
    for path in programs:
        is_on_path = shutil.which(path.name) == str(path)
        names.add(PROGRAM + path.name if is_on_path else name_of(path, folder))
    own = [path for path in files if "site-packages" not in path.parts]
    names.update(VARIABLE + name for name in _mentioned(words, own))
    if is_build:  # A file that it looked for in vain, or a new one that a wildcard would take.
        names.update(name_of(path, folder) for path in inputs(accesses.absent))
        listed = (path for path in own if path.parent in accesses.listed and path.suffix)
        names.update(
            f"{LISTING}{name_of(path.parent, folder)}/*{path.suffix}"
            for path in listed
            if not _has_made(path, made)
        )
    return {name: state_of(name, folder) for name in sorted(names)}


def _has_made(source: Path, made: Collection[Path]) -> bool:
    """Whether the build adds files of its kind to its folder, which the user's own build then would too."""
    return any(path.suffix == source.suffix and path.parent == source.parent for path in made)


def changed(reads: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Those that are otherwise today, with how they are."""
    today = {name: state_of(name, folder) for name in reads}
    return {name: state for name, state in today.items() if state != reads[name]}


def state_of(name: str, folder: Path) -> str:
    """Empty for what does not exist. A variable's value may be a secret, so only its digest is kept."""
    if name == SETTINGS:
        return digest({key: value for key, value in os.environ.items() if _SETTING.fullmatch(key)})[:16]
    if name.startswith(VARIABLE):
        value = os.environ.get(name.removeprefix(VARIABLE))
        return "" if value is None else digest(value)[:16]
    if name.startswith(PROGRAM):
        path = shutil.which(name.removeprefix(PROGRAM))
        return _state_of_file(Path(path)) if path else ""
    if name.startswith(LISTING):
        listed, _, pattern = name.removeprefix(LISTING).rpartition("/")
        return digest(sorted(path.name for path in (folder / listed).glob(pattern)))[:16]
    return _state_of_file(folder / name)


def name_of(path: Path, folder: Path) -> str:
    """From the spec's folder where the two are related, so that a project keeps its studies when it moves."""
    is_related = path.parts[:2] == folder.parts[:2] and not is_library(path, folder)
    return Path(os.path.relpath(path, folder)).as_posix() if is_related else str(path)


def is_library(path: Path, root: Path) -> bool:
    return "site-packages" in path.parts and not path.is_relative_to(root)


def counts(path: Path, root: Path) -> bool:
    """Not what belongs to the system, to a toolkit or to a cache in the home folder."""
    if _ALWAYS_ELSEWHERE.match(str(path)):
        return False
    if path.is_relative_to(root):
        return not _is_in_hidden_home(path) or _is_in_hidden_home(root)
    if _OF_THE_SYSTEM.match(str(path)) or _holds_installed_headers(path.parent):
        return False
    return "site-packages" in path.parts or not _is_in_hidden_home(path)


def is_database(path: Path) -> bool:
    """The tuner's own may lie among a program's files."""
    return starts_with(path, b"SQLite format 3\0")


def starts_with(path: Path, *starts: bytes) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(32).startswith(starts)
    except OSError:
        return False


def _is_in_hidden_home(path: Path) -> bool:
    return str(path).startswith(f"{Path.home()}/.")


_holds_installed_headers = cache(is_installed)


def _source_of(path: Path) -> Path:
    """Python opens only the bytecode of a module that has not changed."""
    if path.parent.name == "__pycache__":
        return path.parent.parent / f"{path.name.partition('.')[0]}.py"
    return path


def _mentioned(words: Sequence[str], files: Iterable[Path]) -> Iterator[str]:
    """The environment variables that the command or its files name."""
    texts = [" ".join(words), *(path.read_text("latin-1") for path in files if path.stat().st_size < MIB)]
    for text in texts:
        if text is texts[0] or "\0" not in text:
            yield from (name for name in _MENTION.findall(text) if not _CHANGES_BY_ITSELF.fullmatch(name))


def _state_of_file(path: Path) -> str:
    try:
        status = path.stat()
        if not path.is_file():
            return ""
        if status.st_size > _LARGEST_HASHED:
            return digest(status.st_size, status.st_mtime_ns)[:16]
        return _hash_of(path, status.st_size, status.st_ctime_ns, status.st_mtime_ns)
    except OSError:
        return ""


@lru_cache(1 << 15)
def _hash_of(path: Path, *stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
