"""Gathers a function's code from its spec and from what the caller has passed."""

from collections.abc import Mapping
from typing import Any

from tuner.backends.function.code import BASELINE, CHECK, FUNCTION, INPUTS, REFERENCE, FunctionCode
from tuner.backends.function.given import parcel_of, source_of
from tuner.backends.function.source import FunctionSource, project_files
from tuner.problem.functions import NamedFunction
from tuner.problem.spec.kernel import Kernel
from tuner.system.digest import digest
from tuner.system.errors import InputError

_IN_FINGERPRINT = {INPUTS: "input function", REFERENCE: "reference", CHECK: "check"}


def code_of(kernel: Kernel, passed: Mapping[str, Any]) -> FunctionCode:
    """What is `passed`, by role, takes the place of what the spec names."""
    source = kernel.source
    assert isinstance(source, FunctionSource)
    for role, thing in passed.items():
        if not (callable(thing) or (role == INPUTS and isinstance(thing, Mapping))):
            wanted = "a function or a dict" if role == INPUTS else "a function"
            raise InputError(f"{role}: expected {wanted}, not {type(thing).__name__}")
    roles = {
        FUNCTION: NamedFunction(source.path, kernel.name, kernel.document.where("kernel", "name")),
        INPUTS: kernel.inputs,
        REFERENCE: kernel.reference,
        CHECK: kernel.check,
        BASELINE: kernel.baseline,
    }
    named = {role: function for role, function in roles.items() if function and role not in passed}
    others = [function.path for function in named.values() if function.path not in source.files]
    files, folders, libraries = project_files(others, source.include)
    sources = {role: source_of(thing) for role, thing in passed.items() if role != FUNCTION}
    for each in [source, *sources.values()]:
        files |= {path: data for path, data in each.files.items() if path.is_file()}
        folders += each.include
        libraries |= each.libraries
    parcel = parcel_of(passed) if passed else None
    identity = {
        key: digest(sources[role].digests) for role, key in _IN_FINGERPRINT.items() if role in sources
    }
    if parcel and parcel.storages:
        identity["input data"] = parcel.data_digest()
    present = frozenset([*named, *passed])
    return FunctionCode(present, named, parcel, files, tuple(dict.fromkeys(folders)), libraries, identity)
