"""A digest of Python functions with all that they lean on: helpers, constants, files and the environment."""

import dis
import math
import os
import sys
import sysconfig
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from tuner.system.digest import digest

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_READS_ENVIRONMENT = {"environ", "getenv"}
_READS_FILES = {"open", "read_text", "read_bytes", "load", "loadtxt", "fromfile", "read_csv"}
_WRITES_FILES = {"write", "write_text", "write_bytes", "dump", "save", "a", "ab", "w", "wb"}
_CHANGES_OBJECTS = {"append", "extend", "add", "update", "pop", "setdefault"}
IMPORTS_BY_NAME = {"import_module", "__import__"}
_FEW_NUMBERS = 16
"""An array up to this size is taken for constants, such as tolerances. A larger one is data."""
_LARGEST_FILE = 64 << 20
_MOST_ITEMS = 10_000

Unwrap = Callable[[Any], Any]
"""Gives what stands inside one of a library's wrappers, or else the thing itself."""


@dataclass(frozen=True)
class Behaviour:
    """What a walk through some functions has found."""

    digest: str
    literals: set[str]
    imports: set[str]
    """The modules that they import when they are called."""
    folders: list[Path]
    """Where their files lie."""


def behaviour_digest(things: Iterable[Any], unwrap: Unwrap = lambda thing: thing) -> str:
    """Changes with an edit of these functions or of any user code that they name, but not with a move.

    Installed libraries count only by name, unless one of `things` belongs to them.
    """
    return behaviour_of(things, unwrap).digest


def behaviour_of(things: Iterable[Any], unwrap: Unwrap, *, runs_here: bool = True) -> Behaviour:
    """Where the code `runs_here`, what it changes itself is taken for a count or a log of its calls."""
    walk = _Walk(unwrap, runs_here)
    things = list(things)
    walk.own_packages = {
        _package_of(unwrap(thing)) for thing in things if isinstance(unwrap(thing), FunctionType)
    }
    texts = list(walk.texts(things))
    outside = outside_values(walk.words, walk.literals, [Path(), *walk.folders])
    imports = walk.imports | (module_names(walk.literals) if walk.words & IMPORTS_BY_NAME else set())
    return Behaviour(digest(texts, outside), walk.literals, imports, walk.folders)


def module_names(texts: Iterable[str]) -> set[str]:
    """Those of the texts that could name a module."""
    return {text for text in texts if all(part.isidentifier() for part in text.split("."))}


@cache
def is_installed(folder: Path) -> bool:
    """Whether the packages in this folder are libraries, and not the user's project."""
    return _is_among_libraries(str(folder)) or any(folder.glob("*.dist-info"))


def _is_among_libraries(path: str) -> bool:
    return path.startswith(_INSTALLED) or "site-packages" in path or "dist-packages" in path


def may_read_outside(words: set[str]) -> bool:
    return bool(words & (_READS_ENVIRONMENT | _READS_FILES))


def outside_values(words: set[str], literals: Iterable[str], folders: Iterable[Path]) -> dict[str, str]:
    """Digests of the environment variables and the files that code may read, by the text that names them.

    `words` are the names that the code uses. A file that it may also write is a log, and does not count.
    """
    found: dict[str, str] = {}
    names = sorted(text for text in set(literals) if 0 < len(text) < 4096 and text.isprintable())
    if words & _READS_ENVIRONMENT:
        # A shell sets `_` to the program that it starts, and code uses that text for other ends.
        settings = {name: os.environ[name] for name in names if name in os.environ and name != "_"}
        found |= {f"${name}": digest(value) for name, value in settings.items()}
        names += settings.values()
    if words & _READS_FILES and _WRITES_FILES.isdisjoint([*words, *names]):
        folders = list(dict.fromkeys(folders))
        # A path may be joined from several texts. Unlike pathlib, `os.path` takes any text for a name.
        folders += [f / name for f in folders for name in names if os.path.isdir(f / name)]  # noqa: PTH112
        for path in (folder / name for name in names for folder in folders):
            if os.path.isfile(path) and os.access(path, os.R_OK):  # noqa: PTH113
                found[path.name] = file_digest(path)
    return found


def file_digest(path: Path) -> str:
    status = path.stat()
    if status.st_size > _LARGEST_FILE:
        return digest(status.st_size, status.st_mtime_ns)
    return digest(path.read_bytes())


def _is_code(thing: Any) -> bool:
    """`helpers.add(x)` changes no module."""
    return isinstance(thing, ModuleType | type | FunctionType)


def _package_of(thing: Any) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return (name or "").partition(".")[0]


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _changed_by(steps: Sequence[dis.Instruction]) -> set[str]:
    """The variables that code assigns to or changes in place, as `calls += 1` and `seen.append(x)` do."""

    def start(step: dis.Instruction) -> tuple[int | None, int | None]:
        return (step.positions.lineno, step.positions.col_offset) if step.positions else (None, None)

    def is_change(step: dis.Instruction) -> bool:
        if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            return step.argval in _CHANGES_OBJECTS
        return step.opname in ("STORE_SUBSCR", "STORE_ATTR")

    # An expression starts where the variable does that it is about.
    changes = {start(step) for step in steps if is_change(step)}
    loads = [step for step in steps if step.opname.startswith(("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST"))]
    assigned = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    return assigned | {step.argval for step in loads if start(step) in changes}


class _Walk:
    """Goes through everything that some functions name, and spells it out."""

    def __init__(self, unwrap: Unwrap, runs_here: bool) -> None:
        self._unwrap = unwrap
        self._runs_here = runs_here
        self._seen: dict[int, Any] = {}
        self.own_packages: set[str] = set()
        self.words: set[str] = set()
        self.literals: set[str] = set()
        self.imports: set[str] = set()
        self.folders: list[Path] = []

    def texts(self, thing: Any, attributes: frozenset[str] = frozenset()) -> Iterator[str]:
        """Of a module, only the `attributes` count, which are those that the code at hand names."""
        wrapper = thing
        thing = self._unwrap(wrapper)
        if isinstance(thing, str | Path):
            self.literals.add(str(thing))
            yield os.path.basename(thing) if os.path.isabs(thing) else str(thing)  # noqa: PTH117, PTH119
        elif isinstance(thing, int | float | complex | bytes | Enum | None):
            yield repr(thing)
        elif isinstance(thing, ModuleType):
            yield from self._module(thing, attributes)
        elif id(thing) not in self._seen:
            self._seen[id(thing)] = thing
            yield from self._compound(thing, attributes, is_wrapped=thing is not wrapper)

    def _compound(self, thing: Any, attributes: frozenset[str], is_wrapped: bool) -> Iterator[str]:
        parts: Iterable[Any] = ()
        if isinstance(thing, Mapping) and thing is not os.environ:
            parts = thing.items() if len(thing) <= _MOST_ITEMS else ()
        elif isinstance(thing, list | tuple):
            parts = thing[:_MOST_ITEMS]
        elif isinstance(thing, set | frozenset):
            parts = sorted(item for item in map(str, thing) if " at 0x" not in item)
        elif isinstance(thing, partial):
            parts = thing.func, thing.args, thing.keywords
        elif isinstance(thing, MethodType):
            parts = thing.__func__, thing.__self__
        elif isinstance(thing, staticmethod | classmethod):
            parts = [thing.__func__]
        elif isinstance(thing, property):
            parts = [thing.fget]
        elif isinstance(thing, FunctionType) and self._is_own(thing):
            yield from self._function(thing, is_wrapped)
        elif isinstance(thing, type) and self._is_own(thing):
            members = [(n, m) for n, m in vars(thing).items() if n[:2] != "__" or isinstance(m, FunctionType)]
            parts = [*members, *thing.__bases__]
        elif self._is_own(type(thing)) or isinstance(thing, SimpleNamespace | Namespace):
            parts = type(thing), getattr(thing, "__dict__", None)
        elif "_modules" in getattr(thing, "__dict__", ()):  # One of PyTorch's own layers.
            parts = type(thing), {n: m for n, m in vars(thing).items() if n[0] != "_" or n == "_modules"}
        elif callable(thing) and hasattr(thing, "__wrapped__"):
            parts = [thing.__wrapped__]
        elif type(thing).__name__ == "dtype":
            yield str(thing)
        elif hasattr(type(thing), "tolist") and math.prod(getattr(thing, "shape", ())) <= _FEW_NUMBERS:
            yield str(thing.tolist())
        else:
            yield str(getattr(thing, "__qualname__", type(thing).__qualname__))
        for part in parts:
            yield from self.texts(part, attributes)

    def _module(self, module: ModuleType, attributes: frozenset[str]) -> Iterator[str]:
        yield module.__name__.rpartition(".")[2]
        if self._is_own(module):
            for name in sorted(attributes & vars(module).keys()):
                yield from self.texts(vars(module)[name], attributes - {name})

    def _function(self, function: FunctionType, is_kernel: bool) -> Iterator[str]:
        codes = list(_codes_in(function.__code__))
        names = frozenset(name for code in codes for name in code.co_names)
        steps = [step for code in codes for step in dis.get_instructions(code)]
        for code in codes:
            yield code.co_code.hex()
            yield " ".join([*code.co_names, *code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]])
            yield from self.texts([value for value in code.co_consts if not isinstance(value, CodeType)])
        self.words |= names - {"load"} if is_kernel else names
        self.folders.append(Path(function.__code__.co_filename).parent)

        changed = _changed_by(steps) if self._runs_here else set()
        visible = {name: function.__globals__[name] for name in sorted(names & function.__globals__.keys())}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                visible[name] = cell.cell_contents
            except ValueError:  # It has no value yet.
                continue
        imports = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        self.imports.update(imports)
        imported = list(map(sys.modules.get, imports))
        values = [value for name, value in visible.items() if name not in changed or _is_code(value)]
        positional = reversed(function.__code__.co_varnames[: function.__code__.co_argcount])
        defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
        defaults |= function.__kwdefaults__ or {}
        values += [value for name, value in defaults.items() if name not in changed]
        for value in [*values, *(module for module in imported if module and self._is_own(module))]:
            yield from self.texts(value, names)

    def _is_own(self, thing: Any) -> bool:
        package = _package_of(thing)
        if package in ("tuner", "triton", "torch", "numpy") or package in sys.stdlib_module_names - {
            "__main__"
        }:
            return False
        file = getattr(sys.modules.get(package), "__file__", None) or ""
        return package in self.own_packages or not _is_among_libraries(file)
