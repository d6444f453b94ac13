"""Whether a launch gives a kernel the arguments that it takes.

A type is spelt as a dtype, `char`, `void` or `other`, with a `*` for a pointer.
"""

import re
from collections.abc import Mapping, Sequence

from tuner.records.candidate import Candidate
from tuner.records.steps import Launch, Null, Passed, Scalar, StridedMap, Struct, TensorMap, Texture
from tuner.system.errors import InputError

_LANE_OF = {"complex64": "float32", "complex128": "float64"}


def check_arguments(candidate: Candidate, dtypes: Mapping[str, str]) -> None:
    """Of every launch, as far as the build tells. `dtypes` are those of the arrays."""
    for launch in candidate.steps:
        if not isinstance(launch, Launch):
            continue
        function = candidate.build.functions[launch.function]
        if function.parameter_bytes or function.registers:
            check_signature(function.symbol, launch, function.parameter_bytes)
        for index, (argument, takes) in enumerate(
            zip(launch.arguments, function.parameter_types, strict=False)
        ):
            if not _suits(argument, takes, dtypes):
                wanted = "a pointer" if takes == "other*" else takes
                dtype = f" of {dtypes[argument]}" if isinstance(argument, str) else ""
                raise InputError(
                    f"argument {index + 1} of {function.symbol} is {wanted}, "
                    f"but the spec gives {_described(argument)[0]}{dtype}"
                )


def check_signature(symbol: str, launch: Launch, sizes: Sequence[int], kinds: str = "") -> None:
    """Wrong arguments would crash every configuration, so they stop the run before the first launch.

    `kinds`, where the compiler tells, has a letter a parameter: p(ointer), f(loat) or i(nteger).
    """
    if len(sizes) != len(launch.arguments):
        raise InputError(f"{symbol} takes {len(sizes)} arguments, but the spec gives {len(launch.arguments)}")
    for index, (argument, size) in enumerate(zip(launch.arguments, sizes, strict=True)):
        name, given, kind = _described(argument)
        if isinstance(argument, Struct):
            given = size if argument.fits(size) else given
            name += ", which needs every field, and 'align' for each alignas"
        if size != given or (kinds and kinds[index] != kind):
            takes = (
                {"p": "a pointer", "f": "a float", "i": "an integer"}[kinds[index]] if kinds else "a value"
            )
            raise InputError(
                f"argument {index + 1} of {symbol} is {takes} of {size} bytes, "
                f"but the spec gives {name} ({given} bytes)"
            )


def _described(argument: Passed) -> tuple[str, int, str]:
    """Its words in a message, its size and its kind."""
    match argument:
        case Scalar():
            kind = "f" if argument.dtype in ("float32", "float64") else "i"
            return f"'{argument.name}', {argument.dtype}", len(argument.data), kind
        case TensorMap():
            return f"a tensor map of '{argument.array}'", 128, "i"
        case Struct():
            return f"'{argument.name}'", argument.size, "i"
        case Texture():
            return f"a texture of '{argument.array}'", 8, "i"
        case Null():
            return f"'{argument.name}', a null pointer", 8, "p"
        case StridedMap():
            return f"a tensor map of '{argument.start.array}'", 128, "i"
    return f"'{argument}', an array", 8, "p"


def _suits(argument: Passed, takes: str, dtypes: Mapping[str, str]) -> bool:
    """Sizes are judged apart. A uint64 may be an address or a texture object, and a 0 a null pointer."""
    if takes == "other":
        return True
    if isinstance(argument, str):
        return _may_point_at(takes[:-1], dtypes[argument]) if takes.endswith("*") else takes == "uint64"
    if takes.endswith("*"):
        is_zero = isinstance(argument, Scalar) and "int" in argument.dtype and argument.data == bytes(8)
        return is_zero or isinstance(argument, Null)
    if isinstance(argument, Scalar):
        return _same_bits(takes, argument.dtype)
    if isinstance(argument, Struct):  # Such as a half2, or one in a uint32.
        return takes not in ("float32", "float64")
    return takes == "uint64"


def _may_point_at(element: str, dtype: str) -> bool:
    """Kernels read any array as bytes, and narrow numbers several to a word."""
    if element in ("other", "void", "char", "int8", "uint8") or _same_bits(
        element, _LANE_OF.get(dtype, dtype)
    ):
        return True
    is_narrow = _bits(dtype) == 8 or (_bits(dtype) == 16 and ("float" in dtype or element.startswith("u")))
    return "int" in element and is_narrow


def _same_bits(one: str, other: str) -> bool:
    """The sign does not count, and an integer may hold a float that C++ or NumPy has no type for."""
    floats = [name for name in (one, other) if re.search("float|complex", name)]
    return one == other or (_bits(one) == _bits(other) and len(floats) <= (_bits(one) <= 16))


def _bits(name: str) -> int:
    digits = re.search(r"\d+", name)
    return int(digits[0]) if digits else 8
