"""The study that a run is adding to: all of it in memory, and written behind."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any

from tuner.problem.space import Axis
from tuner.problem.subject import READS, Subject
from tuner.records import checked_against
from tuner.records.build import Build
from tuner.records.codecs import hardware_to_json, winner_from_json, winner_to_json
from tuner.records.measurement import Measurement
from tuner.records.winner import Winner
from tuner.study import kept, rows
from tuner.study.database import Database
from tuner.study.stored import FORMAT, StoredStudy, Trial, axes_to_json, optuna_choices, space_to_json
from tuner.study.writer import Change, NewTrial, Writer
from tuner.system.digest import digest
from tuner.system.errors import InputError

log = logging.getLogger(__name__)


class Record:
    """Creates the study `name`, or resumes `stored`. The caller holds the study's lock.

    `of_run` are attributes that the run gives it, such as its weight.
    """

    def __init__(
        self,
        source: Database,
        writer: Writer,
        subject: Subject,
        name: str,
        stored: StoredStudy | None,
        of_run: Mapping[str, Any],
        measures_anew: bool = False,
    ) -> None:
        self.database = source
        self._writer = writer
        self._confirmed_under = subject.confirmed_under
        self._trials = {trial.measurement.params: trial for trial in stored.trials()} if stored else {}
        self._axes = merged_axes(stored.axes if stored else [], subject.space.axes)
        self._choices = optuna_choices(self._axes)
        self.attributes = {
            **(stored.attributes if stored else {"lineage": name}),
            **_about(subject),
        }
        self.attributes |= {"choices": axes_to_json(self._axes), "finished": False, **of_run}
        self._name = stored.name if stored else name

        changes: list[Change] = []
        if stored and (measures_anew or _is_checked_otherwise(stored, subject)):
            numbers = [trial.number for trial in self._trials.values()]
            changes.append(partial(rows.supersede, study=stored.name, numbers=numbers))
            self._trials = {}
            self.attributes["contest"] = ""
        if subject.changed_reads:
            self.attributes.setdefault(READS, {})
        if subject.checked_against:
            self.attributes[checked_against.ATTRIBUTE] = subject.checked_against
        if subject.checked_under:
            self.attributes["checked_under"] = subject.checked_under
        if stored and self._axes == stored.axes:
            self._next_number = source.count_trials(self.name)
        else:
            if stored:
                # Optuna's choices cannot change, so new values need a new study, with the old trials copied.
                names = (f"{self.attributes['lineage']}.{number}" for number in count(2))
                self._name = next(free for free in names if not source.has_study(free))
                changes.append(
                    partial(rows.set_attributes, study=stored.name, attributes={"successor": self.name})
                )
                log.info("the space has new values, so %s goes on as %s", stored.name, self.name)
            elif source.has_study(name):
                raise InputError(
                    f"{source.label} has a study '{name}' that cannot be resumed; choose another --study"
                )
            changes.append(partial(rows.create_study, study=self.name, objective=subject.objective))
            self._trials = {p: replace(t, number=n) for n, (p, t) in enumerate(self._trials.items())}
            self._next_number = len(self._trials)
            changes += map(self._insertion, self._trials.values())
        writer.follow(self.name, self.attributes["lineage"])
        writer.put(*changes, partial(rows.set_attributes, study=self.name, attributes=dict(self.attributes)))

    @property
    def name(self) -> str:
        """The dashboard may rename a study during its run."""
        return self._writer.name_of(self._name)

    @property
    def measurements(self) -> list[Measurement]:
        return [trial.measurement for trial in self._trials.values()]

    def add(self, measurement: Measurement, started: datetime) -> None:
        """An earlier measurement of the same configuration is superseded."""
        changes: list[Change] = []
        earlier = self._trials.pop(measurement.params, None)
        if earlier:
            changes.append(partial(rows.supersede, study=self.name, numbers=[earlier.number]))
        trial = Trial(self._next_number, measurement, started, datetime.now(UTC))
        self._trials[measurement.params] = trial
        self._next_number += 1
        self._writer.put(*changes, self._insertion(trial))

    def confirmed_winner(self, contest: str) -> Winner | None:
        """The stored outcome, if it is of these same contestants, under the same conditions."""
        stored = self.attributes.get("contest"), self.attributes.get("confirmed_under", {})
        return (
            winner_from_json(self.attributes["best"]) if stored == (contest, self._confirmed_under) else None
        )

    def finish(self, winner: Winner | None, contest: str) -> None:
        outcome = {"best": winner_to_json(winner), "contest": contest, "finished": True}
        outcome["confirmed_under"] = self._confirmed_under
        self.note(outcome)

    def note(self, attributes: dict[str, Any]) -> None:
        self.attributes |= attributes
        self._writer.put(partial(rows.set_attributes, study=self.name, attributes=attributes))

    def note_if_new(self, key: str, value: Any) -> None:
        if digest(value) != digest(self.attributes.get(key)):
            self.note({key: value})

    def has_kept(self, contest: str) -> bool:
        """Whether it has the files for an export of this outcome."""
        return self.attributes.get("kept") == [self.name, contest]

    def keep(self, contest: str, snapshot: str, builds: Sequence[Build]) -> None:
        note = {"kept": [self.name, contest]}
        self.attributes |= note
        self._writer.put(
            partial(kept.keep, study=self.name, snapshot=snapshot, builds=builds),
            partial(rows.set_attributes, study=self.name, attributes=note),
        )

    def _insertion(self, trial: Trial) -> NewTrial:
        return NewTrial(self.name, trial.number, self._choices, trial.row(self._axes))


def _is_checked_otherwise(stored: StoredStudy, subject: Subject) -> bool:
    """Says so if the functions that its verdicts came from have changed."""
    # A study without `checked_under` knows them only as of its final rounds.
    before = stored.attributes.get("checked_under", stored.attributes.get("confirmed_under", {}))
    changed = [name for name, value in subject.checked_under.items() if before.get(name, value) != value]
    if changed:
        log.warning("measuring %s again, since %s changed", stored.name, " and ".join(changed))
    return bool(changed)


def merged_axes(old: Sequence[Axis], new: Sequence[Axis]) -> list[Axis]:
    """Values in the order in which they were first seen."""
    axes = {axis.name: axis for axis in old}
    for axis in new:
        seen = axes[axis.name].values if axis.name in axes else ()
        axes[axis.name] = Axis(axis.name, axis.parameters, tuple(dict.fromkeys(seen + axis.values)))
    return list(axes.values())


def _about(subject: Subject) -> dict[str, Any]:
    return {
        "tuner_format": FORMAT,
        "kernel": subject.kernel,
        "workload": dict(subject.workload),
        "device": hardware_to_json(subject.hardware),
        "toolchain": subject.toolchain,
        "fingerprint": subject.fingerprint,
        "replayed": bool(subject.replayed_from),
        "replayed_from": subject.replayed_from,
        "left_out": subject.left_out,
        "space": space_to_json(subject.space),
        "default": subject.default,
        "baseline": subject.baseline,
        "has_reference": subject.has_reference,
        "flops": subject.flops,
        "bytes": subject.bytes,
        "invocation": subject.invocation,
        "conf": subject.conf,
    }
