"""The files that travel with a job, since no file system is shared."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from tuner.digest import digest
from tuner.problem.files import read_bytes
from tuner.problem.resolved import Program

_INCLUDED = re.compile(rb'#[ \t]*(?:include|define[ \t]+\w+)[ \t]*["<]([\w./ +-]{1,200})[">]')
_PATH_IN_FLAG = re.compile(r"(|-I|-isystem|-include|--include-path|--pre-include)([=\s]?)(/.+)")
_CODE = {".py", ".cu", ".cuh", ".cpp", ".h", ".hpp"}


@dataclass(frozen=True)
class Bundle:
    """A node keeps the files under a root of its own, by their whole paths, so relative includes hold."""

    files: Mapping[Path, bytes]
    folders: tuple[Path, ...] = ()

    @classmethod
    def of_sources(cls, files: Mapping[Path, bytes], program: Program) -> Self:
        """`files` are by their real paths. A header that is reached through a link is put there too."""
        folders, found = (program.path.parent, *program.include), {**files, program.path: program.text}
        waiting = list(found)
        while waiting:
            for name in _INCLUDED.findall(found[file := waiting.pop()]):
                for folder in (file.parent, *folders):
                    path = Path(os.path.normpath(folder / name.decode()))
                    if path not in found and (real := Path(os.path.realpath(path))) in files:
                        found[path] = files[real]
                        waiting.append(path)
        return cls(found, folders)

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


def under(root: Path, path: Path) -> Path:
    return root / path.relative_to(path.anchor)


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
