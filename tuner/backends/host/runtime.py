"""Runs host kernels: shared libraries, called through ctypes and timed with the CPU's clock."""

import ctypes
import mmap
import platform
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tuner.backends.host.binding import bind
from tuner.backends.host.clock import HostClock
from tuner.backends.runtime import Launcher, Rotation, Timer, digest_of
from tuner.records.buffers import GUARD_BYTES, Buffer, Errors, Finding
from tuner.records.candidate import Candidate
from tuner.records.hardware import Hardware

_libc = ctypes.CDLL(None)


def this_cpu() -> Hardware:
    info = Path("/proc/cpuinfo")
    match = re.search(r"^model name\s*:\s*(.+)", info.read_text(), re.MULTILINE) if info.exists() else None
    return Hardware(match[1].strip() if match else platform.processor() or platform.machine())


@dataclass
class _Mapped:
    """An array in a mapping of its own, which keeps an overrun away from the interpreter's heap."""

    buffer: Buffer
    guard: int

    def __post_init__(self) -> None:
        self.memory = np.frombuffer(mmap.mmap(-1, self.buffer.allocation), np.uint8)
        self.memory[:] = self.guard
        self.bytes = self.memory[GUARD_BYTES : self.buffer.end]
        self.array = self.bytes.view(self.buffer.dtype).reshape(self.buffer.shape)
        self.restore()

    def restore(self) -> None:
        self.bytes[:] = self.buffer.poison if self.buffer.initial is None else self._initial

    @property
    def _initial(self) -> np.ndarray:
        assert self.buffer.initial is not None
        return self.buffer.initial.reshape(-1).view(np.uint8)

    def inspect(self) -> Finding:
        finding = Finding.SUSPECT
        for side, band in (Finding.BEFORE, slice(GUARD_BYTES)), (Finding.AFTER, slice(self.buffer.end, None)):
            if (self.memory[band] != self.guard).any():
                finding |= side
        if not self.buffer.is_written and _libc.memcmp(
            self.bytes.ctypes, self._initial.ctypes, ctypes.c_size_t(len(self.bytes))
        ):
            finding |= Finding.INSIDE
        return finding


class HostRuntime:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._loads = 0
        self._clock = HostClock()

    def load(self, buffers: Sequence[Buffer]) -> None:
        self._arrays = {b.name: _Mapped(b, b.guard(position)) for position, b in enumerate(buffers)}
        self._latest: dict[str, deque[tuple[bytes, bytes]]] = {}

    def use(self, buffers: Sequence[Buffer]) -> None:
        for buffer in buffers:
            if (mapped := self._arrays[buffer.name]).buffer.shape == buffer.shape:
                mapped.buffer = buffer
                if not buffer.is_written:
                    mapped.restore()

    @contextmanager
    def reshaped(self, buffers: Sequence[Buffer]) -> Iterator[None]:
        usual = self._arrays
        self._arrays = usual | {b.name: _Mapped(b, usual[b.name].guard) for b in buffers}
        try:
            yield
        finally:
            self._arrays = usual

    @contextmanager
    def bind(self, candidate: Candidate) -> Iterator[Launcher]:
        # A library is never unloaded, which crashes under OpenMP; the worker is replaced now and then.
        self._loads += 1
        yield bind(candidate, self.baseline_arguments(), self._scratch / f"kernel{self._loads}.so")

    def baseline_arguments(self) -> dict[str, Any]:
        return {name: mapped.array for name, mapped in self._arrays.items()}

    def run(self, launch: Launcher, *, keep_scratch: bool = False) -> None:
        for mapped in self._arrays.values():
            if mapped.buffer.is_written and not (keep_scratch and mapped.buffer.is_plain_scratch):
                mapped.restore()
        launch()
        self._clock.reset_rounding()

    def rotating_timer(
        self, launch: Launcher, batch: int, rotation: Rotation
    ) -> AbstractContextManager[Timer]:
        """A CPU's clock costs too little for copies to pay: it empties the cache, and reads the others."""
        staying = [mapped for mapped in self._arrays.values() if not rotation.moves(mapped.buffer)]
        return self.timer(launch, 1, True, staying)

    def timer(
        self, launch: Launcher, batch: int, cold: bool, cached: Sequence[_Mapped] = ()
    ) -> AbstractContextManager[Timer]:
        restore = [mapped.restore for mapped in self._arrays.values() if mapped.buffer.needs_restoring]
        return self._clock.timer(launch, batch, restore, cold, [mapped.bytes for mapped in cached])

    def inspect(self) -> tuple[dict[str, Finding], dict[str, Errors]]:
        return {name: mapped.inspect() for name, mapped in self._arrays.items()}, {}

    def read(self, name: str) -> np.ndarray:
        return self._arrays[name].array

    def digest(self, name: str) -> bytes:
        """Comparing is far quicker than hashing, and a finalist's check alternates between two results."""
        found, latest = self._arrays[name].bytes, self._latest.setdefault(name, deque(maxlen=2))
        for known, digest in latest:
            if len(known) == len(found) and known.startswith(found.data):  # Unlike ==, it needs no copy.
                return digest
        latest.append((found.tobytes(), digest_of(found)))
        return latest[-1][1]

    def disturbances(self) -> tuple[str, ...]:
        return self._clock.disturbances()
