"""The keys that are stored. Each names its parts, so a new field changes no key until it is named here.

Name a new field only where it differs from its default: the keys in users' studies must come out as before.
"""

from collections.abc import Iterable, Mapping, Sequence

from tuner.records.build import Build
from tuner.records.measurement import Measurement
from tuner.records.steps import (
    Allocation,
    Null,
    Offset,
    Passed,
    Scalar,
    Step,
    StridedMap,
    Struct,
    TensorMap,
    Texture,
    Zero,
)
from tuner.records.values import Configuration
from tuner.system.digest import digest

_ESCAPES = {0x09: r"\t", 0x0A: r"\n", 0x0D: r"\r", 0x5C: "\\\\"}


def binary_key(build: Build, steps: Sequence[Step], shapes: Mapping[str, Sequence[int]] | None = None) -> str:
    """A measurement's `binary`: the code, and how it is launched."""
    symbols = [function.symbol for function in build.functions]
    parts: list[object] = [build.image, symbols, _tuple(map(_step, steps))]
    if shapes:
        parts.append(shapes)
    return digest(*parts)


def contest_key(finalists: Sequence[Measurement], default: Configuration | None, baseline: str | None) -> str:
    """A study's `contest`: who met in the final rounds."""
    return digest([[m.params, m.time_ms] for m in finalists], default, baseline or False)


def _step(step: Step) -> str:
    if isinstance(step, Zero):
        return f"Zero(array='{step.array}')"
    parts = {
        "function": step.function,
        "arguments": _tuple(map(_argument, step.arguments)),
        "grid": _tuple(step.grid),
        "block": _tuple(step.block),
        "shared_bytes": step.shared_bytes,
        "cluster": _tuple(step.cluster),
        "overlap": "True" if step.overlap else "False",
    }
    if step.cooperative:
        parts["cooperative"] = "True"
    if step.symbols:
        parts["symbols"] = _tuple(f"{symbol.name}={_argument(symbol.content)}" for symbol in step.symbols)
    return f"Launch({', '.join(f'{name}={text}' for name, text in parts.items())})"


def _argument(argument: Passed) -> str:
    if isinstance(argument, Scalar):
        return f"Scalar(name='{argument.name}', dtype='{argument.dtype}', data={_bytes(argument.data)})"
    if isinstance(argument, TensorMap):
        box = _tuple(argument.box)
        swizzle = argument.swizzle_bytes
        return f"TensorMap(array='{argument.array}', box={box}, swizzle_bytes={swizzle})"
    if isinstance(argument, Struct):
        return f"Struct{_tuple(f'{offset}: {_argument(field)}' for offset, field in argument.fields)}"
    if isinstance(argument, Texture):
        modes = argument.memory, argument.filter, argument.address, argument.normalized, argument.as_integers
        layered = ["layered"] if argument.layered else []
        return f"Texture{_tuple((argument.array, argument.lanes, *modes, *layered))}"
    if isinstance(argument, Offset):
        return f"Offset({argument.array}, {argument.nbytes})"
    if isinstance(argument, Allocation):
        return f"Allocation({argument.nbytes})"
    if isinstance(argument, StridedMap):
        sizes = map(_tuple, (argument.shape, argument.strides, argument.box))
        return f"StridedMap{_tuple((_argument(argument.start), *sizes, argument.swizzle_bytes))}"
    return "Null" if isinstance(argument, Null) else f"'{argument}'"


def _tuple(items: Iterable[int | str]) -> str:
    texts = [str(item) for item in items]
    comma = "," if len(texts) == 1 else ""
    return f"({', '.join(texts)}{comma})"


def _bytes(data: bytes) -> str:
    quote = '"' if b"'" in data and b'"' not in data else "'"
    escapes = _ESCAPES | {ord(quote): f"\\{quote}"}
    text = "".join(
        escapes.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\x{byte:02x}") for byte in data
    )
    return f"b{quote}{text}{quote}"
