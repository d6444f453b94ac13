"""Finds the winners that this or another process has stored."""

import atexit
import logging
import os
import shutil
import tempfile
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

from tuner.problem.subject import Subject
from tuner.records.codecs import winner_from_json
from tuner.records.winners_file import HOW_CHOSEN, StoredWinner
from tuner.study.database import Database
from tuner.study.identity import study_name, workload_prefix
from tuner.study.stored import current_studies
from tuner.system.digest import digest
from tuner.triton_autotune.outcomes import CallOutcome
from tuner.triton_autotune.settings import STORAGE, USUAL_STORAGE

log = logging.getLogger(__name__)


class Store:
    """The database of a program's winners."""

    def __init__(self, storage: str) -> None:
        self.database = Database(storage)

    def find(
        self, subject: Subject, *, outdated_too: bool = False, since: float | None = None
    ) -> CallOutcome | None:
        """`outdated_too` takes a winner that was chosen in another way than today's, if it is a candidate.

        With `since`, only one counts that was measured after that moment.
        """
        prefix = workload_prefix(subject) if outdated_too else study_name(subject, None, False, False)
        needed = {k: v for k, v in subject.fingerprint.items() if not (outdated_too and k == HOW_CHOSEN)}
        studies = current_studies(self.database, prefix)
        studies.sort(key=lambda study: study.attributes["fingerprint"] == subject.fingerprint)
        for study in reversed(studies):
            attributes = study.attributes
            winner = winner_from_json(attributes.get("best"))
            is_alike = needed.items() <= attributes["fingerprint"].items()
            is_of_key = (attributes["kernel"], attributes["workload"]) == (subject.kernel, subject.workload)
            is_ready = attributes["finished"] or outdated_too
            if is_alike and is_of_key and is_ready and winner and winner.params in subject.space:
                trials = list(study.trials())
                if since and all(trial.finished.timestamp() < since for trial in trials):
                    continue
                measurements = [trial.measurement for trial in trials]
                legal = subject.space.members(measurement.params for measurement in measurements)
                measurements = [measurement for measurement in measurements if measurement.params in legal]
                return CallOutcome(subject.kernel, subject.workload, winner, measurements, remark="stored")
        return None

    def winners_of(self, kernel: str) -> list[StoredWinner]:
        """For any key, device and version, oldest first."""
        studies = current_studies(self.database, f"{kernel}-")
        winners = (StoredWinner.of_study(study.attributes) for study in studies)
        return [winner for winner in winners if winner and winner.kernel == kernel]

    def turn(self, subject: Subject) -> AbstractContextManager[None]:
        """Of the ranks that meet a kernel at once, one tunes it, and the others then find its winner."""
        name = study_name(subject, None, False, False)
        return self.database.lock(digest("turn", name), f"the study {name}")


open_store = cache(Store)


@cache
def store_to_write(storage: str) -> Store:
    """A program in a folder that cannot be written still runs, unless it has named its storage."""
    folder = next((path for path in Path(storage).parents if path.exists()), Path())
    if storage != USUAL_STORAGE or (folder.is_dir() and os.access(folder, os.W_OK)):
        return open_store(storage)
    log.warning("tuner: %s cannot be written, so new winners are not kept; set %s", folder, STORAGE)
    scratch = tempfile.mkdtemp(prefix="tuner-")
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return Store(f"{scratch}/tuner.db")
