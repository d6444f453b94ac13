"""Functions that are passed from Python, and what of them a study depends on."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tuner.backends.function.parcel import Parcel
from tuner.backends.function.source import FunctionSource, compiled_files, home_of, project_files
from tuner.backends.python.source import Project
from tuner.problem.functions import NamedFunction
from tuner.system.code_digest import behaviour_of, is_installed
from tuner.system.digest import digest
from tuner.system.errors import InputError

SOURCE_NAME = "the function"
_CUPYS_CODE = ("code", "name", "options", "operation", "preamble", "map_expr", "reduce_expr", "post_map_expr")


@dataclass(frozen=True)
class GivenFunction(NamedFunction):
    """Stands for a callable that travels in a parcel."""

    behaviour: str

    @classmethod
    def of(cls, function: Callable[..., Any], role: str) -> Self:
        return cls(Path(__file__), name_of(function), role, digest(source_of(function).digests))

    def digest(self) -> str:
        return self.behaviour


def parcel_of(given: Mapping[str, Any], *, light: bool = False) -> Parcel:
    """`given` is by role. Raises InputError."""
    try:
        return Parcel.of(dict(given), light=light)
    except Exception as error:
        raise InputError(
            f"{' or '.join(given)} cannot be sent to the measuring process ({error}); define what it uses in "
            "a file of its own, and import it from there"
        ) from error


def name_of(function: Callable[..., Any]) -> str:
    function = getattr(function, "func", function)
    name = getattr(function, "__name__", type(function).__name__)
    return name if name.isidentifier() and name.isascii() else "function"


def source_of(function: Any) -> FunctionSource:
    """Of a script only what the function uses counts, since it also holds the call of the tuner.

    The project's modules count as whole files: a function may import them only when it is called.
    """
    behaviour = behaviour_of([function], _unwrapped, runs_here=False)
    folder = behaviour.folders[0] if behaviour.folders and behaviour.folders[0].is_dir() else Path.cwd()
    folder = folder.resolve()
    modules = parcel_of({"the function": function}, light=True).modules | behaviour.imports
    starts = [path for name in sorted(modules) for path in _own_files(name)]
    homes = {home for name in modules if (home := home_of(name.partition(".")[0])) and not is_installed(home)}
    files, folders, libraries = project_files(starts, sorted(homes), modules)
    files |= compiled_files(folder, behaviour.literals)
    names: list[str] = sorted(word for word in behaviour.literals if word.isidentifier())
    with suppress(TypeError, ValueError):
        names += inspect.signature(function).parameters
    path = folder / SOURCE_NAME
    text = " ".join([behaviour.digest, *names]).encode()
    return FunctionSource(path, folders, {path: text, **files}, libraries)


def _own_files(module: str) -> Iterator[Path]:
    home = home_of(module.partition(".")[0])
    if home and not is_installed(home):
        path = Project(home / "any.py", ()).locate(home / "any.py", module)
        if path and path.is_file():
            yield path


def _unwrapped(thing: Any) -> Any:
    """The code within the objects of Triton and CuPy."""
    package = type(thing).__module__.partition(".")[0]
    if package == "cupy" and any(hasattr(thing, name) for name in ("code", "operation", "map_expr")):
        return [getattr(thing, name, None) for name in _CUPYS_CODE]
    if package == "triton":
        from tuner.backends.triton.internals import written_by_user

        return written_by_user(thing)
    return getattr(thing, "py_func", thing) if package == "numba" else thing
