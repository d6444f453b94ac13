"""How long a run may take, and whether its failure is the configuration's own."""

import math
import time
from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from tuner.measure.measurer import Measurer
from tuner.records.measurement import Failure
from tuner.records.values import Configuration

FIRST_TIMEOUT_S = 30.0
LEAST_TIMEOUT_S = 5.0
TIMEOUT_MULTIPLE = 200

FIRST_PROGRAM_S = 600.0
LEAST_PROGRAM_S = 30.0
PROGRAM_MULTIPLE = 10

MAX_RETRIES = 8
"""Retrying costs a new worker each time. After this many retries that failed in one way, it stops."""

_SIGNS_OF_A_LEAK = ("OUT_OF_MEMORY", "is not written")
"""A kernel that is refused memory or a file gives up, where the one that took them all may still work."""

Attempt = Callable[[], Any]
Recheck = Callable[[Configuration], object]


class Supervisor(Protocol):
    """Watches the runs of one workload."""

    retries: int
    """How often it has replaced the worker to try again."""
    max_retries: int

    def timeout_s(self, best_ms: float) -> float: ...

    def run(self, measurer: Measurer, configuration: Configuration, attempt: Attempt, check: Recheck) -> Any:
        """`attempt` runs the configuration, and `check` launches another one once. Both raise Failure."""


class KernelSupervisor:
    """For kernels, which share a worker. An earlier one may have leaked memory or corrupted that worker."""

    def __init__(self) -> None:
        self.retries = 0
        self.max_retries = MAX_RETRIES
        self._last_good: Configuration | None = None
        self._retried: Counter[str] = Counter()
        self._has_retry_passed = False

    def timeout_s(self, best_ms: float) -> float:
        if best_ms == math.inf:
            return FIRST_TIMEOUT_S
        return max(LEAST_TIMEOUT_S, TIMEOUT_MULTIPLE * best_ms / 1e3)

    def run(self, measurer: Measurer, configuration: Configuration, attempt: Attempt, check: Recheck) -> Any:
        """A failure that may be an earlier kernel's doing counts only if it comes again in a new worker."""
        was_fresh = measurer.is_fresh
        try:
            result = attempt()
        except Failure as failure:
            if was_fresh or self._is_own_fault(failure, configuration, check):
                raise
            measurer.retire()
            self.retries += 1
            self._retried[failure.status] += 1
            result = attempt()
            self._has_retry_passed = True
        self._last_good = configuration
        return result

    def _is_own_fault(self, failure: Failure, configuration: Configuration, check: Recheck) -> bool:
        if failure.status == "wrong_result" and failure.fatal:
            return True  # It wrote into a guard band that was whole before.
        good = self._last_good
        may_be_leak = any(sign in failure.reason for sign in _SIGNS_OF_A_LEAK)
        if good is None or failure.fatal or may_be_leak:
            return not self._has_retry_passed and self._retried[failure.status] >= self.max_retries
        if good == configuration:
            return True
        # A second try could miss a race, so a wrong result stands if the worker still gives right ones.
        try:
            check(good)
        except Failure:
            return False
        return True


class FunctionSupervisor(KernelSupervisor):
    """For functions, whose new worker takes seconds to load. What one raises is its own doing, but for a lack
    of memory."""

    def _is_own_fault(self, failure: Failure, configuration: Configuration, check: Recheck) -> bool:
        has_raised = failure.status in ("launch_error", "compile_error") and not failure.fatal
        if has_raised and "outofmemory" not in failure.reason.lower():
            return True
        return super()._is_own_fault(failure, configuration, check)


class ProgramSupervisor:
    """For whole programs. The time that one reports says nothing of its set-up, so the wall time counts."""

    retries = 0
    max_retries = 0

    def __init__(self) -> None:
        self._longest_s = 0.0

    def timeout_s(self, best_ms: float) -> float:
        if not self._longest_s:
            return FIRST_PROGRAM_S
        return max(LEAST_PROGRAM_S, PROGRAM_MULTIPLE * self._longest_s)

    def run(self, measurer: Measurer, configuration: Configuration, attempt: Attempt, check: Recheck) -> Any:
        """It runs in a process of its own, so its failures are its own."""
        started = time.monotonic()
        result = attempt()
        runs = getattr(result, "samples", 0)
        if runs:
            self._longest_s = max(self._longest_s, (time.monotonic() - started) / runs)
        return result
