"""The tokens of preprocessed C++, and the brackets around them."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

_TOKEN = re.compile(
    r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\])*"|\.?\d(?:[eE][-+]|[\w.'])*"""
    r"""|'(?:\\.|[^'\\])*'|[^\W\d]\w*|<<<|::|->|<<=?|\+\+|--|&&|\|\||\.\.\.|[-+*/%&|^<>=!]=|\S"""
)
_OPENING = ("(", "[", "{")
_CLOSING = (")", "]", "}")
Tokens = Sequence[str]


def tokens_of(text: str) -> list[str]:
    """Splits C++ into tokens. `>>` stays two tokens, since it may end two templates."""
    return [match[0] for match in _TOKEN.finditer(text)]


def text_of(tokens: Tokens) -> str:
    """Joins tokens into C++, with spaces only between two words and after a comma."""
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(tokens)).replace(",", ", ")


def closing(tokens: Tokens, start: int) -> int:
    """The index of the bracket that closes the one at `start`, or `len(tokens)` if none does.

    The bracket may be the `<` of a template's arguments.
    """
    is_angle = tokens[start] == "<"
    opening_brackets = ("<",) if is_angle else _OPENING
    closing_brackets = (">",) if is_angle else _CLOSING
    depth = 0
    at = start
    while at < len(tokens):
        token = tokens[at]
        if is_angle and token in _OPENING:
            at = closing(tokens, at)
        elif token in opening_brackets:
            depth += 1
        elif token in closing_brackets:
            depth -= 1
        elif is_angle and token in (";", ")"):
            break  # The `<` was a comparison.
        if not depth:
            return at
        at += 1
    return len(tokens)


def outermost(tokens: Tokens, start: int = 0) -> Iterator[int]:
    """The indices of the tokens outside all brackets: in `f<T>(a) + b`, those of `f < ( + b`."""
    at = start
    while at < len(tokens):
        yield at
        if tokens[at] in _OPENING:
            at = closing(tokens, at)
        elif tokens[at] == "<" and at > 0 and tokens[at - 1].isidentifier():
            end = closing(tokens, at)
            if end < len(tokens):
                at = end
        at += 1


def find_outermost(tokens: Tokens, wanted: Collection[str], start: int = 0, *, default: int) -> int:
    """The index of the first of the `wanted` tokens from `start` on that is outside all brackets."""
    return next((at for at in outermost(tokens, start) if tokens[at] in wanted), default)


def split_at_commas(tokens: Tokens) -> list[Tokens]:
    if not tokens:
        return []
    commas = [at for at in outermost(tokens) if tokens[at] == ","]
    return [tokens[start + 1 : end] for start, end in pairwise([-1, *commas, len(tokens)])]


def items_inside(tokens: Tokens, start: int) -> list[Tokens]:
    """The comma-separated items between the bracket at `start` and the one that closes it."""
    return split_at_commas(tokens[start + 1 : closing(tokens, start)])


def occurrences(tokens: Tokens, *wanted: str) -> Iterator[int]:
    """Each index at which the sequence `wanted` starts."""
    for at, token in enumerate(tokens):
        if token == wanted[0] and tuple(tokens[at : at + len(wanted)]) == wanted:
            yield at
