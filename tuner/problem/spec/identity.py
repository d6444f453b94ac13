"""The kernel's part of a study's fingerprint: digests of everything that a time or a verdict depends on."""

import os
import re
from pathlib import Path

from tuner.problem.language import Source
from tuner.problem.spec.document import Document
from tuner.problem.spec.members import leaves, read_members
from tuner.problem.spec.schema import Spec
from tuner.system.digest import digest
from tuner.system.files import read_bytes

DECIDING_KEYS = {
    "format", "kernel", "alternatives", "groups", "formulas", "workload_options", "defines", "arguments",
    "tensor_maps", "launch", "reference", "check", "tolerance", "symbols", "command", "inputs", "datasets",
}  # fmt: skip
"""They count only where they are set, so a new key leaves the fingerprints of older specs as they are."""
STEERING_KEYS = {
    "parameters", "space", "limits", "constraints", "default", "workloads", "shape_order", "flops", "bytes",
    "baseline", "reuse", "only_for", "rotate", "estimate",
}  # fmt: skip
"""They choose what is tried or how it is reported. A time stays valid when they change."""


def identity(spec: Spec, document: Document, source: Source) -> dict[str, str]:
    written = spec.model_dump(mode="json", include=DECIDING_KEYS, exclude_defaults=True)
    parts = {"spec": digest(written), **source.digests}
    files = []
    for key, function in {"reference": spec.reference, "check": spec.check}.items():
        if function:
            files.append(document.function(function, key).path)
    if not files and not spec.command:
        parts["default, which stands in for a reference"] = digest(spec.default)
    if spec.inputs:
        files.append(document.function(spec.inputs, "inputs").path)
    files += [document.function(name, "datasets", index).path for index, name in enumerate(spec.datasets)]
    arguments, symbols = read_members(spec, document)
    for leaf in leaves([*arguments, *symbols]):
        match = re.fullmatch(r"(.+\.npy)|(.+\.py):\w+", leaf.argument.init or "")
        if match:
            files.append(document.file(match[1] or match[2], *leaf.keys, "init"))
    for path in files:
        parts[Path(os.path.relpath(path, document.folder)).as_posix()] = digest(_content(path))
    return parts


def _content(path: Path) -> bytes:
    if path.suffix == ".npy":
        return read_bytes(path, limit_mib=16384)
    return read_bytes(path, limit_mib=16).replace(b"\r\n", b"\n")
