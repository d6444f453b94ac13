"""What a Python kernel's constants may read from files and the environment. Nothing is run to find out."""

import ast
from collections.abc import Mapping
from pathlib import Path

from tuner.backends.python.statements import Statement, statements_of
from tuner.system.code_digest import may_read_outside, outside_values
from tuner.system.digest import digest


def outside_digest(files: Mapping[Path, bytes], *, of_all: bool = False) -> str | None:
    """None if nothing that a decorated function leans on reads either; `of_all`, nothing in the files."""
    statements = []
    for data in files.values():
        try:
            statements += statements_of(data, "")
        except (SyntaxError, ValueError, RecursionError, MemoryError):  # Its builds will say so.
            continue
    kernels = {statement for statement in statements if getattr(statement.node, "decorator_list", None)}
    words: set[str] = set()
    literals: set[str] = set()
    for statement in statements if of_all else _needed_by(kernels, statements):
        own = _words_in(statement)
        words |= own - {"load"} if statement in kernels else own
        constants = [node.value for node in ast.walk(statement.node) if isinstance(node, ast.Constant)]
        literals |= {value for value in constants if isinstance(value, str)}
    if not may_read_outside(words):
        return None
    return digest(outside_values(words, literals, sorted({path.parent for path in files})))


def _needed_by(kernels: set[Statement], statements: list[Statement]) -> set[Statement]:
    """A name counts in every file, since it may have been imported."""
    needed: set[Statement] = set()
    found = kernels
    while found:
        needed |= found
        names = {word for statement in found for word in _words_in(statement)}
        found = {statement for statement in statements if statement.binds & names} - needed
    return needed


def _words_in(statement: Statement) -> set[str]:
    words = set()
    for node in ast.walk(statement.node):
        if isinstance(node, ast.Name):
            words.add(node.id)
        elif isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.alias):
            words.add(node.name)
    return words
