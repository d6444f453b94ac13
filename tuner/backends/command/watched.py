"""What watch.c has recorded of one run: its kernels' times, and what it copied back from the GPU."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tuner.backends.command.libraries import find_cupti, library
from tuner.backends.cxx.symbols import demangled
from tuner.records.command import CopiedBack, Copy
from tuner.records.measurement import Failure, Status
from tuner.system.errors import MachineError

_KERNEL_FAULTS = {
    9: "an invalid launch configuration", 209: "no code for this GPU", 700: "an illegal memory access",
    701: "too many resources for a launch", 702: "a time-out", 710: "a failed assert",
    716: "a misaligned address", 719: "a launch failure", 1: "an invalid value",
}  # fmt: skip


@dataclass
class Watched:
    """All processes of one run."""

    launches: dict[str, list[np.ndarray]] = field(default_factory=dict)
    """By kernel: arrays with a start and an end for each launch, in ns."""
    results: list[CopiedBack] = field(default_factory=list)
    """One for each process that copied anything, in the order in which they started."""
    has_managed_memory: bool = False
    done_at: float = 0
    """The clock's time of the last copy, if no kernel followed, and only the command's own process
    used the GPU."""

    @property
    def copied_bytes(self) -> int:
        return sum(copy.nbytes for copied in self.results for copy in copied.copies)

    def matching(self, pattern: str) -> dict[str, np.ndarray]:
        return {
            name: np.concatenate(rows) for name, rows in self.launches.items() if re.search(pattern, name)
        }

    def launch_count(self, pattern: str) -> int:
        return sum(map(len, self.matching(pattern).values()))

    def time_ms(self, pattern: str) -> float:
        """How long at least one of these kernels was running. Raises Failure if none was."""
        chosen = self.matching(pattern)
        if not chosen:
            seen = f"; it ran {', '.join(list(self.launches)[:8]):.300}" if self.launches else ""
            raise Failure("launch_error", f"the program ran no kernel that matches '{pattern}'{seen}")
        rows = np.concatenate(list(chosen.values()))
        starts, ends = rows[rows[:, 0].argsort()].T
        busy_until = np.maximum.accumulate(ends)
        starts[1:] = np.maximum(starts[1:], busy_until[:-1])
        return float((busy_until - starts).sum()) / 1e6

    def shares(self) -> Counter[str]:
        """Each kernel's time in ns."""
        return Counter({name: int(np.diff(rows).sum()) for name, rows in self.matching("").items()})


def watching(folder: Path, scratch: Path, enough_bytes: int = 0) -> dict[str, str]:
    """The environment in which a program is recorded into `folder`.

    With `enough_bytes`, it is ended once it has copied back so many.
    """
    return {
        "CUDA_INJECTION64_PATH": str(library("watch", scratch)),
        "TUNER_CUPTI": find_cupti(),
        "TUNER_WATCH": str(folder),
        "TUNER_ENOUGH": str(enough_bytes),
    }


def read_watched(folder: Path) -> Watched:
    """Raises Failure if a kernel has failed, or has no time."""
    watched = Watched()
    ends = []
    for log in sorted(folder.glob("*.log"), key=lambda path: int(path.stem)):
        events = [line.partition(" ")[::2] for line in log.read_text(errors="replace").splitlines()]
        _require_success(dict(events), folder)
        watched.has_managed_memory |= ("managed", "") in events
        rows = np.fromfile(log.with_suffix(".times"), np.int64).reshape(-1, 3)
        kernels = tuple(demangled(detail) for kind, detail in events if kind == "kernel")
        for number, name in enumerate(kernels):
            own = rows[rows[:, 2] == number, :2]
            if not (own[:, 0].all() and (own[:, 1] > own[:, 0]).all()):
                raise Failure("launch_error", f"the kernel {name:.200} never finished, so it has no time")
            watched.launches.setdefault(name, []).append(own)
        copies = [_copy_of(detail) for kind, detail in events if kind in ("copy", "hashed")]
        if copies:
            watched.results.append(CopiedBack(log.with_suffix(".data"), tuple(copies), kernels))
        work = [kind for kind, _ in events if kind in ("launched", "copy", "hashed")]
        if work:
            is_done = ("command", "") in events and work[-1] != "launched"
            ends.append(float(dict(events).get("end", 0)) if is_done else 0)
    watched.done_at = ends[0] if len(ends) == 1 else 0
    return watched


def _copy_of(detail: str) -> Copy:
    nbytes, _, hashed = detail.partition(" ")
    return Copy(int(nbytes), hashed)


def _require_success(events: dict[str, str], folder: Path) -> None:
    if "refused" in events:
        raise MachineError(
            f"CUPTI cannot watch the program ({events['refused']}); no profiler may be running, and "
            "the driver must be as new as CUPTI's major version"
        )
    if "unwritten" in events:
        raise MachineError(f"cannot write results in {folder.parent}; set TMPDIR to a folder with room")
    if "failed" in events:
        code, _, function = events["failed"].partition(" ")
        what = _KERNEL_FAULTS.get(int(code), "an error")
        status: Status = "crash" if int(code) >= 700 and int(code) != 701 else "launch_error"
        raise Failure(status, f"a kernel failed with {what} (CUDA error {code} in {function})")
    if "launched" in events and "end" not in events:
        raise Failure("launch_error", "a process that ran kernels was ended before their times were recorded")
