"""Finds the winners that this or another process has stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from tuner.problem.subject import Subject
from tuner.records.codecs import winner_from_json
from tuner.study.database import Database
from tuner.study.identity import study_name
from tuner.study.stored import StoredStudy, current_studies
from tuner.system.digest import digest
from tuner.triton_autotune.outcomes import Outcome


class Store:
    def __init__(self, storage: str) -> None:
        self.database = Database(storage)
        self._studies: dict[str, StoredStudy] = {}

    def find(self, subject: Subject, *, outdated_too: bool = False) -> Outcome | None:
        """`outdated_too` takes a winner among other candidates than today's, if it is one of today's."""
        if not (outcome := self._find(subject, outdated_too)):
            self._studies = {study.attributes["lineage"]: study for study in current_studies(self.database)}
        return outcome or self._find(subject, outdated_too)

    def _find(self, subject: Subject, outdated_too: bool) -> Outcome | None:
        if not (study := self._studies.get(study_name(subject, None, False, False))):
            return None
        attributes, winner = study.attributes, winner_from_json(study.attributes.get("best"))
        is_current = attributes["finished"] and attributes.get("confirmed_under") == subject.confirmed_under
        if not (winner and (is_current or outdated_too) and winner.params in subject.space):
            return None
        measurements = [trial.measurement for trial in study.trials()]
        legal = subject.space.members(measurement.params for measurement in measurements)
        measurements = [measurement for measurement in measurements if measurement.params in legal]
        return Outcome(subject.kernel, subject.workload, winner, measurements, remark="stored")

    @contextmanager
    def turn(self, subject: Subject) -> Iterator[None]:
        """Of the ranks that meet a kernel at once, one tunes it, and the others then find its winner."""
        name = study_name(subject, None, False, False)
        with self.database.lock(digest("turn", name), f"the study {name}"):
            yield
        self._studies.pop(name, None)  # It may have another winner now.


open_store = cache(Store)
