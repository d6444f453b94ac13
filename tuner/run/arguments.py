"""From the arguments of `optimize` and `Objective` to a kernel, its workloads, and what Python adds to it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.backends.registry import BACKENDS, load_kernel
from tuner.checking.foreign import Library, on_numpy, to_numpy
from tuner.checking.given import Check, Given, Reference
from tuner.measure.given_baseline import given_baseline
from tuner.problem.functions import users_code
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.lookup import KernelSource, find_spec, with_arrays
from tuner.problem.spec.workloads import Weighted, WorkloadSource, resolve_workloads
from tuner.system.errors import InputError


@dataclass(frozen=True)
class Tuned:
    """What a call is to tune."""

    kernel: Kernel | None
    workloads: list[Weighted]
    given: Given | None = None
    """A kernel's data and checks."""
    passed: Mapping[str, Any] | None = None
    """A function's, by role, and the function itself unless a spec names it."""


def tuned_of(
    source: KernelSource | Callable[..., Any],
    keys: Mapping[str, Any],
    workloads: Sequence[WorkloadSource] | WorkloadSource,
    inputs: Any,
    reference: Reference | None,
    check: Check | None,
    baseline: Callable[..., Any] | None,
    conf: Path | None,
) -> Tuned:
    """`keys` are those of a spec, which a function that is passed has none of."""
    roles = {"inputs": inputs, "reference": reference, "check": check, "baseline": baseline}
    passed = {role: thing for role, thing in roles.items() if thing is not None}
    if callable(source):
        from tuner.run.function import kernel_of

        kernel, workloads = kernel_of(source, keys, inputs, workloads, conf)
        return _of_function(kernel, workloads, {"function": source, **passed})
    for key in (key for key, value in keys.items() if value is not None):
        raise InputError(f"{key}= is for a function that is passed; a spec has a key of that name")
    if _names_a_function(source):
        return _of_function(load_kernel(source, conf), workloads, passed)
    if callable(inputs):
        raise InputError(
            "inputs: a kernel's are a dict of arrays; only a Python function's may be a function"
        )
    given = given_of(inputs, reference, check)
    kernel = load_kernel(with_arrays(source, given.inputs), conf)
    if baseline is not None:
        kernel.baseline = given_baseline(baseline, kernel, inputs or {})
    return Tuned(kernel, resolve_workloads(kernel, workloads), given)


def _names_a_function(source: KernelSource) -> bool:
    language = BACKENDS.get(find_spec(source)[0].kernel.language)
    return bool(language and language.is_function)


def _of_function(
    kernel: Kernel, workloads: Sequence[WorkloadSource] | WorkloadSource, passed: Mapping[str, Any]
) -> Tuned:
    from tuner.backends.function.given import GivenFunction

    if callable(passed.get("baseline")):
        kernel.baseline = GivenFunction.of(passed["baseline"], "baseline")
    return Tuned(kernel, resolve_workloads(kernel, workloads), passed=passed)


def given_of(inputs: Mapping[str, Any] | None, reference: Reference | None, check: Check | None) -> Given:
    """All in terms of NumPy. The functions get arrays of the kind that `inputs` has."""
    arrays = {}
    for name, array in (inputs or {}).items():
        with users_code(f"inputs: {name}"):
            arrays[name] = to_numpy(array)
    library = Library.of((inputs or {}).values())
    return Given(arrays, reference and on_numpy(reference, library), check and on_numpy(check, library))
