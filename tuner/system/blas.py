"""How many threads NumPy's BLAS uses. That is one setting for the whole process."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

_lock, _wishes, _limit = threading.Lock(), Counter[str](), ExitStack()


def one_thread() -> AbstractContextManager[None]:
    """For small matrices, while the compilers need the cores. It gives way to `all_threads`."""
    return _wishing("one")


def all_threads() -> AbstractContextManager[None]:
    """For a reference, which on one thread would keep a large workload waiting ten times as long."""
    return _wishing("all")


@contextmanager
def _wishing(wish: str) -> Iterator[None]:
    _count(wish, 1)
    try:
        yield
    finally:
        _count(wish, -1)


def _count(wish: str, change: int) -> None:
    with _lock:
        _wishes[wish] += change
        _limit.close()
        if _wishes["one"] and not _wishes["all"]:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()
