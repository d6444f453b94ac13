"""A Python file as its top-level statements, each with the names that it gives a value and those it reads."""

import ast
import copy
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

ALWAYS = "os.environ"
"""Stands among the bound names for a setting of the environment, which the compilers read."""
UNKNOWN = "*"
"""Stands for the names of a `from x import *`."""

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_INLINE_SCOPES = (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_CHANGING_METHODS = {"append", "extend", "insert", "update", "add", "setdefault", "pop", "remove"}


@dataclass(frozen=True, eq=False)
class Statement:
    """One at the top level of a file."""

    node: ast.stmt
    binds: frozenset[str]
    """With the names of what it changes in place."""

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(_globals_read(symtable.symtable(ast.unparse(self.node), "", "exec")))


@lru_cache(256)
def parse(data: bytes, name: str = "") -> ast.Module:
    """The tree is shared, so no caller changes it."""
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(data, name)


@lru_cache(256)
def statements_of(data: bytes, name: str) -> list[Statement]:
    nodes = [part for node in parse(data, name).body if not _is_main(node) for part in _parts(node)]
    return [Statement(node, frozenset(_bound(node))) for node in nodes]


def _is_main(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"


def _parts(node: ast.stmt) -> Iterator[ast.stmt]:
    """An import a name, so that one can be had without the others. A kernel loses its own autotuner, whose
    list of configurations often asks the GPU."""
    if isinstance(node, ast.Import | ast.ImportFrom):
        for alias in node.names:
            single = copy.copy(node)
            single.names = [alias]
            yield single
    elif isinstance(node, ast.FunctionDef) and node.decorator_list:
        *outer, innermost = node.decorator_list
        kept = [d for d in outer if "autotune" not in ast.unparse(getattr(d, "func", d)).lower()]
        bare = copy.copy(node)
        bare.decorator_list = [*kept, innermost]
        yield bare
    else:
        yield node


def _bound(node: ast.AST) -> Iterator[str]:
    match node:
        case _ if isinstance(node, _SCOPES):
            yield node.name
        case ast.alias(name, asname):
            yield asname or name.partition(".")[0]
        case ast.Name(name, ast.Store()):
            yield name
        case ast.Attribute(target, _, ast.Store()) | ast.Subscript(target, _, ast.Store()):
            yield _root(target)
        case ast.Expr(ast.Call(ast.Attribute(target, method))) if method in _CHANGING_METHODS:
            yield _root(target)
        case _ if not isinstance(node, _INLINE_SCOPES):
            for child in ast.iter_child_nodes(node):
                yield from _bound(child)


def _root(node: ast.expr) -> str:
    if ast.unparse(node) == ALWAYS:
        return ALWAYS
    return _root(node.value) if isinstance(node, ast.Attribute | ast.Subscript) else getattr(node, "id", "")


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global())
    for child in table.get_children():
        yield from _globals_read(child)
