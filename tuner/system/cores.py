"""This machine's cores, and how several processes that compile at once share them."""

import itertools
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

_LOOK_EVERY_S = 0.05


def own_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


def available_cores() -> int:
    return len(own_cores())


class SharedCores:
    """Lets the processes of a machine together run about one job a core. One that is alone gets them all.

    A job holds the lock file of a core. Each process may run one job without one, so that it never waits for
    a process that is stopped.
    """

    def __init__(self) -> None:
        folder = Path(tempfile.gettempdir())
        self._paths = [folder / f"tuner-core-{core}.lock" for core in own_cores()]
        self._unlocked_job = threading.Lock()

    @contextmanager
    def core(self) -> Iterator[None]:
        lock = self._wait()
        try:
            yield
        finally:
            lock.release()

    def _wait(self) -> "FileLock | threading.Lock":
        for attempt in itertools.count():
            for path in self._paths:
                lock = FileLock(path, mode=0o666, thread_local=False)
                try:
                    lock.acquire(timeout=0)
                except OSError:  # It is taken, or another user's.
                    continue
                return lock
            if self._unlocked_job.acquire(timeout=_LOOK_EVERY_S if attempt else 0):
                break
        return self._unlocked_job
