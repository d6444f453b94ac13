"""Keeps calls that are timed apart from those that really run only to compile."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

IDLE_S = 0.03
"""Compilers wait until nothing has been timed for this long, or each result would wait for a whole build."""


class Turns:
    """Any number of either kind may run at once, but never both kinds."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._timing = 0
        self._others = 0
        self._urgent = 0
        self._last_timed = 0.0

    @contextmanager
    def timing(self) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._urgent)
            self._timing += 1  # From here on no other work starts.
            self._changed.wait_for(lambda: not self._others)
        try:
            yield
        finally:
            with self._changed:
                self._timing -= 1
                self._last_timed = time.monotonic()
                self._changed.notify_all()

    @contextmanager
    def other_work(self, *, urgent: bool = False) -> Iterator[None]:
        """`urgent` work waits only for what is being timed now."""
        with self._changed:
            self._urgent += urgent
            while self._timing or not (urgent or time.monotonic() - self._last_timed > IDLE_S):
                self._changed.wait(IDLE_S)
            self._urgent -= urgent
            self._others += 1
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._others -= 1
                self._changed.notify_all()
