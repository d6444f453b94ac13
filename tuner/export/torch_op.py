"""The Python export's PyTorch operator: `launch`, with a schema that says which tensors it writes."""

from collections.abc import Sequence
from keyword import iskeyword
from string import Template

from tuner.export.rules import Rules
from tuner.records.values import Value

_MODULE = '''\
"""$name as a PyTorch operator, for torch.compile. Written by `tuner export`; do not edit."""

from itertools import count
from typing import Any

import torch
from torch.autograd.graph import increment_version
from torch.compiler import is_compiling
from torch.jit import is_tracing
from torch.overrides import has_torch_function

from . import launch as _launch

# A schema refuses names such as `in`, so there they end in an underscore.
_IN_SCHEMA = $renamed
_IN_SPEC = {safe: name for name, safe in _IN_SCHEMA.items()}


def _run(*tensors: Any, **named: Any) -> None:
    _launch(*tensors, **{_IN_SPEC.get(name, name): value for name, value in named.items()})
    for position in $written:
        increment_version(tensors[position])


# `torch.library.custom_op` would add wrappers in Python, which take longer than the launch itself.
_library = torch.library.Library("${name}_tuned", "FRAGMENT")
_operators = torch.ops.${name}_tuned
# Another export of the same kernel may be loaded too.
_name = next(name for n in count() if not hasattr(_operators, name := "launch" + str(n or "")))
_library.define(_name + $schema)
_library.impl(_name, _run, "CompositeExplicitAutograd")
torch.library.register_fake(f"${name}_tuned::{_name}", lambda *tensors, **named: None, lib=_library)
_operator = getattr(_operators, _name).default


def launch(*tensors: Any, **named: Any) -> None:
    """Only a call that is being traced goes through PyTorch's dispatcher, which costs half a launch."""
    if (
        is_compiling()
        or len(tensors) != $count
        or type(tensors[0]) is not torch.Tensor
        or None in named.values()
        or has_torch_function(tensors)
        or is_tracing()
    ):
        _operator(*tensors, **{_IN_SCHEMA.get(name, name): value for name, value in named.items()})
        return
    _launch(*tensors, **named)
    for position in $written:
        increment_version(tensors[position])
'''


def torch_module(rules: Rules) -> str:
    """It takes what `launch` takes, but for the stream, which is PyTorch's current one."""
    arrays = [argument.name for argument in rules.slots.callers_arrays]
    written = [leaf.name for leaf in rules.slots.leaves if leaf.argument.role not in ("input", "workspace")]
    floats = [argument.name for argument in rules.slots.arguments if argument.is_callers]
    safe = _schema_names([*arrays, *rules.kernel.variables, *floats])
    tensors = [f"Tensor{f'(a{n}!)' * (name in written)} {safe[name]}" for n, name in enumerate(arrays)]
    named = {name: f"{_type_of(value)}? {safe[name]}=None" for name, value in rules.kernel.variables.items()}
    named |= {name: f"float {safe[name]}" for name in floats}
    keywords = [text for name, text in named.items() if name not in arrays]
    schema = f"({', '.join([*tensors, *['*'] * bool(keywords), *keywords])}) -> ()"
    positions = [index for index, name in enumerate(arrays) if name in written]
    parts = {"name": rules.name, "written": positions, "count": len(arrays), "schema": repr(schema)}
    return Template(_MODULE).substitute(
        parts, renamed={name: safe[name] for name in named if safe[name] != name}
    )


def _schema_names(names: Sequence[str]) -> dict[str, str]:
    safe = {}
    for name in names:
        safe[name] = name
        if iskeyword(name) or name in ("NoneType", "Ellipsis"):
            while safe[name] in names:
                safe[name] += "_"
    return safe


def _type_of(value: Value) -> str:
    return {bool: "bool", int: "SymInt", float: "float", str: "str"}[type(value)]
