"""Which study a run belongs to."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tuner.problem.subject import CHANGED_READ, READS, TABLE_KERNEL, Subject
from tuner.records.values import Workload, show, show_all
from tuner.study.stored import StoredStudy
from tuner.system.digest import digest
from tuner.system.errors import InputError

log = logging.getLogger(__name__)

_CHANGES_NAMED = 8
_READABLE = ("device", "toolchain", "timing", "workload", "kernel", "objective")


def study_name(subject: Subject, chosen: str | None, workloads: bool, models: bool) -> str:
    """Such as `matmul-1024x4096x1024-H200-3fa9c2d1`.

    A chosen name gets the workload if the run has several `workloads`, and the device if several `models`.
    """
    workload = _short(subject.workload)
    device = re.sub(r"NVIDIA|GeForce|\(R\)|\(TM\)|Processor|CPU|@.*", "", subject.hardware.name)
    if chosen:
        parts = [chosen]
        if workloads:
            parts.append(workload)
        if models:
            parts += re.findall(r"[\w.]+", device)
        return "-".join(parts)
    parts = [subject.kernel, workload, device]
    if subject.kernel == TABLE_KERNEL and subject.replayed_from:
        parts = [Path(subject.replayed_from).name.partition(".")[0][:80]]
    if subject.replayed_from:
        parts.insert(0, "replayed")
    parts.append(digest(_conditions(subject))[:8])
    return re.sub(r"[^\w.]+", "-", " ".join(parts))


def after_edits(
    subject: Subject, name_of: Callable[[Subject], str], known: Mapping[str, Mapping[str, Any]]
) -> Subject:
    """What a program reads is known only once it has run, so no fingerprint can hold it from the start.

    Where the study of a fingerprint has read something that differs today, that joins the fingerprint, which
    then names another study. Undoing the edit leads back to the first. `known` has each study's attributes.
    """
    visited = set()
    while subject.changed_reads and (name := name_of(subject)) in known and name not in visited:
        visited.add(name)
        attributes = known[name]
        while attributes.get("successor") in known:
            attributes = known[attributes["successor"]]
        changes = {"the way to tell what it reads": ""}
        if READS in attributes:
            changes = subject.changed_reads(attributes[READS])
        added = {CHANGED_READ + key: digest(name, state)[:16] for key, state in sorted(changes.items())}
        subject = replace(subject, fingerprint=subject.fingerprint | added)
    return subject


def workload_prefix(subject: Subject) -> str:
    """What the names of this kernel, workload and device start with, whatever their fingerprints."""
    return study_name(subject, None, False, False).rpartition("-")[0]


def _short(workload: Workload) -> str:
    """Such as `1024x4096x1024-bfloat16-true`. Different workloads of a kernel never share it."""
    joints = ["-" if isinstance(value, str | bool) else "x" for value in workload.values()]
    text = "".join(joint + show(value) for joint, value in zip(joints, workload.values(), strict=True))[1:]
    return text if len(text) <= 80 else f"{text[:71]}-{digest(text)[:8]}"


class StudyIndex:
    """A database's studies by name and by workload, since a run may look up thousands."""

    def __init__(self, studies: Sequence[StoredStudy]) -> None:
        self._named = {name: s for s in reversed(studies) for name in (s.name, s.attributes["lineage"])}
        self._latest = {
            (s.attributes["kernel"], frozenset(s.attributes["workload"].items())): s for s in studies
        }

    def find(self, subject: Subject, name: str, chosen: bool) -> StoredStudy | None:
        """The study to resume. Where there is none, says why the last one of this kernel does not serve."""
        study = self._named.get(name)
        if study:
            changes = _changes(study, subject)
            if changes:
                raise InputError(
                    f"the study '{name}' was measured under other conditions: {changes}; "
                    "choose another --study, or none"
                )
            return study
        last = self._latest.get((subject.kernel, frozenset(subject.workload.items())))
        if last and subject.kernel != TABLE_KERNEL and not chosen and (changes := _changes(last, subject)):
            log.warning("starting a new study, since %s (the last was %s)", changes, last.name)
        return None


def _conditions(subject: Subject) -> dict[str, str]:
    return {
        **subject.fingerprint,
        "kernel": subject.kernel,
        "workload": show_all(dict(sorted(subject.workload.items()))),
    }


def _changes(study: StoredStudy, subject: Subject) -> str:
    attributes = study.attributes
    if attributes["replayed"] != bool(subject.replayed_from):
        return "one is replayed and the other measured"
    workload = show_all(dict(sorted(attributes["workload"].items())))
    old: Mapping[str, str] = {
        "objective": "time",
        **attributes["fingerprint"],
        "kernel": attributes["kernel"],
        "workload": workload,
    }
    new = {"objective": "time"} | _conditions(subject)
    changes = [
        f"the {key} changed from '{old.get(key)}' to '{new.get(key)}'"
        if key in _READABLE
        else f"{key.removeprefix(CHANGED_READ)} changed"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    ]
    more = [f"and {len(changes) - _CHANGES_NAMED:,} more"] if len(changes) > _CHANGES_NAMED else []
    return "; ".join([*changes[:_CHANGES_NAMED], *more])
