"""From the studies of a database to the entries of a lookup table."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tuner.problem.spec.kernel import Kernel
from tuner.records import hardware
from tuner.records.measurement import Measurement
from tuner.records.reach import WRONG, reaches_of
from tuner.records.values import Configuration, Workload
from tuner.records.winner import Winner
from tuner.run.latest import architecture_of, newest_of_each, of_one_version
from tuner.run.results import StudyResult
from tuner.run.variants import Slowdowns, weighted_loss
from tuner.study.stored import StoredStudy
from tuner.system.errors import InputError, TunerError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableEntry:
    """What to run for one architecture and workload."""

    stored: StoredStudy
    study: StudyResult
    winner: Winner
    chosen: Measurement
    loss: float = 0.0
    """How much slower `chosen` is than the winner, which it is unless variants are limited."""
    may_differ: tuple[str, ...] = ()
    """The workload variables that may have other values where it is served."""
    is_fallback: bool = False
    """Whether it is the next best, for the sizes that the winner may not serve."""

    @property
    def arch(self) -> int:
        return self.study.attributes["device"]["arch"]

    @property
    def weight(self) -> float:
        return self.study.attributes.get("weight", 1.0)

    @property
    def variables(self) -> Workload:
        """The workload with all its options, such as types. Its name leaves out the default ones."""
        context = self.study.attributes["space"]["context"]
        return {name: value for name, value in context.items() if name not in hardware.VARIABLES}

    @property
    def constraints(self) -> list[str]:
        """Those that it was tuned under, and may need in order to be right."""
        space = self.study.attributes["space"]
        return [text for text in space["constraints"] if text not in space.get("skips", ())]

    def to_json(self) -> dict[str, Any]:
        about = self.study.attributes
        winner = self.winner
        time_ms = winner.time_ms * (1 + self.loss)
        if self.loss and self.study.objective != "time":  # The loss is then one of energy.
            time_ms = self.chosen.cost
        return {
            "arch": self.arch,
            "workload": self.study.workload,
            "params": self.chosen.params,
            "may_differ": list(self.may_differ),
            "fallback": self.is_fallback,
            "time_ms": float(f"{time_ms:.6g}"),
            "vs_baseline": winner.baseline_ms and round(winner.baseline_ms / time_ms, 4),
            "vs_default": winner.default_ms and round(winner.default_ms / time_ms, 4),
            "loss": round(self.loss, 4),
            "weight": self.weight,
            "confirmed": winner.confirmed and self.chosen.params == winner.params,
            "replayed": self.study.replayed,
            "study": self.study.name,
            "device": about["device"],
            "toolchain": about["toolchain"],
            "timing": about["fingerprint"].get("timing"),
            "constraints": self.constraints,
        }


def studies_of(studies: Sequence[StoredStudy], kernel: Kernel | None) -> list[StoredStudy]:
    """Those of one kernel."""
    names = sorted({study.attributes["kernel"] for study in studies})
    if not kernel and len(names) > 1:
        raise InputError(
            f"the database has the kernels {', '.join(names)}; name a spec, or choose with --study"
        )
    own = [study for study in studies if not kernel or study.attributes["kernel"] == kernel.name]
    if not own:
        raise TunerError(f"there is no study{f' of {kernel.name}' if kernel else ''} to export")
    return own


def studies_to_export(own: Sequence[StoredStudy], identity: Mapping[str, str]) -> list[StoredStudy]:
    """Of one version of a kernel, by default the newest, the newest of each architecture and workload."""
    latest = newest_of_each(of_one_version(own, identity), architecture_of)
    kept = {study.name for study in latest}
    for study in own:
        if study.name not in kept:
            log.warning(
                "%s is left out: a newer or measured study, or another source, takes its place", study.name
            )
    return latest


def wrong_in(studies: Iterable[StudyResult]) -> set[Configuration]:
    return {m.params for study in studies for m in study.measurements if m.status in WRONG}


def may_differ(
    study: StudyResult, params: Configuration, wrong: Collection[Configuration]
) -> tuple[str, ...]:
    reach = reaches_of(study.attributes).get(params)
    return reach.may_differ if reach and params not in wrong else ()


def entries_of(studies: Sequence[StoredStudy], max_variants: int | None) -> list[TableEntry]:
    entries = []
    legal = []
    for stored in studies:
        study = StudyResult.load(stored)
        winner = study.best
        if not winner:
            raise TunerError(f"{study.name} has no valid configuration")
        if not (winner.confirmed or study.replayed):
            raise InputError(f"the winner of {study.name} is not confirmed; run its `tuner optimize` again")
        members = stored.space.members(m.params for m in study.measurements if m.ok)
        legal.append({m.params: m for m in study.measurements if m.params in members})
        entries.append(TableEntry(stored, study, winner, legal[-1][winner.params]))
    if max_variants and len({entry.chosen.params for entry in entries}) > max_variants:
        entries = _limited(entries, legal, max_variants)
        others = sum(e.chosen.params != e.winner.params and not e.study.replayed for e in entries)
        if others:
            log.warning(
                "%d of %d entries are not their workload's winner, and may have had only the search's check; "
                "`tuner verify` gives them a finalist's",
                others,
                len(entries),
            )
    entries = _with_other_sizes(entries, legal, max_variants)
    return sorted(
        entries, key=lambda e: (e.arch, [(isinstance(v, str), v) for v in e.study.workload.values()])
    )


def _with_other_sizes(
    entries: Sequence[TableEntry],
    legal: Sequence[Mapping[Configuration, Measurement]],
    max_variants: int | None,
) -> list[TableEntry]:
    """Each with the sizes that it may serve, and followed by the next best for those that it may not."""
    wrong = wrong_in(entry.study for entry in entries)
    used = {entry.chosen.params for entry in entries}
    extended = []
    for entry, valid in zip(entries, legal, strict=True):
        own = may_differ(entry.study, entry.chosen.params, wrong)
        extended.append(replace(entry, may_differ=own))
        for reach in entry.study.serving(wrong):
            has_room = not max_variants or len(used | {reach.params}) <= max_variants
            if reach.params in valid and has_room and not set(reach.may_differ) <= set(own):
                used.add(reach.params)
                chosen = valid[reach.params]
                loss = max(chosen.score / valid[entry.winner.params].score - 1, 0.0)
                extended.append(
                    replace(entry, chosen=chosen, loss=loss, may_differ=reach.may_differ, is_fallback=True)
                )
    unchecked = sum(
        entry.chosen.params not in reaches_of(entry.study.attributes)
        for entry in entries
        if not entry.study.replayed and int in map(type, entry.variables.values())
    )
    if unchecked:
        log.warning(
            "%d of %d entries were not checked at other sizes, and serve only their own; running the same "
            "`tuner optimize` again checks the winners",
            unchecked,
            len(entries),
        )
    return extended


def _limited(
    entries: Sequence[TableEntry], legal: Sequence[Mapping[Any, Measurement]], count: int
) -> list[TableEntry]:
    weights = [entry.weight for entry in entries]
    winners = [entry.winner for entry in entries]
    choice = Slowdowns([[*of.values()] for of in legal], weights, winners).best(count)
    if choice.unserved:
        raise InputError(
            f"--max-variants {count}: so few configurations do not cover "
            f"{entries[choice.unserved[0]].study.name}; allow more, "
            "or tune the workloads in one run, which measures each one's leaders on the others"
        )
    return [
        replace(entry, chosen=of[params], loss=loss)
        for entry, of, params, loss in zip(entries, legal, choice.served_by, choice.losses, strict=True)
    ]


def mean_loss(entries: Sequence[TableEntry]) -> float:
    own = [entry for entry in entries if not entry.is_fallback]
    return weighted_loss([entry.loss for entry in own], [entry.weight for entry in own])
