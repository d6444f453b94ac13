"""The Python export: a package with the table as code, the cubins, and the modules of `package`."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tuner.backends.gpu import launching, textures
from tuner.backends.gpu.tensor_maps import L2_PROMOTION, element_type
from tuner.export.addresses import DESCRIPTOR_ALIGNMENT
from tuner.export.arguments import ExportedArgument
from tuner.export.rules import SHARED_LIMITS, ExportedChoice, ReuseTerms, Rules
from tuner.export.torch_op import torch_module
from tuner.problem.expressions import Expression
from tuner.problem.spec.steps import StepTemplate
from tuner.records.dtypes import DTYPES
from tuner.system import dlpack

_OWN_IMPORT = re.compile(rb"from tuner\.[\w.]+ import \w+ as (_\w+)")
_HEAD = '''\
"""Tuned configurations of {name}, by {objective}. Written by `tuner export`; do not edit."""

from math import gcd, log2, sqrt

from ._choice import Entry, Refused, Table, Terms, ceil_div, round_up
'''
_LAUNCHER_IMPORT = "from ._launcher import Array, Launcher, Map, Step\n"
_PROJECT = """\
[project]
name = "{package}"
description = "Tuned configurations of {name}"
version = "0"
requires-python = ">=3.10"

[build-system]
requires = ["flit_core>=3.9"]
build-backend = "flit_core.buildapi"
"""


def python_files(rules: Rules) -> dict[str, bytes]:
    package = f"{rules.name}_tuned"
    modules = sorted(Path(__file__).with_name("package").glob("_[!_]*.py" if rules.on_gpu else "_choice.py"))
    files = {module.name: module.read_bytes() for module in modules}
    if rules.on_gpu:
        files["_driver.py"] = Path(launching.__file__).read_bytes()
        files["_textures.py"] = Path(textures.__file__).read_bytes()
        files["_dlpack.py"] = Path(dlpack.__file__).read_bytes()
        files["ops.py"] = torch_module(rules).encode()
    files = {name: _OWN_IMPORT.sub(rb"from . import \1", code) for name, code in files.items()} | rules.cubins
    files["__init__.py"] = _table_module(rules).encode()
    project = _PROJECT.format(package=package, name=rules.name)
    return {f"{package}/{name}": data for name, data in files.items()} | {"pyproject.toml": project.encode()}


def _table_module(rules: Rules) -> str:
    table = {
        "entries": _lines([_entry(choice, rules) for choice in rules.choices]),
        "sizes": repr(rules.sizes),
        "options": repr(rules.kernel.options),
        "terms": _lines(list(map(_terms, rules.terms))),
        "shared_limits": repr(SHARED_LIMITS),
    }
    text = _HEAD.format(name=rules.name, objective=rules.objective) + (
        _LAUNCHER_IMPORT if rules.on_gpu else ""
    )
    text += f"\n_table = {_call('Table', table)}\nselect = _table.select\n"
    if not rules.on_gpu:
        return text
    scalars = [
        f"{a.name!r}: ({a.dtype!r}, {None if a.is_callers else _formula(a.value)})"
        for a in rules.slots.arguments
        if a.value
    ]
    launcher = {
        "table": "_table",
        "arrays": _lines([_array(argument, rules) for argument in rules.slots.callers_arrays]),
        "workspaces": _lines(
            [_array(a, rules) for a in rules.slots.arguments if a.name in rules.slots.workspaces]
        ),
        "scalars": _lines(scalars, "{}"),
        "steps": _lines([f"{index}: {_step(step, rules)}" for index, step in rules.steps.items()], "{}"),
        "types": repr({name: (dtype.itemsize, element_type(dtype)) for name, dtype in DTYPES.items()}),
        "packed": repr({name: (p.size, p.room, p.parts) for name, p in rules.slots.packed.items()}),
        "textures": repr(rules.slots.textures),
        "written": repr([member.name for member in rules.kernel.symbols if member.argument.role != "input"]),
        "alignments": repr(dict.fromkeys(sorted(rules.descriptor_arrays), DESCRIPTOR_ALIGNMENT)),
        "disjoint": repr(rules.disjoint),
    }
    text += f"\n_kernel = {_call('Launcher', launcher)}\n"
    return text + "launch, sizes, shapes = _kernel.make_launch(), _kernel.sizes, _kernel.shapes\n"


def _entry(choice: ExportedChoice, rules: Rules) -> str:
    cubin = next(iter(choice.cubins.values()), "")
    others = {index: other for index, other in choice.cubins.items() if other != cubin}
    slots = [rules.slots.of(member.name) for member in rules.kernel.symbols]
    variables = [(slots[v.member], v.cubin, v.symbol, v.nbytes) for v in choice.variables]
    chosen = choice.arch, dict(choice.workload), choice.constants, choice.device, choice.terms
    return f"Entry{(*chosen, cubin, choice.symbols, others, variables, choice.spans, choice.vs_baseline)!r}"


def _terms(terms: ReuseTerms) -> str:
    needs = [_lambda(ast.BinOp(ast.Constant(n), ast.Add(), e.tree), e.names) for n, e in terms.shared_bytes]
    tests = ", ".join(map(_formulas, (terms.conditions, terms.pinned, terms.preferred)))
    return f"Terms({tests}, [{', '.join(needs)}])"


def _array(argument: ExportedArgument, rules: Rules) -> str:
    def variable(size: ast.expr) -> ast.expr:
        if isinstance(size, ast.IfExp):
            tested = {node.id for node in ast.walk(size.test) if isinstance(node, ast.Name)}
            if tested <= rules.kernel.options.keys():
                return ast.IfExp(size.test, variable(size.body), variable(size.orelse))
        return ast.Constant(size.id if isinstance(size, ast.Name) else "")

    variables = ", ".join(_lambda(variable(size.tree), size.names) for size in argument.shape)
    return f"Array({argument.name!r}, {argument.dtype!r}, {_formulas(argument.shape)}, [{variables}])"


def _step(step: StepTemplate, rules: Rules) -> str:
    sizes = ", ".join(_formulas(step.sizes[key]) for key in ("grid", "block", "cluster"))
    maps = ", ".join(
        f"{name!r}: Map({map.array!r}, {_formulas(map.box)}, {_formula(map.swizzle_bytes)}, {L2_PROMOTION})"
        for name, map in step.maps.items()
    )
    shared_bytes = _formula(step.shared_bytes)
    overlap = _formula(step.overlap)
    slots = list(map(rules.slots.of, step.arguments))
    cooperative = _formula(step.cooperative)
    how = f"{sizes}, {shared_bytes}, {overlap}, {{{maps}}}, {cooperative}"
    return f"Step({step.zero!r}, {slots!r}, {how}, {rules.slots.workspaces_of(step)!r})"


def _call(name: str, fields: dict[str, str]) -> str:
    return name + "(\n" + "".join(f"    {key}={value},\n" for key, value in fields.items()) + ")"


def _lines(items: Sequence[str], brackets: str = "[]") -> str:
    return brackets[0] + "\n" + "".join(f"        {item},\n" for item in items) + "    " + brackets[1]


def _formulas(expressions: Sequence[Expression]) -> str:
    return f"[{', '.join(map(_formula, expressions))}]"


def _formula(expression: Expression) -> str:
    return _lambda(expression.tree, expression.names)


def _lambda(tree: ast.expr, names: set[str]) -> str:
    """The tree holds nothing but arithmetic, and names become keys, so no text turns into code."""

    def rebuilt(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(rebuilt, node))
        if isinstance(node, ast.Call):
            return ast.Call(node.func, rebuilt(node.args), [])
        if isinstance(node, ast.Name):
            known = node.id in names
            return (
                ast.Subscript(ast.Name("v"), ast.Constant(node.id))
                if known
                else ast.Constant(node.id == "true")
            )
        if isinstance(node, ast.AST):
            return type(node)(**{field: rebuilt(value) for field, value in ast.iter_fields(node)})
        return node

    return f"lambda v: {ast.unparse(rebuilt(tree))}"
