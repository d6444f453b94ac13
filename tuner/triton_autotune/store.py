"""Finds the winners that this or another process has stored."""

from contextlib import AbstractContextManager
from functools import cache

from tuner.problem.subject import Subject
from tuner.records.codecs import winner_from_json
from tuner.study.database import Database
from tuner.study.identity import study_name
from tuner.study.stored import current_studies
from tuner.system.digest import digest
from tuner.triton_autotune.outcomes import CallOutcome


class Store:
    """The database of a program's winners."""

    def __init__(self, storage: str) -> None:
        self.database = Database(storage)

    def find(self, subject: Subject, *, outdated_too: bool = False) -> CallOutcome | None:
        """`outdated_too` takes a winner among other candidates than today's, if it is one of today's."""
        name = study_name(subject, None, False, False)
        studies = {study.attributes["lineage"]: study for study in current_studies(self.database, name)}
        if name not in studies:
            return None
        attributes = studies[name].attributes
        winner = winner_from_json(attributes.get("best"))
        is_current = attributes["finished"] and attributes.get("confirmed_under") == subject.confirmed_under
        if not (winner and (is_current or outdated_too) and winner.params in subject.space):
            return None
        measurements = [trial.measurement for trial in studies[name].trials()]
        legal = subject.space.members(measurement.params for measurement in measurements)
        measurements = [measurement for measurement in measurements if measurement.params in legal]
        return CallOutcome(subject.kernel, subject.workload, winner, measurements, remark="stored")

    def turn(self, subject: Subject) -> AbstractContextManager[None]:
        """Of the ranks that meet a kernel at once, one tunes it, and the others then find its winner."""
        name = study_name(subject, None, False, False)
        return self.database.lock(digest("turn", name), f"the study {name}")


open_store = cache(Store)
