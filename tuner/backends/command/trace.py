"""Which files a command really uses, as trace.c notes them in each of its processes."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from tuner.backends.command.libraries import library
from tuner.backends.command.place import Place
from tuner.backends.cxx.toolchains import find_host_compiler

_LIBRARY = re.compile(r"\.so(\.[\d.]+)?$")


@dataclass
class Accesses:
    """What one command did with files. A file of a private copy has the path of its original."""

    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)
    changed: set[Path] = field(default_factory=set)
    """What it removed, and the folders that it made."""
    absent: set[Path] = field(default_factory=set)
    listed: set[Path] = field(default_factory=set)
    programs: set[Path] = field(default_factory=set)
    denied: list[Path] = field(default_factory=list)
    uncopied: set[Path] = field(default_factory=set)
    """What it used by its own path, and not through the copy."""
    sources_of: dict[Path, set[Path]] = field(default_factory=lambda: defaultdict(set))
    """For each file of a copy, the first file of each process that read it: for a compiler, its source."""


class Tracer:
    """Gives a command the environment that traces it, and then reads the trace.

    Nothing below `protected` can be written. Without a C compiler nothing is traced.
    """

    def __init__(self, scratch: Path, place: Place, protected: Path | None) -> None:
        self._scratch = scratch.resolve()
        self._place = place
        self._log = self._scratch / "trace"
        self._log.write_bytes(b"")
        self.environment = {"TMPDIR": str(scratch)}
        if not find_host_compiler():
            return
        self.environment |= {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library('trace', scratch)}".strip(),
            # AddressSanitizer otherwise refuses to start behind another library.
            "ASAN_OPTIONS": f"verify_asan_link_order=0:{os.environ.get('ASAN_OPTIONS', '')}",
            "TUNER_TRACE": str(self._log),
            "TUNER_PROTECTED": str(protected or ""),
            "TUNER_COPY": str(place.folder),
            "TUNER_SCRATCH": str(self._scratch),
        }

    def accesses(self) -> Accesses:
        found = Accesses()
        first_of: dict[str, Path] = {}
        meanings: dict[str, tuple[Path, bool] | None] = {}
        for event in os.fsdecode(self._log.read_bytes()).split("\0")[:-1]:
            process, _, name = event[1:].partition(" ")
            kind = event[0]
            if kind == "x" and _LIBRARY.search(name):
                kind = "r"
            elif kind == "x":
                first_of.pop(process, None)
            if name not in meanings:
                meanings[name] = self._meaning_of(name)
            meaning = meanings[name]
            if meaning is None:
                continue
            path, is_copy = meaning
            if kind in "rx" and not is_copy:
                found.uncopied.add(path)
            if kind == "r" and is_copy:
                found.sources_of[path].add(first_of.setdefault(process, path))
            if kind == "d":
                found.denied += [path] * ("__pycache__" not in path.parts)
            else:
                sets = {
                    "r": found.read,
                    "w": found.written,
                    "c": found.changed,
                    "a": found.absent,
                    "l": found.listed,
                    "x": found.programs,
                }
                sets[kind].add(path)
        return found

    def _meaning_of(self, name: str) -> tuple[Path, bool] | None:
        """The user's file that it is or stands for, and whether it is a copy. None for the tuner's own."""
        start, dots, rest = name.rpartition("/../")
        path = Path(os.path.realpath(start + dots), rest) if dots else Path(name)
        original = self._place.original_of(path)
        if original:
            return original, True
        if path.is_relative_to(self._scratch) or path.is_relative_to(self._place.folder):
            return None
        return path, False
