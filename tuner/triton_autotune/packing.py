"""A kernel's source with all that it names, as bytes from which a compiler rebuilds it.

Nothing of the user's is imported for that, so a kernel in `__main__` or a notebook travels like any other.
"""

import ast
import collections
import enum
import importlib
import io
import marshal
import pickle
import sys
from dataclasses import dataclass
from functools import cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from tuner.backends.triton.internals import JITCallable, portable_state, set_portable_state, visible_names


@dataclass
class ModulePart:
    """What a kernel uses of one of the user's modules."""

    name: str
    attributes: dict[str, Any]


def is_everywhere(module: str | None) -> bool:
    """Whether a compiler has this module too, and may import it."""
    return (module or "").partition(".")[0] in {"triton", *sys.stdlib_module_names} - {"__main__"}


@cache
def _names_in(source: str) -> tuple[set[str], set[tuple[str, ...]]]:
    """The names that a function takes from outside, and its dotted paths."""
    definition = ast.parse(source).body[0]
    assert isinstance(definition, ast.FunctionDef)
    nodes = list(ast.walk(definition))
    names = [node for node in nodes if isinstance(node, ast.Name)]
    own = {node.arg for node in nodes if isinstance(node, ast.arg)}
    own |= {node.id for node in names if isinstance(node.ctx, ast.Store)}
    used = {node.id for node in names} - own
    used |= {node.id for node in ast.walk(definition.args) if isinstance(node, ast.Name)}
    return used, {tuple(ast.unparse(node).split(".")) for node in nodes if isinstance(node, ast.Attribute)}


def scope_of(function: Any) -> dict[str, Any]:
    """The globals and nonlocals that a JIT function's source names."""
    used, paths = _names_in(function.src)

    def narrowed(value: Any, path: tuple[str, ...]) -> Any:
        if not isinstance(value, ModuleType) or is_everywhere(value.__name__):
            return value
        wanted = sorted(p[-1] for p in paths if p[:-1] == path and hasattr(value, p[-1]))
        return ModulePart(value.__name__, {n: narrowed(getattr(value, n), (*path, n)) for n in wanted})

    visible = visible_names(function)
    return {name: narrowed(visible[name], (name,)) for name in sorted(used & visible.keys())}


def pack(thing: Any) -> bytes:
    """Raises `pickle.PicklingError` for what another process could only get by running the user's code."""
    file = io.BytesIO()
    _Packer(file, protocol=5).dump(thing)
    return file.getvalue()


class _Packer(pickle.Pickler):
    """Pickles the user's functions by their code, with only the globals that they name."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._scopes: dict[FunctionType, dict[str, Any]] = {}

    def reducer_override(self, thing: Any) -> Any:
        if any(thing is builder for builder in _BUILDERS):
            return NotImplemented
        if isinstance(thing, ModuleType):
            return importlib.import_module, (thing.__name__,)
        if isinstance(thing, ModulePart):
            return _module, (thing.name,), thing.attributes
        if isinstance(thing, JITCallable):
            if is_everywhere(thing.__module__) and _named(thing.__module__, thing.__qualname__) is thing:
                return _named, (thing.__module__, thing.__qualname__)
            self._scopes[thing.fn] = scope_of(thing)
            return object.__new__, (type(thing),), portable_state(thing), None, None, set_portable_state
        if isinstance(thing, FunctionType | type) and not is_everywhere(thing.__module__):
            return self._function(thing) if isinstance(thing, FunctionType) else _class(thing)
        if hasattr(type(thing), "data_ptr"):
            raise pickle.PicklingError("it names a tensor")
        return NotImplemented

    def _function(self, function: FunctionType) -> Any:
        code = function.__code__
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        scope = self._scopes.get(function)
        if scope is None:
            scope = {n: function.__globals__[n] for n in _global_names(code) if n in function.__globals__}
        cells = [scope.get(name, value) for name, value in zip(code.co_freevars, cells, strict=True)]
        names = ("__module__", "__name__", "__qualname__", "__defaults__", "__kwdefaults__", "__dict__")
        state = scope, cells, {name: getattr(function, name) for name in names}
        return _function, (marshal.dumps(code),), state, None, None, _fill_function


def _global_names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_global_names(c) for c in code.co_consts if isinstance(c, CodeType)))


def _class(kind: type) -> Any:
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return collections.namedtuple, (kind.__name__, kind._fields)
    if issubclass(kind, enum.Enum) and is_everywhere(kind.__base__.__module__):
        return kind.__base__, (kind.__name__, {name: m.value for name, m in kind.__members__.items()})
    raise pickle.PicklingError(f"it names the class {kind.__qualname__}")


def _named(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name, None)


def _module(name: str) -> ModuleType:
    return ModuleType(name)


def _function(marshalled: bytes) -> FunctionType:
    code = marshal.loads(marshalled)
    return FunctionType(
        code, {"__builtins__": __builtins__}, closure=tuple(CellType() for _ in code.co_freevars)
    )


def _fill_function(function: FunctionType, state: tuple[dict[str, Any], list[Any], dict[str, Any]]) -> None:
    scope, cells, attributes = state
    function.__globals__.update({n: v for n, v in scope.items() if n not in function.__code__.co_freevars})
    for cell, value in zip(function.__closure__ or (), cells, strict=True):
        cell.cell_contents = value
    for name, value in attributes.items():
        setattr(function, name, value)


_BUILDERS = (_named, _module, _function, _fill_function, set_portable_state)
