"""Turns a linker's symbol back into a name."""

import ctypes
import re


def demangled(symbol: str) -> str:
    """The name of a linker's symbol as the source would write it."""
    if not symbol.startswith("_Z"):
        return symbol
    demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    demangle.restype = ctypes.c_char_p
    name = (demangle(symbol.encode(), None, None, None) or symbol.encode()).decode()
    return re.sub(r"\(anonymous namespace\)::|_INTERNAL_\w+::", "", name)
