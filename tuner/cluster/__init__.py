"""Builds and measurements on a Ray cluster. Ray is imported only when it is asked for."""

from contextlib import ExitStack
from importlib.util import find_spec
from typing import TYPE_CHECKING

from tuner.errors import MachineError

if TYPE_CHECKING:
    from tuner.measure.crew import Crew
    from tuner.options import Options
    from tuner.problem.kernel import Kernel


def ray_crews(stack: ExitStack, kernel: "Kernel", options: "Options") -> "list[Crew]":
    if not find_spec("ray"):
        raise MachineError("--executor ray needs `pip install ray` (the ray extra)")
    from tuner.cluster.recruit import recruit

    return recruit(stack, kernel, options)
