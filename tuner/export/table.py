"""From the studies of a database to the entries of a lookup table."""

import logging
import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tuner.export.entry import PartOfRange, TableEntry
from tuner.records.measurement import Measurement
from tuner.records.reach import WRONG, reaches_of
from tuner.records.values import Configuration, first_few, show_all
from tuner.run.latest import l2_of_study, of_last_run
from tuner.run.results import StudyResult
from tuner.run.tuned_range import TunedRange, ranges_among
from tuner.run.variants import Slowdowns, weighted_loss
from tuner.search.intervals import all_stretches, intervals_of
from tuner.study.stored import StoredStudy
from tuner.system.errors import InputError, TunerError

log = logging.getLogger(__name__)

_NAMED = 6


def wrong_in(studies: Iterable[StudyResult]) -> set[Configuration]:
    """A failure does not count where the study's constraints have since ruled it out."""
    wrong: set[Configuration] = set()
    for study in studies:
        failed = [m.params for m in study.measurements if m.status in WRONG]
        if failed:
            wrong.update(StoredStudy(study.database, study.name, study.attributes).space.members(failed))
    return wrong


def may_differ(
    study: StudyResult, params: Configuration, wrong: Collection[Configuration]
) -> tuple[str, ...]:
    reach = reaches_of(study.attributes).get(params)
    return reach.may_differ if reach and params not in wrong else ()


def entries_of(studies: Sequence[StoredStudy], max_variants: int | None) -> list[TableEntry]:
    """An entry for each workload and for each interval of a range, and the next best where they need one.

    Where variants are limited, only the last run's studies that were timed as the last one have a say.
    """
    winners = {stored.name: _winners_entry(stored) for stored in studies}
    ranges = ranges_among([entry.study for entry in winners.values()])
    for entry in winners.values():
        if "range" in entry.study.attributes and not any(r.top is entry.study for r in ranges):
            log.warning("the range of %s is not whole; run its `tuner optimize` again", entry.study.name)
    within = {
        study.name
        for tuned in ranges
        for study in tuned.studies.values()
        if any(leader.params == winners[study.name].chosen.params for leader in tuned.sweep.leaders)
    }
    entries = [entry for name, entry in winners.items() if name not in within]
    allowed = None
    covered = set(winners)
    needed = {e.chosen.params for e in entries} | {i.leader.params for r in ranges for i in r.intervals}
    if max_variants and len(needed) > max_variants:
        timed_alike = [study for study in studies if l2_of_study(study) == l2_of_study(studies[-1])]
        covered = {study.name for study in of_last_run(timed_alike)}
        entries = [replace(entry, is_covered=entry.study.name in covered) for entry in entries]
        entries, allowed = _limited(entries, [r for r in ranges if r.top.name in covered], max_variants)
    for tuned in ranges:
        is_covered = tuned.top.name in covered
        for interval in tuned.intervals if allowed is None else intervals_of(tuned.sweep, allowed):
            home = winners[tuned.studies[interval.leader.size].name]
            chosen = next(m for m in home.study.measurements if m.params == interval.leader.params)
            part = PartOfRange(tuned, interval)
            entries.append(replace(home, chosen=chosen, loss=interval.loss, part=part, is_covered=is_covered))
        if not is_covered:
            log.warning("%s had no say, and keeps only the sizes where a chosen one has a time", tuned.title)
    wrong = wrong_in(entry.study for entry in winners.values())
    return sorted(_with_other_sizes(entries, wrong, max_variants), key=_order)


def _order(entry: TableEntry) -> tuple[Any, ...]:
    """Of two entries that hold for a call, the first serves it."""
    if not entry.part:
        return (
            entry.arch,
            2 if entry.is_fallback else 0,
            [(isinstance(v, str), v) for v in entry.study.workload.values()],
        )
    return entry.arch, 1, entry.part.range.title, -entry.part.interval.grain, entry.part.interval.first


def _winners_entry(stored: StoredStudy) -> TableEntry:
    study = StudyResult.load(stored)
    winner = study.best
    if not winner:
        raise TunerError(f"{study.name} has no valid configuration")
    if not (winner.confirmed or study.replayed):
        raise InputError(f"the winner of {study.name} is not confirmed; run its `tuner optimize` again")
    return TableEntry(stored, study, winner, next(m for m in study.measurements if m.params == winner.params))


def _valid(entry: TableEntry) -> dict[Configuration, Measurement]:
    measurements = entry.study.measurements
    members = entry.stored.space.members(m.params for m in measurements if m.ok)
    return {m.params: m for m in measurements if m.params in members}


def _with_other_sizes(
    entries: Sequence[TableEntry], wrong: Collection[Configuration], max_variants: int | None
) -> list[TableEntry]:
    """Each with the sizes that it may serve, and followed by the next best for those that it may not."""
    used = {entry.chosen.params for entry in entries}
    fallbacks: set[tuple[str, Configuration]] = set()
    extended = []
    for entry in entries:
        own = may_differ(entry.study, entry.chosen.params, wrong)
        extended.append(replace(entry, may_differ=own))
        wider = [reach for reach in entry.study.serving(wrong) if not set(reach.may_differ) <= set(own)]
        wider = [reach for reach in wider if (entry.study.name, reach.params) not in fallbacks]
        valid = _valid(entry) if wider else {}
        for reach in wider:
            if reach.params in valid and len(used | {reach.params}) <= (max_variants or math.inf):
                fallbacks.add((entry.study.name, reach.params))
                used.add(reach.params)
                chosen = valid[reach.params]
                loss = max(chosen.score / valid[entry.winner.params].score - 1, 0.0)
                fallback = TableEntry(entry.stored, entry.study, entry.winner, chosen, loss)
                extended.append(replace(fallback, may_differ=reach.may_differ, is_fallback=True))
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
    every: Sequence[TableEntry], ranges: Sequence[TunedRange], count: int
) -> tuple[list[TableEntry], list[Configuration]]:
    """The entries with the `count` configurations that lose least, and those configurations."""
    entries = [entry for entry in every if entry.is_covered]
    legal = [_valid(entry) for entry in entries]
    columns = [[*valid.values()] for valid in legal]
    weights = [entry.weight for entry in entries]
    names = [entry.study.name for entry in entries]
    for tuned in ranges:
        for stretch in all_stretches(tuned.sweep):
            slowest_first = sorted(stretch.slowdowns.items(), key=lambda pair: -pair[1])
            columns.append([Measurement(leader.params, "ok", ratio) for leader, ratio in slowest_first])
            weights.append(tuned.weight_of(stretch.weight))
            names.append(f"{tuned.sweep.range.variable}={stretch.first} of {tuned.title}")
    choice = Slowdowns(columns, weights, [entry.winner for entry in entries]).best(count)
    if choice.unserved:
        raise InputError(
            f"--max-variants {count}: so few configurations do not cover {names[choice.unserved[0]]}; allow "
            "more, or tune the workloads in one run, which measures each one's leaders on the others"
        )
    limited = [
        replace(entry, chosen=valid[params], loss=loss)
        for entry, valid, params, loss in zip(entries, legal, choice.served_by, choice.losses, strict=False)
        if params is not None
    ]
    earlier = [entry for entry in every if not entry.is_covered]
    if earlier:
        served = [own for entry in earlier if (own := _with_best_of(entry, choice.configurations))]
        limited += served
        covered = [*(tuned.title for tuned in ranges), *(show_all(e.study.workload) for e in entries)]
        log.warning(
            "the choice is made for the workloads of the last run: %s. %d others had no say, and %d of those "
            "get no entry, since nothing that was chosen has a time there",
            first_few(covered, _NAMED),
            len(earlier),
            len(earlier) - len(served),
        )
    others = sum(e.chosen.params != e.winner.params and not e.study.replayed for e in limited)
    if others:
        log.warning(
            "%d of %d entries are not their workload's winner, and may have had only the search's check; "
            "`tuner verify` gives them a finalist's",
            others,
            len(limited),
        )
    return limited, choice.configurations


def _with_best_of(entry: TableEntry, allowed: Sequence[Configuration]) -> TableEntry | None:
    valid = _valid(entry)
    chosen = min(
        (valid[params] for params in allowed if params in valid), key=lambda m: m.score, default=None
    )
    if not chosen:
        return None
    return replace(entry, chosen=chosen, loss=max(chosen.score / entry.chosen.score - 1, 0.0))


def mean_loss(entries: Sequence[TableEntry]) -> float:
    own = [entry for entry in entries if entry.is_covered and not entry.is_fallback]
    return weighted_loss([entry.loss for entry in own], [entry.weight for entry in own])
