"""A C++ file's text, for searching."""

import re

_NO_CODE = re.compile(
    rb'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|^[ \t]*#[^\n]*', re.DOTALL | re.MULTILINE
)


def bare_code(data: bytes) -> str:
    """The text of a C++ file without its comments, strings and directives."""
    return _NO_CODE.sub(b" ", data).decode("latin-1")
