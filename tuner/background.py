"""Work that goes on beside the loop."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")


def in_background(work: Callable[[], _T]) -> Future[_T]:
    """Unlike an executor's thread, this one does not hold up the exit after Ctrl-C."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def finished(result: _T) -> Future[_T]:
    future: Future[_T] = Future()
    future.set_result(result)
    return future
