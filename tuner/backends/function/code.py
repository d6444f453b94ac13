"""A function with its inputs, reference, check and baseline, in a form that any worker can load."""

import importlib
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from tuner.backends.function.parcel import Parcel
from tuner.backends.python.source import Project, read_file
from tuner.problem.functions import NamedFunction, users_code
from tuner.system.errors import InputError, did_you_mean
from tuner.system.files import under

FUNCTION = "function"
INPUTS = "inputs"
REFERENCE = "reference"
CHECK = "check"
BASELINE = "baseline"
"""The roles of the user's code."""


@dataclass(frozen=True)
class FunctionCode:
    """The user's code by its roles: some are `named` in files, and the others are in the `parcel`."""

    roles: frozenset[str]
    named: Mapping[str, NamedFunction]
    parcel: Parcel | None
    files: Mapping[Path, bytes]
    """The project's, as they were read."""
    folders: tuple[Path, ...]
    """Where its modules are imported from."""
    libraries: frozenset[str]
    identity: Mapping[str, str]
    """What the parcel adds to a study's fingerprint."""

    def lightened(self) -> "FunctionCode":
        return replace(self, parcel=self.parcel and self.parcel.lightened())

    def where(self, role: str) -> str:
        """Starts a message about it."""
        return self.named[role].where if role in self.named else role

    def load(self, scratch: Path) -> dict[str, Any]:
        """By role. Raises InputError."""
        loaded = self.load_named(scratch)
        if self.parcel:
            with users_code("the function cannot be loaded in another process"):
                loaded |= self.parcel.open()
        return loaded

    def import_ahead(self, scratch: Path) -> None:
        """All but the parcel's own contents."""
        self.load_named(scratch)
        for name in sorted(self.parcel.modules - {"__main__"}) if self.parcel else ():
            with suppress(Exception):
                importlib.import_module(name)

    def load_named(self, scratch: Path) -> dict[str, Any]:
        """Each file runs once in a process, as a module."""
        sys.dont_write_bytecode = True  # Bytecode hides an edit that is made within a second.
        root = None if self._is_on_disk() else self._unpacked(scratch / "project")
        for folder in reversed(self.folders):
            _put_first(under(root, folder) if root else folder)
        loaded = {}
        for role, function in self.named.items():
            with users_code(function.where):
                module = _module_at(under(root, function.path) if root else function.path)
            loaded[role] = getattr(module, function.name, None)
            if not callable(loaded[role]):
                known = [name for name, value in vars(module).items() if callable(value)]
                hint = did_you_mean(function.name, known)
                raise InputError(f"{function.where}: {function.path.name} has no '{function.name}'{hint}")
        return loaded

    def _is_on_disk(self) -> bool:
        """Not so on another machine, or after an edit."""
        with suppress(InputError):
            return all(read_file(path) == data for path, data in self.files.items())
        return False

    def _unpacked(self, root: Path) -> Path:
        for path, data in self.files.items():
            under(root, path).parent.mkdir(parents=True, exist_ok=True)
            under(root, path).write_bytes(data)
        return root


def _put_first(folder: Path) -> None:
    if sys.path[0] != str(folder):
        sys.path.insert(0, str(folder))


def _module_at(path: Path) -> ModuleType:
    packages = Project(path, ()).packages
    if packages:
        _put_first(packages[-1].parent)
        parts = path.relative_to(packages[-1].parent).with_suffix("").parts
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    _put_first(path.parent)
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_of_spec"
    found = spec_from_file_location(name, path)
    if not (found and found.loader):
        raise ValueError(f"{path.name} is no Python file")
    module = module_from_spec(found)
    sys.modules[name] = module
    try:
        found.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module
