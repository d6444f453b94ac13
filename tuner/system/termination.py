"""A last word before SIGTERM ends the process, which it still does at once."""

import ctypes
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType


class BeforeSigterm:
    """Does nothing where the program handles SIGTERM itself, now or later.

    Python runs a handler only between two steps of the main thread, which may wait for a GPU for ever. So a
    thread watches too.
    """

    def __init__(self, last_word: Callable[[], None]) -> None:
        self._last_word = last_word
        self._once = threading.Lock()
        self._wakeup: int | None = None
        is_free = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if os.name == "posix" and is_free and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._handle)
            self._watch()
            os.register_at_fork(after_in_child=self._leave_child_alone)

    def _watch(self) -> None:
        readable, writable = os.pipe()
        os.set_blocking(writable, False)
        earlier = signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
        if earlier >= 0:  # An event loop needs it.
            signal.set_wakeup_fd(earlier)
            return
        self._wakeup = writable

        def wait() -> None:
            while numbers := os.read(readable, 64):
                if signal.SIGTERM in numbers:
                    self._handle(signal.SIGTERM, None)

        threading.Thread(target=wait, daemon=True).start()

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if signal.getsignal(signal.SIGTERM) != self._handle:  # The program's own handler may pass it on.
            return
        with self._once:
            try:
                self._last_word()
            finally:
                # Python lets only the main thread set a handler.
                ctypes.CDLL(None).signal(signal.SIGTERM, None)
                os.kill(os.getpid(), signal.SIGTERM)
                threading.Event().wait(1)

    def _leave_child_alone(self) -> None:
        if signal.getsignal(signal.SIGTERM) == self._handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        current = signal.set_wakeup_fd(-1)
        if current != self._wakeup:
            signal.set_wakeup_fd(current)
