"""How the objects that functions use, and that pickle cannot take, reach another process."""

import importlib
import sys
from collections.abc import Callable
from functools import lru_cache
from importlib.machinery import EXTENSION_SUFFIXES
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any


def reduced(thing: Any) -> Any:
    """What `__reduce__` would return, or None where pickle's own way serves."""
    kind = type(thing)
    if kind.__module__ == "torch._ops" and kind.__name__ in ("OpOverload", "OpOverloadPacket"):
        return _operator, (str(thing),)
    if isinstance(thing, ModuleType):
        return _reduced_module(thing)
    name = _name_in_its_module(thing)
    if name:
        return getattr, (sys.modules[thing.__module__], name)
    if kind.__name__ == "_lru_cache_wrapper":  # It would go by a name that no worker has.
        return _cached, (thing.__wrapped__, thing.cache_parameters())
    if kind.__module__.startswith("triton."):
        from tuner.backends.triton import internals

        return internals.reduced_for_launching(thing) if isinstance(thing, internals.JITCallable) else None
    if isinstance(thing, FunctionType) and "_torchdynamo_orig_callable" in vars(thing):
        return _reduced_compiled(thing)
    return None


def _operator(name: str) -> Any:
    return attrgetter(name)(importlib.import_module("torch").ops)


def _reduced_module(module: ModuleType) -> Any:
    file = vars(module).get("__file__") or ""
    if file.endswith(tuple(EXTENSION_SUFFIXES)):
        return _extension, (module.__name__, file)
    if type(module) is not ModuleType and sys.modules.get(module.__name__) is module:  # As `torch.ops` is.
        return _module, (module.__name__,)
    return None


def _module(name: str) -> ModuleType:
    importlib.import_module(name.partition(".")[0])
    return sys.modules.get(name) or importlib.import_module(name)


def _name_in_its_module(thing: Any) -> str | None:
    """It may be another than its own, as with `fast = torch.compile(slow)`, which pickle would not find."""
    home = getattr(thing, "__module__", None) if callable(thing) else None
    module = sys.modules.get(home) if isinstance(home, str) and home != "__main__" else None
    if not getattr(module, "__file__", None):
        return None
    is_plain = isinstance(thing, FunctionType | BuiltinFunctionType | type)
    if is_plain and getattr(module, thing.__qualname__, None) is thing:
        return None
    return next((name for name, value in vars(module).items() if value is thing), None)


def _cached(function: Callable[..., Any], settings: dict[str, Any]) -> Any:
    return lru_cache(**settings)(function)


def _reduced_compiled(function: FunctionType) -> Any:
    """What `torch.compile` returns holds modules that cannot be pickled, but its settings can be."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    settings: Any = cells["self"].cell_contents if "self" in cells else None
    if type(settings).__name__ != "OptimizeContext":
        return None
    kind, arguments, keywords = settings.__reduce__()[:3]
    return _compiled, (kind, arguments, keywords, vars(function)["_torchdynamo_orig_callable"])


def _compiled(kind: type, arguments: tuple[Any, ...], keywords: dict[str, Any], function: Any) -> Any:
    return kind(*arguments, **keywords)(function)


def _extension(name: str, file: str) -> ModuleType:
    """One that PyTorch has compiled lies in no folder of the search path."""
    try:
        return importlib.import_module(name)
    except ImportError:
        found = spec_from_file_location(name, file)
    assert found and found.loader
    module = module_from_spec(found)
    found.loader.exec_module(module)
    return module
