"""An object that lives in another process, so that its crash or hang ends one call and not the run.

This is not `multiprocessing`, whose spawn imports the caller's script again: the API must work from a
script without a `__main__` guard, and from a notebook.
"""

import contextlib
import importlib
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tuner.system.errors import MachineError, TunerError
from tuner.system.messages import receive, send

_BOOT = "import sys; sys.path[:] = sys.argv[3:]; import tuner.system.process as p; p.serve(*sys.argv[1:3])"
_RENEW_EVERY_S = 0.05
_KILL_WAIT_S = 30
_CLEAN_UP_S = 1


class WorkerDied(Exception):
    """A worker's process has ended during a call."""

    def __init__(self, cause: str, log: str) -> None:
        super().__init__(cause, log)  # Both, so that it can be pickled.
        self.log = log

    def __str__(self) -> str:
        return self.args[0]


class WorkerTimedOut(Exception):
    """A worker has missed its deadline, and was killed."""


class Worker:
    """Runs `module:Class` in a new process. After WorkerDied or WorkerTimedOut, make another."""

    def __init__(self, factory: str, *, computes: bool = True) -> None:
        """Unless it `computes`, NumPy starts no threads in it: each would spin for a tenth of a second."""
        self.scratch = Path(tempfile.mkdtemp(prefix="tuner-"))
        self._replies: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        self._process = self._start(factory, computes)
        threading.Thread(target=self._listen, daemon=True).start()

    def _start(self, factory: str, computes: bool) -> "subprocess.Popen[bytes]":
        with (self.scratch / "stderr").open("ab") as stderr:
            return subprocess.Popen(
                [sys.executable, "-c", _BOOT, factory, self.scratch, *sys.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env=None if computes else {"OPENBLAS_NUM_THREADS": "1", **os.environ},
                # Its own group: Ctrl-C does not reach it, and a kill reaches the compilers under it.
                process_group=0 if os.name == "posix" else None,
            )

    def _listen(self) -> None:
        assert self._process.stdout
        with (
            self._process.stdout as pipe,
            contextlib.suppress(Exception),
        ):  # A dying worker may send anything.
            while True:
                self._replies.put(receive(pipe))
        self._replies.put(("died", None))

    def call(self, method: str, *arguments: Any, timeout_s: float) -> Any:
        """The worker may renew the deadline through its `Deadline`. Its TunerErrors are raised here."""
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # If it is dead, the listener says so.
            send(self._process.stdin, (method, arguments), self.scratch)
        while True:
            try:
                kind, value = self._replies.get(timeout=min(timeout_s, 1e6) + _RENEW_EVERY_S)
            except queue.Empty:
                self.close()
                raise WorkerTimedOut from None
            if kind == "deadline":
                timeout_s = value
            elif kind == "raised":
                raise value
            elif kind == "died":
                raise self._autopsy()
            else:
                return value

    def _autopsy(self) -> WorkerDied:
        log = ""
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self._process.wait(5)
            with (self.scratch / "stderr").open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - 2000, 0))
                log = file.read().decode(errors="replace").strip()
        self.close()
        return WorkerDied(describe_exit(self._process.returncode), log)

    def kill(self) -> None:
        """Does not wait for its end. `close` must follow."""
        with contextlib.suppress(ProcessLookupError):
            if self.scratch.exists():  # After `close`, the id may be another process's.
                _kill_group(self._process.pid)

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.scratch, ignore_errors=True)
        try:
            self._process.wait(_KILL_WAIT_S)
        except subprocess.TimeoutExpired:
            raise MachineError(
                f"worker {self._process.pid} cannot be killed; the device may be stuck"
            ) from None
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()


def describe_exit(status: int) -> str:
    if status < 0 and -status in set(signal.Signals):
        return f"{signal.Signals(-status).name} ({signal.strsignal(-status)})"
    return f"exit status {status}"


class Deadline:
    """Lets the served object say how long its next step may take."""

    def __init__(self, reply: Callable[[object], None]) -> None:
        self._reply = reply
        self._seconds = 0.0
        self._sent_at = 0.0

    def allow(self, seconds: float) -> None:
        # Most renewals are skipped: waking the parent for each would disturb short timings.
        if seconds != self._seconds or time.monotonic() - self._sent_at > _RENEW_EVERY_S:
            self._seconds = seconds
            self._sent_at = time.monotonic()
            self._reply(("deadline", seconds))

    def forget(self) -> None:
        self._seconds = 0.0


def serve(factory: str, scratch: str) -> None:
    """The worker's main function. The class is built with a scratch folder and a Deadline."""
    # Kernels may print or read; the pipes move out of their way.
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    for standard in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), standard)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    waiting: queue.SimpleQueue[tuple[str, tuple[Any, ...]]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                waiting.put(receive(requests))
        except (EOFError, pickle.UnpicklingError):  # The parent is gone, even by SIGKILL.
            for _ in range(3):  # A compiler may add a file meanwhile.
                shutil.rmtree(scratch, ignore_errors=True)
        except Exception:  # noqa: BLE001
            traceback.print_exc()
        finally:
            _kill_group(os.getpid())

    module, _, name = factory.partition(":")
    reply = partial(send, replies, folder=Path(scratch))
    deadline = Deadline(reply)
    served = getattr(importlib.import_module(module), name)(Path(scratch), deadline)
    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    try:
        while True:
            method, arguments = waiting.get()
            os.ftruncate(2, 0)  # What stderr holds at a crash then belongs to this call.
            deadline.forget()
            try:
                answer = ("returned", getattr(served, method)(*arguments))
            except TunerError as error:
                answer = ("raised", error)
            reply(answer)
    finally:
        listener.join(_CLEAN_UP_S)  # A call also fails when the parent goes.


def _kill_group(leader: int) -> None:
    if sys.platform == "win32":
        os.kill(leader, signal.SIGTERM)
    else:
        os.killpg(leader, signal.SIGKILL)
