"""Joins databases. The inputs are only read, and the target changes in one transaction or not at all."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, count
from typing import Any

from sqlalchemy import Connection

from tuner.problem.space import Axis, Space
from tuner.records.objectives import objective_of
from tuner.records.values import Configuration
from tuner.records.winner import leaders
from tuner.study import rows
from tuner.study.database import Database
from tuner.study.kept import as_stored
from tuner.study.record import merged_axes
from tuner.study.stored import (
    FORMAT,
    GROUPED_AT,
    RUN_AT,
    WEIGHTED_AT,
    StoredStudy,
    Trial,
    axes_from_json,
    axes_to_json,
    current_studies,
    optuna_choices,
    parameters_of,
)
from tuner.system.digest import digest
from tuner.system.errors import InputError

_OUTCOME = ("best", "contest", "finished", "default", "baseline", "confirmed_under", "kept", "other_sizes")
"""The attributes that describe one contest, and so are kept together."""


@dataclass(frozen=True)
class MergedStudy:
    """What a merge did to one study."""

    study: str
    trials: int
    added: int
    replaced: int
    """Trials of the target that a later or a better checked one has superseded."""
    finished: bool
    aliases: list[str]
    """Its other names in the inputs, which lead to it in the target too."""
    renamed_from: list[str]
    """Its names in the inputs that belong to another study in the target."""


@dataclass(frozen=True)
class Skipped:
    """An input's study that is not the tuner's."""

    database: str
    study: str


@dataclass(frozen=True)
class Merge:
    """What a merge did."""

    studies: list[MergedStudy]
    skipped: list[Skipped]
    """The inputs' studies that are not the tuner's."""


@dataclass(frozen=True)
class _Part:
    """A study as one file has it."""

    study: StoredStudy
    trials: list[Trial]
    aliases: Sequence[str] = ()


@dataclass
class _Destination:
    """A study of the target, and the parts that go into it."""

    name: str
    lineage: str
    stored: StoredStudy | None = None
    parts: list[_Part] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    renamed_from: list[str] = field(default_factory=list)


def merge(sources: Sequence[Database], target: Database) -> Merge:
    sources = list({source.place: source for source in sources}.values())
    parts = [part for source in sources if source.place != target.place for part in _snapshot(source)]
    skipped = [
        Skipped(source.label, name)
        for source in sources
        for name, attributes in source.study_attributes().items()
        if "tuner_format" not in attributes
    ]
    target.prepare_to_write()
    locked: set[str] = set()
    while True:
        with target.lock_studies(locked):
            # The run that held a lock may have taken a name, so only a plan made under its locks counts.
            destinations = _plan(parts, target)
            needed = {name for d in destinations for name in (d.lineage, *d.aliases)}
            if needed <= locked:
                unions = [_Union(destination) for destination in destinations]
                known = target.study_names()
                return Merge(target.transact(partial(_write, unions, known), _in_doubt), skipped)
        locked |= needed


def _snapshot(source: Database) -> list[_Part]:
    """Without locks, so that an input may be read-only or in use by a run."""
    while True:
        before = source.study_attributes()
        parts = []
        for study in current_studies(source):
            lineage = study.attributes["lineage"]
            aliases = [name for name, about in before.items() if about.get("alias_of") == lineage]
            parts.append(_Part(study, study.trials(), aliases))
        if source.study_attributes() == before:  # Else a winner might be paired with a later run's trials.
            return parts


def _identity(study: StoredStudy) -> str:
    return digest([study.attributes[key] for key in ("kernel", "workload", "fingerprint", "replayed")])


def _plan(parts: Sequence[_Part], target: Database) -> list[_Destination]:
    """Where each part goes, and under which names."""
    existing = {
        study.attributes["lineage"]: _Destination(study.name, study.attributes["lineage"], study)
        for study in current_studies(target)
    }
    owners: dict[str, _Destination | None] = {**existing}
    owners |= {name: existing.get(a.get("lineage", "")) for name, a in target.study_attributes().items()}
    alike = defaultdict(list)
    for known in existing.values():
        assert known.stored
        alike[_identity(known.stored)].append(known)

    for part in parts:
        identity = _identity(part.study)
        name = part.study.name
        lineage = part.study.attributes["lineage"]
        candidates = alike[identity]
        if not candidates:
            if {name, lineage} & owners.keys():
                stem = f"{lineage}-{identity[:8]}"
                new = next(n for n in chain([stem], (f"{stem}-{i}" for i in count(2))) if n not in owners)
                candidates.append(_Destination(new, new))
            else:
                candidates.append(_Destination(name, lineage))
            owners |= dict.fromkeys([candidates[0].name, candidates[0].lineage], candidates[0])
        # The target may keep several alike under names of their own; those stay apart.
        destination = next((d for d in candidates if d is owners.get(lineage)), candidates[0])
        destination.parts.append(part)
        for other in (lineage, *part.aliases):
            if other not in owners:
                owners[other] = destination
                destination.aliases.append(other)
            elif owners[other] is not destination and other not in destination.renamed_from:
                destination.renamed_from.append(other)
    return [destination for destination in chain.from_iterable(alike.values()) if destination.parts]


def _weighted_when(study: StoredStudy) -> tuple[str, bool, str]:
    """Sorts by when the weight was given. Where no moment is stored, a weight of 1 was probably not given."""
    about = study.attributes
    return about.get(WEIGHTED_AT, ""), about.get("weight", 1.0) != 1, about.get(RUN_AT, "")


class _Union:
    """What a destination is to hold."""

    def __init__(self, destination: _Destination) -> None:
        self.destination = destination
        stored = destination.stored
        self.before = stored.trials() if stored else []
        parts = [*([_Part(stored, self.before)] if stored else []), *destination.parts]
        self.axes = _all_values(part.study.axes for part in parts)
        rivals = defaultdict(list)
        for trial in chain.from_iterable(part.trials for part in parts):
            rivals[trial.measurement.params].append(trial)
        self.trials = {params: _prevailing(trials) for params, trials in rivals.items()}

        first = parts[0].study
        self.attributes = {
            **first.attributes,
            "lineage": destination.lineage,
            "choices": axes_to_json(self.axes),
            "space": _joint_space([part.study.attributes["space"] for part in parts]),
        }
        for key in (GROUPED_AT, RUN_AT, WEIGHTED_AT):
            moments = [part.study.attributes[key] for part in parts if key in part.study.attributes]
            if moments:
                self.attributes[key] = max(moments)
        weighted_last = max((part.study for part in parts), key=_weighted_when)
        self.attributes["weight"] = weighted_last.attributes.get("weight", 1.0)
        ahead = _contestants(replace(first, attributes=self.attributes).space, self.trials.values())
        holding = [p.study for p in parts if _contestants(p.study.space, p.trials) == ahead]
        self._for_export: dict[str, Any] = {}
        for name, value in first.attributes.get("checked_under", {}).items():
            if any(p.study.attributes.get("checked_under", {}).get(name, value) != value for p in parts):
                self.attributes["checked_under"] = self.attributes["checked_under"] | {name: "several"}
        if holding:
            decided = max(
                holding, key=lambda study: (study.attributes["finished"], "kept" in study.attributes)
            )
            kept = decided.attributes
            self._for_export = as_stored(decided)
            if "confirmed_under" in self.attributes:
                self.attributes["confirmed_under"] = {}  # Unless the kept outcome has its own.
            self.attributes |= {key: kept[key] for key in _OUTCOME if key in kept}
        else:
            self.attributes |= {"best": None, "contest": "", "finished": False}
        sweeps = [part.study.attributes["range"] for part in parts if "range" in part.study.attributes]
        if sweeps:
            self.attributes["range"] = max(sweeps, key=lambda sweep: sweep["finished"])

    def write(self, connection: Connection, taken: set[str]) -> MergedStudy:
        to = self.destination
        stored = self.destination.stored
        name = to.name
        trials = list(self.trials.values())
        outdated = [trial for trial in self.before if self.trials[trial.measurement.params] is not trial]
        if stored and self.axes == stored.axes:
            rows.supersede(connection, name, [trial.number for trial in outdated])
            written = set(map(id, self.before))
            trials = [trial for trial in trials if id(trial) not in written]
        else:
            if stored:  # Optuna's choices cannot change, so new values need a new study.
                names = (f"{to.lineage}.{number}" for number in count(2))
                name = next(free for free in names if free not in taken)
                taken.add(name)
                rows.set_attributes(connection, stored.name, {"successor": name})
            rows.create_study(connection, name, objective_of(self.attributes["fingerprint"]))
        rows.add_trials(
            connection, name, optuna_choices(self.axes), [trial.row(self.axes) for trial in trials]
        )
        if not stored or digest(self.attributes) != digest(stored.attributes):
            rows.set_attributes(connection, name, self.attributes)
        if self._for_export:
            rows.set_attributes(connection, name, self._for_export, "study_system_attributes")
        for alias in to.aliases:
            # An empty predecessor: runs and readers follow its lineage, so `--study ALIAS` still resumes.
            rows.create_study(connection, alias)
            pointer = {"lineage": to.lineage, "alias_of": to.lineage, "successor": name}
            rows.set_attributes(connection, alias, {"tuner_format": FORMAT, **pointer})
        total = len(self.trials)
        finished = self.attributes["finished"]
        return MergedStudy(
            name, total, total - len(self.before), len(outdated), finished, to.aliases, to.renamed_from
        )


def _write(unions: Sequence[_Union], known: set[str], connection: Connection) -> list[MergedStudy]:
    destinations = [union.destination for union in unions]
    taken = known | {name for d in destinations for name in (d.name, d.lineage, *d.aliases)}
    return [union.write(connection, taken) for union in unions]


def _in_doubt(_: Connection) -> list[MergedStudy]:
    raise InputError(
        "the connection broke as the merge was committed; run it again, which adds nothing twice"
    )


def _prevailing(trials: Sequence[Trial]) -> Trial:
    """The first record of a configuration, unless a better checked or a later one has another verdict.

    Never the lowest time, which would favour whatever was measured most often.
    """

    def authority(trial: Trial) -> tuple[bool, object]:
        return trial.measurement.validated or trial.measurement.status == "wrong_result", trial.finished

    def verdict(trial: Trial) -> tuple[str, bool]:
        return trial.measurement.status, trial.measurement.validated

    final = verdict(max(trials, key=authority))
    kept = next(trial for trial in trials if verdict(trial) == final)
    if kept.measurement.guest and not all(trial.measurement.guest for trial in trials):
        return replace(kept, measurement=replace(kept.measurement, guest=False))  # It has used up a budget.
    return kept


def _all_values(axes_of_each: Iterable[Sequence[Axis]]) -> list[Axis]:
    return merged_axes([], list(chain.from_iterable(axes_of_each)))


def _joint_space(spaces: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """One that holds them all, so that what could win in any file can win. Added parameters prevail."""

    def axes(space: Mapping[str, Any]) -> list[Axis]:
        return axes_from_json(space["axes"])

    widest = max(spaces, key=lambda space: len(parameters_of(axes(space))[1]))
    alike = [space for space in spaces if _lies_within(axes(space), axes(widest))]
    return {
        **widest,
        "axes": axes_to_json(_all_values(map(axes, alike))),
        "constraints": [c for c in widest["constraints"] if all(c in s["constraints"] for s in alike)],
    }


def _lies_within(axes: Sequence[Axis], wider: Sequence[Axis]) -> bool:
    needed, known = parameters_of(wider)
    return needed <= parameters_of(axes)[1] <= known


def _contestants(space: Space, trials: Iterable[Trial]) -> list[tuple[Configuration, float]]:
    """A winner holds for as long as the leaders that it was picked from are the same."""
    measurements = [trial.measurement for trial in trials]
    legal = space.members(m.params for m in measurements)
    return [(m.params, m.score) for m in leaders(m for m in measurements if m.params in legal)]
