"""The words of preprocessed C++, and the brackets around them."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

_TOKEN = re.compile(
    r"""R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\])*"|\.?\d(?:[eE][-+]|[\w.'])*"""
    r"""|'(?:\\.|[^'\\])*'|[^\W\d]\w*|<<<|::|->|<<=?|\+\+|--|&&|\|\||\.\.\.|[-+*/%&|^<>=!]=|\S"""
)
_PAIRS = {"(": ")", "[": "]", "{": "}"}
Words = Sequence[str]


def words_of(text: str) -> list[str]:
    """`>>` stays two words, since it may end two templates."""
    return [match[0] for match in _TOKEN.finditer(text)]


def text_of(words: Words) -> str:
    return re.sub(r"(?<!\w) | (?!\w)", "", " ".join(words)).replace(",", ", ")


def closing(words: Words, start: int) -> int:
    """Where the bracket at `start` ends. `<` counts as a bracket. An open one ends with the words."""
    angled, depth, at = words[start] == "<", 0, start
    while at < len(words):
        word = words[at]
        if angled and word in _PAIRS:
            at = closing(words, at)
        elif word == "<" if angled else word in _PAIRS:
            depth += 1
        elif word == ">" if angled else word in _PAIRS.values():
            depth -= 1
        elif angled and word in (";", ")"):
            break
        if not depth:
            return at
        at += 1
    return len(words)


def outermost(words: Words, start: int = 0) -> Iterator[int]:
    """The places outside brackets and a template's arguments, with each opening bracket."""
    while start < len(words):
        yield start
        is_template = words[start] == "<" and start and words[start - 1].isidentifier()
        if words[start] in _PAIRS:
            start = closing(words, start)
        elif is_template and (end := closing(words, start)) < len(words):
            start = end
        start += 1


def split(words: Words) -> list[Words]:
    """A list's items."""
    commas = [-1, *(at for at in outermost(words) if words[at] == ","), len(words)]
    return [words[start + 1 : end] for start, end in pairwise(commas)] if words else []


def inside(words: Words, start: int) -> list[Words]:
    """The items between the bracket at `start` and its end."""
    return split(words[start + 1 : closing(words, start)])


def places(words: Words, *wanted: str) -> Iterator[int]:
    """Where `wanted` stands, word after word."""
    return (
        at
        for at, word in enumerate(words)
        if word == wanted[0] and tuple(words[at : at + len(wanted)]) == wanted
    )
