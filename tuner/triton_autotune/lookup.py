"""The winner that a call gets without tuning: its own key's or the nearest's, from a file or a database."""

import logging
import math
from collections.abc import Callable, Sequence

from tuner.problem.subject import Subject
from tuner.records.values import Configuration, Value, Workload, show_all
from tuner.records.winner import Winner
from tuner.records.winners_file import HOW_CHOSEN, StoredWinner
from tuner.triton_autotune.outcomes import CallOutcome
from tuner.triton_autotune.settings import Settings

log = logging.getLogger(__name__)

Fits = Callable[[Configuration], bool]

_said: set[str] = set()


class Lookup:
    """For one call. A winner must be among its candidates, and must build and fit as `fits` says."""

    def __init__(self, subject: Subject, settings: Settings, fits: Fits) -> None:
        self._subject = subject
        self._settings = settings
        self._fits = fits
        self._listed = settings.listed_winners().get(subject.kernel, [])
        # A file is to give the same choice wherever it is used, whatever database lies there.
        self._uses_database = not (settings.winners and settings.stored_only)
        self._takes_any = settings.stored_only or settings.time_s is not None

    def in_file(self) -> CallOutcome | None:
        """Says so if the key's entry is outdated."""
        subject = self._subject
        entries = [entry for entry in reversed(self._listed) if entry.workload == subject.workload]
        entry = min(entries, key=self._age, default=None)
        if not entry or (entry.is_cut_short and not self._takes_any):
            return None
        changes = entry.changes(subject.fingerprint)
        is_allowed = not changes or (changes == [HOW_CHOSEN] and self._settings.stored_only)
        is_used = is_allowed and self._suits(entry.params)
        if changes or not is_used:
            self._say_outdated(entry, changes, is_used)
        if not is_used:
            return None
        return self._outcome(entry, "from the file, outdated" if changes else "from the file")

    def in_database(self, least_trials: int) -> CallOutcome | None:
        """`least_trials` is what a search has measured that no time limit has cut short."""
        if not self._uses_database:
            return None
        from tuner.triton_autotune.store import open_store

        settings = self._settings
        store = open_store(settings.storage)
        found = store.find(self._subject, outdated_too=settings.stored_only, since=settings.retune_before)
        if not (found and found.winner and self._fits(found.winner.params)):
            return None
        return found if self._takes_any or len(found.measurements) >= least_trials else None

    def nearest(self) -> CallOutcome | None:
        subject = self._subject
        entries = list(self._listed)
        if self._uses_database:
            from tuner.triton_autotune.store import open_store

            entries = open_store(self._settings.storage).winners_of(subject.kernel) + entries
        usable = [e for e in reversed(entries) if set(e.changes(subject.fingerprint)) <= {HOW_CHOSEN}]
        for entry in sorted(usable, key=lambda entry: _distance(entry.workload, subject.workload)):
            if self._suits(entry.params):
                other = {n: value for n, value in entry.workload.items() if subject.workload.get(n) != value}
                return self._outcome(entry, f"the winner of {show_all(other or entry.workload)}", timed=False)
        return None

    def _age(self, entry: StoredWinner) -> tuple[bool, int]:
        changes = entry.changes(self._subject.fingerprint)
        return bool(set(changes) - {HOW_CHOSEN}), len(changes)

    def _suits(self, params: Configuration) -> bool:
        return params in self._subject.space and self._fits(params)

    def _outcome(self, entry: StoredWinner, remark: str, timed: bool = True) -> CallOutcome:
        winner = Winner(entry.params, entry.time_ms if timed else math.nan)
        return CallOutcome(self._subject.kernel, self._subject.workload, winner, remark=remark)

    def _say_outdated(self, entry: StoredWinner, changes: Sequence[str], is_used: bool) -> None:
        subject = self._subject
        reasons = [_reason(key, entry, subject) for key in changes if key != HOW_CHOSEN]
        if not reasons:
            reasons = [f"{HOW_CHOSEN} changed" if changes else "its configuration does not suit this call"]
        fate = "is outdated, and used all the same" if is_used else "is outdated, and not used"
        message = f"{self._settings.winners}: {subject.kernel} ({show_all(subject.workload)}) {fate}"
        if message not in _said:
            _said.add(message)
            log.warning("tuner: %s: %s", message, "; ".join(reasons))


def _reason(key: str, entry: StoredWinner, subject: Subject) -> str:
    if key == "source":
        return "the kernel was edited"
    if key == "checking":
        return "its reference, check or tolerance was edited"
    return f"it was tuned with {entry.fingerprint[key]}, and this is {subject.fingerprint[key]}"


def _distance(one: Workload, other: Workload) -> tuple[int, float, str]:
    """First how many types, flags and texts differ, and then the product of the sizes' ratios."""
    unlike = 0
    ratios = 1.0
    for name in one.keys() | other.keys():
        sizes = _sizes(one.get(name)), _sizes(other.get(name))
        if not sizes[0] or len(sizes[0]) != len(sizes[1]):
            unlike += one.get(name) != other.get(name)
            continue
        for a, b in zip(*sizes, strict=True):
            ratios *= 1 + abs(a - b) / (min(abs(a), abs(b)) + 1)
    return unlike, ratios, show_all(one)


def _sizes(value: Value | None) -> list[float]:
    """A tensor in a key stands as its shape, such as `64x128`."""
    if isinstance(value, str):
        parts = value.split("x")
        return list(map(float, parts)) if all(part.isdecimal() for part in parts) else []
    return [] if value is None or isinstance(value, bool) else [float(value)]
