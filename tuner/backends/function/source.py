"""A function's file, with all of the project that it may use. Nothing is run to find them."""

import ast
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from tuner.backends.cxx import source as cxx
from tuner.backends.python import source as python
from tuner.backends.python.outside import outside_digest
from tuner.problem.language import OUTSIDE_VALUES, Source
from tuner.records.values import IDENTIFIER
from tuner.system.code_digest import is_installed

IN_TOOLCHAIN = ("numpy", "torch", "triton")
"""Their versions count for every function. Another library's counts where the function's files import it."""
_COMPILED = (".cu", ".cuh", ".cpp", ".cc", ".c", ".h", ".hpp", ".ptx", ".cl")


@dataclass(frozen=True)
class FunctionSource(Source):
    """The files of a function. `include` has the folders that its modules are imported from."""

    libraries: frozenset[str] = frozenset()
    """The installed packages that those import."""
    further: Mapping[str, str] = field(default_factory=dict)
    """Digests of what else it depends on."""

    @cached_property
    def digests(self) -> dict[str, str]:
        versions = {
            f"the library {name}": version_of(name) for name in sorted(self.libraries - {*IN_TOOLCHAIN})
        }
        return {**super().digests, **versions, **self.further}

    @cached_property
    def identifiers(self) -> frozenset[str]:
        return frozenset(re.findall(rf"\b{IDENTIFIER}", self.files[self.path].decode("latin-1")))

    def may_define(self, function: str) -> bool:
        """It may come from anywhere, so only loading the file tells."""
        return True

    def require_unchanged(self) -> None:
        """A worker that finds a file edited uses a copy of it as it was read."""


def read_source(path: Path, include: Sequence[Path]) -> FunctionSource:
    files, folders, libraries = project_files([path], include)
    outside = outside_digest(
        {file: data for file, data in files.items() if file.suffix == ".py"}, of_all=True
    )
    return FunctionSource(path, folders, files, libraries, {OUTSIDE_VALUES: outside} if outside else {})


def project_files(
    starts: Iterable[Path], include: Sequence[Path] = (), modules: Collection[str] = ()
) -> tuple[dict[Path, bytes], tuple[Path, ...], frozenset[str]]:
    """These files, the project's modules that they import, and the C++ that any of them names.

    It also returns the folders that such modules lie in, and the installed packages that are imported.
    """
    starts = list(starts)
    folders = [folder.resolve() for folder in include]
    while True:
        files: dict[Path, bytes] = {}
        for start in starts:
            if start not in files:
                files |= python.read_source(start, folders, frozenset()).files
        trees = {path: tree for path, data in files.items() if (tree := python.tree_of(data))}
        names = {name.partition(".")[0] for name in modules}.union(*map(_imports, trees.values()))
        beside = {name for name in names if any(_has_module(start.parent, name) for start in starts)}
        homes = {name: home for name in sorted(names - beside) if (home := home_of(name))}
        own = [home for home in homes.values() if not is_installed(home) and home not in folders]
        if not own:
            break
        folders += dict.fromkeys(own)
    for path, tree in trees.items():
        files |= compiled_files(path.parent, _texts(tree))
    return files, tuple(folders), frozenset(name for name, home in homes.items() if is_installed(home))


def compiled_files(folder: Path, texts: Iterable[str]) -> dict[Path, bytes]:
    """The C++ files that these texts name, with their headers."""
    return {
        path: data
        for named in _compiled_files(folder, texts)
        for path, data in cxx.read_source(named).files.items()
    }


def home_of(package: str) -> Path | None:
    """The folder that Python would import it from. None for the standard library and for the tuner."""
    if package in sys.stdlib_module_names or package in ("tuner", "__main__"):
        return None
    with suppress(ImportError, ValueError):
        found = find_spec(package)
        places = found and [*(found.submodule_search_locations or ()), found.origin]
        if places and places[0] and Path(places[0]).exists():
            return Path(places[0]).resolve().parent
    return None


@cache
def version_of(package: str) -> str:
    """Empty if it is not installed."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    if not home_of(package):
        return ""
    return " ".join(sorted(map(metadata.version, set(_distributions().get(package, ())))))


_distributions = cache(metadata.packages_distributions)


def _has_module(folder: Path, name: str) -> bool:
    return (folder / f"{name}.py").is_file() or (folder / name / "__init__.py").is_file()


def _imports(tree: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def _texts(tree: ast.Module) -> list[str]:
    return [
        node.value
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]


def _compiled_files(folder: Path, texts: Iterable[str]) -> Iterator[Path]:
    """A path may be joined from several texts, so each short one is also tried as a folder."""
    names = sorted({text.lstrip("/") for text in texts if len(text) < 200 and text.isprintable()})
    sources = [name for name in names if name.endswith(_COMPILED)]
    if sources:
        folders = [folder, Path.cwd(), Path("/")]
        folders += [folder / name for name in names if (folder / name).is_dir()]
        yield from (path.resolve() for f in folders for name in sources if (path := f / name).is_file())
