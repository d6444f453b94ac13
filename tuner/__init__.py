"""Finds the fastest correct configuration of a CUDA, CUDA Tile or host kernel. See `optimize`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuner.records.measurement import Measurement
    from tuner.records.winner import Winner
    from tuner.run.api import optimize
    from tuner.run.job import Progress
    from tuner.run.objective import Objective
    from tuner.run.results import Result, StudyResult
    from tuner.search.sampler import GPSampler
    from tuner.system.errors import InputError, MachineError, TunerError
    from tuner.triton_autotune.api import autotune, install

__version__ = "0.2.0"
__all__ = [
    "GPSampler",
    "InputError",
    "MachineError",
    "Measurement",
    "Objective",
    "Progress",
    "Result",
    "StudyResult",
    "TunerError",
    "Winner",
    "autotune",
    "install",
    "optimize",
]

# Loaded on first use: workers and `--help` import this package too, and need none of them.
_MODULES = {
    "GPSampler": "search.sampler",
    "InputError": "system.errors",
    "MachineError": "system.errors",
    "Measurement": "records.measurement",
    "Objective": "run.objective",
    "Progress": "run.job",
    "Result": "run.results",
    "StudyResult": "run.results",
    "TunerError": "system.errors",
    "Winner": "records.winner",
    "autotune": "triton_autotune.api",
    "install": "triton_autotune.api",
    "optimize": "run.api",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'tuner' has no attribute '{name}'")
        return getattr(import_module(f"tuner.{_MODULES[name]}"), name)
