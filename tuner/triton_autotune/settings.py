"""The drop-in's settings. They live in the environment, so that a program's child processes share them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tuner.system.errors import InputError

STORAGE = "TUNER_STORAGE"
STORED_ONLY = "TUNER_STORED_ONLY"
JOBS = "TUNER_JOBS"
_TRUTH = dict.fromkeys(["1", "true", "yes", "on"], True) | dict.fromkeys(
    ["0", "false", "no", "off", ""], False
)
USUAL_STORAGE = str(Path("studies/tuner.db").absolute())  # The program may change its folder later.


@dataclass(frozen=True)
class Settings:
    """Where winners are kept, whether tuning is allowed, and with how many compilers."""

    storage: str
    stored_only: bool
    jobs: int | None

    @classmethod
    def read(cls) -> Self:
        stored_only, jobs = (os.environ.get(name, "").strip().lower() for name in (STORED_ONLY, JOBS))
        if stored_only not in _TRUTH:
            raise InputError(f"{STORED_ONLY} is 1 or 0, not '{stored_only}'")
        if jobs and not (jobs.isdecimal() and 1 <= int(jobs) <= 1024):
            raise InputError(f"{JOBS} (jobs) is a number from 1 to 1,024, not '{jobs}'")
        return cls(os.environ.get(STORAGE) or USUAL_STORAGE, _TRUTH[stored_only], int(jobs) if jobs else None)


def publish(storage: str | os.PathLike[str] | None, stored_only: bool | None, jobs: int | None) -> None:
    """None leaves a setting as it is."""
    if storage is not None and ":" not in os.fspath(storage):
        storage = Path(storage).expanduser().absolute()
    given = {STORAGE: storage, STORED_ONLY: stored_only, JOBS: jobs}
    os.environ.update({name: str(value) for name, value in given.items() if value is not None})
    Settings.read()
