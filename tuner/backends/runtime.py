"""What the measuring worker needs from the hardware that runs a kernel."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from tuner.records.buffers import Buffer, Errors, Finding
from tuner.records.candidate import Candidate

Launcher = Callable[[], object]
"""Starts one run of a configuration."""
Timer = Callable[[], float]
"""Takes one sample: the time of a run in ms."""


def digest_of(array: np.ndarray) -> bytes:
    return hashlib.sha256(array.reshape(-1).view(np.uint8).data).digest()


@dataclass(frozen=True)
class Rotation:
    names: tuple[str, ...]
    """The arrays that rotate; all of them if it is empty."""
    bind_baseline: Callable[[dict[str, Any]], Launcher] | None = None
    """Where a baseline is timed, this binds it to other `baseline_arguments`."""

    def moves(self, buffer: Buffer) -> bool:
        if buffer.role == "workspace":  # An export gives every launch of a stream the same one.
            return False
        return not self.names or buffer.name in self.names or buffer.needs_restoring


@runtime_checkable
class Narrowing(Protocol):
    """A runtime that can time a smaller workload on the arrays that it holds."""

    def narrowed(self, buffers: Sequence[Buffer]) -> AbstractContextManager[None]:
        """Each array is then the start of itself, in the shape of the buffer of its name."""


class Runtime(Protocol):
    """Its methods raise Failure for whatever a kernel may cause."""

    def load(self, buffers: Sequence[Buffer]) -> None:
        """Replaces the buffers with these, which hold the data that is timed."""

    def use(self, buffers: Sequence[Buffer]) -> None:
        """Fills the same arrays with these contents, and expects their results from now on."""

    def reshaped(self, buffers: Sequence[Buffer]) -> AbstractContextManager[None]:
        """These take the place of the arrays of their names. What is bound inside keeps them."""

    def bind(self, candidate: Candidate) -> AbstractContextManager[Launcher]: ...

    def baseline_arguments(self) -> dict[str, Any]:
        """The buffers by name, and whatever else a library call needs."""

    def run(self, launch: Launcher, *, keep_scratch: bool = False) -> None:
        """Poisons or restores all that a kernel may write, runs it and waits."""

    def timer(self, launch: Launcher, batch: int, cold: bool) -> AbstractContextManager[Timer]:
        """Restoring in-out buffers and emptying the cache stay outside the timed region."""

    def rotating_timer(
        self, launch: Launcher, batch: int, rotation: Rotation
    ) -> AbstractContextManager[Timer]:
        """Each launch finds the arrays that rotate out of the cache, and the others in it."""

    def inspect(self) -> tuple[dict[str, Finding], dict[str, Errors]]:
        """With the errors of the outputs that the device has compared itself."""

    def read(self, name: str) -> np.ndarray: ...

    def digest(self, name: str) -> bytes:
        """Tells one content of an array from another, for less than reading a large one would cost."""

    def disturbances(self) -> tuple[str, ...]:
        """What may have slowed the device lately."""
