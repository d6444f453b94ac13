"""`tuner export`: from a database to a folder."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from pathlib import Path
from typing import Any

from tuner.export import manifest, winners
from tuner.export.cpp import cpp_files
from tuner.export.entry import TableEntry
from tuner.export.flat_files import as_json, flat_files
from tuner.export.folder import ExportFolder
from tuner.export.patch import patch_files, require_constants
from tuner.export.python import python_files
from tuner.export.rules import Rules
from tuner.export.selection import studies_of, studies_to_export, tuned_for
from tuner.export.table import entries_of
from tuner.export.versions import as_measured, changes_since, identity_among, was_measured, with_current_reads
from tuner.export.vllm import vllm_files
from tuner.problem.spec.kernel import Kernel
from tuner.records.values import first_few, show_all
from tuner.run.latest import identity_of, objective_of_study
from tuner.study.stored import StoredStudy
from tuner.system.errors import InputError, did_you_mean

log = logging.getLogger(__name__)

FORMATS = ("json", "csv", "cpp", "python", "vllm", "patch")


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
    objective: str | None = None,
    l2: str | None = None,
) -> dict[str, Any]:
    """Returns the manifest. Without `kernel`, the spec is the one that the newest study was run with.

    The other formats that the folder holds of this kernel are written again too, so that all agree.
    """
    check_format(format)
    studies = tuned_for(studies_of(studies, kernel), objective, l2)
    target = ExportFolder(folder, studies[0].attributes["kernel"])
    formats = [name for name in FORMATS if name == format or name in target.formats]
    kernel = as_measured(kernel, studies)
    if format == "patch":
        require_constants(kernel)
    with _also_holding(folder, "patch") if format != "patch" else nullcontext():
        studies = with_current_reads(studies, kernel, required="patch" in formats)
    measured = [study for study in studies if not study.attributes["replayed"]]
    fingerprints = [study.attributes["fingerprint"] for study in measured]
    identity = identity_among(kernel, fingerprints) if kernel else {}
    changes = ""
    if kernel and measured and not was_measured(kernel, fingerprints):
        changes = changes_since(measured[-1], kernel)
        if set(formats) <= {"json", "csv", "vllm"}:
            log.warning("%s; exporting what it measured", changes)
        identity = identity_of(measured[-1].attributes)
    chosen = studies_to_export(studies, identity)
    entries_with = cache(partial(entries_of, chosen))
    limits = dict.fromkeys(formats, max_variants) | {"patch": 1}
    entries = entries_with(limits[format])

    by_format = {format: _files(format, kernel, entries, changes, cache_dir)}
    for other in formats:
        if other != format:
            with _also_holding(folder, other):
                by_format[other] = _files(other, kernel, entries_with(limits[other]), changes, cache_dir)
    files = {name: data for own in by_format.values() for name, data in own.items()}
    document = manifest.manifest_of(format, kernel, identity, entries, files, folder)
    document["formats"] = {name: sorted(by_format[name]) for name in formats}
    document |= target.of_other_kernels(files)
    target.write(files | {manifest.NAME: as_json(document)})
    exported = {show_all(study.attributes["workload"]) for study in chosen}
    dropped = [workload for workload in target.workloads if workload not in exported]
    if dropped:
        log.warning("%s no longer has %s", folder, first_few(dropped))
    return document


def export_run(
    everything: Sequence[StoredStudy],
    lineages: Collection[str],
    format: str,
    folder: Path,
    cache_dir: Path | None,
) -> dict[str, Any]:
    """Exports the studies of one run. If it only resumed part of what the folder has, the rest stays."""
    studies = [study for study in everything if study.attributes["lineage"] in lineages]
    kernel = studies[0].attributes["kernel"]
    held = set(ExportFolder(folder, kernel).workloads)
    if {show_all(study.attributes["workload"]) for study in studies} < held:
        studies = [
            study
            for study in everything
            if study.attributes["kernel"] == kernel
            and objective_of_study(study) == objective_of_study(studies[0])
            and study.attributes["finished"]
            and study.attributes.get("best")
        ]
    return export(studies, None, format, folder, None, cache_dir)


@contextmanager
def _also_holding(folder: Path, format: str) -> Iterator[None]:
    """Says so where an error is about a format that the user has not asked for."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{folder} holds a {format} export, which cannot be brought up to date: {error}. "
            "Choose another -o"
        ) from error


def _files(
    format: str, kernel: Kernel | None, entries: Sequence[TableEntry], changes: str, cache_dir: Path | None
) -> dict[str, bytes]:
    """`changes` says how `kernel` differs from what was measured, if it does."""
    if format in ("json", "csv"):
        return flat_files(format, entries)
    if entries[0].study.replayed:
        raise InputError("replayed winners were never checked here, so they export only as json or csv")
    if format == "vllm":
        return vllm_files(entries)
    if not kernel:
        raise InputError(f"{format} needs the kernel's spec: tuner export SPEC --format {format}")
    if format == "patch":
        if changes:
            raise InputError(f"{changes}, so its winner may not fit today's files; tune again first")
        return patch_files(kernel, entries)
    if changes:
        raise InputError(f"{changes}, and it has kept no source; tune again first, or export json or csv")
    return (cpp_files if format == "cpp" else python_files)(Rules(kernel, entries, cache_dir))
