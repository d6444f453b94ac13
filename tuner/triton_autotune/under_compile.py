"""Under `torch.compile`, PyTorch takes an autotuner's `configs` and chooses among them itself. Two promises
must hold there too: the constraints, and that tensors end as after one launch.

PyTorch has no public way to either, so this wraps three of its private methods.
"""

import copy
from dataclasses import replace
from functools import cache, wraps
from types import ModuleType
from typing import Any

from tuner.system.imports import when_imported


@cache
def watch_torch_compile() -> None:
    when_imported("torch._higher_order_ops.triton_kernel_wrap", _keep_constraints)
    when_imported("torch._inductor.ir", _restore_what_is_written)


def _restore_what_is_written(ir: ModuleType) -> None:
    """Inductor times a kernel on the caller's tensors, and copies only those in `restore_value`."""
    node = getattr(ir, "UserDefinedTritonKernel", None)
    if not hasattr(node, "get_kernel_and_metadata"):
        return
    assert node
    initialise = node.__init__
    describe = node.get_kernel_and_metadata

    @wraps(initialise)
    def note_written(self: Any, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        written = list(map(id, self.mutable_args))
        descriptors = kwargs.get("tma_descriptor_metadata") or {}
        arguments = kwargs.get("kernel_args", {})
        self.tuner_written = [
            n for n, value in arguments.items() if id(value) in written and n not in descriptors
        ]

    @wraps(describe)
    def with_written(self: Any) -> tuple[Any, ...]:
        kernel, configs, restored, *others = describe(self)
        if len(configs) > 1:
            restored = list(dict.fromkeys([*restored, *getattr(self, "tuner_written", ())]))
        return kernel, configs, restored, *others

    node.__init__ = note_written
    node.get_kernel_and_metadata = with_written


def _keep_constraints(module: ModuleType) -> None:
    """Dynamo and `wrap_triton` both hand each call of a kernel to one method."""
    call_kernel = module.TritonHOPifier.call_triton_kernel

    @wraps(call_kernel)
    def with_legal_configs(self: Any, variable: Any, args: Any, kwargs: Any, tx: Any) -> Any:
        extras = getattr(variable.kernel, "extras", None)
        if extras and extras.constraints:
            named = dict(zip(variable.kernel.arg_names, args, strict=False)) | kwargs
            variable = _narrowed(self, variable, named)
        return call_kernel(self, variable, args, kwargs, tx)

    module.TritonHOPifier.call_triton_kernel = with_legal_configs


def _narrowed(tracer: Any, variable: Any, named: dict[str, Any]) -> Any:
    """The traced kernel with only the configurations that are legal for this call."""
    from tuner.measure.shared.gpu import current_hardware
    from tuner.triton_autotune.candidates import from_space

    autotuner = variable.kernel
    name = autotuner.base_fn.__name__
    numbers = {argument: _number(named[argument]) for argument in autotuner.constrained if argument in named}
    examples = {argument: _example(number) for argument, number in numbers.items()}
    if None in examples.values():
        tracer.raise_unsupported(f"a constraint of {name} names a value that is not known while tracing")
    device = current_hardware().variables
    candidates = from_space(name, autotuner.extras, autotuner.configs, examples | device, None)
    legal = list(candidates.listed) or [candidates.first]
    for configuration in legal:
        for constraint in candidates.space.constraints:
            # On a symbolic size this leaves a guard, and PyTorch compiles again once it no longer holds.
            bool(constraint({**device, **numbers, **configuration}))
    configs = list(map(candidates.config, legal))
    if configs == autotuner.configs:
        return variable
    if autotuner.early_config_prune or autotuner.perf_model:
        tracer.raise_unsupported(f"{name} has both constraints= and prune_configs_by=")
    narrow = copy.copy(autotuner)
    narrow.configs = configs
    narrow.cache = {}
    narrow.unkeyed = ()
    narrow.extras = replace(autotuner.extras, space={}, constraints=())
    variable = copy.copy(variable)
    tracer.init_variable(variable, narrow, None, variable.grid)
    return variable


def _number(traced: Any) -> Any:
    """A plain or a symbolic number, out of Dynamo's wrapper if it has one."""
    if hasattr(traced, "realize"):
        traced = traced.realize()
    if hasattr(traced, "sym_num"):
        return traced.sym_num
    if hasattr(traced, "is_python_constant"):
        return traced.as_python_constant() if traced.is_python_constant() else None
    return traced


def _example(number: Any) -> Any:
    """Its value in the call that is being traced, or None."""
    return number.node.hint if hasattr(number, "node") else number
