"""The lock that makes two runs take turns on one GPU."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

from tuner.records.hardware import Hardware
from tuner.system.locks import exclusive

HELD_BY_PARENT = "TUNER_HELD_GPU"
"""A measuring worker sets it to its GPU's UUID, for the baselines and the programs that it runs."""

_held: set[str] = set()


@contextmanager
def reserved(gpu: Hardware, name: str) -> Iterator[None]:
    with exclusive(Path(tempfile.gettempdir()) / f"tuner-{gpu.uuid}.lock", name):
        _held.add(gpu.uuid)
        try:
            yield
        finally:
            _held.discard(gpu.uuid)


def reserved_within_any_run(gpu: Hardware, name: str) -> AbstractContextManager[None]:
    """For code that a run may be calling, as its reference or its program, and that must not wait for it."""
    if gpu.uuid in _held or gpu.uuid == os.environ.get(HELD_BY_PARENT):
        return nullcontext()
    return reserved(gpu, name)
