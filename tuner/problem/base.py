"""The seam that says what is built and run for a configuration."""

from typing import Any, Protocol

from tuner.records.build import Build, Program
from tuner.records.candidate import Candidate
from tuner.records.values import Configuration


class Problem(Protocol):
    """One thing to tune, on one workload: a spec's launches, a whole program, or a captured Triton call.

    tests/test_seams.py holds every implementation to the same contract.
    """

    has_own_process: bool
    """Whether each run is a process of its own. It then cannot spoil the worker for the next one."""

    def program(self, configuration: Configuration) -> Program:
        """What the build pool is to compile. The same configuration always gives the same program."""

    def candidate(self, configuration: Configuration, build: Build) -> Candidate:
        """What the measuring worker is to run. Raises Failure if it is plain that it cannot launch."""

    def launch_sizes(self, configuration: Configuration, build: Build) -> list[dict[str, Any]]:
        """The grid, block, dynamic shared memory and cluster of each launch, for showing."""
