"""Which releases of Triton the tuner knows from the inside. Finding out does not import Triton."""

import re
from importlib.util import find_spec
from pathlib import Path

from tuner.system.errors import MachineError
from tuner.system.installing import to_install

OLDEST = (3, 6)
NEWEST = (3, 9)
"""`internals.py` is tested with these and those between."""


def installed_version() -> str:
    found = find_spec("triton")
    if not (found and found.origin):
        raise MachineError(f"found no Triton{to_install('triton')}")
    # PyTorch's builds and NVIDIA's containers install it under other names, so its metadata cannot tell.
    written = re.search(r"__version__ = .([^'\"]*)", Path(found.origin).read_text("utf-8"))
    return written[1] if written else "of an unknown version"


def release_of(version: str) -> tuple[int, ...]:
    """(3, 6) for `3.6.0+git1a2b`."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def is_known(version: str) -> bool:
    return OLDEST <= release_of(version) <= NEWEST
