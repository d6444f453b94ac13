"""Writes to the database behind the search, so that the device never waits for a disk or a lock."""

import logging
import queue
import threading
import time
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Self

from sqlalchemy import Connection

from tuner.records.values import Value
from tuner.study.database import Database
from tuner.study.rows import StudyGone, TrialRow, add_trials, has_trial
from tuner.system.errors import InputError, TunerError

log = logging.getLogger(__name__)

_GATHER_S = 0.2
_IDLE_S = 1
_RENAMING_S = 600
"""The dashboard renames a study by copying and deleting it, so what was written this lately is kept."""


@dataclass(frozen=True)
class NewTrial:
    study: str
    number: int
    choices: Mapping[str, Sequence[Value]]
    row: TrialRow


Change = NewTrial | partial[None]
"""A new trial, or a function of rows.py that has its `study` by name and lacks only the connection."""


class Writer:
    """A thread that writes changes in batches, and follows a study that is renamed."""

    def __init__(self, database: Database) -> None:
        if database.exists:  # A refusal comes before anything is measured.
            database.prepare_to_write()
        self._database = database
        self._waiting: queue.SimpleQueue[Sequence[Change] | None] = queue.SimpleQueue()
        self._lineages: dict[str, str] = {}
        self._renamed: dict[str, str] = {}
        self._recent: deque[tuple[float, list[Change]]] = deque()
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def follow(self, study: str, lineage: str) -> None:
        self._lineages[study] = lineage

    def name_of(self, study: str) -> str:
        """Today's name of the study that had this one."""
        lineage = self._lineages.get(study)
        return self._renamed.get(lineage, study) if lineage else study

    def put(self, *changes: Change) -> None:
        """They are written in order, and all or none of them."""
        self._raise_any_error()
        self._waiting.put(changes)

    def _run(self) -> None:
        try:
            while (changes := self._next()) is not None:
                self._database.prepare_to_write()
                self._closing.wait(_GATHER_S)
                batch = [*changes]
                while not self._waiting.empty() and (changes := self._waiting.get()) is not None:
                    batch += changes
                self._commit(batch)
                if changes is None:
                    return
        except Exception as error:  # noqa: BLE001
            self._error = error

    def _commit(self, batch: list[Change]) -> None:
        while True:
            batch = [_moved(change, self.name_of(_study_of(change))) for change in batch]
            try:
                self._database.transact(partial(_write, batch), partial(_write_unless_written, batch))
                break
            except StudyGone as gone:
                batch = self._after_renaming(gone, batch)
        now = time.monotonic()
        self._recent.append((now, batch))
        while self._recent[0][0] < now - _RENAMING_S:
            self._recent.popleft()

    def _after_renaming(self, gone: StudyGone, batch: list[Change]) -> list[Change]:
        """The batch, after the recent changes that the study's copy may lack. Raises if there is no copy."""
        lineage = self._lineages.get(gone.study)
        studies = self._database.study_attributes(lineage or "")
        heirs = [n for n, a in studies.items() if a.get("lineage") == lineage and "successor" not in a]
        if not (lineage and heirs):
            raise gone
        heir = heirs[-1]
        log.warning("the study %s has been renamed, and goes on as %s", gone.study, heir)
        self._lineages[heir] = lineage
        self._renamed[lineage] = heir
        copied = self._database.count_trials(heir)
        again: list[Change] = []
        for change in chain.from_iterable(changes for _, changes in self._recent):
            if self.name_of(_study_of(change)) != heir:
                continue
            if not isinstance(change, NewTrial):
                again.append(change)
            elif change.number == copied:
                again.append(change)
                copied += 1
        return [*again, *batch]

    def _next(self) -> Sequence[Change] | None:
        while True:
            try:
                return self._waiting.get(timeout=_IDLE_S)
            except queue.Empty:
                self._database.keep_locks()

    def _raise_any_error(self) -> None:
        if isinstance(self._error, TunerError):
            raise self._error
        if self._error:
            raise InputError(f"{self._database.label}: cannot write: {self._error}") from self._error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._waiting.put(None)
        self._closing.set()
        self._thread.join()
        self._raise_any_error()


def _study_of(change: Change) -> str:
    return change.study if isinstance(change, NewTrial) else change.keywords["study"]


def _moved(change: Change, study: str) -> Change:
    if study == _study_of(change):
        return change
    return replace(change, study=study) if isinstance(change, NewTrial) else partial(change, study=study)


def _write(batch: Sequence[Change], connection: Connection) -> None:
    """The trials between two other changes are written together, study by study."""
    waiting: dict[str, list[NewTrial]] = defaultdict(list)
    for change in [*batch, lambda _: None]:
        if isinstance(change, NewTrial):
            waiting[change.study].append(change)
            continue
        for study, trials in waiting.items():
            add_trials(connection, study, trials[0].choices, [trial.row for trial in trials])
        waiting.clear()
        change(connection)


def _write_unless_written(batch: Sequence[Change], connection: Connection) -> None:
    """A batch is written whole or not at all, and every change but a new trial can be repeated."""
    trials = [change for change in batch if isinstance(change, NewTrial)]
    if not (trials and has_trial(connection, trials[-1].study, trials[-1].row)):
        _write(batch, connection)
