"""Builds and measurements on a Ray cluster. Ray is imported only when it is asked for."""

from contextlib import ExitStack
from importlib.metadata import version
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tuner.system.errors import MachineError

if TYPE_CHECKING:
    from tuner.backends.base import Backend
    from tuner.measure.device_pool import DevicePool
    from tuner.measure.options import MeasureOptions
    from tuner.problem.spec.kernel import Kernel

TESTED_RAY = "2.61"
"""connection.py patches what Ray has no setting for, so other versions are refused. pyproject.toml agrees."""
_INSTALL = f"`pip install 'ray=={TESTED_RAY}.*'` (the ray extra)"


def ray_pools(
    stack: ExitStack, kernel: "Kernel", options: "MeasureOptions", backend: "Backend"
) -> "list[DevicePool]":
    if not find_spec("ray"):
        raise MachineError(f"--executor ray needs {_INSTALL}")
    found = version("ray")
    if not found.startswith(f"{TESTED_RAY}."):
        raise MachineError(f"--executor ray works with Ray {TESTED_RAY}, and this is {found}; {_INSTALL}")
    from tuner.cluster.pools import open_pools

    return open_pools(stack, kernel, options, backend)
