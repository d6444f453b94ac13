"""Finds the version of a kernel that its studies measured, which today's files may no longer be."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from tuner.backends.command.reads import changed
from tuner.backends.registry import BACKENDS, load_kernel
from tuner.problem.language import OUTSIDE_VALUES
from tuner.problem.spec.kernel import Kernel
from tuner.problem.spec.snapshot import SnapshotKernel
from tuner.problem.subject import READS
from tuner.run.latest import differences, of_one_version
from tuner.study.kept import KERNEL, kept_snapshot
from tuner.study.stored import StoredStudy, reading
from tuner.system import shipped
from tuner.system.errors import InputError

log = logging.getLogger(__name__)

Fingerprints = Sequence[Mapping[str, str]]


def identity_among(kernel: Kernel, fingerprints: Fingerprints) -> dict[str, str]:
    """Without the part that fingerprints from before release 0.2.0 lack, if there are no others."""
    identity = kernel.identity()
    if not any(OUTSIDE_VALUES in fingerprint for fingerprint in fingerprints):
        identity.pop(OUTSIDE_VALUES, None)
    return identity


def was_measured(kernel: Kernel, fingerprints: Fingerprints) -> bool:
    identity = identity_among(kernel, fingerprints)
    return any(not differences(identity, fingerprint) for fingerprint in fingerprints)


def changes_since(study: StoredStudy, kernel: Kernel) -> str:
    fingerprint = study.attributes["fingerprint"]
    names = differences(identity_among(kernel, [fingerprint]), fingerprint) or ["the spec's parameters"]
    return f"{', '.join(names)} changed since {study.name} was measured"


def as_released(kernel: Kernel, fingerprints: Fingerprints) -> Kernel:
    """`kernel` itself, unless it is built in and only an earlier release's has one of these fingerprints."""
    if kernel.origin not in shipped.built_in_kernels() or was_measured(kernel, fingerprints):
        return kernel
    for release, spec in shipped.earlier_specs(kernel.origin):
        earlier = load_kernel(spec)
        if was_measured(earlier, fingerprints):
            log.warning("using %s as release %s had it; tune again to get today's", kernel.origin, release)
            return earlier
    return kernel


def as_measured(named: Kernel | None, studies: Sequence[StoredStudy]) -> Kernel | None:
    """Today's kernel if any of its studies measured that, else the one that the newest has kept.

    Without a `named` kernel, today's is the one that the newest study was run with.
    """
    measured = [study for study in studies if not study.attributes["replayed"]]
    if not measured:
        return named
    fingerprints = [study.attributes["fingerprint"] for study in measured]
    keeper = next((study for study in reversed(measured) if "kept" in study.attributes), None)
    try:
        today = named or _run_with(measured[-1])
    except InputError as error:
        if not keeper:
            raise
        log.warning("%s; exporting what %s measured", error, keeper.name)
        today = None
    if today and was_measured(today, fingerprints) and not (keeper and _has_other_parameters(keeper, today)):
        return today
    snapshot = keeper and kept_snapshot(keeper)
    if not (keeper and snapshot):
        return today and as_released(today, fingerprints)
    if today:
        log.warning("%s; exporting what it measured", changes_since(keeper, today))
    with reading(keeper.database, keeper.name, KERNEL):
        return SnapshotKernel(snapshot, BACKENDS)


def with_current_reads(
    studies: Sequence[StoredStudy], kernel: Kernel | None, *, required: bool
) -> list[StoredStudy]:
    """Of a program's studies, those that have read what it would read today. If there are none, all."""
    if not (kernel and kernel.command):
        return list(studies)
    of_today = [study for study in studies if was_measured(kernel, [study.attributes["fingerprint"]])]
    studies = of_today or of_one_version(studies)
    changes = [changed(study.attributes.get(READS, {}), kernel.document.folder) for study in studies]
    if not all(changes):
        return [study for study, names in zip(studies, changes, strict=True) if not names]
    cause = f"{', '.join(list(changes[-1])[:8])} changed since {studies[-1].name} was measured"
    if required:
        raise InputError(f"{cause}, so its winner may not fit today's files; tune again first")
    log.warning("%s; exporting what it measured", cause)
    return list(studies)


def _has_other_parameters(study: StoredStudy, kernel: Kernel) -> bool:
    """Whether it measured this very source, under a spec that has since gained or lost a parameter."""
    attributes = study.attributes
    if not (attributes.get("best") and was_measured(kernel, [attributes["fingerprint"]])):
        return False
    return not kernel.has(attributes["best"]["params"], kernel.variables | attributes["space"]["context"])


def kept_for(studies: Sequence[StoredStudy], spec: Path) -> list[StoredStudy]:
    """Those of this spec or folder that have kept their files."""
    places = str(spec.resolve()), str(spec.resolve() / "spec.yaml")
    return [s for s in studies if "kept" in s.attributes and s.attributes["invocation"].get("spec") in places]


def _run_with(study: StoredStudy) -> Kernel | None:
    """None for a spec from Python, or one that is on another machine."""
    invocation = study.attributes["invocation"]
    if not invocation:
        return None
    spec = Path(invocation["spec"])
    if spec.is_absolute() and not spec.exists():
        return None
    conf = Path(invocation["conf"] or "")
    return load_kernel(invocation["spec"], conf if conf.is_file() else None)
