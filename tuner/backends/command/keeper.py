"""Runs one command, and ends every process that it started. This is a script, and imports no package.

A worker that is killed can clean nothing up, and killing its group misses whatever has left the group, as
`timeout` and `mpirun` do. So this process stands outside, and acts when the worker's pipe closes.
"""

import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_SET_CHILD_SUBREAPER = 36


def main(report: int, environment: dict[str, str], words: list[str]) -> None:
    if sys.platform == "linux":  # Orphans then become children of this process.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    started = time.perf_counter()
    try:
        child = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, env=os.environ | environment, start_new_session=True
        )
    except OSError as error:
        os.write(report, json.dumps({"error": error.strerror}).encode())
        return

    def end_group() -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)

    def watch_worker() -> None:
        os.read(0, 1)
        end_group()

    threading.Thread(target=watch_worker, daemon=True).start()
    status = child.wait()
    wall_ms = (time.perf_counter() - started) * 1e3
    end_group()
    _end_orphans()
    os.write(report, json.dumps({"status": status, "wall_ms": wall_ms}).encode())


def _end_orphans() -> None:
    """Killing one makes its own children orphans, so this goes on until none is left."""
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for stat in Path("/proc").glob("[0-9]*/stat"):
                    with contextlib.suppress(OSError, IndexError):
                        if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                            os.kill(int(stat.parent.name), signal.SIGKILL)
                time.sleep(0.002)


if __name__ == "__main__":
    main(int(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
