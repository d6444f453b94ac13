"""Python functions that a spec names: references, inputs and baselines."""

import importlib
import re
import runpy
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from tuner.system.digest import digest
from tuner.system.errors import InputError
from tuner.system.files import read_bytes

_LIBRARIES = (str(Path(__file__).parents[1]), sys.prefix, sys.base_prefix, "<frozen")
_IMPORT = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(.+)", re.MULTILINE)
_BESIDE_A_SCRIPT = (".cu", ".cuh", ".cpp", ".h", ".hpp")

_importing = threading.RLock()


@dataclass(frozen=True)
class NamedFunction:
    path: Path
    name: str
    where: str

    def load(self) -> Callable[..., Any]:
        """Runs the file as a script is run: it can import its neighbours, then and when it is called."""
        neighbours = _Neighbours(self.path.parent)
        with neighbours.importable(), users_code(self.where):
            names = runpy.run_path(str(self.path), run_name=self.path.stem + "_of_spec")
        if not callable(function := names.get(self.name)):
            raise InputError(f"{self.where}: {self.path.name} has no function '{self.name}'")

        @wraps(function)
        def among_its_neighbours(**arguments: Any) -> Any:
            with neighbours.importable():
                return function(**arguments)

        return among_its_neighbours

    def digest(self) -> str:
        """Of its file, the neighbours that it imports, and C++ of the same name, which it may compile."""
        folder, found = self.path.parent, dict[Path, bytes]()
        waiting = [self.path, *map(self.path.with_suffix, _BESIDE_A_SCRIPT)]
        while waiting:
            if (path := waiting.pop()) not in found and path.is_file():
                found[path] = read_bytes(path, limit_mib=16).replace(b"\r\n", b"\n")
                for word in re.findall(rb"\w{1,100}", b" ".join(_IMPORT.findall(found[path]))):
                    module = folder / word.decode()
                    waiting += [module.with_suffix(".py"), *module.glob("*.py")]
        return digest({path.relative_to(folder).as_posix(): digest(data) for path, data in found.items()})


class _Neighbours:
    """The modules in a script's folder. `sys.modules` has them only while the script's code runs, since
    another spec, or the caller's program, may have a `helpers.py` of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._modules = folder, dict[str, ModuleType]()

    @contextmanager
    def importable(self) -> Iterator[None]:
        with _importing:
            names = {path.stem for path in self._folder.iterdir() if self._is_private(path)}
            hidden, writes_none = _take_modules(names), sys.dont_write_bytecode
            sys.modules.update(self._modules)
            sys.dont_write_bytecode = True  # Bytecode hides an edit that is made within a second.
            importlib.invalidate_caches()
            try:
                with _first_on_path(str(self._folder)):
                    yield
            finally:
                sys.dont_write_bytecode = writes_none
                self._modules = _take_modules(names, self._folder)
                sys.modules.update(hidden)

    def _is_private(self, path: Path) -> bool:
        """Libraries stay as they are, and so does what the caller's program has imported from here."""
        if path.suffix not in ("", ".py") or path.stem in {"tuner", "__main__", *sys.stdlib_module_names}:
            return False
        origin = _origin(sys.modules.get(path.stem))
        return not (origin.startswith(_LIBRARIES) or Path(origin).is_relative_to(path))


@contextmanager
def _first_on_path(folder: str) -> Iterator[None]:
    """In a list of its own: an import in another thread skips an entry if the list that it walks shrinks."""
    usual, sys.path = sys.path, [folder, *sys.path]
    try:
        yield
    finally:
        entries = sys.path.copy()  # With those that the script has added.
        with suppress(ValueError):
            entries.remove(folder)
        usual[:], sys.path = entries, usual


def _origin(module: ModuleType | None) -> str:
    """Its file or, for a folder without `__init__.py`, that folder."""
    return getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), "")


def _take_modules(names: set[str], within: Path | None = None) -> dict[str, ModuleType]:
    """Takes these modules and their submodules out of `sys.modules`. Compiled ones cannot be loaded twice."""
    origins = {n: Path(_origin(m)) for n, m in sys.modules.copy().items() if n.partition(".")[0] in names}
    return {
        name: sys.modules.pop(name)
        for name, origin in origins.items()
        if origin.suffix in ("", ".py")
        and (not within or origin.is_relative_to(within / name.partition(".")[0]) or origin.parent == within)
    }


@contextmanager
def users_code(where: str) -> Iterator[None]:
    """Reports any exception of the user's own code in a line, with the place that raised it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        raise InputError(f"{where}: {describe_error(error)}") from error


def describe_error(error: BaseException) -> str:
    """With the last place in the user's own code that it passed."""
    frames = users_frames(error)
    place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
    return f"{type(error).__name__}{place}: {error}"


def users_frames(error: BaseException) -> list[traceback.FrameSummary]:
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith(_LIBRARIES)]
