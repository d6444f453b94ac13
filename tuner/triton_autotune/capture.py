"""What Triton would compile and launch for a call. Its own launcher says so, on a copy of the kernel."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from triton.runtime.autotuner import Heuristics


@dataclass(frozen=True)
class Captured:
    source: Any
    """Triton's `ASTSource`: the kernel, and how it is specialised."""
    target: Any
    options: dict[str, Any]
    grid: tuple[int, int, int]
    arguments: tuple[Any, ...]
    """One for each parameter of the kernel. Those that are compiled in are None."""


def layers_of(kernel: Any) -> list[Any]:
    """The heuristics under an autotuner, outermost first, and last what they wrap."""
    return [kernel, *layers_of(kernel.fn)] if isinstance(kernel, Heuristics) else [kernel]


def capture(kernel: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Captured:
    """Runs the heuristics and the grid's function, and neither compiles nor launches."""
    *heuristics, function = layers_of(kernel)
    outer = twin = copy.copy(function)
    vars(twin).pop("run", None)  # A profiler's wrapper there would launch the original.
    recorder = _Recorder(function, twin)
    twin.device_caches, twin._do_compile = defaultdict(twin.create_binder), recorder.compile
    for layer in map(copy.copy, reversed(heuristics)):
        layer.fn, outer = outer, layer
    outer.run(*arguments, **keywords)
    return recorder.captured.pop()  # The recorder is part of a cycle, which must not hold the tensors.


class _Recorder:
    """Stands in for the compiler, and then for the compiled kernel."""

    function = packed_metadata = None

    def __init__(self, original: Any, twin: Any) -> None:
        self._original, self._twin = original, twin
        self.captured: list[Captured] = []

    def compile(
        self,
        key: str,
        signature: Any,
        device: int,
        constants: Any,
        options: Any,
        attributes: Any,
        warmup: bool,
    ) -> "_Recorder":
        self._source = self._twin.ASTSource(self._original, signature, constants, attributes)
        self._target, self._options = self._twin.device_caches[device][2], vars(options)
        return self

    def launch_metadata(self, *_: Any) -> None:
        return None

    def run(self, x: int, y: int, z: int, *rest: Any) -> None:
        types = tuple(self._source.signature.values())
        arguments = _without_constants(rest[len(rest) - len(types) :], types)
        grid = int(x), int(y), int(z)
        self.captured.append(Captured(self._source, self._target, self._options, grid, arguments))


def _without_constants(value: Any, kind: Any) -> Any:
    if isinstance(kind, tuple):
        return tuple(map(_without_constants, value, kind))
    return None if kind == "constexpr" else value
