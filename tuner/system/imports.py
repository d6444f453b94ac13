"""Acts on a module once the program has imported it, without importing it first."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

Action = Callable[[ModuleType], None]


def when_imported(name: str, action: Action) -> None:
    """At once, if it has been imported already."""
    if name in sys.modules:
        action(sys.modules[name])
        return
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.actions.setdefault(name, []).append(action)


class _NotifyingFinder:
    """Gives the modules that actions wait for a loader that runs them."""

    def __init__(self) -> None:
        self.actions: dict[str, list[Action]] = {}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.actions else None
        if spec:
            spec.loader = _NotifyingLoader(name, str(spec.origin))
        return spec


class _NotifyingLoader(SourceFileLoader):
    """Runs the waiting actions after the module itself."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        for action in _FINDER.actions.pop(self.name, ()):
            action(module)


_FINDER = _NotifyingFinder()
