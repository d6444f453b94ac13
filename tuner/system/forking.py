"""Workers that are forked from one which has done their slow imports. Sixteen processes that each import
PyTorch take several times as long as one does."""

import gc
import os
import stat
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from tuner.system.background import in_background
from tuner.system.process import Deadline, Worker, serve

_PIPES = ("requests", "replies")
_FORK_S = 300
_MOST_FILES = 256


class Forker:
    """The object in the process that the others are forked from. It must not start CUDA."""

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        pass

    def prepare(self, work: Callable[[], object]) -> None:
        work()
        gc.freeze()  # A collection would copy every page of it.

    def fork(self, factory: str, scratch: Path) -> int:
        """The child is never waited for, so that its id stays its own while this process lives."""
        files = [
            os.open(scratch / _PIPES[0], os.O_RDONLY),
            os.open(scratch / _PIPES[1], os.O_WRONLY),
            os.open(scratch / "stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND),
        ]
        child = os.fork()
        if not child:
            try:
                _become_worker(files)
                serve(factory, str(scratch))
            finally:
                os._exit(1)
        os.setpgid(child, child)
        for file in files:
            os.close(file)
        return child


def _become_worker(standard_files: list[int]) -> None:
    os.setpgid(0, 0)
    for number, file in enumerate(standard_files):
        os.dup2(file, number)
    # The end of a pipe tells of a process's death only if no other process holds it.
    nothing = os.open(os.devnull, os.O_RDWR)
    for file in range(len(standard_files), _MOST_FILES):
        with suppress(OSError):
            if stat.S_ISFIFO(os.fstat(file).st_mode):
                os.dup2(nothing, file)


class Template:
    """Makes workers that start with what `prepare` has imported."""

    def __init__(self, prepare: Callable[[], object]) -> None:
        self.worker = Worker(f"{__name__}:{Forker.__name__}", computes=False)
        self._turn = threading.Lock()
        self._prepared = in_background(partial(self.worker.call, "prepare", prepare, timeout_s=_FORK_S))

    def fork(self, factory: str) -> Worker:
        """Raises WorkerDied or WorkerTimedOut."""
        self._prepared.result()
        with self._turn:
            return _ForkedWorker(factory, self.worker)


class _ForkedWorker(Worker):
    def __init__(self, factory: str, template: Worker) -> None:
        self._template = template
        super().__init__(factory)

    def _start(self, factory: str, computes: bool) -> Any:
        requests, replies = (self.scratch / name for name in _PIPES)
        with ExitStack() as stack:
            for pipe in requests, replies:  # With both ends held here, no opening waits for the other side.
                os.mkfifo(pipe)
                stack.callback(os.close, os.open(pipe, os.O_RDWR))
            ends = requests.open("wb"), replies.open("rb")
            return _Child(self._template.call("fork", factory, self.scratch, timeout_s=_FORK_S), *ends)


@dataclass
class _Child:
    """What a worker uses of a `Popen`, for a process that is another's child."""

    pid: int
    stdin: IO[bytes]
    stdout: IO[bytes]
    returncode: int = 1

    def wait(self, timeout: float) -> None:
        pass
