"""The files that travel with a job, since no file system is shared."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tuner.problem.language import Source
from tuner.records.build import Program
from tuner.system.digest import digest
from tuner.system.files import read_bytes, under

_INCLUDED = re.compile(rb'#[ \t]*(?:include|define[ \t]+\w+)[ \t]*["<]([\w./ +-]{1,200})[">]')
_PATH_IN_FLAG = re.compile(r"(|-I|-isystem|-include|--include-path|--pre-include)([=\s]?)(/.+)")
_CODE = {".py", ".cu", ".cuh", ".cpp", ".h", ".hpp"}


@dataclass(frozen=True)
class Bundle:
    """A node keeps the files under a root of its own, by their whole paths, so relative includes hold."""

    files: Mapping[Path, bytes]
    folders: tuple[Path, ...] = ()

    @classmethod
    def of_sources(cls, sources: Sequence[Source]) -> Self:
        files = {path: data for source in sources for path, data in _with_links(source).items()}
        return cls(files, tuple(folder for source in sources for folder in source.include))

    @classmethod
    def beside(cls, script: Path) -> Self:
        """A Python file, with the code in its folder that it may import or compile."""
        code = [path for path in script.parent.iterdir() if path.suffix in _CODE and path.is_file()]
        return cls({path: read_bytes(path, limit_mib=16) for path in {script, *code}})

    @cached_property
    def key(self) -> str:
        return digest(
            {str(path): digest(data) for path, data in self.files.items()}, list(map(str, self.folders))
        )

    def unpack(self, root: Path) -> None:
        for folder in {*self.folders, *(path.parent for path in self.files)}:
            under(root, folder).mkdir(parents=True, exist_ok=True)
        for path, data in self.files.items():
            under(root, path).write_bytes(data)


def _with_links(source: Source) -> dict[Path, bytes]:
    """A source knows its headers by their real paths. One that is reached through a link is put there too."""
    found, waiting = dict(source.files), list(source.files)
    while waiting:
        for name in _INCLUDED.findall(found[file := waiting.pop()]):
            for folder in (file.parent, source.path.parent, *source.include):
                path = Path(os.path.normpath(folder / name.decode()))
                if path not in found and (real := Path(os.path.realpath(path))) in source.files:
                    found[path] = source.files[real]
                    waiting.append(path)
    return found


def moved(program: Program, root: Path) -> Program:
    def moved_flag(flag: str) -> str:
        match = _PATH_IN_FLAG.fullmatch(flag)
        if match and (there := under(root, Path(match[3]))).exists():
            return f"{match[1]}{match[2]}{os.path.relpath(there, under(root, program.path.parent))}"
        return flag

    return replace(
        program,
        path=under(root, program.path),
        include=tuple(under(root, folder) for folder in program.include),
        flags=tuple(map(moved_flag, program.flags)),
    )
