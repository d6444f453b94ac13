"""A kernel's Python file, and the project's other files that it imports. None of them is run here."""

import ast
import codecs
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from tuner.backends.python.outside import outside_digest
from tuner.backends.python.statements import parse
from tuner.problem.language import OUTSIDE_VALUES, Source
from tuner.records.values import IDENTIFIER
from tuner.system.code_digest import IMPORTS_BY_NAME, module_names
from tuner.system.errors import InputError
from tuner.system.files import read_bytes

_LIBRARIES = {"triton", "cuda", "torch", "numpy", "tuner", *sys.stdlib_module_names}
"""A project may well have a folder named `triton` or `cuda`, and still means the library."""


@dataclass(frozen=True)
class PythonSource(Source):
    """A Triton or cuTile kernel's files."""

    options: frozenset[str]
    """The compiler's options, which parameters may name too."""

    @cached_property
    def digests(self) -> dict[str, str]:
        outside = outside_digest(self.files)
        return super().digests | ({OUTSIDE_VALUES: outside} if outside else {})

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(rf"\b{IDENTIFIER}", b"\n".join(self.files.values()).decode("latin-1")))

    @cached_property
    def _nodes(self) -> list[ast.AST] | None:
        """None if the kernel's file does not parse, which its builds will report."""
        if tree_of(self.files[self.path]) is None:
            return None
        return [node for data in self.files.values() if (tree := tree_of(data)) for node in ast.walk(tree)]

    @cached_property
    def identifiers(self) -> frozenset[str]:
        if self._nodes is None:
            return self.options | self.words
        return self.options | {n.arg for n in self._nodes if isinstance(n, ast.arg) and n.annotation}

    @cached_property
    def imports_unread_code(self) -> bool:
        """Whether it imports a library whose decorators or annotations may look at a launch's exact sizes."""
        own = {path.parent.name if path.name == "__init__.py" else path.stem for path in self.files}
        modules = []
        for node in self._nodes or ():
            if isinstance(node, ast.Import):
                modules += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.append(node.module or "")
        tops = {module.partition(".")[0] for module in modules}
        return bool(tops - own - _LIBRARIES) or not self.words.isdisjoint(IMPORTS_BY_NAME)

    @property
    def functions(self) -> list[str]:
        return [n.name for n in self._nodes or () if isinstance(n, ast.FunctionDef) and n.decorator_list]

    def may_define(self, function: str) -> bool:
        """One that is imported from a library does not count, since its edits would go unnoticed."""
        return self._nodes is None or any(
            (isinstance(node, ast.FunctionDef) and node.name == function)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == function)
            for node in self._nodes
        )

    def require_unchanged(self) -> None:
        for path, data in self.files.items():
            if path != self.path and read_file(path) != data:
                raise InputError(f"{path} changed during the run; run the command again")


class Project:
    """Says which imports mean the project's own files: those beside the source, in its package, or under
    a folder of `include`."""

    def __init__(self, source: Path, include: Sequence[Path]) -> None:
        self.packages = list(takewhile(lambda folder: (folder / "__init__.py").is_file(), source.parents))
        self._folders = [source.parent, *include]

    def locate(self, importer: Path, name: str, level: int = 0) -> Path | None:
        """The module's file, which for a folder is its `__init__.py`, whether or not it has one."""
        top = name.partition(".")[0]
        if level:
            folders = list(importer.parents[level - 1 : level])
        elif top in _LIBRARIES:
            return None
        else:
            folders = [package.parent for package in self.packages[::-1] if package.name == top]
            folders += self._folders
        for folder in folders:
            stem = folder.joinpath(*name.split("."))
            paths = [stem / "__init__.py"]
            if name:
                paths.append(stem.with_name(f"{stem.name}.py"))
            for path in paths:
                if path.is_file():
                    return path
            if stem.is_dir():
                return stem / "__init__.py"
        return None

    def member(self, module: Path, name: str) -> Path | None:
        """A package's submodule."""
        return self.locate(module, name, 1) if module.name == "__init__.py" else None


def read_source(path: Path, include: Sequence[Path], options: frozenset[str]) -> PythonSource:
    """Follows every import of the project's own files, wherever it stands."""
    include = [folder.resolve() for folder in include]
    project = Project(path, include)
    files = dict[Path, bytes]()
    waiting = [path]
    while waiting:
        file = waiting.pop()
        if file not in files and (file == path or file.is_file()):
            files[file] = read_file(file)
            waiting += filter(None, _imported(project, file, files[file]))
    # These make the package what it is on a cluster's node too.
    for marker in (package / "__init__.py" for package in project.packages):
        files.setdefault(marker, read_file(marker))
    return PythonSource(path, tuple(include), files, options)


def read_file(path: Path) -> bytes:
    return read_bytes(path, limit_mib=16).removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")


def tree_of(data: bytes) -> ast.Module | None:
    try:
        return parse(data)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _imported(project: Project, file: Path, data: bytes) -> Iterator[Path | None]:
    for node in ast.walk(tree_of(data) or ast.Pass()):
        if isinstance(node, ast.Import):
            for parts in (alias.name.split(".") for alias in node.names):
                yield from (project.locate(file, ".".join(parts[: n + 1])) for n in range(len(parts)))
        elif isinstance(node, ast.ImportFrom) and (
            module := project.locate(file, node.module or "", node.level)
        ):
            yield module
            yield from (project.member(module, alias.name) for alias in node.names)
        elif isinstance(node, ast.Call) and _name_of(node.func) in IMPORTS_BY_NAME:
            texts = [a.value for a in node.args if isinstance(a, ast.Constant) and isinstance(a.value, str)]
            yield from (project.locate(file, name) for name in module_names(texts))


def _name_of(function: ast.expr) -> str:
    return getattr(function, "attr", None) or getattr(function, "id", "")
