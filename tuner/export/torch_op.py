"""The Python export's PyTorch operator: `launch`, with a schema that says which tensors it writes."""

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


def _run(*tensors: Any, **named: Any) -> None:
    _launch(*tensors, **named)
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
        _operator(*tensors, **named)
        return
    _launch(*tensors, **named)
    for position in $written:
        increment_version(tensors[position])
'''


def torch_module(rules: Rules) -> str:
    """It takes what `launch` takes, but for the stream, which is PyTorch's current one."""
    arrays = [argument.name for argument in rules.slots.callers_arrays]
    written = [leaf.name for leaf in rules.slots.leaves if leaf.argument.role not in ("input", "workspace")]
    tensors = [f"Tensor{f'(a{index}!)' * (name in written)} {name}" for index, name in enumerate(arrays)]
    named = {name: f"{_type_of(value)}? {name}=None" for name, value in rules.kernel.variables.items()}
    named |= {a.name: f"float {a.name}" for a in rules.slots.arguments if a.is_callers}
    keywords = [text for name, text in named.items() if name not in arrays]
    schema = f"({', '.join([*tensors, *['*'] * bool(keywords), *keywords])}) -> ()"
    positions = [index for index, name in enumerate(arrays) if name in written]
    parts = {"name": rules.name, "written": positions, "count": len(arrays), "schema": repr(schema)}
    return Template(_MODULE).substitute(parts)


def _type_of(value: Value) -> str:
    return {bool: "bool", int: "SymInt", float: "float", str: "str"}[type(value)]
