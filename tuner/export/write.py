"""`tuner export`: from a database to a folder."""

import csv
import io
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tuner.export import manifest, winners
from tuner.export.cpp import cpp_files
from tuner.export.entry import TableEntry
from tuner.export.patch import patch_files, require_constants
from tuner.export.python import python_files
from tuner.export.rules import Rules
from tuner.export.table import entries_of, studies_of, studies_to_export
from tuner.export.versions import as_measured, changes_since, identity_among, was_measured, with_current_reads
from tuner.export.vllm import vllm_files
from tuner.problem.spec.kernel import Kernel
from tuner.records.values import names_in
from tuner.replay.table import cell_text, column_name
from tuner.run.latest import identity_of
from tuner.run.results import StudyResult
from tuner.study.stored import StoredStudy
from tuner.system.errors import InputError, did_you_mean
from tuner.system.replacing import replace_files

log = logging.getLogger(__name__)

FORMATS = ("json", "csv", "cpp", "python", "vllm", "patch")
_TABLE_KEYS = ("time_ms", "vs_baseline", "loss", "confirmed", "replayed", "may_differ")


def check_format(format: str) -> None:
    if format == winners.FORMAT:
        raise InputError("the format winners is for the drop-in's studies, which `tuner export` writes")
    if format not in FORMATS:
        raise InputError(f"unknown format '{format}'{did_you_mean(format, [*FORMATS, winners.FORMAT])}")


def export(
    studies: Sequence[StoredStudy],
    kernel: Kernel | None,
    format: str,
    folder: Path,
    max_variants: int | None = None,
    cache_dir: Path | None = None,
) -> dict[str, Any]:
    """Returns the manifest. Without `kernel`, the spec is the one that the newest study was run with."""
    check_format(format)
    is_code = format in ("cpp", "python")
    studies = studies_of(studies, kernel)
    kernel = as_measured(kernel, studies)
    if format == "patch":
        require_constants(kernel)
        max_variants = 1
    studies = with_current_reads(studies, kernel, required=format == "patch")
    measured = [study for study in studies if not study.attributes["replayed"]]
    fingerprints = [study.attributes["fingerprint"] for study in measured]
    identity = identity_among(kernel, fingerprints) if kernel else {}
    if kernel and measured and not was_measured(kernel, fingerprints):
        changes = changes_since(measured[-1], kernel)
        if format == "patch":
            raise InputError(f"{changes}, so its winner may not fit today's files; tune again first")
        if is_code:
            raise InputError(f"{changes}, and it has kept no source; tune again first, or export json or csv")
        log.warning("%s; exporting what it measured", changes)
        identity = identity_of(measured[-1].attributes)
    entries = entries_of(studies_to_export(studies, identity), max_variants)
    if entries[0].study.replayed and format not in ("json", "csv"):
        raise InputError("replayed winners were never checked here, so they export only as json or csv")
    if is_code:
        if not kernel:
            raise InputError(f"{format} needs the kernel's spec: tuner export SPEC --format {format}")
        files = (cpp_files if format == "cpp" else python_files)(Rules(kernel, entries, cache_dir))
    elif format == "patch":
        assert kernel
        files = patch_files(kernel, entries)
    elif format == "vllm":
        files = vllm_files(entries)
    else:
        rows = [_row(entry) for entry in entries if not entry.is_fallback]
        table = _json_table(rows, entries[0].study) if format == "json" else _csv_table(rows)
        files = {f"table.{format}": table}
    document = manifest.manifest_of(format, kernel, identity, entries, files, folder)
    _write(folder, files | {manifest.NAME: _json(document)})
    return document


def _json(value: Any) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def _row(entry: TableEntry) -> dict[str, Any]:
    whole = entry.to_json() | {"workload": entry.workload_at("last")}
    row = {key: whole[key] for key in ("arch", "workload", "params", *_TABLE_KEYS)}
    if entry.part:
        row["interval"] = {key: value for key, value in whole["interval"].items() if key != "measured"}
    return row


def _json_table(rows: Sequence[Mapping[str, Any]], study: StudyResult) -> bytes:
    about = {"kernel": study.attributes["kernel"], "replayed": study.replayed}
    return _json({"tuner_export": manifest.FORMAT, **about, "entries": rows})


def _csv_table(rows: Sequence[Mapping[str, Any]]) -> bytes:
    named = [(key, name) for key in ("workload", "params") for name in names_in(row[key] for row in rows)]
    of_intervals = names_in(row.get("interval", {}) for row in rows)
    own = [*_TABLE_KEYS, *of_intervals]
    lines: list[list[Any]] = [["arch", *(column_name(name, ["arch", *own]) for _, name in named), *own]]
    for row in rows:
        cells = {**row, "may_differ": " ".join(row["may_differ"]), **row.get("interval", {})}
        lines.append([row["arch"], *(row[key].get(name) for key, name in named), *map(cells.get, own)])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        ["" if cell is None else cell_text(cell) for cell in line] for line in lines
    )
    return text.getvalue().encode()


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    """Replaces an earlier export, but never a file that is someone else's."""
    earlier = manifest.read_manifest(folder).files if (folder / manifest.NAME).exists() else {}
    try:
        for name in files.keys() - earlier.keys() - {manifest.NAME}:
            if (folder / name).exists() and (folder / name).read_bytes() != files[name]:
                raise InputError(f"{folder / name} exists and is not from the last export; choose another -o")
        outdated = [
            name
            for cubin in folder.glob("*/sm_*.cubin")
            if (name := cubin.relative_to(folder).as_posix()) in earlier and name not in files
        ]
        replace_files(folder, files, outdated)
    except OSError as error:
        raise InputError(f"cannot write the export to {folder}: {error.strerror}; it is unchanged") from error
