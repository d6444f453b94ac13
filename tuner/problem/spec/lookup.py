"""From what the user names to a spec and a conf."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tuner.problem.space import MAX_VALUES
from tuner.problem.spec.document import Document, read_spec, validate
from tuner.problem.spec.schema import Spec
from tuner.records.dtypes import VECTORS
from tuner.system import shipped
from tuner.system.errors import InputError, did_you_mean

DEFAULT_KERNEL = "matmul"
PYTHON_NEEDS_A_SPEC = (
    "write a spec of a function as docs/functions.md shows, or of a Triton or cuTile kernel as in "
    "docs/languages.md, or run a program that uses triton.autotune with `tuner script`"
)

KernelSource = str | os.PathLike[str] | Mapping[str, Any]
"""A built-in kernel's name, the path of a spec or its folder, or a spec as a dict."""


def find_spec(source: KernelSource) -> tuple[Spec, Document]:
    if isinstance(source, Mapping):
        document = Document("spec", Path.cwd(), data=plain(source))
        return validate(document.data, document), document
    built_in = shipped.built_in_kernels()
    path = built_in[source] if isinstance(source, str) and source in built_in else Path(source)
    if path.suffix in (".cu", ".cpp", ".cc"):
        raise InputError(f"{path} is a source file, not a spec; `tuner init {path}` writes its spec")
    if path.suffix == ".py":
        raise InputError(f"{path} is a source file, not a spec; {PYTHON_NEEDS_A_SPEC}")
    if not path.exists():
        raise InputError(f"'{source}' is no file and no built-in kernel{did_you_mean(str(source), built_in)}")
    return read_spec(path / "spec.yaml" if path.is_dir() else path)


def plain(value: Any) -> Any:
    """`value` with Python's numbers and lists in place of NumPy's and ranges, so an integer stays one."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, range):
        value = value[: MAX_VALUES + 1]  # One too many is enough to be refused.
    if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim):
        return [plain(item) for item in value]
    if isinstance(value, np.floating):
        return float(str(value))  # A float32 of 0.1 means 0.1.
    return value.item() if isinstance(value, np.generic | np.ndarray) else value


def with_arrays(source: KernelSource, arrays: Mapping[str, Any] | None) -> KernelSource:
    """Completes a spec that is a dict with the type and shape of each argument that `arrays` has."""
    if not (arrays and isinstance(source, Mapping)):
        return source

    def completed(entry: Any, *above: str) -> Any:
        if not isinstance(entry, dict):
            return entry
        path = (*above, *str(entry.get("name")).split("::"))
        fields = entry.get("fields")
        if isinstance(fields, list):
            return entry | {"fields": [completed(field, *path) for field in fields]}
        array = arrays.get("_".join(path), arrays.get(path[-1]))
        if array is None or not hasattr(array, "dtype") or (len(path) > 1 and "value" in entry):
            return entry
        of_vectors = str(entry.get("dtype")).casefold() in VECTORS
        shape = array.shape[:-1] if of_vectors else array.shape
        return {"dtype": array.dtype.name, "shape": shape, **entry}

    spec = dict(source)
    for key in ("arguments", "symbols"):
        if isinstance(source.get(key), list):
            spec[key] = [completed(entry) for entry in source[key]]
    return spec


def find_conf(spec: Spec, document: Document, named: Path | None) -> Path | None:
    """The path of the conf that the user `named`, else of the spec's own. None if there is neither."""
    if named:
        # `wide` stands for wide.conf beside the spec, which a built-in kernel has deep in a package.
        beside = document.folder / f"{named}.conf"
        return beside if not named.is_file() and beside.is_file() else named
    name = spec.space
    if name is None:
        return None
    if spec.parameters:
        raise document.error("give 'space' or 'parameters', not both", "space")
    if not (document.folder / name).is_file() and (shipped.ROOT / name).is_file():
        # The matmul's conf is meant to be edited, so a copy in the working directory comes first.
        return Path(name) if Path(name).is_file() else shipped.ROOT / name
    return document.file(name, "space")
