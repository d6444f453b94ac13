"""The drop-in's settings. They live in the environment, so that a program's child processes share them."""

import os
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from tuner.records.winners_file import StoredWinner, read_winners
from tuner.system.durations import seconds
from tuner.system.errors import InputError

STORAGE = "TUNER_STORAGE"
STORED_ONLY = "TUNER_STORED_ONLY"
JOBS = "TUNER_JOBS"
WINNERS = "TUNER_WINNERS"
STRICT = "TUNER_STRICT"
TIME = "TUNER_TIME"
RETUNE = "TUNER_RETUNE"
_STARTED = "TUNER_STARTED"
"""When the job began, in seconds since 1970. What one of its processes has tuned since, none tunes again."""
_TRUTH = dict.fromkeys(["1", "true", "yes", "on"], True) | dict.fromkeys(
    ["0", "false", "no", "off", ""], False
)
USUAL_STORAGE = str(Path("studies/tuner.db").absolute())  # The program may change its folder later.
_LOADED = time.time()

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Settings:
    """Where winners are kept, and whether, how long and with how many compilers kernels may be tuned."""

    storage: str
    stored_only: bool
    jobs: int | None
    winners: str | None = None
    strict: bool = False
    time_s: float | None = None
    retune_before: float | None = None
    """Winners from before this moment do not count."""

    @classmethod
    def read(cls) -> Self:
        jobs = _text(JOBS)
        if jobs and not (jobs.isdecimal() and 1 <= int(jobs) <= 1024):
            raise InputError(f"{JOBS} (jobs) is a number from 1 to 1,024, not '{jobs}'")
        stored_only = _is_on(STORED_ONLY) or _is_on(STRICT)
        if stored_only and _is_on(RETUNE):
            raise InputError(f"{RETUNE} (retune) asks for tuning, which {STORED_ONLY} and {STRICT} forbid")
        settings = cls(
            os.environ.get(STORAGE) or USUAL_STORAGE,
            stored_only,
            int(jobs) if jobs else None,
            os.environ.get(WINNERS) or None,
            _is_on(STRICT),
            seconds(_text(TIME), f"{TIME} (time)") if _text(TIME) else None,
            float(os.environ.get(_STARTED, _LOADED)) if _is_on(RETUNE) else None,
        )
        settings.listed_winners()  # A mistake in the file shows before the first kernel does.
        return settings

    def listed_winners(self) -> dict[str, list[StoredWinner]]:
        """Those of the file, by kernel. It is read once."""
        return _by_kernel(self.winners) if self.winners and not self.retune_before else {}


@cache
def _by_kernel(path: str) -> dict[str, list[StoredWinner]]:
    kernels: dict[str, list[StoredWinner]] = {}
    for winner in read_winners(Path(path).expanduser()):
        kernels.setdefault(winner.kernel, []).append(winner)
    return kernels


def _text(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _is_on(name: str) -> bool:
    if _text(name) not in _TRUTH:
        raise InputError(f"{name} is 1 or 0, not '{_text(name)}'")
    return _TRUTH[_text(name)]


def publish(
    *,
    storage: PathLike | None,
    stored_only: bool | None,
    jobs: int | None,
    winners: PathLike | None,
    strict: bool | None,
    time_limit: float | str | None,
    retune: bool | None,
) -> None:
    """None leaves a setting as it is."""
    if storage is not None and ":" not in os.fspath(storage):
        storage = Path(storage).expanduser().absolute()
    winners = winners or os.environ.get(WINNERS)
    given = {STORAGE: storage, STORED_ONLY: stored_only, JOBS: jobs, STRICT: strict, TIME: time_limit}
    given |= {RETUNE: retune, WINNERS: Path(winners).expanduser().absolute() if winners else None}
    os.environ.update({name: str(value) for name, value in given.items() if value is not None})
    if Settings.read().retune_before:
        os.environ.setdefault(_STARTED, str(time.time()))
