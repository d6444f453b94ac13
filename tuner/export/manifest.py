"""manifest.json: what an export holds, where it came from, and when it may be used."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from tuner.export.entry import TableEntry
from tuner.export.table import mean_loss
from tuner.problem.spec.kernel import Kernel
from tuner.records.checked_against import checked_against
from tuner.records.hardware import Hardware
from tuner.records.values import Value
from tuner.run.latest import identity_of
from tuner.system import shipped
from tuner.system.errors import InputError
from tuner.system.files import read_text

NAME = "manifest.json"
FORMAT = 1


class ManifestInterval(BaseModel):
    """The sizes of a range that an entry serves."""

    variable: str
    first: int = Field(alias="from", gt=0)
    last: int = Field(alias="to", gt=0)
    multiple_of: int = Field(gt=0)
    measured: dict[int, float | None] = Field(min_length=1)


class ManifestEntry(BaseModel):
    """The part of an entry that `verify` needs."""

    arch: int
    workload: dict[str, Value]
    params: dict[str, Value]
    device: Hardware
    toolchain: str
    timing: str | None
    vs_baseline: float | None
    vs_default: float | None
    interval: ManifestInterval | None = None


class Manifest(BaseModel):
    """The part of the file that `verify` and the next export need."""

    tuner_export: Literal[1]
    kernel: str
    format: str
    replayed: bool
    spec: str | None
    conf: str | None
    identity: dict[str, str]
    entries: list[ManifestEntry]
    files: dict[str, str]
    formats: dict[str, list[str]] = {}
    other_files: dict[str, str] = {}
    other_formats: dict[str, dict[str, list[str]]] = {}


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def manifest_of(
    format: str,
    kernel: Kernel | None,
    identity: Mapping[str, str],
    entries: Sequence[TableEntry],
    files: Mapping[str, bytes],
    folder: Path,
) -> dict[str, Any]:
    """It holds no date and no absolute path, so exporting the same studies again changes nothing."""
    study = entries[0].study

    def relative(path: Path | None) -> str | None:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix() if path else None

    if not (identity or study.replayed):
        identity = identity_of(study.attributes)
    is_measured = kernel and dict(identity).items() <= kernel.identity().items()
    spec = None
    conf = None
    if kernel and (study.attributes["invocation"] or kernel.document.root):
        spec = kernel.origin if kernel.origin in shipped.built_in_kernels() else relative(Path(kernel.origin))
        conf = None if kernel.spec.parameters or kernel.spec.default else relative(kernel.conf)
    return {
        "tuner_export": FORMAT,
        "format": format,
        "kernel": study.attributes["kernel"],
        "objective": study.objective,
        "replayed": study.replayed,
        "spec": spec,
        "conf": conf,
        "identity": dict(identity),
        "checked_against": checked_against(study.attributes),
        "conditions": _conditions(kernel) if kernel and is_measured else None,
        "loss": round(mean_loss(entries), 4),
        "entries": [entry.to_json() for entry in entries],
        "files": {name: sha256(data) for name, data in sorted(files.items())},
    }


def _conditions(kernel: Kernel) -> dict[str, Any]:
    return {
        "constraints": [constraint.text for constraint in kernel.spec_constraints],
        "compiled_in": {name: expression.text for name, expression in kernel.defines.items()},
        "reuse": [condition.text for condition in kernel.reuse],
        "must_start_at_zero": [
            a.name for a in kernel.leaves if a.argument.init == "zeros" and a.argument.role != "input"
        ],
        "arrays": "contiguous, row-major, not overlapping, starting on 16 bytes",
    }


def written(folder: Path, manifest: Mapping[str, Any]) -> str:
    """The line with which an export ends."""
    formats = f" ({', '.join(manifest['formats'])})" * (len(manifest["formats"]) > 1)
    return f"Wrote {folder}{formats}" + ": REPLAYED and unconfirmed" * manifest["replayed"]


def read_manifest(folder: Path) -> Manifest:
    path = folder / NAME
    try:
        document = json.loads(read_text(path, limit_mib=64))
        if isinstance(document, dict) and document.get("tuner_export") in range(FORMAT + 1, 1000):
            raise InputError(f"{path} has format {document['tuner_export']}, which needs a newer tuner")
        return Manifest.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{path} is no manifest of the tuner's: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        ) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
