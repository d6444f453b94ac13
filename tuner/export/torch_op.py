"""The Python export's PyTorch operator: `launch`, with a schema that says which tensors it writes."""

from string import Template

from tuner.export.rules import Rules
from tuner.records.values import Value

_MODULE = '''\
"""$name as a PyTorch operator, for torch.compile. Written by `tuner export`; do not edit."""

from typing import Any

import torch

from . import launch as _launch


def _run(*tensors: Any, **named: Any) -> None:
    _launch(*tensors, **{name: value for name, value in named.items() if value is not None})


launch = torch.library.custom_op(
    "${name}_tuned::launch",
    _run,
    mutates_args=$written,
    schema=$schema,
)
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
    return Template(_MODULE).substitute(name=rules.name, written=repr(written), schema=repr(schema))


def _type_of(value: Value) -> str:
    return {bool: "bool", int: "SymInt", float: "float", str: "str"}[type(value)]
